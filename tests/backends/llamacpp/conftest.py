import pytest

from tests.backends.llamacpp import tiny
from tests.tiers import require


@pytest.fixture(scope="session", autouse=True)
def library():
    require("llama_cpp")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny-ggufs")
    names = ("qwen35", "mamba", "gemma4", "gemma4_assistant")
    return {name: getattr(tiny, name)(folder / f"{name}.gguf") for name in names}
