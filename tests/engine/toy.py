"""A backend with real block tables and a toy model, whose KV blocks hold the tokens themselves."""

import zlib
from array import array
from collections import Counter

from byheart.backends.blocks import PagedSequences
from byheart.backends.protocol import Sample

BLOCK = 4
END = 0


def next_token(tokens, vocabulary=6):
    """Depends on every token before it, so a wrong or stale block changes the answer."""
    return zlib.crc32(array("i", tokens).tobytes()) % 40 and zlib.crc32(bytes(tokens)) % vocabulary + 1


def logprob(tokens, token):
    return -float(zlib.crc32(bytes([*tokens, token])))


def answer_alone(prompt, most):
    tokens = list(prompt)
    while len(tokens) < len(prompt) + most and (len(tokens) == len(prompt) or tokens[-1] != END):
        tokens.append(next_token(tokens))
    return [token for token in tokens[len(prompt) :] if token != END]


class ToyTokenizer:
    end_tokens = frozenset({END})
    adds_space = False

    def token_bytes(self, token):
        return bytes([96 + token])


class ToyBackend(PagedSequences):
    vocabulary = 256
    fingerprint = "toy"

    def __init__(self, blocks, context=None):
        super().__init__(blocks, BLOCK, self._copy)
        self.memory = [[None] * BLOCK for _ in range(blocks)]
        self.context = context or blocks * BLOCK
        self.widths = []

    def _copy(self, source, target):
        self.memory[target] = list(self.memory[source])

    def tokens_of(self, handle):
        table = self.tables[handle]
        return [token for block in table.blocks for token in self.memory[block]][: table.length]

    def forward(self, chunks):
        self.widths.append(sum(len(chunk.tokens) for chunk in chunks))
        for handle, tokens, _ in chunks:
            table = self.tables[handle]
            for token in tokens:
                block = table.blocks[table.length // BLOCK]
                assert self._references[block] == 1, "wrote to a shared block"
                self.memory[block][table.length % BLOCK] = token
                table.length += 1
        self.rows = []
        for handle, _, outputs in chunks:
            tokens = self.tokens_of(handle)
            self.rows += [tokens[: len(tokens) - back] for back in reversed(range(outputs))]

    def sample(self, draws):
        assert all(draw.position == len(self.rows[draw.row]) for draw in draws)
        return [self._sample(self.rows[draw.row], draw) for draw in draws]

    def _sample(self, tokens, draw):
        token = next_token(tokens) if draw.forced is None else draw.forced
        return Sample(token, 0.0, [(rival, logprob(tokens, rival)) for rival in draw.rivals])

    def check_blocks(self, running):
        """Every block is exactly one of free, in use by a running sequence, or only cached."""
        held = Counter(block for table in self.tables.values() for block in table.blocks)
        assert [held[block] for block in range(len(self.memory))] == self._references
        used = {block for handle in running for block in self.tables[handle].blocks}
        cached = set(held) - used
        assert sorted([*self._free, *cached, *used]) == list(range(len(self.memory)))
