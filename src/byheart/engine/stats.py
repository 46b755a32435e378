"""What an engine is doing, and has done since it started."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from byheart.decoding.request import Drafted


@dataclass(kw_only=True)
class Stats:
    running: int = 0  # requests
    waiting: int = 0
    kv_used_tokens: int = 0  # the room that running and cached sequences take
    kv_capacity_tokens: int = 0

    steps: int = 0
    step_seconds: float = 0.0
    prompt_tokens: int = 0  # computed, not found in a cache
    ram_tokens: int = 0  # these two were found, for requests that have ended or were cancelled
    disk_tokens: int = 0
    forced_tokens: int = 0  # by a grammar
    sampled_tokens: int = 0  # the answers' other tokens
    drafts: dict[str, Drafted] = field(default_factory=dict)  # by source

    @property
    def drawn_tokens(self) -> int:
        """The sampled tokens that no draft predicted. Each of them took a step."""
        return self.sampled_tokens - sum(drafted.accepted for drafted in self.drafts.values())


def add_drafts(totals: dict[str, Drafted], more: Mapping[str, Drafted]) -> None:
    for source, (accepted, rejected) in more.items():
        before = totals.get(source, Drafted(0, 0))
        totals[source] = Drafted(before.accepted + accepted, before.rejected + rejected)
