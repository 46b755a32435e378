"""A model's tokens as llguidance sees them: only those that write text."""

import copy
import functools
from bisect import bisect_left
from typing import Self

import llguidance
import numpy as np

from byheart.models.tokenizers import Tokenizer

# llguidance marks its own control tokens with this byte, which UTF-8 never uses.
_MARKER = b"\xff"


class GrammarVocabulary:
    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        pieces = [
            b"" if token in tokenizer.end_tokens else tokenizer.token_bytes(token) for token in range(size)
        ]
        self._pieces = pieces = [b"" if _MARKER in piece else piece for piece in pieces]
        self._controls: frozenset[int] = frozenset()
        # Masks as integers: bit n stands for token n.
        self._allowed_bits = int("".join("1" if piece else "0" for piece in reversed(self._pieces)), 2)
        self.mask_bytes = (size + 7) // 8
        self.end_bits = sum(1 << token for token in tokenizer.end_tokens if token < size)
        self._in_order = functools.cache(lambda: np.array(sorted(range(size), key=pieces.__getitem__)))
        self.llguidance = llguidance.LLTokenizer(
            llguidance.TokenizerWrapper(_Encoder(tokenizer, self._pieces))
        )

    def allowing(self, controls: frozenset[int]) -> Self:
        """The same vocabulary, for a grammar that asks for these control tokens by id."""
        wider = copy.copy(self)
        wider._controls = controls
        wider._allowed_bits |= sum(1 << token for token in controls)
        return wider

    def allows(self, token: int) -> bool:
        return token in self._controls or (0 <= token < len(self._pieces) and bool(self._pieces[token]))

    def piece(self, token: int) -> bytes:
        return self._pieces[token] if 0 <= token < len(self._pieces) else b""

    def starting_with(self, start: bytes) -> int:
        """The bits of the tokens whose text starts so."""
        order, bits = self._in_order(), np.zeros(len(self._pieces), bool)
        first, end = (bisect_left(order, text, key=self.piece) for text in (start, start + _MARKER))
        bits[order[first:end]] = True
        return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")

    def model_mask(self, mask: bytes) -> bytes:
        """llguidance's mask, less stray control tokens, and with the model's end tokens for its own."""
        size = len(self._pieces)
        bits = int.from_bytes(mask, "little")
        ends = self.end_bits if bits >> size & 1 else 0
        return (bits & self._allowed_bits | ends).to_bytes(self.mask_bytes, "little")


class _Encoder:
    """The interface that `TokenizerWrapper` reads. llguidance calls it to tokenise forced text."""

    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer, pieces: list[bytes]) -> None:
        # A model has any number of end tokens, so llguidance gets one of its own, past the model's ids.
        self.eos_token_id = len(pieces)
        self.tokens = [*pieces, _MARKER + b"<end of text>"]
        self._tokenizer = tokenizer
        self._by_piece = {piece: token for token, piece in enumerate(pieces) if piece}

    def __call__(self, data: bytes) -> list[int]:
        """The model's own tokens for `data` in the middle of a text."""
        tokens = self._tokenizer.encode_exactly(data.decode())
        if tokens is None or not self._tokenizer.end_tokens.isdisjoint(tokens):
            return self._longest_first(data)
        return tokens

    def _longest_first(self, data: bytes) -> list[int]:
        """Tokens that spell `data` exactly, up to the first byte that no token has."""
        tokens, start = [], 0
        while start < len(data):
            ends = range(min(len(data), start + self._tokenizer.longest_token_bytes), start, -1)
            end = next((end for end in ends if data[start:end] in self._by_piece), None)
            if end is None:
                break
            tokens.append(self._by_piece[data[start:end]])
            start = end
        return tokens
