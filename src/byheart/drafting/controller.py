"""Chooses each step's drafts, across all sequences, for the most expected tokens a second."""

import contextlib
import heapq
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from byheart.decoding.constraint import Constraint
from byheart.drafting.acceptance import Acceptance, Rated
from byheart.drafting.costs import WIDEST, StepCosts
from byheart.drafting.source import DraftRequest, DraftSource, Proposer
from byheart.drafting.tenants import RecentTenants
from byheart.drafting.time_budget import TimeBudget
from byheart.errors import RequestError

_LEAST_CHANCE = 0.03  # a less likely token never saves as much time as it adds to a step
_LEAST_TO_GO_ON = 0.15  # the guess after a less likely one is seldom worth asking for
_SLOW_SOURCE_CHANCE = 0.8  # assumed, before asking it, only to rule out places where it cannot pay
_PROBE_PERIOD = 32  # steps
# So many likely guesses past the best length are tried, since the kernels take some widths more cheaply.
_PATIENCE, _LIKELY = 3, 0.3


class Link(NamedTuple):
    """A guess, with the tokens that the grammar forces after it. Without those it would save no step."""

    tokens: Sequence[int]
    chance: float  # that it is right, and all before it are
    source: str
    guesses: Sequence[Rated]  # all that were made at its place, to be scored


@dataclass(eq=False)
class DraftState:
    """The controller's side of one answer."""

    proposers: dict[str, Proposer]
    slow: dict[str, Proposer]
    acceptance: Acceptance  # its tenant's
    context: str  # its tokens, with any forced ones, as the last step began
    chain: list[Link] = field(default_factory=list)
    sent: int = 0  # how many of the chain's links the step computes


class DraftInput(NamedTuple):
    """Where an answer stands as a step begins."""

    constraint: Constraint | None
    most: int  # drafted tokens that it has room for


