import pytest

from byheart.models.resolve import resolve
from tests.cli.test_main import byheart


@pytest.mark.parametrize(
    ("model", "facts"),
    [
        ("smollm2-135m", ["llama, 30 layers", "f16 KV", "yes, with a context of"]),
        ("all-minilm-l6-v2", ["23 million", "/v1/embeddings, 384 dimensions by mean", "context of 512"]),
        ("ms-marco-minilm-l6-v2", ["bert, 6 layers", "/v1/rerank", "context of 512"]),
    ],
)
def test_says_what_a_model_is_and_at_what_context_it_runs(home, model, facts):
    resolve(model, home)
    printed = byheart("inspect", model, BYHEART_HOME=str(home)).stdout
    assert [fact for fact in facts if fact not in printed] == []


def test_it_plans_within_the_servers_memory_budget(home, smollm2):
    printed = byheart("inspect", "smollm2-135m", BYHEART_HOME=str(home), BYHEART_MEMORY_MB="500").stdout
    assert "500 MB" in printed
    assert "tokens in q8_0" in printed
