import functools

import gguf
import numpy as np
import pytest
from tokenizers.pre_tokenizers import ByteLevel

from byheart.models.open import open_checkpoint
from byheart.models.resolve import resolve
from tests.tiny_models import make_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a tiny model's name to its folder and its transformers model, made once."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        return folder, make_tiny_model(name, folder)

    return make


@pytest.fixture
def write(tiny, tmp_path):
    """Writes the tiny Llama as GGUF, with some fields and tensors replaced. None leaves a tensor out."""
    checkpoint = open_checkpoint(resolve(f"{tiny('llama')[0]}:f32", tmp_path))
    weights = {
        name: tensor.read_rows(0, tensor.shape[0]).view(np.float32).reshape(tensor.shape)
        for name, tensor in checkpoint.tensors.items()
    }

    def write(fields=None, tensors=None):
        metadata = checkpoint.metadata | (fields or {})
        writer = gguf.GGUFWriter(tmp_path / "model.gguf", metadata.pop("general.architecture"))
        for key, value in metadata.items():
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list([*sorted(ByteLevel.alphabet()), "ab"])
        writer.add_token_merges(["a b"])
        for name, values in (weights | (tensors or {})).items():
            if values is not None:
                writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return resolve(str(tmp_path / "model.gguf"), tmp_path)

    return write
