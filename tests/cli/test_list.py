import re

import pytest

from byheart.backends.forecast import Footprint
from byheart.backends.native.prepare import open_packed
from byheart.cli import list as command
from byheart.config.settings import Settings
from byheart.models.catalog import BY_NAME
from tests.models.ollama_store import add_model


def test_each_model_has_a_use_a_fit_and_a_speed(home, smollm2, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    monkeypatch.setattr(command, "measure_bandwidth", lambda _: 30e9)
    add_model(tmp_path, "mine/v2")
    command.list_models.__wrapped__(settings=Settings(home=home, memory_mb=6000))
    lines = capsys.readouterr().out.splitlines()[1:]
    rows = {name: rest for name, *rest in (re.split(r"\s{2,}", line.strip()) for line in lines)}
    assert all(len(rows[name]) == 6 for name in BY_NAME)
    assert rows["smollm2-135m"][2:] == ["yes", "yes", "~170", "trying byheart out"]
    assert rows["qwen3-8b"][2:5] == ["no", "yes", "~4.8"]
    assert rows["olmoe"][4] == "~32"  # of about the same size, but a token reads few of its experts
    assert rows["gemma3-12b"][3:5] == ["no", "-"]
    assert rows["all-minilm-l6-v2"][3:5] == ["yes", "-"]
    assert rows["mine:v2"] == ["-", "4 bytes", "ollama", "yes", "-"]


def test_a_footprint_is_that_of_the_packed_model_and_near_the_catalogs(home, smollm2):
    footprint = Footprint.of_source(smollm2)
    packed = open_packed(smollm2, home / "models/packed", 1)
    assert footprint.active_bytes == footprint.weight_bytes == pytest.approx(packed.weight_bytes, rel=0.001)
    assert Footprint.of_entry(BY_NAME["smollm2-135m"])[:2] == pytest.approx(footprint[:2], rel=0.15)
