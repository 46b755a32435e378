"""One request's answer as it grows: how its tokens are drawn, and when it ends."""

import secrets
from collections import deque
from dataclasses import replace
from typing import Literal

from byheart.backends.protocol import Draw, Sample
from byheart.decoding.request import Delta, Drafted, Event, Failed, Finished, Token
from byheart.decoding.sequence import Sequence
from byheart.decoding.text import Detokenizer
from byheart.engine.stats import Stats
from byheart.errors import ByheartError, ModelError, RequestError
from byheart.models.tokenizers import Tokenizer

_REPEAT_WINDOW = 64
_ALIKE_FROM = Draw._fields.index("temperature")  # `_replace` would take a tenth of Python's time in a step


def no_finite_logits() -> ModelError:
    return ModelError("the model computed no finite logits; its weights may be damaged")


class RunningAnswer:
    def __init__(self, sequence: Sequence, tokenizer: Tokenizer, context: int, totals: Stats) -> None:
        self.sequence = sequence
        self._totals = totals
        self._request = request = sequence.request
        self._end_tokens = tokenizer.end_tokens.union(request.stop_tokens)
        self._text = Detokenizer(tokenizer, request)
        self._start = sequence.prompt_length + len(request.scored)
        room = context - self._start
        self._most = room if request.max_tokens is None else min(room, request.max_tokens)
        self._deltas: list[Event] = []
        self._end: Literal["stop", "length"] | ByheartError | None = None if self.room else "length"

        sampling = request.sampling
        # What every draw has in common, and a draft model can share.
        self.noise = Draw(
            row=0,
            temperature=sampling.temperature,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
            min_p=sampling.min_p,
            seed=secrets.randbits(64) if sampling.seed is None else sampling.seed % 2**64,
            candidate=request.candidate,
        )
        self._draw = self.noise._replace(
            repeat_penalty=sampling.repeat_penalty,
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            bias=sorted(sampling.logit_bias.items()),
            top_logprobs=request.top_logprobs,
        )

        # Tokens that are to be scored, or that the grammar forces and has taken, waiting for their logprobs.
        self.forced = deque(request.scored)
        self._forced_tokens = 0
        self._drafts: dict[str, Drafted] = {}  # by source
        self.constraint = request.grammar.start() if request.grammar else None
        self._allowed: bytes | None = None
        self._follow_grammar(after_choice=True)

    @property
    def has_ended(self) -> bool:
        return self._end is not None

    @property
    def is_whole(self) -> bool:
        return self._end in ("stop", "length")

    @property
    def length(self) -> int:
        """Negative while there are tokens to score."""
        return len(self.sequence.tokens) - self._start

    @property
    def room(self) -> int:
        """How many more tokens it may have."""
        return self._most - self.length

    def draw(self, row: int, later_rows: list[int]) -> Draw:
        """For the next token, given the row that has the last one's logits."""
        draw, tokens = self._draw, self.sequence.tokens
        recent = (
            [token for token in tokens[-_REPEAT_WINDOW:] if token >= 0] if draw.repeat_penalty != 1 else ()
        )
        answer = tokens[self._start :] if draw.presence_penalty or draw.frequency_penalty else ()
        allowed, forced = (None, self.forced[0]) if self.forced else (self._allowed, None)
        return Draw._make(
            (row, later_rows, len(tokens), recent, answer, allowed, forced, *draw[_ALIKE_FROM:])
        )

    def accept(self, sample: Sample) -> None:
        """Take a drawn token, and any that the grammar forces after it. If it refuses, draw again."""
        if self.has_ended:  # it needed no token, only its prompt read
            return
        if sample.token is None:
            self._end = no_finite_logits()
            return
        logprob = None if self._request.top_logprobs is None else sample.logprob
        token = Token(sample.token, logprob, tuple(sample.top))
        if self.forced:
            self._append_forced(token)
            self._follow_grammar()
        elif self._grammar_takes(token.id):
            self._totals.sampled_tokens += 1
            self._append(token)
            self._follow_grammar(after_choice=True)

    def count_draft(self, source: str, was_right: bool) -> None:
        for counts in (self._drafts, self._totals.drafts):
            accepted, rejected = counts.get(source, (0, 0))
            counts[source] = Drafted(accepted + was_right, rejected + (not was_right))

    def take_events(self) -> list[Event]:
        """What its listener has not heard yet. Any event but a Delta is the last."""
        events, self._deltas = self._deltas, []
        if isinstance(self._end, ByheartError):
            events.append(Failed(self._end))
        elif self._end is not None:
            if rest := self._text.finish():
                events.append(Delta(rest, ()))
            # What was held back may have completed a stop string.
            reason = "stop" if self._text.stop_string else self._end
            end = Finished(
                reason, self._start, self.sequence.cached or 0, self.length, self._text.stop_string
            )
            events.append(replace(end, drafts=self._drafts, forced_tokens=self._forced_tokens))
        return events

    def _append_forced(self, token: Token) -> None:
        self.forced.popleft()
        if self.length >= 0:
            self._forced_tokens += 1
            self._totals.forced_tokens += 1
            self._append(token)
            return
        self.sequence.tokens.append(token.id)
        self._deltas.append(Delta("", (token,)))
        if not self.room:
            self._end = "length"

    def _append(self, token: Token) -> None:
        self.sequence.tokens.append(token.id)
        if token.id not in self._end_tokens:
            self._deltas.append(Delta(self._text.add(token.id), (token,)))
        elif self._request.scored:  # evaluation harnesses count on an entry for every token
            self._deltas.append(Delta("", (token,)))
        if token.id in self._end_tokens or self._text.stop_string:
            self._end = "stop"
        elif not self.room:
            self._end = "length"

    def _grammar_takes(self, token: int) -> bool:
        constraint = self.constraint
        try:
            if constraint is None or token in self._end_tokens or constraint.advance(token):
                return True
            offered, self._allowed = self._allowed, constraint.allowed()
            return offered == self._allowed  # then another draw would give the same token, for ever
        except RequestError as error:
            self._end = error
            return False

    def _follow_grammar(self, *, after_choice: bool = False) -> None:
        """Forced tokens are found after each drawn one, and never depend on drafts or logprobs."""
        constraint = self.constraint
        if constraint is None or self._end == "stop":
            return
        try:
            if after_choice:
                for token in constraint.forced():
                    constraint.advance(token)
                    self.forced.append(token)
            while self.forced and self._request.top_logprobs is None and not self.has_ended:
                self._append_forced(Token(self.forced[0]))
            if not self.forced and constraint.complete:
                self._end = "stop"
            elif not self.forced and not self.has_ended:
                self._allowed = constraint.allowed()
        except RequestError as error:
            self._end = error
