"""The two ways in which a vocabulary writes a token's bytes as text."""

import re
from typing import Literal

Spelling = Literal["byte-level", "sentencepiece"]

SENTENCEPIECE_SPACE = "▁"
_SENTENCEPIECE_BYTE = re.compile("<0x([0-9A-F]{2})>")

# Byte-level BPE writes a visible Latin-1 byte as itself, and the others as U+0100 onwards.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_STAND_INS = {0x100 + index: byte for index, byte in enumerate(_INVISIBLE_BYTES)}


def piece_bytes(piece: str, spelling: Spelling) -> bytes:
    if spelling == "sentencepiece":
        if byte := _SENTENCEPIECE_BYTE.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return piece.replace(SENTENCEPIECE_SPACE, " ").encode()
    try:
        return piece.translate(_STAND_INS).encode("latin-1")
    except UnicodeEncodeError:
        # A word that was put into the vocabulary after training, as it stands.
        return piece.encode()


def added_token_bytes(text: str, spelling: Spelling) -> bytes:
    """Added tokens are plain text, except that Gemma lists its runs of spaces among them."""
    return piece_bytes(text, spelling) if spelling == "sentencepiece" else text.encode()
