"""Writing a checkpoint as a GGUF file, a few rows at a time."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFValueType, GGUFWriter, TokenType
from tokenizers import pre_tokenizers

from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint
from byheart.models.tokenizers.families import FAMILIES

_PIECE_WEIGHTS = 2**22
_VALUE_TYPES = {bool: "BOOL", int: "UINT32", float: "FLOAT32", str: "STRING"}
_ADVICE = "give llama.cpp a GGUF of this model instead"
# Each family cuts this text in its own way.
_SAMPLE = "It'S 1234567 o'clock,  a  1\n\n (camelCase)/x\r\n\u4e2d\u6587 \u0915\u093f $+5...\t end  "


def export_gguf(checkpoint: Checkpoint, path: Path) -> None:
    metadata = dict(checkpoint.metadata)
    architecture = metadata.pop("general.architecture")
    # llama.cpp passes over this key in most architectures, and would compute something else.
    window = metadata.get(f"{architecture}.attention.sliding_window")
    if window and window < metadata[f"{architecture}.context_length"]:
        raise ModelError(f"its sliding window cannot be written as GGUF; {_ADVICE}")
    writer = GGUFWriter(path, architecture)
    for key, value in metadata.items():
        if isinstance(value, list):
            writer.add_array(key, value)
        else:
            writer.add_key_value(key, value, GGUFValueType[_VALUE_TYPES[type(value)]])
    add_tokenizer(writer, checkpoint.describe_tokenizer(), checkpoint.tensors["token_embd.weight"].shape[0])
    for name, tensor in checkpoint.tensors.items():
        encoding = GGMLQuantizationType[tensor.type]
        block_length, block_bytes = GGML_QUANT_SIZES[encoding]
        shape = (*tensor.shape[:-1], tensor.shape[-1] // block_length * block_bytes)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), encoding)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()
    with path.open("ab") as file:
        for tensor in checkpoint.tensors.values():
            file.write(bytes(-file.tell() % writer.data_alignment))
            rows, step = math.prod(tensor.shape[:-1]), max(1, _PIECE_WEIGHTS // tensor.shape[-1])
            for start in range(0, rows, step):
                file.write(tensor.read_rows(start, min(start + step, rows)).data)
        file.write(bytes(-file.tell() % writer.data_alignment))


def add_tokenizer(writer: GGUFWriter, description: Mapping[str, Any], size: int) -> None:
    if description["spelling"] != "byte-level":
        raise ModelError(f"a SentencePiece tokenizer cannot be written as GGUF; {_ADVICE}")
    pipeline = json.loads(description["pipeline"])
    loaded = tokenizers.Tokenizer.from_str(description["pipeline"])
    pieces = [loaded.id_to_token(token) for token in range(size)]
    kinds = [TokenType.NORMAL if piece else TokenType.UNUSED for piece in pieces]
    for token, entry in loaded.get_added_tokens_decoder().items():
        if token < size:
            kinds[token] = TokenType.CONTROL if entry.special else TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_name_family(loaded, bool(pipeline["model"].get("ignore_merges"))))
    writer.add_token_list([piece or f"[PAD{token}]" for token, piece in enumerate(pieces)])
    writer.add_token_types(kinds)
    merges = pipeline["model"]["merges"]
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    roles = {name: loaded.token_to_id(piece) for name, piece in description["named_tokens"].items()}
    for name, key in (("bos_token", "bos"), ("eos_token", "eos"), ("pad_token", "padding")):
        if (role := roles.get(name)) is not None:
            writer.add_uint32(f"tokenizer.ggml.{key}_token_id", role)
    writer.add_add_bos_token(description["first_token"] is not None)
    if suppressed := description.get("suppressed_tokens"):
        writer.add_array("tokenizer.ggml.suppress_tokens", suppressed)
    if description["chat_template"]:
        writer.add_chat_template(description["chat_template"])


def _name_family(loaded: tokenizers.Tokenizer, whole_words: bool) -> str:
    def cuts(splitter: Any) -> list[tuple[int, int]]:
        return [span for _, span in splitter.pre_tokenize_str(_SAMPLE)] if splitter else []

    for name, family in FAMILIES.items():
        splits = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in family.splits]
        if family.whole_words == whole_words and cuts(pre_tokenizers.Sequence(splits)) == cuts(
            loaded.pre_tokenizer
        ):
            return name
    raise ModelError(f"GGUF has no name for how this tokenizer splits words; {_ADVICE}")
