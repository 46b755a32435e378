import tempfile
from array import array
from contextlib import closing
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from byheart.cache.pieces import PieceStore
from byheart.cache.prefixes import common_length
from byheart.store.disk import DiskStore
from tests.store.helpers import now

PROMPTS = st.lists(st.sampled_from([0, 1, 256]), min_size=1, max_size=10).map(lambda ids: array("i", ids))


def write(pieces, tokens, tenant=""):
    """A piece's data is every token up to its end, which is what KV depends on."""
    for piece, parent in pieces.renew(tokens, now(tenant)):
        assert pieces.write(piece, parent, memoryview(tokens[: piece.end].tobytes()), now(tenant))


@settings(max_examples=60)
@given(st.lists(PROMPTS, min_size=1, max_size=8), PROMPTS)
def test_the_longest_prefix_is_found_to_the_token(stored, wanted):
    with tempfile.TemporaryDirectory() as folder, closing(DiskStore(Path(folder))) as store:
        pieces = PieceStore(store, "model", 3)
        for tokens in stored:
            write(pieces, tokens)
        for tokens in (wanted, stored[0] + wanted):
            found = pieces.longest_match("", tokens)
            assert (found[-1].end if found else 0) == max(common_length(other, tokens) for other in stored)
            for piece in found:
                assert bytes(pieces.read(piece)).startswith(tokens[: piece.end].tobytes())


def test_other_tenants_and_models_find_nothing(tmp_path):
    tokens = array("i", range(7))
    with closing(DiskStore(tmp_path)) as store:
        write(PieceStore(store, "model", 3), tokens, "ann")
        assert len(PieceStore(store, "model", 3).longest_match("ann", tokens)) == 3
        assert PieceStore(store, "model", 3).longest_match("bob", tokens) == []
        assert PieceStore(store, "other", 3).longest_match("ann", tokens) == []


def test_a_growing_chat_stores_each_piece_once(tmp_path):
    with closing(DiskStore(tmp_path)) as store:
        for length in range(1, 100):
            write(PieceStore(store, "model", 8), array("i", range(length)))
            assert store.summary().holdings["prefix"].entries == -(-length // 8)
