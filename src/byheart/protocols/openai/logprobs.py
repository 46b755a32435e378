"""Logprobs in OpenAI's two shapes: entries for chats and responses, and columns for /v1/completions."""

import codecs
from collections.abc import Sequence

from byheart.chat.reply import Logprob
from byheart.models.tokenizers import Tokenizer
from byheart.protocols.body import Json


def logprob_entries(tokens: Sequence[Logprob]) -> list[Json]:
    return [{**_entry(token), "top_logprobs": [_entry(rival) for rival in token.top]} for token in tokens]


def _entry(token: Logprob) -> Json:
    return {
        "token": token.token.decode(errors="replace"),
        "logprob": token.logprob,
        "bytes": list(token.token),
    }


class LogprobColumns:
    """Follows one choice's tokens. With `echo`, they start with `prompt`, and its text with `echoed`."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int] = (), echoed: str = "") -> None:
        self._tokenizer = tokenizer
        self._unscored = prompt[:1]  # nothing predicts the first token, so the engine never reports it
        self._prompt_left = len(prompt)
        # Offsets count characters, and a token may hold only a part of one.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        # Negative if the tokens start with BOS or a space that the text does not have.
        self._offset = len(echoed) - len(spell(tokenizer, prompt))

    def add(self, scored: Sequence[Logprob]) -> Json:
        unscored, self._unscored = self._unscored, ()
        tokens = [*unscored, *(token.token_id for token in scored)]
        blanks = [None] * len(unscored)
        return {
            "tokens": [_label(self._tokenizer.token_label(token)) for token in tokens],
            "token_logprobs": [*blanks, *(token.logprob for token in scored)],
            "top_logprobs": [*blanks, *map(_likeliest, scored)],
            "text_offset": [self._place(token) for token in tokens],
        }

    def _place(self, token: int) -> int:
        # A control token is written out in a prompt, and prints nothing in an answer.
        written = self._tokenizer.token_label if self._prompt_left > 0 else self._tokenizer.token_bytes
        self._prompt_left -= 1
        start = self._offset
        self._offset += len(self._decoder.decode(written(token)))
        return max(0, start)


def spell(tokenizer: Tokenizer, prompt: Sequence[int]) -> str:
    return b"".join(map(tokenizer.token_label, prompt)).decode(errors="replace")


def _likeliest(chosen: Logprob) -> dict[str, float]:
    """As at OpenAI, the chosen token is always listed. Of two tokens that read alike, the likelier is."""
    by_label: dict[str, float] = {}
    for token in (*chosen.top, chosen):
        by_label.setdefault(_label(token.token), token.logprob)
    return by_label


def _label(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)
