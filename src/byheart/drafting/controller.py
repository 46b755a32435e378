"""Chooses each step's drafts, across all sequences, for the most expected tokens a second."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from byheart.decoding.constraint import Constraint
from byheart.drafting.account import Account
from byheart.drafting.costs import WIDEST, StepCosts
from byheart.drafting.odds import Kind, Odds
from byheart.drafting.source import Guess, Guesser, Remembering, Source, Subject
from byheart.errors import RequestError

_LEAST_CHANCE = 0.1  # no step is so cheap to widen that a less likely token pays
_SLOW_SOURCE_CHANCE = 0.8  # assumed, before asking it, only to rule out places where it cannot pay
_PROBE_PERIOD = 32  # steps


class Link(NamedTuple):
    """One drafted token."""

    token: int
    chance: float  # that it is right, and all before it are
    source: str | None  # None: the grammar forces it, given those before it
    guesses: Sequence[tuple[int, Kind]] = ()  # all that were made at its place, to be scored


@dataclass(eq=False)
class Drafting:
    """The controller's side of one answer."""

    guessers: dict[str, Guesser]
    slow: dict[str, Guesser]
    odds: Odds  # its tenant's
    chain: list[Link] = field(default_factory=list)
    sent: int = 0  # how many of the chain's tokens the step computes


class Opening(NamedTuple):
    """Where an answer stands as a step begins."""

    context: str
    constraint: Constraint | None
    most: int  # drafted tokens that it has room for


