"""Decides whose tokens each step computes, within a budget of tokens and one of memory."""

from array import array
from collections import Counter

from byheart.backends.protocol import Backend, Chunk, Handle, Snapshotting
from byheart.cache.prefixes import PrefixCache, common_length
from byheart.decoding.sequence import Sequence

_WORTH_WAITING = 4  # tokens; computing fewer twice costs less than waiting a step for them
_WORTH_A_SNAPSHOT = 16  # tokens
_SHORT_RUN = 32  # tokens; an answer with no more to compute, forced ones included, goes before prompts
_HEADROOM = 32  # tokens that each answer can grow by, at least, before one is preempted

Plan = dict[Sequence, Chunk]  # in the order of the step's rows


class Scheduler:
    def __init__(
        self,
        backend: Backend,
        prefixes: PrefixCache | None,
        *,
        parallel: int,
        step_tokens: int,
        snapshots: Snapshotting | None = None,
    ) -> None:
        """Without `prefixes`, only sequences of one family use what another computed."""
        self._backend = backend
        self._snapshots = snapshots
        self._prefixes = prefixes
        self._parallel = parallel
        self.step_tokens = step_tokens
        self._waiting: list[Sequence] = []
        self._background: list[Sequence] = []  # these wait until there is no other
        self.running: dict[Sequence, Handle] = {}  # oldest first

    def add(self, sequence: Sequence) -> None:
        self._queue_of(sequence).append(sequence)

    def remove(self, sequence: Sequence) -> None:
        if self._prefixes is None and sequence.request.family and sequence in self.running:
            self._admit(self._queue_of(sequence))  # the rest of its family's last chance to fork from it
        if sequence in self.running:
            self._retire(sequence)
        else:
            self._queue_of(sequence).remove(sequence)

    def plan(self) -> Plan:
        """The next step, which is empty only if there are no sequences."""
        if self._waiting:
            for sequence in [sequence for sequence in reversed(self.running) if sequence.request.background]:
                self._preempt(sequence)
            self._admit(self._waiting)
        elif self._background and all(sequence.request.background for sequence in self.running):
            self._admit(self._background)
        self._make_room()
        plan = {}
        for sequence, count in self._share_budget().items():
            tokens = sequence.tokens[sequence.computed : sequence.computed + count]
            plan[sequence] = Chunk(self.running[sequence], tokens, int(count == sequence.pending))
        return plan

    def extend(self, plan: Plan, sequence: Sequence, ahead: list[int]) -> int:
        """Adds tokens that may come next, and logits for each. Says how many: none if memory is short."""
        handle, tokens, outputs = plan[sequence]
        if not ahead or not self._reserve(handle, sequence.computed + len(tokens) + len(ahead)):
            return 0
        plan[sequence] = Chunk(handle, array("i", (*tokens, *ahead)), outputs + len(ahead))
        return len(ahead)

    def commit(self, plan: Plan) -> None:
        """Once tokens are drawn: keep what was computed as far as it is what the sequences now have."""
        for sequence, chunk in plan.items():
            if chunk.outputs <= 1:
                sequence.computed += len(chunk.tokens)
                continue
            for token, computed in zip(sequence.tokens[sequence.computed :], chunk.tokens, strict=False):
                if token != computed:
                    break
                sequence.computed += 1
            self._backend.truncate(chunk.handle, sequence.computed)

    def rewind(self, sequence: Sequence, tokens: "array[int]") -> None:
        """Between steps: gives it other tokens, and keeps what it has computed of them."""
        shared = min(sequence.computed, common_length(sequence.tokens, tokens[:-1]))
        sequence.tokens, sequence.computed = tokens, shared
        if (handle := self.running.get(sequence)) is not None:
            sequence.computed = self._resumable(handle, shared)
            self._backend.truncate(handle, sequence.computed)

    def has_place_for(self, sequence: Sequence) -> bool:
        """Whether one more like it would run in the next step, and take no other's place."""
        ahead = len(self._waiting) + sequence.request.background * len(self._background)
        return len(self.running) + ahead < self._parallel

    def _queue_of(self, sequence: Sequence) -> list[Sequence]:
        return self._background if sequence.request.background else self._waiting

    def _share_budget(self) -> dict[Sequence, int]:
        shares: dict[Sequence, int] = {}
        left = self.step_tokens
        for sequence in self.running:
            is_answering = len(sequence.tokens) > sequence.prompt_length
            if left and sequence.pending <= (_SHORT_RUN if is_answering else 1):
                shares[sequence] = min(left, sequence.pending)
                left -= shares[sequence]
        reading = [sequence for sequence in self.running if sequence not in shares]
        if not reading or not left:
            return shares
        # A step's length is the pause between an answer's tokens, and a live request's wait for its turn.
        if shares or reading[0].request.background:
            left = min(left, max(1, self.step_tokens // 4))
        # Short prompts go first, but each tenant's oldest has a part of half the budget, so none starves.
        oldest = {sequence.request.tenant: sequence for sequence in reversed(reading)}
        part = -(-left // (2 * len(oldest)))
        for sequence in oldest.values():
            if count := min(sequence.pending, part, left):
                shares[sequence] = count
                left -= count
        for sequence in sorted(reading, key=lambda sequence: sequence.pending):
            if more := min(left, sequence.pending - shares.get(sequence, 0)):
                shares[sequence] = shares.get(sequence, 0) + more
                left -= more
        return shares

    def _admit(self, queue: list[Sequence]) -> None:
        self._preempt_for_fairness(queue)
        if len(self.running) == self._parallel:
            return
        for sequence in self._in_fair_order(queue)[: self._parallel]:
            if len(self.running) == self._parallel:
                return
            if self._is_following(sequence):
                continue
            length, source, branch_point = self._longest_prefix(sequence)
            if self._is_following(sequence):
                continue
            handle = self._backend.create() if source is None else self._backend.fork(source, length)
            lengths = {
                its_handle: min(len(other.tokens) + _HEADROOM, self._backend.context)
                for other, its_handle in (*self.running.items(), (sequence, handle))
            }
            if not self._backend.could_hold(lengths):
                self._backend.release(handle)
                return  # nobody overtakes it, or a long prompt might wait for ever
            queue.remove(sequence)
            self.running[sequence] = handle
            sequence.computed, sequence.follows = length, None
            if sequence.cached is None:
                sequence.cached = min(length, sequence.prompt_length)
            if self._snapshots:
                self._request_snapshots(self._snapshots, sequence, branch_point)

    def _request_snapshots(self, snapshots: Snapshotting, sequence: Sequence, branch_point: int) -> None:
        """Where two prompts have diverged, a third is likely to, so a snapshot there will be used."""
        handle = self.running[sequence]
        snapshots.set_tenant(handle, sequence.request.tenant)
        if branch_point >= sequence.computed + _WORTH_A_SNAPSHOT:
            snapshots.snapshot_at(handle, [branch_point])
        if sequence.request.family:
            snapshots.snapshot_at(handle, [sequence.prompt_length - 1])
        if sequence.request.endings:
            snapshots.snapshot_at(handle, [sequence.prompt_length])
        if self._prefixes is not None:
            snapshots.snapshot_prompt(handle, sequence.request.prompt)

    def _in_fair_order(self, queue: list[Sequence]) -> list[Sequence]:
        """Tenants take turns, starting with those that have the fewest sequences running."""
        places = Counter(sequence.request.tenant for sequence in self.running)
        turns = {}
        for sequence in queue:
            turns[sequence] = places[sequence.request.tenant]
            places[sequence.request.tenant] += 1
        return sorted(queue, key=turns.__getitem__)

    def _preempt_for_fairness(self, queue: list[Sequence]) -> None:
        """A tenant that holds every place with long answers must not keep another from starting."""
        if not queue or len(self.running) < self._parallel:
            return
        places = Counter(sequence.request.tenant for sequence in self.running)
        ((tenant, most),) = places.most_common(1)
        if most > 1 and any(not places[sequence.request.tenant] for sequence in queue):
            self._preempt(next(other for other in reversed(self.running) if other.request.tenant == tenant))

    def _is_following(self, sequence: Sequence) -> bool:
        if sequence.follows is None:
            return False
        leader, length = sequence.follows
        return leader in self.running and leader.computed < length

    def _longest_prefix(self, sequence: Sequence) -> tuple[int, Handle | None, int]:
        """The longest prefix that it can fork now, its owner, and the longest that it shares with anyone.

        If a running sequence will soon have more to fork, it follows that.
        """
        request = sequence.request
        reusable = sequence.tokens[:-1]  # the last token is computed again, for its logits
        if self._prefixes is None:
            length, source = 0, None
            peers = [
                other for other in self.running if request.family and other.request.family is request.family
            ]
        else:
            length, source = self._prefixes.longest_match(request.tenant, reusable)
            peers = [other for other in self.running if other.request.tenant == request.tenant]
        shared = {other: common_length(other.tokens, reusable) for other in peers}
        branch_point = max([length, *shared.values()])
        length = 0 if source is None else self._resumable(source, length)
        for other, count in shared.items():
            if (computed := min(count, other.computed)) > length:
                resumable = self._resumable(self.running[other], computed)
                if resumable >= length:
                    length, source = resumable, self.running[other]
        leaders = [other for other, count in shared.items() if other.computed < count]
        leader = max(leaders, key=shared.__getitem__, default=None)
        least = _WORTH_A_SNAPSHOT if self._snapshots else _WORTH_WAITING
        if leader is not None and shared[leader] >= length + least:
            sequence.follows = leader, shared[leader]
            if self._snapshots:
                self._snapshots.snapshot_at(self.running[leader], [shared[leader]])
        return length, source, branch_point

    def _resumable(self, handle: Handle, length: int) -> int:
        return self._snapshots.resumable(handle, length) if self._snapshots else length

    def _make_room(self) -> None:
        """Reserves memory for every running token: from old prefixes, then from the youngest sequences."""
        for sequence, handle in list(self.running.items()):
            while sequence in self.running and not self._reserve(handle, len(sequence.tokens)):
                self._preempt(next(reversed(self.running)))

    def _reserve(self, handle: Handle, length: int) -> bool:
        return (self._prefixes or self._backend).reserve(handle, length)

    def _preempt(self, sequence: Sequence) -> None:
        self._retire(sequence)
        self._queue_of(sequence).insert(0, sequence)

    def _retire(self, sequence: Sequence) -> None:
        handle = self.running.pop(sequence)
        if self._prefixes is None:
            self._backend.release(handle)
        else:
            self._backend.truncate(handle, sequence.worth_keeping)
            self._prefixes.keep(sequence.request.tenant, sequence.tokens[: sequence.worth_keeping], handle)
