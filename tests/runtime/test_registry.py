from byheart.config.settings import Settings
from byheart.runtime import registry
from byheart.runtime.models import ModelInfo


def test_files_that_are_made_for_one_model_go_with_the_first(monkeypatch):
    given = {}

    def model_info(model, settings, sharers):
        given[model] = [bool(each) for each in (settings.draft_model, settings.lora, settings.mmproj)]
        return ModelInfo(model, "language", 512, 1)

    monkeypatch.setattr(registry, "model_info", model_info)
    registry.served_models(["first", "second"], Settings(draft_model="small", lora="a.gguf", mmproj="b.gguf"))
    assert given == {"first": [True] * 3, "second": [False] * 3}
