"""The last step of describing a tokenizer, shared by both file formats so that they agree."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from byheart.errors import ModelError
from byheart.models.tokenizers.markers import TURN_MARKERS, find_end_tokens
from byheart.models.tokenizers.merges import Merge, without_idle_merges
from byheart.models.tokenizers.pipeline import load_pipeline
from byheart.models.tokenizers.spelling import Spelling, added_token_bytes, piece_bytes
from byheart.models.tokenizers.tokenizer import Description

# Publishers often leave such tokens unmarked (Qwen's <|fim_prefix|>), and GGUF's converter marks them.
_CONTROL_SHAPE = re.compile(r"<[|\uff5c].+[|\uff5c]>")


def assemble(
    pipeline: dict[str, Any],
    spelling: Spelling,
    *,
    first_token: int | None,
    end_tokens: Iterable[int],
    named_tokens: Mapping[str, str],
    chat_template: str | None,
    suppressed_tokens: Iterable[int] = (),
) -> Description:
    """`pipeline` is a parsed tokenizer.json with a BPE model, which this changes."""
    pipeline.update(truncation=None, padding=None, post_processor=None, decoder=None)
    model = pipeline["model"]
    if not model["vocab"]:
        raise ModelError("the tokenizer is damaged: its vocabulary is empty")
    control = _mark_control_tokens(pipeline["added_tokens"])
    model.update(dropout=None, merges=_lean_merges(model["merges"], control))
    text = json.dumps(pipeline, ensure_ascii=False, separators=(",", ":"))
    loaded = load_pipeline(text)

    vocabulary = model["vocab"]
    added = loaded.get_added_tokens_decoder()
    size = max([*vocabulary.values(), *added]) + 1
    lengths = [len(piece_bytes(piece, spelling)) for piece, token in vocabulary.items() if token not in added]
    lengths += [len(added_token_bytes(entry.content, spelling)) for entry in added.values()]

    description = Description(
        pipeline=text,
        spelling=spelling,
        size=size,
        longest_token_bytes=max(lengths),
        first_token=first_token,
        end_tokens=find_end_tokens({entry.content: token for token, entry in added.items()}, end_tokens),
        named_tokens=dict(named_tokens),
        chat_template=chat_template or None,
    )
    if suppressed := sorted({token for token in suppressed_tokens if 0 <= token < size}):
        description["suppressed_tokens"] = suppressed
    return description


def _mark_control_tokens(added_tokens: list[dict[str, Any]]) -> set[str]:
    control = set()
    for entry in added_tokens:
        name = entry["content"]
        if entry["special"] or name in TURN_MARKERS or _CONTROL_SHAPE.fullmatch(name):
            # Matched before normalising, or quoting could not hide it.
            entry.update(special=True, normalized=False)
            control.add(name)
    return control


def _lean_merges(listed: Iterable[Sequence[str]], control: set[str]) -> list[str] | list[Merge]:
    # Ordinary characters must not add up to a control token.
    merges = without_idle_merges([(left, right) for left, right in listed if left + right not in control])
    # The library loads "left right" in half the memory of a pair, but that form cannot hold a
    # space, and takes "#version" for a comment.
    if any(" " in left + right or left.startswith("#version") for left, right in merges):
        return merges
    return [f"{left} {right}" for left, right in merges]
