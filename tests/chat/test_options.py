import pytest

from byheart.chat.options import Defaults, check_options
from byheart.config.settings import Settings
from byheart.decoding.sampling import Sampling
from byheart.errors import RequestError, SettingsError


@pytest.fixture
def apply():
    defaults = Defaults.from_settings(Settings(temperature=0.3, top_k=7, seed=5, max_tokens=9))
    return lambda options: defaults.apply(check_options(options))


def test_options_beat_settings_which_beat_the_built_in_defaults(apply):
    request = apply({"temperature": 0, "top_k": None, "logit_bias": {"12": -100}})
    assert request.sampling == Sampling(temperature=0, top_k=7, seed=5, logit_bias={12: -100})
    assert request.max_tokens == 9
    assert apply({"max_tokens": 0}).max_tokens == 0


def test_a_seed_of_minus_one_draws_a_new_one(apply):
    assert apply({"seed": -1}).sampling.seed is None


@pytest.mark.parametrize(
    ("stop", "stops"), [("end", ("end",)), (["a", "", "b"], ("a", "b")), ("", ()), (None, ())]
)
def test_stop_is_a_string_or_a_list(apply, stop, stops):
    assert apply({"stop": stop}).stop == stops


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"temprature": 1}, "temprature"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"seed": 2**64}, "seed"),
        ({"stop": [1]}, "stop[0]"),
        ({"stop": ["x"] * 65}, "stop"),
        ({"stop": "x" * 1001}, "stop[0]"),
        ({"stop": [1] * 65}, "stop"),
        ({"logit_bias": dict.fromkeys(range(10_001), "x")}, "logit_bias"),
        ({"logit_bias": {"two\nlines": 1}}, "logit_bias"),
        ({"logit_bias": {"word": 1}}, "logit_bias.word"),
        ({"logit_bias": {"5": False}}, "logit_bias.5"),
    ],
)
def test_a_bad_option_is_named(apply, options, param):
    with pytest.raises(RequestError) as caught:
        apply(options)
    assert caught.value.param == param
    assert str(caught.value).startswith(param)


def test_a_bad_default_names_its_variable(monkeypatch):
    monkeypatch.setenv("BYHEART_TOP_P", "2")
    with pytest.raises(SettingsError, match=r"^BYHEART_TOP_P: top_p must be from 0 to 1"):
        Defaults.from_settings(Settings.load({}))
