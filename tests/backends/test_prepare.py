"""A model is packed once, again when it must be, and refused in one line where it cannot run."""

import os
import sys

import numpy as np
import pytest

from byheart.backends.finding import uses_llamacpp
from byheart.backends.native.prepare import supports
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.runtime import language as runtime
from byheart.runtime import loading
from tests.backends.helpers import load, some_tokens, step


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "home", threads=1)


def packed_files(settings):
    return list(settings.home.rglob("*.packed"))


def answer(source, settings):
    backend = load(loading.prepare(source, settings))
    return backend.fingerprint, step(backend, (backend.create(), some_tokens(3), 1)).tobytes()


def test_a_second_start_does_not_pack(write, settings, monkeypatch):
    source = write()
    first = answer(source, settings)
    monkeypatch.setattr(
        "byheart.backends.native.prepare.write_packed", lambda *_: pytest.fail("packed again")
    )
    assert answer(source, settings) == first


def test_other_weights_under_the_same_name_size_and_date_are_noticed(write, settings):
    source = write()
    before, (fingerprint, logits) = source.path.stat(), answer(source, settings)
    write(tensors={"output_norm.weight": np.ones(128, np.float32)})
    os.utime(source.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.path.stat().st_size == before.st_size

    new_fingerprint, new_logits = answer(source, settings)
    assert new_fingerprint != fingerprint
    assert new_logits != logits
    assert len(packed_files(settings)) == 1


def test_the_fingerprint_follows_hyperparameters_but_not_names(write, settings):
    fingerprint, _ = answer(write(), settings)
    assert answer(write({"general.name": "renamed"}), settings)[0] == fingerprint
    assert answer(write({"llama.rope.freq_base": 1234.0}), settings)[0] != fingerprint


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut"),
        pytest.param(lambda data: bytes(4096) + data[4096:], id="weights-overwritten"),
        pytest.param(lambda data: data[:-200] + bytes(100) + data[-100:], id="manifest-overwritten"),
    ],
)
def test_a_damaged_packed_file_is_made_again(write, settings, damage):
    source = write()
    first = answer(source, settings)
    (path,) = packed_files(settings)
    path.write_bytes(damage(path.read_bytes()))
    assert answer(source, settings) == first


@pytest.mark.parametrize(
    ("fields", "tensors", "cause"),
    [
        ({"llama.attention.head_count": 0}, {}, "llama.attention.head_count is 0"),
        ({"llama.attention.head_count_kv": 3}, {}, "4 heads cannot share 3 KV heads"),
        ({"general.architecture": "mamba"}, {}, "architecture, 'mamba', is not one of"),
        ({}, {"output_norm.weight": np.ones(128, np.float64)}, "output_norm.weight is F64"),
        ({}, {"blk.1.ffn_down.weight": None}, "lacks the tensor blk.1.ffn_down.weight"),
        (
            {},
            {"blk.0.attn_k.weight": np.ones((32, 128), "f4")},
            "attn_k.weight is 32 x 128, but should be 64 x 128",
        ),
        (
            {},
            {"blk.0.attn_sub_norm.weight": np.ones(4, "f4")},
            "blk.0.attn_sub_norm.weight, that llama does not use",
        ),
    ],
)
def test_a_model_that_cannot_run_is_refused_in_one_line(write, settings, fields, tensors, cause):
    path = str(write(fields, tensors).path)
    with pytest.raises(ModelError) as refusal:
        runtime.Runtime(path, settings.model_copy(update={"backend": "native"}))
    (line,) = str(refusal.value).splitlines()
    assert line.count(path) == 1
    assert cause in line


@pytest.mark.parametrize(
    ("fields", "tensors", "is_supported"),
    [
        ({}, {}, True),
        ({}, {"blk.1.ffn_down.weight": None}, True),  # damaged, which llama.cpp would not mend
        ({"general.architecture": "mamba"}, {}, False),
        ({}, {"output_norm.weight": np.ones(128, np.float64)}, False),
    ],
)
def test_the_backend_is_chosen_from_the_header_with_nothing_prepared(
    write, settings, fields, tensors, is_supported
):
    source = write(fields, tensors)
    assert supports(source, settings.packed_folder) == is_supported
    assert uses_llamacpp(source, settings) != is_supported
    assert not uses_llamacpp(source, settings.model_copy(update={"backend": "native"}))
    assert uses_llamacpp(source, settings.model_copy(update={"backend": "llamacpp"}))
    assert not settings.home.exists()


def test_a_second_start_reads_no_header(write, settings, monkeypatch):
    source = write()
    loading.prepare_for_backend(source, settings)
    monkeypatch.setitem(sys.modules, "byheart.models.gguf_file", None)
    assert loading.prepare_for_backend(source, settings).shape.architecture == "llama"
