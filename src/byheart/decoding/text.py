"""Turns an answer's tokens into text as they are generated."""

import codecs

from byheart.decoding.request import Request
from byheart.decoding.stops import StopMatcher
from byheart.models.tokenizers import Tokenizer

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class Detokenizer:
    """One answer's text, in pieces that never split a character or show part of a stop string."""

    def __init__(self, tokenizer: Tokenizer, request: Request) -> None:
        self._markers = frozenset(request.markers)
        self._tokenizer = tokenizer
        self._decoder = _Utf8Decoder(errors="replace")
        self._stops = StopMatcher(request.stop)
        # A grammar matches every byte, so under one the answer keeps its first space.
        self._drops_space = request.starts_text and tokenizer.adds_space and not request.grammar

    @property
    def stop_string(self) -> str | None:
        """The one that has come, if any. Neither it nor anything after it is emitted."""
        return self._stops.found

    def add(self, token: int) -> str:
        """The text that `token` makes safe to emit, which may be none."""
        spell = self._tokenizer.token_label if token in self._markers else self._tokenizer.token_bytes
        data = spell(token)
        if self._drops_space and data:
            data = data.removeprefix(b" ")
            self._drops_space = False
        return self._stops.add(self._decoder.decode(data))

    def finish(self) -> str:
        """All that is still held back. An unfinished character becomes U+FFFD."""
        return self._stops.add(self._decoder.decode(b"", final=True)) + self._stops.finish()
