"""Scores several endings of one prompt, and computes the tokens that they share once.

The endings form a tree. A lane is a sequence that computes one path down it, and at each node takes the
logprobs of all the tokens that can follow. It then winds back to a branch that no lane has taken yet:

    prompt ─┬─ card ─┬─ lost ── ".      the first lane's first path
            │        └─ fee ─── ".      its second, which starts after "card"
            └─ cash ─── ".              another lane's, if the scheduler has a place for one
"""

from array import array
from collections import defaultdict, deque

from byheart.backends.protocol import Draw, Sample
from byheart.cache.prefixes import common_length
from byheart.decoding.request import Delta, Event, Failed, Finished, Token
from byheart.decoding.sequence import Sequence
from byheart.engine.answer import no_finite_logits
from byheart.engine.scheduler import Scheduler

_Node = tuple[int, ...]  # the tokens on the way to it


class _Tree:
    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence  # the request's own, and its first lane's
        children: defaultdict[_Node, set[int]] = defaultdict(set)
        for ending in sequence.request.endings:
            for depth, token in enumerate(ending):
                children[tuple(ending[:depth])].add(token)
        self.children = {node: sorted(tokens) for node, tokens in children.items()}
        self.logprobs: dict[_Node, float] = {}
        self.branches: list[_Node] = []  # those whose parent is computed, and that no lane has taken
        self.lanes: list[Lane] = []
        self.has_failed = False

    def inner_children(self, node: _Node) -> list[_Node]:
        """Nothing follows the others, so they are never computed."""
        return [child for token in self.children[node] if (child := (*node, token)) in self.children]

    def events(self) -> list[Event]:
        if self.has_failed:
            return [Failed(no_finite_logits())]
        sequence, endings = self.sequence, self.sequence.request.endings
        read = sequence.prompt_length + sum(map(len, endings))
        deltas = [Delta("", tuple(map(self._token, _nodes_of(tuple(ending))))) for ending in endings]
        return [*deltas, Finished("length", read, sequence.cached or 0, 0)]

    def _token(self, node: _Node) -> Token:
        return Token(node[-1], self.logprobs[node])


class Lane:
    """To the stepper, each of its paths is an answer whose tokens are all forced."""

    def __init__(self, tree: _Tree, sequence: Sequence) -> None:
        self.tree, self.sequence = tree, sequence
        self.node: _Node = ()
        self.forced: deque[int] = deque()

    @property
    def has_ended(self) -> bool:
        return not self.forced

    @property
    def room(self) -> int:
        return len(self.forced)

    def shared_length(self, node: _Node) -> int:
        return common_length(array("i", node), array("i", self.node))

    def start_at(self, node: _Node) -> "array[int]":
        """Gives the tokens that its sequence should now have."""
        self.node = last = node
        while inner := self.tree.inner_children(last):
            last = inner[0]
        self.forced = deque((*last[len(node) :], self.tree.children[last][0]))
        return self.sequence.tokens[: self.sequence.prompt_length] + array("i", node)

    def draw(self, row: int, later_rows: list[int]) -> Draw:
        return Draw(
            row,
            position=len(self.sequence.tokens),
            forced=self.forced[0],
            top_logprobs=0,
            rivals=self.tree.children[self.node],
            later_rows=later_rows,
        )

    def accept(self, sample: Sample) -> None:
        tree, node = self.tree, self.node
        if sample.token is None:
            tree.has_failed = True
            self.forced.clear()
            return
        tree.logprobs.update(((*node, token), logprob) for token, logprob in sample.top)
        tree.branches += tree.inner_children(node)[1:]
        self.node = (*node, self.forced.popleft())
        self.sequence.tokens.append(sample.token)


class EndingScorer:
    """Keeps the lanes of all requests that have endings."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._trees: dict[Sequence, _Tree] = {}
        self.lanes: dict[Sequence, Lane] = {}

    def add(self, sequence: Sequence) -> None:
        tree = self._trees[sequence] = _Tree(sequence)
        self._open(Lane(tree, sequence), ())

    def remove(self, sequence: Sequence) -> None:
        if tree := self._trees.pop(sequence, None):
            while tree.lanes:
                self._close(tree.lanes[-1])

    def move_on(self, lane: Lane) -> list[tuple[Sequence, Event]]:
        """After a step in which the lane had logits. Gives its request's events, if that has ended."""
        tree = lane.tree
        if tree.sequence not in self._trees:
            return []
        if lane.has_ended and tree.branches:
            nearest = max(tree.branches, key=lane.shared_length)
            tree.branches.remove(nearest)
            self._scheduler.rewind(lane.sequence, lane.start_at(nearest))
        elif lane.has_ended:
            self._close(lane)
        if tree.has_failed or not tree.lanes:
            self.remove(tree.sequence)
            return [(tree.sequence, event) for event in tree.events()]
        while tree.branches and self._scheduler.has_place_for(tree.sequence):
            self._open(Lane(tree, Sequence(tree.sequence.request)), tree.branches.pop(0))
        return []

    def _open(self, lane: Lane, node: _Node) -> None:
        lane.sequence.tokens = lane.start_at(node)
        lane.tree.lanes.append(lane)
        self.lanes[lane.sequence] = lane
        self._scheduler.add(lane.sequence)

    def _close(self, lane: Lane) -> None:
        lane.tree.lanes.remove(lane)
        del self.lanes[lane.sequence]
        self._scheduler.remove(lane.sequence)


def _nodes_of(ending: _Node) -> list[_Node]:
    return [ending[:depth] for depth in range(1, len(ending) + 1)]
