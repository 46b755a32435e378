"""What drafting has learnt is kept apart for each tenant, and only for the most recent ones."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class RecentTenants(Generic[T]):
    def __init__(self, make: Callable[[str], T], most: int = 32) -> None:
        self._make, self._most = make, most
        self._kept: dict[str, T] = {}  # the least recent first

    def get(self, tenant: str) -> T:
        self._kept[tenant] = self._kept.pop(tenant) if tenant in self._kept else self._make(tenant)
        if len(self._kept) > self._most:
            del self._kept[next(iter(self._kept))]
        return self._kept[tenant]

    def forget(self, tenant: str | None) -> None:
        """One tenant's, or all."""
        for name in list(self._kept) if tenant is None else [tenant]:
            self._kept.pop(name, None)
