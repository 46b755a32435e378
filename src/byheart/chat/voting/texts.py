"""From a candidate's tokens to the text that it votes with, and from a merged text back to tokens."""

from collections.abc import Sequence
from dataclasses import replace

from byheart.chat.formats import control_tokens
from byheart.chat.formats.reasoning import REASONING_ENDS
from byheart.decoding.constraint import Grammar
from byheart.decoding.request import Delta, Request, Token
from byheart.decoding.text import Detokenizer
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer


class BallotReader:
    def __init__(self, request: Request, tokenizer: Tokenizer) -> None:
        self.has_seen_reasoning = False
        self._request, self._tokenizer = request, tokenizer
        self._reasoning_markers = tuple(control_tokens(REASONING_ENDS, tokenizer).values())

    def answer_in(self, deltas: Sequence[Delta]) -> str:
        """Without its reasoning, since candidates that reason in other words may still agree."""
        marked = self._text(deltas, self._reasoning_markers)
        if not (ends := [marked.index(end) + len(end) for end in REASONING_ENDS if end in marked]):
            return self._text(deltas, ())
        self.has_seen_reasoning = True
        return marked[min(ends) :].lstrip()

    def _text(self, deltas: Sequence[Delta], markers: Sequence[int]) -> str:
        """With the names of just these control tokens. As a rule, the engine's text is that already."""
        tokens = [token.id for delta in deltas for token in delta.tokens]
        if (set(markers) ^ set(self._request.markers)).isdisjoint(tokens):
            return "".join(delta.text for delta in deltas)
        detokenizer = Detokenizer(self._tokenizer, replace(self._request, markers=markers))
        return "".join(map(detokenizer.add, tokens)) + detokenizer.finish()


def merged_delta(text: str, request: Request, tokenizer: Tokenizer) -> Delta | None:
    """A text that no candidate wrote, as the whole answer. None if the request could not have got it."""
    if request.top_logprobs is not None or any(stop in text for stop in request.stop):
        return None
    try:
        tokens = tokenizer.encode_exactly(text)
        if not tokens or (request.max_tokens is not None and len(tokens) > request.max_tokens):
            return None
        if request.grammar and not _satisfies(request.grammar, tokens, tokenizer):
            return None
    except RequestError:  # half a surrogate pair, or too much for the grammar's limits
        return None
    return Delta(text, tuple(map(Token, tokens)))


def _satisfies(grammar: Grammar, tokens: list[int], tokenizer: Tokenizer) -> bool:
    constraint = grammar.start()
    if not all(map(constraint.advance, tokens)):
        return False
    if constraint.complete:
        return True
    allowed = int.from_bytes(constraint.allowed(), "little")
    return any(allowed >> token & 1 for token in tokenizer.end_tokens)
