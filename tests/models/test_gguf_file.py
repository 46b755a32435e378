import json
import struct
import subprocess
import sys

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from hypothesis import given
from hypothesis import strategies as st

from byheart.errors import ModelError
from byheart.models.open import open_checkpoint
from byheart.models.resolve import resolve

RANDOM = np.random.default_rng(0)
TENSORS = {
    "norm.weight": (Type.F32, (7,), RANDOM.integers(0, 256, (28,), np.uint8)),
    "matrix.weight": (Type.Q4_K, (5, 512), RANDOM.integers(0, 256, (5, 288), np.uint8)),
    "experts.weight": (Type.Q8_0, (3, 4, 32), RANDOM.integers(0, 256, (3, 4, 34), np.uint8)),
    "rare.weight": (Type.IQ2_XXS, (2, 256), RANDOM.integers(0, 256, (2, 66), np.uint8)),
}


def write_gguf(path, tensors=TENSORS, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_name("Ünïcode")
    writer.add_block_count(2)
    writer.add_rope_freq_base(0.5)
    writer.add_bool("llama.flag", False)
    writer.add_array("llama.sizes", [1, -2, 3])
    writer.add_array("general.tags", ["a", ""])
    writer.add_token_list(["\ufeff", "b", "🦩"])
    writer.add_token_scores([0.0, -1.0, -2.0])
    for name, (encoding, _, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=encoding)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def load(path):
    return open_checkpoint(resolve(str(path), path.parent / "home"))


def assert_holds_the_tensors(checkpoint):
    assert checkpoint.tensors.keys() == TENSORS.keys()
    for name, (encoding, shape, data) in TENSORS.items():
        tensor, rows = checkpoint.tensors[name], data.reshape(-1, data.shape[-1])
        assert (tensor.type, tensor.shape) == (encoding.name, shape)
        np.testing.assert_array_equal(tensor.read_rows(0, len(rows)), rows)
        np.testing.assert_array_equal(tensor.read_rows(len(rows) // 2, len(rows)), rows[len(rows) // 2 :])


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "intact.gguf")


@pytest.mark.parametrize("alignment", [None, 256])
def test_reads_the_tensors_that_the_gguf_package_wrote(tmp_path, alignment):
    assert_holds_the_tensors(load(write_gguf(tmp_path / "model.gguf", alignment=alignment)))


def test_metadata_is_plain_json_without_the_tokenizer(intact):
    assert json.loads(json.dumps(load(intact).metadata)) == {
        "general.architecture": "llama",
        "general.name": "Ünïcode",
        "general.tags": ["a", ""],
        "llama.block_count": 2,
        "llama.rope.freq_base": 0.5,
        "llama.flag": False,
        "llama.sizes": [1, -2, 3],
    }


def test_the_tokenizer_gets_its_fields(intact, monkeypatch):
    monkeypatch.setattr("byheart.models.gguf_file.describe_gguf", dict)
    assert load(intact).describe_tokenizer() == {
        "general.architecture": "llama",
        "general.name": "Ünïcode",
        "tokenizer.ggml.tokens": ["\ufeff", "b", "🦩"],
        "tokenizer.ggml.scores": [0.0, -1.0, -2.0],
    }


def test_a_tokenizer_error_names_the_file(intact):
    with pytest.raises(ModelError, match=r"^\S*intact\.gguf: .*tokenizer"):
        load(intact).describe_tokenizer()


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_shard_opens_them_all(tmp_path, small_first_shard):
    write_gguf(tmp_path / "model.gguf", split_max_tensors=2, small_first_shard=small_first_shard)
    shards = sorted(tmp_path.glob("*.gguf"))
    assert len(shards) == 2 + small_first_shard
    for shard in shards:
        assert resolve(str(shard), tmp_path).files == tuple(shards)
        assert_holds_the_tensors(load(shard))


def test_a_missing_or_renamed_shard_is_reported(tmp_path):
    write_gguf(tmp_path / "model.gguf", split_max_tensors=2)
    first, second = sorted(tmp_path.glob("*.gguf"))
    second.unlink()
    with pytest.raises(ModelError, match=r"model-00002-of-00002\.gguf: this shard is missing"):
        load(first)
    with pytest.raises(ModelError, match=r"alone\.gguf: this is one of 2 shards"):
        load(first.rename(tmp_path / "alone.gguf"))


def patch(data, offset, code, value):
    return data[:offset] + struct.pack(code, value) + data[offset + struct.calcsize(code) :]


def after(data, text):
    return data.index(text) + len(text)


DAMAGE = {
    "empty": (lambda data: b"", "is empty"),
    "three bytes": (lambda data: data[:3], "not a GGUF file"),
    "signature only": (lambda data: data[:8], "cut short"),
    "counts only": (lambda data: data[:24], "cut short"),
    "header only": (lambda data: data[: after(data, b"rare.weight") + 32], "cut short"),
    "half": (lambda data: data[: len(data) // 2], "cut short"),
    "other format": (lambda data: b"PK\3\4" + data[4:], "not a GGUF file"),
    "old version": (lambda data: patch(data, 4, "<I", 1), "version 1 is not supported"),
    "big-endian": (lambda data: patch(data, 4, ">I", 3), "big-endian"),
    "tensor count": (lambda data: patch(data, 8, "<Q", 2**62), "damaged"),
    "field count": (lambda data: patch(data, 16, "<Q", 2**62), "damaged"),
    "name length": (lambda data: patch(data, 24, "<Q", 2**62), "damaged"),
    "array length": (lambda data: patch(data, after(data, b"ggml.tokens") + 8, "<Q", 2**62), "damaged"),
    "value type": (lambda data: patch(data, after(data, b"llama.flag"), "<I", 99), "type 99"),
    "no tensors": (lambda data: patch(data, 8, "<Q", 0), "no tensors"),
    "axes": (lambda data: patch(data, after(data, b"norm.weight"), "<I", 9), "9 axes"),
    "columns": (lambda data: patch(data, after(data, b"matrix.weight") + 4, "<Q", 100), "shape"),
    "weight type": (lambda data: patch(data, after(data, b"norm.weight") + 12, "<I", 999), r"type \(999"),
    "same name": (lambda data: data.replace(b"rare.weight", b"norm.weight"), "same name"),
    "no architecture": (lambda data: data.replace(b".architecture", b".architectura"), "no architecture"),
    "pointer": (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
    "web page": (lambda data: b"\n<!DOCTYPE html><html></html>", "web page"),
}


@pytest.mark.parametrize(("damage", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_damage_gets_one_line_with_the_file_and_the_cause(intact, tmp_path, damage, cause):
    path = tmp_path / "damaged.gguf"
    path.write_bytes(damage(intact.read_bytes()))
    with pytest.raises(ModelError, match=rf"\A\S*damaged\.gguf: .*{cause}.*\Z"):
        load(path)


@given(offset=st.integers(0, 700), byte=st.integers(0, 255))
def test_a_changed_header_byte_is_refused_or_leaves_readable_tensors(intact, offset, byte):
    path = intact.with_name("changed.gguf")
    path.write_bytes(patch(intact.read_bytes(), offset, "B", byte))
    try:
        tensors = load(path).tensors
    except ModelError as error:
        assert str(error).startswith(str(path))
    else:
        assert all(tensor.read_rows(0, 1).size for tensor in tensors.values())


def test_a_file_that_shrinks_while_open_is_an_error(tmp_path):
    path = write_gguf(tmp_path / "model.gguf")
    tensor = load(path).tensors["matrix.weight"]
    path.write_bytes(b"GGUF")
    with pytest.raises(ModelError, match="cut short"):
        tensor.read_rows(0, 5)


READ_EVERYTHING = """
import pathlib, sys, psutil
from byheart.models.gguf_file import open_gguf
tensor = open_gguf(pathlib.Path(sys.argv[1])).tensors["big"]
before = peak = psutil.Process().memory_info().rss
for row in range(0, tensor.shape[0], 64):
    tensor.read_rows(row, row + 64).max()
    peak = max(peak, psutil.Process().memory_info().rss)
print(peak - before)
"""


def test_memory_stays_flat_while_every_row_is_read(tmp_path):
    data = np.ones((4096, 16384), np.uint8)
    path = write_gguf(tmp_path / "big.gguf", {"big": (Type.F32, None, data)})
    growth = int(subprocess.check_output([sys.executable, "-c", READ_EVERYTHING, path]))
    assert growth < data.nbytes / 8
