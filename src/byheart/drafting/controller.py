"""Chooses each step's drafts, across all sequences, for the most expected tokens a second."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from byheart.decoding.constraint import Constraint
from byheart.drafting.acceptance import AcceptanceRates, GuessKind
from byheart.drafting.costs import WIDEST, StepCosts
from byheart.drafting.source import DraftRequest, DraftSource, Guess, Proposer
from byheart.drafting.time_budget import TimeBudget
from byheart.errors import RequestError

_LEAST_CHANCE = 0.1  # a less likely token never saves as much time as it adds to a step
_SLOW_SOURCE_CHANCE = 0.8  # assumed, before asking it, only to rule out places where it cannot pay
_PROBE_PERIOD = 32  # steps


class DraftToken(NamedTuple):
    """One drafted token."""

    token: int
    chance: float  # that it is right, and all before it are
    source: str | None  # None: the grammar forces it, given those before it
    guesses: Sequence[tuple[int, GuessKind]] = ()  # all that were made at its place, to be scored


@dataclass(eq=False)
class DraftState:
    """The controller's side of one answer."""

    proposers: dict[str, Proposer]
    slow: dict[str, Proposer]
    acceptance: AcceptanceRates  # its tenant's
    context: str  # its tokens, with any forced ones, as the last step began
    chain: list[DraftToken] = field(default_factory=list)
    sent: int = 0  # how many of the chain's tokens the step computes


class DraftInput(NamedTuple):
    """Where an answer stands as a step begins."""

    constraint: Constraint | None
    most: int  # drafted tokens that it has room for