class Controller:
    def __init__(
        self,
        sources: Sequence[Source],
        slow_source: Source | None,
        *,
        vocabulary: int,
        end_tokens: Collection[int],
    ) -> None:
        """`sources` take microseconds, and are always asked. The slow one is asked while it pays."""
        self._sources, self._slow_sources = sources, [slow_source] if slow_source else []
        self._vocabulary, self._end_tokens = vocabulary, end_tokens
        # By tenant, since a reply's usage shows what was drafted. Costs tell only of the machine.
        self._odds: defaultdict[str, Odds] = defaultdict(Odds)
        self._costs, self._account = StepCosts(), Account()
        self._steps = 0
        self._width = 1  # of the step being drafted, without its drafts

    def open(self, subject: Subject) -> Drafting:
        def guessers(sources: Sequence[Source]) -> dict[str, Guesser]:
            return {source.name: guesser for source in sources if (guesser := source.open(subject))}

        return Drafting(guessers(self._sources), guessers(self._slow_sources), self._odds[subject.tenant])

    def close(self, drafting: Drafting, answer: str | None) -> None:
        for guesser in (drafting.guessers | drafting.slow).values():
            guesser.close(answer)

    def forget(self, tenant: str | None) -> None:
        """Drop what the sources keep of one tenant's past requests, or of all."""
        for source in (*self._sources, *self._slow_sources):
            if isinstance(source, Remembering):
                source.forget(tenant)

    def draft(
        self, openings: Mapping[Drafting, Opening], width: int, widest: int
    ) -> dict[Drafting, list[int]]:
        """Tokens to add to a step that has `width` tokens already, and may have `widest`."""
        room = min(widest, WIDEST) - width
        if room <= 0:
            return {}
        self._width, seconds = width, self._costs.seconds
        for drafting, opening in openings.items():
            with contextlib.suppress(
                RequestError
            ):  # a grammar may fail on a path that the answer never takes
                drafting.chain = self._chain(drafting, opening._replace(most=min(opening.most, room)))

        # Chances only fall along a chain, so the likeliest tokens are always the chains' beginnings.
        links = [(link, drafting) for drafting in openings for link in drafting.chain]
        links = [entry for entry in links if entry[0].token not in self._end_tokens]
        links = sorted(links, key=lambda entry: -entry[0].chance)[:room]
        expected, rates = float(width), [width / seconds(width)]
        for count, (link, _) in enumerate(links, 1):
            expected += link.chance
            rates.append(expected / seconds(width + count))
        count = self._probe(rates.index(max(rates))) if links else 0
        for _, drafting in links[:count]:
            drafting.sent += 1
        return {drafting: [link.token for link in drafting.chain[: drafting.sent]] for drafting in openings}

    def learn(self, drafting: Drafting, tokens: Sequence[int]) -> list[tuple[str, bool]]:
        """These tokens came in place of the draft. Gives each sent guess's source, and whether it was kept.

        Guesses that were not sent are scored too, for free.
        """
        right = 0
        for link, token in zip(drafting.chain, tokens, strict=False):
            for guessed, kind in link.guesses:
                drafting.odds.observe(kind, guessed == token)
            if link.token != token:
                break
            right += 1
        sent = drafting.chain[: drafting.sent]
        for index, link in enumerate(sent):
            if link.source in drafting.slow:
                saved = self._costs.seconds(self._width) / self._width if index < right else 0
                self._account.earn(saved - self._cost_of_one_more(self._width + index))
        drafting.chain, drafting.sent = [], 0
        return [(link.source, index < right) for index, link in enumerate(sent) if link.source]

    def observe_step(self, width: int, seconds: float) -> None:
        self._costs.observe(width, seconds)
        self._account.let_pass(seconds)

    def _probe(self, best: int) -> int:
        """Now and then, and more often at first, another width is tried, to keep its cost current."""
        self._steps += 1
        probes, rest = divmod(self._steps, _PROBE_PERIOD if self._steps > _PROBE_PERIOD else 4)
        return best if rest else (best // 2, 0, best + 1)[probes % 3]

    def _chain(self, drafting: Drafting, opening: Opening) -> list[Link]:
        """The best guess at each place in turn, so that one source can take over from another."""
        context, chance = opening.context, 1.0
        constraint = opening.constraint and opening.constraint.copy()
        chain: list[Link] = []
        while len(chain) < opening.most and chance >= _LEAST_CHANCE:
            link = self._next_link(drafting, context, chain, constraint)
            if link is None:
                break
            chain.append(link)
            if link.token in self._end_tokens:
                break
            context, chance = context + chr(link.token), link.chance
            if constraint is not None:
                for token in constraint.forced():
                    constraint.advance(token)
                    chain.append(Link(token, chance, None))
                    context += chr(token)
                if constraint.complete:  # it would end at the guess, and need none of these computed
                    del chain[chain.index(link) :]
                    break
        return chain[: opening.most]

    def _next_link(
        self, drafting: Drafting, context: str, chain: list[Link], constraint: Constraint | None
    ) -> Link | None:
        """The likeliest guess that the grammar allows, which the constraint has then taken."""
        guesses = [
            (name, guess) for name, guesser in drafting.guessers.items() for guess in guesser.guess(context)
        ]
        ranked = self._rank(drafting.odds, guesses, constraint is not None)
        chance = chain[-1].chance if chain else 1.0
        for name, guesser in drafting.slow.items():
            if self._is_worth_waiting(
                chain, chance * (_SLOW_SOURCE_CHANCE - (ranked[0][0] if ranked else 0))
            ):
                start = time.perf_counter()
                more = [(name, guess) for guess in guesser.guess(context)]
                self._account.spend(time.perf_counter() - start, gave_guess=bool(more))
                ranked = self._rank(drafting.odds, guesses + more, constraint is not None)
        for index, (odds, token, kind) in enumerate(ranked):
            if constraint is None or token in self._end_tokens or constraint.advance(token):
                return Link(token, chance * odds, kind.source, [entry[1:] for entry in ranked[index:]])
        return None

    def _is_worth_waiting(self, chain: list[Link], gain: float) -> bool:
        """Whether `gain` more expected tokens from the slow source would raise the step's rate."""
        width, price = self._width + len(chain), self._account.price
        expected = self._width + sum(link.chance for link in chain)
        rate = expected / (self._costs.seconds(width) + price * len(chain))
        return self._account.is_open and gain > rate * (price + self._cost_of_one_more(width))

    def _cost_of_one_more(self, width: int) -> float:
        return max(0.0, self._costs.seconds(min(width + 1, WIDEST)) - self._costs.seconds(width))

    def _rank(
        self, odds: Odds, guesses: list[tuple[str, Guess]], constrained: bool
    ) -> list[tuple[float, int, Kind]]:
        """Chance, token and kind, likeliest first."""
        tokens = [guess.token for _, guess in guesses]
        ranked = []
        for source, guess in guesses:
            if guess.token < self._vocabulary:
                allies = tokens.count(guess.token) - 1
                kind = Kind.of(source, guess, 1 if allies else 1 - len(tokens), constrained)
                ranked.append((odds.chance(kind), guess.token, kind))
        return sorted(ranked, reverse=True)
