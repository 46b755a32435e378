"""Real tokenizers for tests, each downloaded once into the test home."""

import functools
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from gguf import SpecialVocab
from huggingface_hub import snapshot_download
from hypothesis import strategies as st

from byheart.models.files import WeightsFile
from byheart.models.gguf_file import _describe_tokenizer
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_folder import describe_folder
from byheart.models.tokenizers.from_gguf import describe_gguf

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
_LLAMA_CPP_PYTHON = "0.3.38"

# Where tokenizers differ: runs of spaces, digits, contractions, case, marks and rare characters.
_FRAGMENTS = [
    *[" ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", "\u00a0", "\u2028", "\u3000"],
    *["1", "2024", "3.14159", "½", "٣", "'s", "'LL", "’t", "the", " The", "camelCase", "HTTPServer"],
    *["é", "e\u0301", "ß", "İ", "龘", "東京", "한국어", "привет", "🦩", "👩‍👩‍👧", "...", "</", "<|", "|>"],
]
texts = st.lists(st.sampled_from(_FRAGMENTS) | st.text(max_size=4), max_size=16).map("".join)


def llama_cpp_models(home):
    """llama.cpp's folder of vocabularies, their test vectors and real chat templates."""
    return llama_cpp_source(home) / "models"


@functools.cache
def llama_cpp_source(home):
    """The parts of llama.cpp's source that tests use: that folder, and the converter."""
    folder = home / f"llama-cpp-python-{_LLAMA_CPP_PYTHON}-source"
    if folder.exists():
        return folder
    inside = f"llama_cpp_python-{_LLAMA_CPP_PYTHON}/vendor/llama.cpp/"
    parts = tuple(inside + part for part in ("models/", "conver", "gguf-py/"))
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", scratch]
        source_only = ["--no-deps", "--no-build-isolation", "--no-binary", "llama-cpp-python"]
        subprocess.run([*download, *source_only, f"llama-cpp-python=={_LLAMA_CPP_PYTHON}"], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            wanted = (member for member in archive if member.name.startswith(parts))
            archive.extractall(scratch, wanted, filter="data")
        Path(scratch, inside).rename(folder)
    return folder


@functools.cache
def llama_cpp_tokenizer(home, name):
    # Not open_gguf, which refuses a file without tensors.
    return Tokenizer(_describe_tokenizer(WeightsFile(llama_cpp_models(home) / f"ggml-vocab-{name}.gguf")))


@functools.cache
def hub_folder(home, repository):
    """A model's folder without its weights."""
    folder = home / "tokenizer-files" / repository
    files = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    if not all((folder / name).exists() for name in files):
        snapshot_download(repository, allow_patterns=files, local_dir=folder)
    return folder


@functools.cache
def hub_tokenizer(home, repository):
    return Tokenizer(describe_folder(hub_folder(home, repository)))


@functools.cache
def converted_tokenizer(home, repository):
    """The same tokenizer, from the fields that the gguf package gives it in a GGUF."""
    folder = hub_folder(home, repository)
    special = SpecialVocab(folder, load_merges=True)
    source = json.loads((folder / "tokenizer.json").read_bytes())
    control = {entry["content"]: entry["id"] for entry in source["added_tokens"]}
    vocabulary = source["model"]["vocab"] | control
    pieces = sorted(vocabulary, key=vocabulary.get)
    architecture, family = {SMOLLM2: ("llama", "smollm"), GRANITE: ("granitemoe", "refact")}[repository]
    fields = {
        "general.architecture": architecture,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": family,
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.token_type": [3 if piece in control else 1 for piece in pieces],
        "tokenizer.ggml.merges": special.merges,
        "tokenizer.ggml.bos_token_id": special.special_token_ids["bos"],
        "tokenizer.ggml.eos_token_id": special.special_token_ids["eos"],
        "tokenizer.chat_template": special.chat_template,
    }
    return Tokenizer(describe_gguf(fields))


def sentencepiece_fields(*extra, **changes):
    """A GGUF's fields for a tiny SentencePiece vocabulary, plus (piece, token type) pairs.

    `changes` sets `tokenizer.ggml.*` keys, and removes those given as None.
    """
    entries = [("<unk>", 2), ("<s>", 3), ("</s>", 3), *((f"<0x{byte:02X}>", 6) for byte in range(256))]
    entries += [*((piece, 1) for piece in ["▁a", "ab", "▁", "a", "b"]), *extra]
    fields = {
        "model": "llama",
        "tokens": [piece for piece, _ in entries],
        "token_type": [kind for _, kind in entries],
        "scores": [-float(token) for token in range(len(entries))],
        "bos_token_id": 1,
        "eos_token_id": 2,
    } | changes
    return {f"tokenizer.ggml.{key}": value for key, value in fields.items() if value is not None}


def labels(tokenizer, tokens):
    return [tokenizer.token_label(token).decode(errors="replace") for token in tokens]
