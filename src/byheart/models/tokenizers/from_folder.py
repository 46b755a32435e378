"""Reads the tokenizer files of a Hugging Face model folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers

from byheart.errors import ModelError
from byheart.models.files import blaming, read_optional_json, read_text
from byheart.models.tokenizers.assemble import assemble
from byheart.models.tokenizers.pipeline import load_pipeline
from byheart.models.tokenizers.spelling import SENTENCEPIECE_SPACE, Spelling

_TEMPLATE_NAMES = ("bos_token", "eos_token", "unk_token", "pad_token")


def describe_folder(folder: Path) -> Mapping[str, Any]:
    """Describe the tokenizer in `folder`. Of its files, only tokenizer.json has to be there."""
    path = folder / "tokenizer.json"
    if not path.is_file():
        raise ModelError(f"{folder} has no tokenizer.json")
    with blaming(path):
        original = load_pipeline(read_text(path))
    # The library writes back its current layout, with every key present, whatever the file's age.
    pipeline = json.loads(original.to_str())
    spelling = _find_spelling(pipeline, path)

    settings = read_optional_json(folder / "special_tokens_map.json")
    settings |= read_optional_json(folder / "tokenizer_config.json")
    named = _named_tokens(settings, folder)
    generation = folder / "generation_config.json"
    end_tokens = _token_ids(generation, "eos_token_id") + _token_ids(folder / "config.json", "eos_token_id")
    if "eos_token" in named and (eos := original.token_to_id(named["eos_token"])) is not None:
        end_tokens.append(eos)
    with blaming(folder):
        return assemble(
            pipeline,
            spelling,
            first_token=_first_token(original, settings.get("add_bos_token"), named.get("bos_token")),
            end_tokens=end_tokens,
            named_tokens=named,
            chat_template=_chat_template(folder, settings),
            suppressed_tokens=_token_ids(generation, "suppress_tokens"),
        )


def _find_spelling(pipeline: dict[str, Any], path: Path) -> Spelling:
    if (model := pipeline["model"]["type"]) != "BPE":
        raise ModelError(f"{path}: the tokenizer model {model!r} is not supported (known: BPE)")
    if pipeline["model"]["continuing_subword_prefix"] or pipeline["model"]["end_of_word_suffix"]:
        raise ModelError(f"{path}: a BPE that marks the starts or ends of words is not supported")
    # The step that gives it away may sit in any of these, and at any depth.
    steps = str([pipeline[stage] for stage in ("normalizer", "pre_tokenizer", "decoder")])
    if "ByteLevel" in steps:
        return "byte-level"
    if SENTENCEPIECE_SPACE in steps:
        return "sentencepiece"
    raise ModelError(f"{path}: only byte-level and SentencePiece kinds of BPE are supported")


def _named_tokens(settings: dict[str, Any], folder: Path) -> dict[str, str]:
    named = {}
    for name in _TEMPLATE_NAMES:
        value = settings.get(name)
        if isinstance(value, dict):
            value = value.get("content")
        if isinstance(value, str):
            named[name] = value
        elif value is not None:
            raise ModelError(f"{folder}: the tokenizer's {name} is not text")
    return named


def _first_token(original: tokenizers.Tokenizer, add_bos: object, bos: str | None) -> int | None:
    if original.token_to_id("<|turn>") is not None:
        add_bos = True  # Gemma 4 writes nonsense without, whatever its files say
    if add_bos is False:
        return None
    if add_bos is True and bos is not None:
        return original.token_to_id(bos)
    # The settings do not say, so see what tokenizer.json puts before a text.
    original.no_padding()
    original.no_truncation()
    sample = original.encode("a")
    return int(sample.ids[0]) if sample.special_tokens_mask[:1] == [1] else None


def _token_ids(path: Path, key: str) -> list[int]:
    value = read_optional_json(path).get(key)
    tokens = [] if value is None else value if isinstance(value, list) else [value]
    if any(type(token) is not int for token in tokens):
        raise ModelError(f"{path}: {key} is neither a token id nor a list of them")
    return tokens


def _chat_template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").is_file():
        return read_text(path)
    holder = settings if settings.get("chat_template") else read_optional_json(folder / "chat_template.json")
    template = holder.get("chat_template")
    if isinstance(template, list) and all(isinstance(entry, dict) for entry in template):
        template = next((entry.get("template") for entry in template if entry.get("name") == "default"), None)
    if template is None or isinstance(template, str):
        return template
    raise ModelError(f"{folder}: the tokenizer's chat_template is not text")
