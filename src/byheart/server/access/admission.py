"""How much work the server takes on, in all and from each tenant and key. It lives on the event loop."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

from byheart.server.access.keys import Key


class Admission:
    def __init__(self, capacity: int, clock: Callable[[], float] = time.monotonic) -> None:
        """`capacity` counts the requests that run and those that wait."""
        self.capacity = capacity
        self._clock = clock
        self._active: Counter[str | None] = Counter()  # by the key's hash
        self._by_tenant: Counter[str] = Counter()
        self._paid_until: dict[str, float] = {}

    @property
    def active(self) -> int:
        return self._active.total()

    @contextmanager
    def slot(self, key: Key | None, *, is_shared: bool = False) -> Iterator[None]:
        """Raises a 429 at once if there is none. A refused request costs its key nothing.

        Where tenants share the queue, one gets a place only while it holds fewer than are free. So a busy
        tenant takes at most half of what the others leave, and some places remain for the next.
        """
        if self.active >= self.capacity:
            raise _too_many(f"the queue is full: the server has {self.capacity} requests under way", 1)
        holder, tenant = (key.sha256, key.tenant) if key else (None, "")
        if is_shared and (held := self._by_tenant[tenant]) >= self.capacity - self.active:
            raise _too_many(f"this key's tenant has its share of the queue, with {held} under way", 1)
        if key and key.concurrency and self._active[holder] >= key.concurrency:
            raise _too_many(f"this key has reached its limit of {key.concurrency} at once", 1)
        if key and key.requests_per_minute:
            self._charge(key.sha256, key.requests_per_minute)
        self._active[holder] += 1
        self._by_tenant[tenant] += 1
        try:
            yield
        finally:
            self._active[holder] -= 1
            self._by_tenant[tenant] -= 1

    def _charge(self, holder: str, per_minute: int) -> None:
        """A token bucket as one number: a request spends its part of a minute, up to a minute ahead."""
        now = self._clock()
        paid_until = max(now, self._paid_until.get(holder, now)) + 60 / per_minute
        if (wait := round(paid_until - now - 60, 6)) > 0:  # sums of floats drift
            raise _too_many(f"this key has reached its limit of {per_minute} a minute", wait)
        self._paid_until[holder] = paid_until


def _too_many(reason: str, wait: float) -> HTTPException:
    return HTTPException(429, f"too many requests: {reason}", headers={"Retry-After": str(math.ceil(wait))})
