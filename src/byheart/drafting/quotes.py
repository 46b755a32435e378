"""Drafts the values that an answer quotes from its prompt, from where earlier answers found theirs.

    an earlier request:  ... Amount due: 12.50 ...     {"total": "12.50"}
                             ╰─ lead ──╯                ╰─ cue ──╯

When the cue comes again, the guess is what follows that lead in the new prompt. It compares bytes and not
tokens, since a word has other tokens after a space than after a quotation mark.
"""

import bisect
import string
from functools import cached_property
from itertools import accumulate

from byheart.drafting.source import DraftRequest, Guess, Proposer, first_token
from byheart.drafting.tenants import RecentTenants
from byheart.models.tokenizers import Tokenizer

_CUE_TOKENS = 5
_LEAD_BYTES = (12, 8, 5, 3)  # the longest that is found counts
_LEAST_QUOTE_BYTES = 3
_LONGEST_QUOTE = 24  # tokens; a lookup has found the place by then
_MOST_READ = 2048  # tokens, at a prompt's end and at an answer's start
_MOST_LEADS = 8  # of a cue
_MOST_CUES = 500  # of a tenant
# Leads that differ only in their numbers or codes are alike.
_SHAPES = str.maketrans(string.digits + string.ascii_uppercase, "0" * 10 + "A" * 26)

_Leads = dict[str, list[str]]  # by cue; the latest last, in both


class _Spellings(dict[int, str]):
    """Each token's bytes, as a character for each."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, token: int) -> str:
        self[token] = self._tokenizer.token_bytes(token).decode("latin-1")
        return self[token]


class Quotes:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.spellings = tokenizer, _Spellings(tokenizer)
        self._tenants: RecentTenants[_Leads] = RecentTenants(lambda _: {})
        self.forget = self._tenants.forget

    def open(self, request: DraftRequest) -> "_QuoteProposer":
        return _QuoteProposer(self, self._tenants.get(request.tenant), request)


class _QuoteProposer(Proposer):
    def __init__(self, quotes: Quotes, leads: _Leads, request: DraftRequest) -> None:
        self._tokenizer, self._spellings = quotes.tokenizer, quotes.spellings
        self._leads, self._request = leads, request
        # What it shares with earlier prompts is instructions and examples, but may hold the first lead.
        self._tokens = request.prompt[max(0, request.shared - _CUE_TOKENS) :][-_MOST_READ:]
        self._text = self._tokens.translate(self._spellings)
        self._starts: dict[
            str, dict[int, int]
        ] = {}  # by cue: where its quote may start, and the lead's length

    def guess(self, context: str) -> list[Guess]:
        if not self._leads:
            return []
        earliest = max(len(self._request.prompt), len(context) - _LONGEST_QUOTE)
        for start in range(len(context), earliest - 1, -1):
            if (cue := context[start - _CUE_TOKENS : start]) in self._leads:
                return self._continuations(cue, context[start:])
        return []

    def close(self, answer: str | None) -> None:
        if not answer or not self._request.store:
            return
        tokens, start = (
            self._request.prompt[-_CUE_TOKENS:].rjust(_CUE_TOKENS) + answer[:_MOST_READ],
            _CUE_TOKENS,
        )
        while start < len(tokens):
            place, quote, end = self._longest_quote(tokens, start)
            if len(quote.strip()) >= _LEAST_QUOTE_BYTES:
                self._remember(tokens[start - _CUE_TOKENS : start], self._shape[:place][-_LEAD_BYTES[0] :])
            start = max(end, start + 1)

    def _continuations(self, cue: str, written: str) -> list[Guess]:
        text, quoted = self._text, written.translate(self._spellings)
        starts = {
            start: lead for start, lead in self._starts_of(cue).items() if text.startswith(quoted, start)
        }
        if not starts and len(quoted) > 1 and (start := text.find(quoted)) >= 0:
            starts = {start: 0}
        guesses = []
        for start, lead in starts.items():
            if (token := self._token_at(start + len(quoted))) is not None:
                shape = self._spellings[token][:1].translate(_SHAPES)
                found_by = self._shape[start - lead : start]
                traits = (("lead", lead), (not written,), (cue, found_by), (cue, not written, shape))
                guesses.append(Guess(token, 1 + lead // 2 + len(written), 1.0, traits))
        return guesses

    def _starts_of(self, cue: str) -> dict[int, int]:
        if cue not in self._starts:
            starts = self._starts[cue] = {}
            for lead in self._leads[cue]:
                for wanted in (lead[-length:] for length in _LEAD_BYTES):
                    if (at := self._shape.rfind(wanted)) >= 0:
                        end = at + len(wanted)
                        starts[end] = max(len(wanted), starts.get(end, 0))
                        break
        return self._starts[cue]

    def _token_at(self, place: int) -> int | None:
        """The prompt's own token if one starts there, or else the first for the rest of that token."""
        index = bisect.bisect(self._offsets, place) - 1
        if index >= len(self._tokens):
            return None
        if self._offsets[index] == place:
            return ord(self._tokens[index])
        rest = self._text[place : self._offsets[index + 1]].encode("latin-1").decode(errors="replace")
        return first_token(self._tokenizer, rest)

    def _longest_quote(self, tokens: str, start: int) -> tuple[int, str, int]:
        """Of the tokens from `start` on: where the prompt has most of them, their text, and their end."""
        place, quote = 0, ""
        for end in range(start, len(tokens)):
            longer = quote + self._spellings[ord(tokens[end])]
            found = place if quote and self._text.startswith(longer, place) else self._text.rfind(longer)
            if found < 0:
                return place, quote, end
            place, quote = found, longer
        return place, quote, len(tokens)

    def _remember(self, cue: str, lead: str) -> None:
        others = [other for other in self._leads.pop(cue, ()) if other != lead]
        self._leads[cue] = [*others, lead][-_MOST_LEADS:]
        if len(self._leads) > _MOST_CUES:
            del self._leads[next(iter(self._leads))]

    @cached_property
    def _shape(self) -> str:
        return self._text.translate(_SHAPES)

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate((len(self._spellings[ord(token)]) for token in self._tokens), initial=0))
