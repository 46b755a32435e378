"""Each architecture with windows, states or experts, through the engine, its cache and the disk."""

import pytest

from byheart.decoding.sampling import Sampling
from tests.backends.helpers import some_tokens
from tests.engine.caching import start
from tests.engine.test_equivalence import outcomes, run
from tests.engine.test_hybrids import MOST_COMPUTED, ask

PREFIX = some_tokens(200)


@pytest.mark.parametrize(
    "name", ["gemma4", "gemma4-moe", "gpt-oss", "qwen35", "qwen35-moe", "lfm2", "lfm2-moe"]
)
def test_a_prefix_from_ram_or_from_the_disk_changes_no_bit(tiny, tmp_path, name, monkeypatch):
    # These models are so quick that computing would beat loading.
    monkeypatch.setattr("byheart.cache.ledger.Ledger.cost", lambda _, tokens: tokens)
    model = tiny(name)[0]
    requests = [ask(PREFIX + some_tokens(40, seed), 12, Sampling(seed=seed)) for seed in (1, 2, 3)]
    with start(model, tmp_path, threads=1, cache=False, speculation=False) as plain:
        expected = [run(plain, [request])[0] for request in requests]
    results = []
    for session in (requests[:2], requests[2:]):
        with start(model, tmp_path, threads=1) as runtime:
            results += [run(runtime, [request])[0] for request in session]
    assert outcomes(results) == outcomes(expected)
    (_, second), (_, third) = results[1:]
    assert min(second.cached_tokens, third.disk_tokens) >= len(PREFIX) - MOST_COMPUTED
