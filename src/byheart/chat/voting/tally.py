"""Picks the winner among answers: by their JSON fields, their final number, or their wording."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from byheart.chat.voting.field_vote import parse_json_answer, vote_on_fields
from byheart.chat.voting.final_number import final_number

# Words, and marks one by one. Chinese and Japanese have no spaces, so each character is a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")


class Ballot:
    """One candidate's answer, read once in each of the ways that it can vote."""

    def __init__(self, candidate: int, text: str, *, cut_off: bool) -> None:
        self.candidate = candidate
        self.cut_off = cut_off
        self.json = None if cut_off else parse_json_answer(text)
        self.number = None if cut_off or self.json else final_number(text)
        self.words = tuple(_WORD.findall(text.casefold().rstrip().removesuffix(".")))
        self.phrases = frozenset([*self.words, *pairwise(self.words)])


class Winner(NamedTuple):
    candidate: int
    votes: int
    merged: str | None = None  # a better text than the candidate's, made of several answers' fields


def tally(ballots: Sequence[Ballot]) -> Winner:
    """Answers that were cut off vote only if all were. Ties go to the lowest candidate index."""
    whole = [ballot for ballot in ballots if not ballot.cut_off]
    voters = sorted(whole or ballots, key=lambda ballot: ballot.candidate)

    documents = {ballot.candidate: ballot.json for ballot in voters if ballot.json is not None}
    if 2 * len(documents) > len(voters):
        vote = vote_on_fields(list(documents.values()))
        return Winner(list(documents)[vote.closest], vote.support, vote.merged)

    numbers = Counter(ballot.number for ballot in voters if ballot.number is not None)
    if 2 * numbers.total() > len(voters):
        ((number, votes),) = numbers.most_common(1)
        return Winner(next(ballot.candidate for ballot in voters if ballot.number == number), votes)

    wordings = Counter(ballot.words for ballot in voters)
    central = max(
        voters,
        key=lambda ballot: (math.fsum(_likeness(ballot, other) for other in voters), wordings[ballot.words]),
    )
    return Winner(central.candidate, wordings[central.words])


def _likeness(one: Ballot, other: Ballot) -> float:
    """Jaccard's index. One minus it is a metric, so a text that most gave is always the most central."""
    shared = len(one.phrases & other.phrases)
    either = len(one.phrases) + len(other.phrases) - shared
    return shared / either if either else 1.0