class _Option(NamedTuple):
    """The likeliest links of all chains, up to one of this answer's."""

    state: DraftState | None
    tokens: int
    choices: float  # the expected number of guesses that are right
    forced: float  # and of forced tokens after those, which a later step would have to compute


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
        self._acceptance: RecentTenants[Acceptance] = RecentTenants(lambda _: Acceptance())
        self.forget = self._acceptance.forget
        self._costs, self._budget = StepCosts(), TimeBudget()
        self._steps = 0
        self._width = 1  # of the step being drafted, without its drafts

    def open(self, request: DraftRequest) -> DraftState:
        def proposers(sources: Mapping[str, DraftSource]) -> dict[str, Proposer]:
            return {name: proposer for name, source in sources.items() if (proposer := source(request))}

        acceptance = self._acceptance.get(request.tenant)
        return DraftState(proposers(self._sources), proposers(self._slow_sources), acceptance, request.prompt)

    def close(self, state: DraftState, answer: str | None) -> None:
        for proposer in (state.proposers | state.slow).values():
            proposer.close(answer)

    def draft(self, inputs: Mapping[DraftState, DraftInput], width: int, widest: int) -> None:
        """Sets what each state sends, in a step that has `width` tokens already and may have `widest`."""
        room = min(widest - width, WIDEST - len(inputs))
        if room <= 0:
            return
        self._width = width
        options, worth = self._options(inputs, room)
        if len(options) == 1:
            return
        seconds, per_token = self._costs.seconds, self._costs.per_token
        gains = [
            worth * choices + per_token * forced - seconds(width + tokens)
            for _, tokens, choices, forced in options
        ]
        for option in options[1 : 1 + self._probe(gains.index(max(gains)))]:
            assert option.state
            option.state.sent += 1

    def learn(self, state: DraftState, tokens: Sequence[int]) -> list[tuple[str, bool]]:
        """These tokens came in place of the draft. Gives each sent guess's source, and whether it was kept.

        Guesses that were not sent are scored too, for free.
        """
        right = place = 0
        for link in state.chain:
            if place >= len(tokens):
                break
            state.acceptance.observe(link.guesses, tokens[place])
            if link.tokens[0] != tokens[place]:
                break
            right, place = right + 1, place + len(link.tokens)
        sent = state.chain[: state.sent]
        for index, link in enumerate(sent):
            if link.source in state.slow:
                saved = self._costs.seconds(self._width) / self._width if index < right else 0
                self._budget.earn(saved - self._cost_of_one_more(self._width + index))
        state.chain, state.sent = [], 0
        return [(link.source, index < right) for index, link in enumerate(sent)]

    def observe_step(self, width: int, seconds: float) -> None:
        self._costs.observe(width, seconds)
        if self._slow_sources:
            self._budget.observe_step(seconds)

    def _options(self, inputs: Mapping[DraftState, DraftInput], room: int) -> tuple[list[_Option], float]:
        """Longer and longer drafts, and the seconds that a right guess saves.

        That is the least that a choice can cost in steps without prompts, which are the steps that it spares.
        """
        seconds, per_token, answers = self._costs.seconds, self._costs.per_token, len(inputs)
        options, worth, best = [_Option(None, 0, 0.0, 0.0)], seconds(answers) / max(1, answers), 0
        tokens, choices, forced = 0, 0.0, 0.0
        chains = [self._chain(state, *given) for state, given in inputs.items()]
        # Chances only fall along a chain, so the likeliest links are always the chains' beginnings.
        for link, state in chains[0] if answers == 1 else heapq.merge(*chains, key=lambda x: -x[0].chance):
            tokens += len(link.tokens)
            if tokens > room:
                break
            choices, forced = choices + link.chance, forced + link.chance * (len(link.tokens) - 1)
            options.append(_Option(state, tokens, choices, forced))
            if (cost := (seconds(answers + tokens) - per_token * forced) / (answers + choices)) < worth:
                worth, best = cost, len(options) - 1
            elif len(options) > best + _PATIENCE or link.chance < _LIKELY:
                break
        return options, worth

    def _probe(self, best: int) -> int:
        """Now and then another width is tried, to keep its cost current, and often while nothing is known."""
        self._steps += 1
        is_known = self._costs.knows_knee or self._steps > _PROBE_PERIOD
        probes, rest = divmod(self._steps, _PROBE_PERIOD if is_known else 4)
        return best if rest else (best // 2, 0, best + 1)[probes % 3]

    def _chain(
        self, state: DraftState, constraint: Constraint | None, most: int
    ) -> Iterator[tuple[Link, DraftState]]:
        """The best guess at each place in turn, so that one source can take over from another."""
        context, chance, constraint = state.context, 1.0, constraint and constraint.copy()
        with contextlib.suppress(RequestError):  # a grammar may fail on a path the answer never takes
            while most > 0 and (link := self._next_link(state, context, chance, constraint)):
                state.chain.append(link)
                chance, most = link.chance, most - len(link.tokens)
                # An answer that ends with a guess needs nothing computed for it.
                ends = link.tokens[0] in self._end_tokens or (constraint and constraint.complete)
                if ends or most < 0 or chance < _LEAST_CHANCE:
                    return
                yield link, state
                if chance < _LEAST_TO_GO_ON:
                    return
                context += "".join(map(chr, link.tokens))

    def _next_link(
        self, state: DraftState, context: str, chance: float, constraint: Constraint | None
    ) -> Link | None:
        """The likeliest guess that the grammar allows, which the constraint has then taken."""
        guesses: list[Rated] = []
        for name, proposer in state.proposers.items():
            self._ask(state, name, proposer, context, guesses)
        for name, proposer in state.slow.items():
            known = _likeliest(guesses)[0] if guesses else 0
            if self._is_worth_waiting(state.chain, chance * (_SLOW_SOURCE_CHANCE - known)):
                start = time.perf_counter()
                before = len(guesses)
                self._ask(state, name, proposer, context, guesses)
                self._budget.spend(time.perf_counter() - start, gave_guess=len(guesses) > before)
        while guesses:
            own_chance, token, source = _likeliest(guesses)
            if constraint is None or token in self._end_tokens:
                return Link((token,), chance * own_chance, source, guesses)
            if constraint.advance(token):
                forced = constraint.forced()
                for each in forced:
                    constraint.advance(each)
                return Link((token, *forced), chance * own_chance, source, guesses)
            guesses = [guess for guess in guesses if guess.token != token]
        return None

    def _ask(
        self, state: DraftState, name: str, proposer: Proposer, context: str, guesses: list[Rated]
    ) -> None:
        for guess in proposer.guess(context):
            if guess.token < self._vocabulary:
                guesses.append(state.acceptance.rate(name, guess))

    def _is_worth_waiting(self, chain: list[Link], gain: float) -> bool:
        """Whether `gain` more expected tokens from the slow source would raise the step's rate."""
        width, price = self._width + sum(len(link.tokens) for link in chain), self._budget.price
        expected = self._width + sum(link.chance * len(link.tokens) for link in chain)
        rate = expected / (self._costs.seconds(width) + price * len(chain))
        return self._budget.is_open and gain > rate * (price + self._cost_of_one_more(width))

    def _cost_of_one_more(self, width: int) -> float:
        return max(0.0, self._costs.seconds(width + 1) - self._costs.seconds(width))


def _likeliest(guesses: Sequence[Rated]) -> tuple[float, int, str]:
    """The token's chance, the token, and the source that is surest of it."""
    odds: dict[int, float] = {}
    for guess in guesses:
        odds[guess.token] = odds.get(guess.token, 0) + guess.odds
    token = max(odds, key=odds.__getitem__)
    _, source = max([(guess.odds, guess.source) for guess in guesses if guess.token == token])
    return odds[token] / (1 + sum(odds.values())), token, source
