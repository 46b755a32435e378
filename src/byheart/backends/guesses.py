"""What a multi-token-prediction head keeps of one sequence, on either backend.

From a token, and the model's hidden state before it, a head guesses the next token. Its own hidden state
then stands in for the model's, so it can go on guessing.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

MAX_DRAFT_DEPTH = 6  # tokens past those that the model has computed
_KEPT_STATES = 65  # a draft's, and the one before it

Hidden = NDArray[np.float32]


class Guesses:
    def __init__(self) -> None:
        self.states: dict[int, Hidden] = {}  # the model's latest, by the length that they had read
        self._read: list[tuple[int, Hidden]] = []  # tokens past the model's, and the head's state after each

    def note(self, length: int, states: Hidden) -> None:
        """The model has reached this length, and these are the hidden states of its last tokens."""
        latest = states[-_KEPT_STATES:].copy()
        self.states, self._read = dict(enumerate(latest, length + 1 - len(latest))), []

    def cut(self, length: int) -> None:
        self.states, self._read = {length: self.states[length]} if length in self.states else {}, []

    def read(
        self, length: int, tokens: Sequence[int], run_head: Callable[[int, Hidden, int], Hidden]
    ) -> bool:
        """Has the head read `tokens`, which follow the model's `length`, if it can. The last is read last.

        `run_head` takes a token, the hidden state before it and its depth, and gives the state after it.
        """
        if length not in self.states or not 0 < len(tokens) <= MAX_DRAFT_DEPTH:
            return False
        if [token for token, _ in self._read] != list(tokens[:-1][: len(self._read)]):
            self._read = []
        for depth in range(len(self._read), len(tokens)):
            before = self._read[-1][1] if depth else self.states[length][None]
            self._read.append((tokens[depth], run_head(tokens[depth], before, depth)))
        return True
