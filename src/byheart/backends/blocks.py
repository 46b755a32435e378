"""Which KV blocks each sequence has. Blocks are shared by reference count and copied on write."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from byheart.backends.protocol import Handle


@dataclass(slots=True)
class BlockTable:
    blocks: list[int]  # those that hold tokens, then those reserved for more
    length: int  # tokens computed


class PagedSequences:
    """The bookkeeping half of the Backend protocol. It touches no tensors."""

    def __init__(self, blocks: int, block_tokens: int, copy_block: Callable[[int, int], None]) -> None:
        self.tables: dict[Handle, BlockTable] = {}
        self._block_tokens = block_tokens
        self._copy_block = copy_block
        self._references = [0] * blocks
        # A stack, so that memory is touched only as far as it has ever been needed.
        self._free = list(reversed(range(blocks)))
        self._handles = map(Handle, itertools.count())

    @property
    def used_tokens(self) -> int:
        return (len(self._references) - len(self._free)) * self._block_tokens

    def create(self) -> Handle:
        handle = next(self._handles)
        self.tables[handle] = BlockTable([], 0)
        return handle

    def fork(self, handle: Handle, length: int) -> Handle:
        parent = self.tables[handle]
        assert length <= parent.length
        child = self.create()
        self.tables[child] = table = BlockTable(parent.blocks[: self._blocks_for(length)], length)
        for block in table.blocks:
            self._references[block] += 1
        return child

    def truncate(self, handle: Handle, length: int) -> None:
        table = self.tables[handle]
        assert length <= table.length
        table.length = length
        while len(table.blocks) > self._blocks_for(length):
            self._drop(table.blocks.pop())

    def release(self, handle: Handle) -> None:
        self.truncate(handle, 0)
        del self.tables[handle]

    def reserve(self, handle: Handle, length: int) -> bool:
        table = self.tables[handle]
        blocks = table.blocks
        missing = max(0, self._blocks_for(length) - len(blocks))
        # Of the blocks to be written, only the first can be shared: a fork takes no later one.
        first = table.length // self._block_tokens
        is_shared = first < len(blocks) and self._references[blocks[first]] > 1
        if missing + is_shared > len(self._free):
            return False
        if is_shared:
            shared, blocks[first] = blocks[first], self._take()
            self._copy(shared, blocks[first])
            self._drop(shared)
        for _ in range(missing):
            blocks.append(self._take())
        return True

    def could_hold(self, lengths: Mapping[Handle, int]) -> bool:
        full_blocks: set[int] = set()
        own_blocks = 0
        for handle, length in lengths.items():
            table = self.tables[handle]
            full = table.length // self._block_tokens
            full_blocks.update(table.blocks[:full])
            own_blocks += max(self._blocks_for(length), len(table.blocks)) - full
        return len(full_blocks) + own_blocks <= len(self._references)

    def _blocks_for(self, tokens: int) -> int:
        return -(-tokens // self._block_tokens)

    def _copy(self, source: int, target: int) -> None:
        self._copy_block(source, target)

    def _take(self) -> int:
        block = self._free.pop()
        self._references[block] = 1
        return block

    def _drop(self, block: int) -> None:
        self._references[block] -= 1
        if not self._references[block]:
            self._free.append(block)
