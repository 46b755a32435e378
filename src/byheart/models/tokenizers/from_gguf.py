"""Builds a tokenizer.json from the vocabulary in a GGUF's metadata."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from gguf import TokenType

from byheart.errors import ModelError
from byheart.models.embedders import KnownEmbedder
from byheart.models.tokenizers.assemble import assemble
from byheart.models.tokenizers.encoder import EncoderDescription
from byheart.models.tokenizers.families import MODELS, Family, find_family
from byheart.models.tokenizers.markers import TURN_MARKERS
from byheart.models.tokenizers.merges import merges_from_scores
from byheart.models.tokenizers.spelling import SENTENCEPIECE_SPACE, Spelling

T = TypeVar("T")
Fields = Mapping[str, Any]

# GGUF's name for a token's role, and the variable that templates know it by.
_TEMPLATE_NAMES = {"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"}
# What fills a vocabulary up to the embedding's size. Older files do not mark it as unused.
_FILLER = re.compile(r"\[PAD\d+\]")
_SUPPRESSED = "tokenizer.ggml.suppress_tokens"
_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": SENTENCEPIECE_SPACE}


def describe_gguf(fields: Fields) -> Mapping[str, Any]:
    """Describe the tokenizer in a GGUF's `tokenizer.*` and `general.architecture` fields."""
    model = _optional(fields, "tokenizer.ggml.model", str)
    if model is None:
        raise ModelError("the file holds no tokenizer (tokenizer.ggml.model is missing)")
    if model not in MODELS:
        raise ModelError(f"the tokenizer model {model!r} is not supported (known: {', '.join(MODELS)})")
    architecture = _optional(fields, "general.architecture", str)
    pieces = _array(fields, "tokenizer.ggml.tokens", {str})
    kinds = _read_kinds(fields, pieces)

    spelling: Spelling
    if model == "gpt2":
        family = find_family(_optional(fields, "tokenizer.ggml.pre", str), architecture)
        pipeline, spelling, adds_bos = _byte_level(fields, family), "byte-level", family.adds_bos
    elif model == "gemma4":
        pipeline, spelling, adds_bos = _gemma4(fields, pieces, kinds), "sentencepiece", True
    else:
        pipeline, spelling, adds_bos = _sentencepiece(fields, pieces, kinds), "sentencepiece", True
    pipeline["model"].update(type="BPE", vocab=_vocabulary(pieces, kinds))
    pipeline["added_tokens"] = [
        _added_token(token, piece, kind, architecture)
        for token, (piece, kind) in enumerate(zip(pieces, kinds, strict=True))
        if kind in (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED)
    ]

    roles = _read_roles(fields, len(pieces))
    # Gemma 4's first files say that it needs none, and it writes nonsense without.
    if (stated := _optional(fields, "tokenizer.ggml.add_bos_token", bool)) is not None and model != "gemma4":
        adds_bos = stated
    return assemble(
        pipeline,
        spelling,
        first_token=roles.get("bos") if adds_bos else None,
        end_tokens=[roles[role] for role in ("eos", "eot", "eom") if role in roles],
        named_tokens={name: pieces[roles[role]] for role, name in _TEMPLATE_NAMES.items() if role in roles},
        chat_template=_optional(fields, "tokenizer.chat_template", str),
        suppressed_tokens=_array(fields, _SUPPRESSED, {int}) if _SUPPRESSED in fields else (),
    )


def describe_gguf_embedder(fields: Fields, known: KnownEmbedder | None = None) -> EncoderDescription:
    """For a language model that was trained to embed, such as Qwen3-Embedding or EmbeddingGemma."""
    described = describe_gguf(fields)
    opening = [] if described["first_token"] is None else [described["first_token"]]
    eos = _read_roles(fields, len(fields["tokenizer.ggml.tokens"])).get("eos")
    closing = [eos] if eos is not None and _optional(fields, "tokenizer.ggml.add_eos_token", bool) else []
    if known and known.closing in fields["tokenizer.ggml.tokens"]:
        closing = [fields["tokenizer.ggml.tokens"].index(known.closing)]
    return EncoderDescription(
        pipeline=described["pipeline"],
        opening=opening,
        separator=closing + opening,
        closing=closing,
        has_segments=False,
        prompts=known.prompts if known else {},
    )


def _byte_level(fields: Fields, family: Family) -> dict[str, Any]:
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in family.splits
    ]
    to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {
        "normalizer": {"type": "NFC"} if family.composes else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, to_bytes]},
        "model": {"merges": _read_merges(fields), "ignore_merges": family.whole_words},
    }


def _gemma4(fields: Fields, pieces: list[str], kinds: list[TokenType]) -> dict[str, Any]:
    """SentencePiece's pieces, but with a list of merges in place of their scores."""
    return {"normalizer": _SPACES, "model": {"merges": _read_merges(fields), **_byte_fallback(pieces, kinds)}}


