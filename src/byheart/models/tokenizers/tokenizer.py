"""A model's tokenizer, built from its stored description."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict, cast

from tokenizers import normalizers

from byheart.models.tokenizers.pipeline import require_unicode, shared_pipeline
from byheart.models.tokenizers.quoting import Quoter
from byheart.models.tokenizers.spelling import Spelling, added_token_bytes, piece_bytes

# Put before a text, it takes the space that SentencePiece adds, and merges with nothing.
_OPENING = "\x02"


class Description(TypedDict):
    """What is stored about a tokenizer, with everything that needs a pass over the vocabulary worked out."""

    # A tokenizer.json, as text: the library parses it, so Python never holds the vocabulary.
    # It neither pads, truncates nor adds tokens, and its special tokens are the control tokens.
    pipeline: str
    spelling: Spelling
    size: int
    longest_token_bytes: int
    first_token: int | None  # the BOS that starts a raw prompt, if the model wants one
    end_tokens: list[int]
    named_tokens: dict[str, str]  # as templates know them: {"bos_token": "<s>", ...}
    chat_template: str | None
    # Never to be written, such as the marker that ends a picture. A model's identity is a hash of its
    # description, so the many models that have none go without the key.
    suppressed_tokens: NotRequired[list[int]]


class Tokenizer:
    """Never changes once built, so any number of threads may share it."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        described = cast(Description, description)
        self.size = described["size"]
        self.end_tokens = frozenset(described["end_tokens"])
        self.chat_template = described["chat_template"]
        self.named_tokens: Mapping[str, str] = described["named_tokens"]
        # A text of n bytes needs n / longest_token_bytes tokens or more.
        self.longest_token_bytes = described["longest_token_bytes"]

        self._first_token = described["first_token"]
        self._spelling = described["spelling"]
        self._pipeline = shared_pipeline(described["pipeline"])

        added = self._pipeline.get_added_tokens_decoder()
        self._control_names: dict[int, str] = {
            token: entry.content for token, entry in added.items() if entry.special
        }
        self._added_bytes: dict[int, bytes] = {
            token: b"" if entry.special else added_token_bytes(entry.content, self._spelling)
            for token, entry in added.items()
        }

        self._quoter = Quoter(self._control_names.values())
        steps = [normalizers.Replace(self._quoter.mark, "")]
        if self._pipeline.normalizer is not None:
            steps.append(self._pipeline.normalizer)
        self._pipeline.normalizer = normalizers.Sequence(steps)

        self.adds_space = self._find_added_space()

    def encode(self, text: str) -> list[int]:
        """A raw prompt: control tokens are parsed, and BOS comes first if the model wants it."""
        tokens = self.encode_verbatim(text, param="prompt")
        if self._first_token is not None and tokens[:1] != [self._first_token]:
            tokens.insert(0, self._first_token)
        return tokens

    def encode_verbatim(self, text: str, *, param: str | None = None) -> list[int]:
        """Like `encode`, but adds no BOS. `param` names the request's field in an error."""
        require_unicode(text, param)
        return self._split(text)

    def encode_exactly(self, text: str) -> list[int] | None:
        """Tokens for `text` in the middle of an answer: no space before it, and no control tokens.

        None if they would write another text, as where the tokenizer normalises or lacks a byte.
        """
        opening = _OPENING if self.adds_space else ""
        tokens = self.encode_verbatim(opening + self.quote(text))
        if opening:
            del tokens[: len(self.encode_verbatim(opening))]
        pieces = [self.token_bytes(token) for token in tokens]
        return tokens if all(pieces) and b"".join(pieces) == text.encode() else None

    def quote(self, text: str) -> str:
        """`text`, marked so that this tokenizer encodes its control tokens as ordinary characters."""
        return self._quoter.quote(text)

    def unquote(self, text: str) -> str:
        return text.replace(self._quoter.mark, "")

    def token_bytes(self, token: int) -> bytes:
        """What a token adds to a text: nothing for a control token, or for an id with no token."""
        if token in self._added_bytes:
            return self._added_bytes[token]
        piece = self._pipeline.id_to_token(token) if 0 <= token < self.size else None
        return b"" if piece is None else piece_bytes(piece, self._spelling)

    def token_label(self, token: int) -> bytes:
        """Like `token_bytes`, but a control token goes by its name."""
        name = self._control_names.get(token)
        return self.token_bytes(token) if name is None else name.encode()

    def decode(self, tokens: Iterable[int]) -> str:
        """A whole text, so without the space that encoding may have put before it."""
        text = b"".join(map(self.token_bytes, tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self.adds_space else text

    def _split(self, text: str) -> list[int]:
        """The llama.cpp backend's tokenizer overrides it."""
        # Only the batch calls release the GIL.
        (encoding,) = self._pipeline.encode_batch_fast([text], add_special_tokens=False)
        return encoding.ids

    def _find_added_space(self) -> bool:
        """Whether a text's first word gets a space before it, as in most SentencePiece models."""
        return b"".join(map(self.token_bytes, self.encode_verbatim("a"))).startswith(b" ")
