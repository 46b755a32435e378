"""Gemma 4's assistant as a source of drafts. test_converted.py compares its guesses with transformers."""

import pytest

from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.runtime.models import model_info
from tests.backends.llamacpp import tiny
from tests.engine.caching import start
from tests.engine.test_equivalence import outcomes, run
from tests.engine.test_hybrids import ask, text


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assistant")
    return {
        name: str(getattr(tiny, name)(folder / f"{name}.gguf"))
        for name in ("gemma4", "gemma4_assistant", "qwen35")
    }


def test_it_drafts_and_changes_no_bit(files, tmp_path):
    requests = [ask(text(length, length), 100) for length in (1, 31, 200)]
    with start(files["gemma4"], tmp_path, cache=False, speculation=False, threads=1) as plain:
        expected = outcomes(run(plain, requests))
    with start(files["gemma4"], tmp_path, draft_model=files["gemma4_assistant"], threads=1) as runtime:
        assert "-native-" in runtime.fingerprint == plain.fingerprint
        # Steps of this model are too quick for the controller to find a head worth asking.
        runtime.engine._stepper._drafts.controller._is_worth_waiting = lambda chain, gain: len(chain) < 3
        results = run(runtime, requests)
    assert outcomes(results) == expected
    drafts = [end.drafts["head"] for _, end in results if "head" in end.drafts]
    assert sum(each.accepted for each in drafts) > 5 and any(each.rejected for each in drafts)


def test_only_its_weights_take_memory(files, tmp_path):
    alone, both = (
        model_info(files["gemma4"], Settings(home=tmp_path, draft_model=drafter)).memory
        for drafter in (None, files["gemma4_assistant"])
    )
    assert 0 < both - alone < 2**20


@pytest.mark.parametrize(
    ("model", "drafter", "cause"),
    [
        ("gemma4_assistant", None, "only drafts for another"),
        ("qwen35", "gemma4_assistant", "of another model"),
    ],
)
def test_without_its_model_it_is_refused(files, tmp_path, model, drafter, cause):
    with pytest.raises(ModelError, match=cause):
        start(files[model], tmp_path, draft_model=files.get(drafter))
