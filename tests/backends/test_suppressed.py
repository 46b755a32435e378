"""Gemma 4 12B writes the markers of pictures and sound into plain text, unless they are suppressed."""

import json
import shutil

import pytest

from byheart.models.gguf_export import export_gguf
from byheart.models.open import open_folder
from tests.backends.helpers import some_tokens
from tests.engine.caching import start
from tests.engine.test_equivalence import run
from tests.engine.test_hybrids import ask


def written(model, home):
    with start(model, home, threads=1, cache=False, backend="native") as runtime:
        ((tokens, _),) = run(runtime, [ask(some_tokens(20), 20)])
    return {token.id for token in tokens}


@pytest.mark.parametrize("as_gguf", [False, True])
def test_a_token_that_the_files_suppress_is_never_written(tiny, tmp_path, as_gguf):
    model = shutil.copytree(tiny("llama")[0], tmp_path / "model")
    usual = written(model, tmp_path)
    (model / "generation_config.json").write_text(json.dumps({"suppress_tokens": [*usual, 10**6]}))
    if as_gguf:
        export_gguf(open_folder(model, "q8_0"), model := tmp_path / "model.gguf")
    others = written(model, tmp_path)
    assert usual and others and usual.isdisjoint(others)
