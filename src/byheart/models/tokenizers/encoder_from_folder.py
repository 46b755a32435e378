"""Reads the tokenizer.json of an encoder's folder."""

import json
from pathlib import Path
from typing import Any

import tokenizers

from byheart.errors import ModelError
from byheart.models.files import blaming, read_json
from byheart.models.tokenizers.encoder import EncoderDescription
from byheart.models.tokenizers.pipeline import load_pipeline


def describe_encoder(
    folder: Path, *, vocabulary: int, segments: int, lower_case: bool, prompts: dict[str, str]
) -> EncoderDescription:
    """`vocabulary` and `segments` are how many of each the model has embeddings for."""
    path = folder / "tokenizer.json"
    with blaming(path):
        original = load_pipeline(json.dumps(read_json(path) | {"truncation": None, "padding": None}))
        # No text gives a special token, and EmbeddingGemma has no embedding for that of an image.
        added = original.get_added_tokens_decoder()
        unused = [token for token, entry in added.items() if entry.special and token >= vocabulary]
        if (size := original.get_vocab_size() - len(unused)) > vocabulary:
            raise ModelError(f"it has {size} tokens, but the model has only {vocabulary}")
        opening, separator, closing, has_segments = _find_markers(original)

    pipeline = json.loads(original.to_str())
    if lower_case:
        steps = [{"type": "Lowercase"}, pipeline["normalizer"]]
        pipeline["normalizer"] = {"type": "Sequence", "normalizers": list(filter(None, steps))}
    if pipeline["model"]["type"] == "Unigram":
        _hide_control_pieces(pipeline)
    described = EncoderDescription(
        pipeline=json.dumps(pipeline, ensure_ascii=False, separators=(",", ":")),
        opening=opening,
        separator=separator,
        closing=closing,
        has_segments=has_segments and segments > 1,
    )
    if prompts:
        described["prompts"] = prompts
    return described


def _find_markers(tokenizer: tokenizers.Tokenizer) -> tuple[list[int], list[int], list[int], bool]:
    """Goes by a sample, since the library has several ways to spell the same template.

    Qwen3-Embedding marks only the end.
    """
    sample = tokenizer.encode("a", "b")
    places = [place for place, is_marker in enumerate(sample.special_tokens_mask) if not is_marker]
    if not (places and sample.special_tokens_mask[-1]):
        raise ModelError("its post_processor does not put markers around a text")
    first, last = places[0], places[-1]
    separator = [sample.ids[place] for place in range(first, last) if place not in places]
    return sample.ids[:first], separator, sample.ids[last + 1 :], any(sample.type_ids)


def _hide_control_pieces(pipeline: dict[str, Any]) -> None:
    """Unigram would spell a typed "</s>" with that very piece. It never sees a space, so one hides it."""
    control = [entry for entry in pipeline["added_tokens"] if entry["special"]]
    names = {entry["content"] for entry in control}
    for entry in control:
        entry["content"] += " "
    for piece in pipeline["model"]["vocab"]:
        if piece[0] in names:
            piece[0] += " "