def _sentencepiece(fields: Fields, pieces: list[str], kinds: list[TokenType]) -> dict[str, Any]:
    scores = _array(fields, "tokenizer.ggml.scores", {float, int}, length=len(pieces))
    mergeable = {
        piece: score
        for piece, score, kind in zip(pieces, scores, kinds, strict=True)
        if kind in (TokenType.NORMAL, TokenType.USER_DEFINED)
    }
    model = {"merges": merges_from_scores(mergeable), **_byte_fallback(pieces, kinds)}

    space = SENTENCEPIECE_SPACE
    if _optional(fields, "tokenizer.ggml.add_space_prefix", bool) is False:
        return {"normalizer": _SPACES, "model": model}
    if "[INST]" in pieces:
        # Mistral's templates write the space after a control token themselves.
        first_only = {"type": "Metaspace", "replacement": space, "prepend_scheme": "first", "split": False}
        return {"pre_tokenizer": first_only, "model": model}
    # A normaliser sees each stretch between control tokens alone, so each gets a space.
    prefix = {"type": "Prepend", "prepend": space}
    return {"normalizer": {"type": "Sequence", "normalizers": [prefix, _SPACES]}, "model": model}


def _byte_fallback(pieces: list[str], kinds: list[TokenType]) -> dict[str, Any]:
    unknown = pieces[kinds.index(TokenType.UNKNOWN)] if TokenType.UNKNOWN in kinds else None
    return {"byte_fallback": True, "unk_token": unknown, "fuse_unk": True}


def _read_merges(fields: Fields) -> Iterator[list[str]]:
    merges = _array(fields, "tokenizer.ggml.merges", {str})
    if any(merge.count(" ") != 1 or merge != merge.strip(" ") for merge in merges):
        raise _damaged("tokenizer.ggml.merges", "holds an entry that is not a pair")
    return (merge.split(" ") for merge in merges)


def _vocabulary(pieces: list[str], kinds: list[TokenType]) -> dict[str, int]:
    vocabulary: dict[str, int] = {}
    for token, (piece, kind) in enumerate(zip(pieces, kinds, strict=True)):
        if kind != TokenType.UNUSED and vocabulary.setdefault(piece, token) != token:
            raise _damaged("tokenizer.ggml.tokens", f"holds {piece!r} twice")
    return vocabulary


def _added_token(token: int, piece: str, kind: TokenType, architecture: str | None) -> dict[str, Any]:
    return {
        "id": token,
        "content": piece,
        "special": kind != TokenType.USER_DEFINED,
        "normalized": False,
        "single_word": False,
        "lstrip": False,
        # Phi's markers swallow the white space after them, which GGUF has no field for.
        "rstrip": architecture == "phi3" and piece not in ("<unk>", "<s>", "<|endoftext|>"),
    }


def _read_kinds(fields: Fields, pieces: list[str]) -> list[TokenType]:
    key = "tokenizer.ggml.token_type"
    stated = (
        _array(fields, key, {int}, length=len(pieces)) if key in fields else [TokenType.NORMAL] * len(pieces)
    )
    known = {kind.value: kind for kind in TokenType}
    kinds = []
    for piece, number in zip(pieces, stated, strict=True):
        if number not in known:
            raise _damaged(key, f"holds the unknown type {number}")
        if piece in TURN_MARKERS:  # some Gemma files call them ordinary
            kinds.append(TokenType.CONTROL)
        elif not piece or _FILLER.fullmatch(piece):
            kinds.append(TokenType.UNUSED)
        else:
            kinds.append(known[number])
    return kinds


def _read_roles(fields: Fields, size: int) -> dict[str, int]:
    roles = {}
    for role in (*_TEMPLATE_NAMES, "eot", "eom"):
        key = f"tokenizer.ggml.{role}_token_id"
        token = _optional(fields, key, int)
        if token is not None and 0 <= token < size:
            roles[role] = token
        elif token is not None and role not in ("unknown", "padding"):  # some files say "none" as -1
            raise _damaged(key, f"is {token}, outside the vocabulary of {size}")
    return roles


def _optional(fields: Fields, key: str, kind: type[T]) -> T | None:
    value = fields.get(key)
    if value is None or isinstance(value, kind):
        return value
    raise _damaged(key, f"is of type {type(value).__name__}, not {kind.__name__}")


def _array(fields: Fields, key: str, kinds: set[type], length: int | None = None) -> list[Any]:
    values = fields.get(key)
    if values is None:
        raise _damaged(key, "is missing")
    if not isinstance(values, list) or not set(map(type, values)) <= kinds:
        raise _damaged(key, "is not an array of the right type")
    if length is not None and len(values) != length:
        raise _damaged(key, f"has {len(values)} entries for {length} tokens")
    return values


def _damaged(key: str, fault: str) -> ModelError:
    return ModelError(f"the tokenizer is damaged: {key} {fault}")
