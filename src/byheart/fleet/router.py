"""Prefix affinity as a Ray Serve request router. It runs in the endpoint's process."""

from collections import Counter
from typing import Any, NamedTuple

from ray.serve.request_router import PendingRequest, ReplicaID, RequestRouter, RunningReplica

from byheart.fleet.affinity import Affinity
from byheart.fleet.call import Call

_TRIES = 4  # Serve asks again while a replica is silent, and a busy one can be for a moment


class _Choice(NamedTuple):
    replica: ReplicaID
    tries: int


class PrefixRouter(RequestRouter):
    """Counts load as it chooses. Serve's own counts come later, so a burst would all go to one replica."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._affinity = Affinity[ReplicaID]()
        self._choices: dict[Call, _Choice] = {}

    async def choose_replicas(
        self, candidate_replicas: list[RunningReplica], pending_request: PendingRequest | None = None
    ) -> list[list[RunningReplica]]:
        if pending_request is None or not candidate_replicas:
            return [candidate_replicas]
        pending_request.routing_context.should_backoff = True
        (call,) = pending_request.args
        replicas = {replica.replica_id: replica for replica in candidate_replicas}
        last = self._choices.pop(call, None)
        if last and last.replica in replicas and (last.tries < _TRIES or len(replicas) == 1):
            choice = _Choice(last.replica, last.tries + 1)
        else:
            self._choices = {other: made for other, made in self._choices.items() if not other.is_over}
            loads = Counter(made.replica for made in self._choices.values())
            others = {id_: loads[id_] for id_ in replicas if not last or id_ != last.replica}
            choice = _Choice(self._affinity.assign(call.hashes, others), 1)
        self._choices[call] = choice
        return [[replicas[choice.replica]]]
