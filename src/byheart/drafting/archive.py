"""Drafts from past answers, so that a server gets faster at its own work."""

import bisect
import re
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from byheart.cache.answer_log import AnswerLog
from byheart.drafting.source import LONGEST_MATCH, DraftRequest, Guess, as_string
from byheart.drafting.tenants import RecentTenants
from byheart.store.protocol import Origin

_MOST_TOKENS = 100_000  # of one tenant, in about 10 MB
_MOST_TENANTS = 8  # in memory; the others' answers wait on disk
_VOTERS = 8
_NUMBER = chr(0x10FFFE)  # beyond any vocabulary
_NUMBERS = re.compile(f"{_NUMBER}+")


class ContextKeys(dict[int, int]):
    """Makes the search key of a context: its last tokens, backwards, with all numbers made equal.

    Answers to one task differ most in their numbers, and what follows a number seldom depends on it.
    As a dictionary, it maps each token to the one that stands for it.
    """

    def __init__(self, token_bytes: Callable[[int], bytes]) -> None:
        self._token_bytes = token_bytes

    def __missing__(self, token: int) -> int:
        self[token] = ord(_NUMBER) if self._token_bytes(token).isdigit() else token
        return self[token]

    def of(self, context: str) -> str:
        backwards = context[: -LONGEST_MATCH - 1 : -1].translate(self)
        if _NUMBER in backwards:
            backwards = _NUMBERS.sub(_NUMBER, context[: -4 * LONGEST_MATCH : -1].translate(self))
        return backwards[:LONGEST_MATCH].ljust(LONGEST_MATCH, "\0")


class SuffixIndex:
    """Each token of each answer, after the key of its context, in sorted order.

    The places whose context ends most like a given one are then its neighbours.
    """

    def __init__(self, context_keys: ContextKeys, texts: list[str], most_tokens: int = _MOST_TOKENS) -> None:
        """A text is an answer, after the last LONGEST_MATCH tokens of its prompt."""
        self._context_keys = context_keys
        self.texts = deque(texts)  # oldest first
        self._most_tokens = most_tokens
        self._keys = sorted(key for text in texts for key in self._keys_of(text))

    def add(self, text: str) -> None:
        self.texts.append(text)
        for key in self._keys_of(text):
            bisect.insort(self._keys, key)
        while len(self._keys) > self._most_tokens:
            for key in self._keys_of(self.texts.popleft()):
                del self._keys[bisect.bisect_left(self._keys, key)]

    def guess(self, context: str) -> list[Guess]:
        """The commonest token after the longest match."""
        if not (keys := self._keys):
            return []
        wanted = self._context_keys.of(context)
        place = bisect.bisect_left(keys, wanted)
        length = 0
        for key in keys[max(0, place - 1) : place + 1]:
            while length < LONGEST_MATCH and key.startswith(wanted[: length + 1]):
                length += 1
        shared = wanted[:length]
        if not shared:
            return []
        first = bisect.bisect_left(keys, shared, hi=place)
        last = bisect.bisect_left(keys, shared + chr(0x10FFFF), lo=place)
        voters = [key[-1] for key in keys[first : last : -((first - last) // _VOTERS)]]
        token = max(voters, key=voters.count)
        # Adding one to the divisor gives a single vote less weight than many that agree.
        return [Guess(ord(token), length, voters.count(token) / (len(voters) + 1), ((wanted[:3], token),))]

    def _keys_of(self, text: str) -> Iterator[str]:
        for end in range(LONGEST_MATCH, len(text)):
            yield self._context_keys.of(text[max(0, end - 4 * LONGEST_MATCH) : end]) + text[end]


class Archive:
    def __init__(self, log: AnswerLog, token_bytes: Callable[[int], bytes]) -> None:
        self._tenants = RecentTenants(partial(_TenantArchive, log, ContextKeys(token_bytes)), _MOST_TENANTS)
        self.forget = self._tenants.forget

    def open(self, request: DraftRequest) -> "_ArchiveProposer":
        return _ArchiveProposer(self._tenants.get(request.tenant), request)


class _TenantArchive:
    """One tenant's answers. Those on disk are indexed on the log's thread, and join when ready."""

    def __init__(self, log: AnswerLog, context_keys: ContextKeys, tenant: str) -> None:
        self._log, self._context_keys, self._tenant = log, context_keys, tenant
        self._index = SuffixIndex(context_keys, [])
        self._loaded: SuffixIndex | None = None
        log.load(tenant, _MOST_TOKENS, self._index_stored)

    @property
    def index(self) -> SuffixIndex:
        if self._loaded is not None:
            for text in self._index.texts:  # those that were added meanwhile
                self._loaded.add(text)
            self._index, self._loaded = self._loaded, None
        return self._index

    def add(self, text: str, begun: float) -> None:
        self.index.add(text)
        self._log.append(Origin(self._tenant, begun), array("i", map(ord, text)))

    def _index_stored(self, answers: "list[array[int]]") -> None:
        self._loaded = SuffixIndex(self._context_keys, [as_string(answer) for answer in answers])


class _ArchiveProposer:
    def __init__(self, archive: _TenantArchive, request: DraftRequest) -> None:
        self._archive, self._request = archive, request
        self._begun = time.time()  # so that clearing the cache meanwhile keeps this answer off the disk

    def guess(self, context: str) -> list[Guess]:
        return self._archive.index.guess(context)

    def close(self, answer: str | None) -> None:
        if answer and self._request.store:
            self._archive.add(
                self._request.prompt[-LONGEST_MATCH:].rjust(LONGEST_MATCH, "\0") + answer, self._begun
            )