class Controller:
    def __init__(
        self,
        sources: Mapping[str, DraftSource],
        slow_sources: Mapping[str, DraftSource],
        *,
        vocabulary: int,
        end_tokens: Collection[int],
    ) -> None:
        """`sources` take microseconds, and are always asked. A slow one is asked while it pays."""
        self._sources, self._slow_sources = sources, slow_sources
        self._vocabulary, self._end_tokens = vocabulary, end_tokens
        # By tenant, since a reply's usage shows what was drafted. Step costs reveal nothing of a tenant.
        self._acceptance: defaultdict[str, AcceptanceRates] = defaultdict(AcceptanceRates)
        self._costs, self._budget = StepCosts(), TimeBudget()
        self._steps = 0
        self._width = 1  # of the step being drafted, without its drafts

    def open(self, request: DraftRequest) -> DraftState:
        def proposers(sources: Mapping[str, DraftSource]) -> dict[str, Proposer]:
            return {name: proposer for name, source in sources.items() if (proposer := source(request))}

        acceptance = self._acceptance[request.tenant]
        return DraftState(proposers(self._sources), proposers(self._slow_sources), acceptance, request.prompt)

    def close(self, state: DraftState, answer: str | None) -> None:
        for proposer in (state.proposers | state.slow).values():
            proposer.close(answer)

    def draft(
        self, inputs: Mapping[DraftState, DraftInput], width: int, widest: int
    ) -> dict[DraftState, list[int]]:
        """Tokens to add to a step that has `width` tokens already, and may have `widest`."""
        room = min(widest, WIDEST) - width
        if room <= 0:
            return {}
        self._width, seconds = width, self._costs.seconds
        for state, given in inputs.items():
            with contextlib.suppress(RequestError):  # a grammar may fail on a path the answer never takes
                state.chain = self._chain(state, given._replace(most=min(given.most, room)))

        # Chances only fall along a chain, so the likeliest tokens are always the chains' beginnings.
        candidates = [(drafted, state) for state in inputs for drafted in state.chain]
        candidates = [entry for entry in candidates if entry[0].token not in self._end_tokens]
        candidates = sorted(candidates, key=lambda entry: -entry[0].chance)[:room]
        expected, rates = float(width), [width / seconds(width)]
        for count, (drafted, _) in enumerate(candidates, 1):
            expected += drafted.chance
            rates.append(expected / seconds(width + count))
        count = self._probe(rates.index(max(rates))) if candidates else 0
        for _, state in candidates[:count]:
            state.sent += 1
        return {state: [drafted.token for drafted in state.chain[: state.sent]] for state in inputs}

    def learn(self, state: DraftState, tokens: Sequence[int]) -> list[tuple[str, bool]]:
        """These tokens came in place of the draft. Gives each sent guess's source, and whether it was kept.

        Guesses that were not sent are scored too, for free.
        """
        right = 0
        for drafted, token in zip(state.chain, tokens, strict=False):
            for guessed, kind in drafted.guesses:
                state.acceptance.observe(kind, guessed == token)
            if drafted.token != token:
                break
            right += 1
        sent = state.chain[: state.sent]
        for index, drafted in enumerate(sent):
            if drafted.source in state.slow:
                saved = self._costs.seconds(self._width) / self._width if index < right else 0
                self._budget.earn(saved - self._cost_of_one_more(self._width + index))
        state.chain, state.sent = [], 0
        return [(drafted.source, index < right) for index, drafted in enumerate(sent) if drafted.source]

    def observe_step(self, width: int, seconds: float) -> None:
        self._costs.observe(width, seconds)
        self._budget.observe_step(seconds)

    def _probe(self, best: int) -> int:
        """Now and then, and more often at first, another width is tried, to keep its cost current."""
        self._steps += 1
        probes, rest = divmod(self._steps, _PROBE_PERIOD if self._steps > _PROBE_PERIOD else 4)
        return best if rest else (best // 2, 0, best + 1)[probes % 3]

    def _chain(self, state: DraftState, given: DraftInput) -> list[DraftToken]:
        """The best guess at each place in turn, so that one source can take over from another."""
        context, chance = state.context, 1.0
        constraint = given.constraint and given.constraint.copy()
        chain: list[DraftToken] = []
        while len(chain) < given.most and chance >= _LEAST_CHANCE:
            drafted = self._next_token(state, context, chain, constraint)
            if drafted is None:
                break
            chain.append(drafted)
            if drafted.token in self._end_tokens:
                break
            context, chance = context + chr(drafted.token), drafted.chance
            if constraint is not None:
                for token in constraint.forced():
                    constraint.advance(token)
                    chain.append(DraftToken(token, chance, None))
                    context += chr(token)
                if constraint.complete:  # it would end at the guess, and need none of these computed
                    del chain[chain.index(drafted) :]
                    break
        return chain[: given.most]

    def _next_token(
        self, state: DraftState, context: str, chain: list[DraftToken], constraint: Constraint | None
    ) -> DraftToken | None:
        """The likeliest guess that the grammar allows, which the constraint has then taken."""
        guesses = [
            (name, guess) for name, proposer in state.proposers.items() for guess in proposer.guess(context)
        ]
        ranked = self._rank(state.acceptance, guesses, constraint is not None)
        chance = chain[-1].chance if chain else 1.0
        for name, proposer in state.slow.items():
            gain = chance * (_SLOW_SOURCE_CHANCE - (ranked[0][0] if ranked else 0))
            if self._is_worth_waiting(chain, gain):
                start = time.perf_counter()
                more = [(name, guess) for guess in proposer.guess(context)]
                self._budget.spend(time.perf_counter() - start, gave_guess=bool(more))
                ranked = self._rank(state.acceptance, guesses + more, constraint is not None)
        for index, (own_chance, token, kind) in enumerate(ranked):
            if constraint is None or token in self._end_tokens or constraint.advance(token):
                return DraftToken(
                    token, chance * own_chance, kind.source, [entry[1:] for entry in ranked[index:]]
                )
        return None

    def _is_worth_waiting(self, chain: list[DraftToken], gain: float) -> bool:
        """Whether `gain` more expected tokens from the slow source would raise the step's rate."""
        width, price = self._width + len(chain), self._budget.price
        expected = self._width + sum(drafted.chance for drafted in chain)
        rate = expected / (self._costs.seconds(width) + price * len(chain))
        return self._budget.is_open and gain > rate * (price + self._cost_of_one_more(width))

    def _cost_of_one_more(self, width: int) -> float:
        return max(0.0, self._costs.seconds(min(width + 1, WIDEST)) - self._costs.seconds(width))

    def _rank(
        self, acceptance: AcceptanceRates, guesses: list[tuple[str, Guess]], constrained: bool
    ) -> list[tuple[float, int, GuessKind]]:
        """Chance, token and kind, likeliest first."""
        tokens = [guess.token for _, guess in guesses]
        ranked = []
        for source, guess in guesses:
            if guess.token < self._vocabulary:
                agreeing = tokens.count(guess.token) - 1
                kind = GuessKind.of(source, guess, 1 if agreeing else 1 - len(tokens), constrained)
                ranked.append((acceptance.chance(kind), guess.token, kind))
        return sorted(ranked, reverse=True)
