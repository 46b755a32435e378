import datetime
import stat

import pytest

from byheart.config.settings import Settings
from byheart.errors import SettingsError


def test_a_given_value_beats_a_variable_which_beats_the_default(monkeypatch):
    monkeypatch.setenv("BYHEART_THREADS", "3")
    monkeypatch.setenv("BYHEART_PORT", "9000")
    monkeypatch.setenv("BYHEART_DATE", "2025-01-31")
    monkeypatch.setenv("BYHEART_PARALLEL", "")
    settings = Settings.load({"threads": "5", "port": None})
    assert (settings.threads, settings.port, settings.parallel) == (5, 9000, 16)
    assert settings.date == datetime.date(2025, 1, 31)


@pytest.mark.parametrize(
    ("name", "value"), [("threads", -1), ("ctx_size", 0), ("seed", -1), ("max_tokens", -1)]
)
def test_llama_cpps_automatic_values_override_a_variable(monkeypatch, name, value):
    monkeypatch.setenv(f"BYHEART_{name.upper()}", "7")
    assert getattr(Settings.load({name: value}), name) is None


def test_an_invalid_value_names_its_flag_or_variable(monkeypatch):
    with pytest.raises(SettingsError, match=r"^--threads cannot be 'many': [^\n]*integer$"):
        Settings.load({"threads": "many"}, spell="--{}".format)
    monkeypatch.setenv("BYHEART_KV_TYPE", "q3")
    with pytest.raises(SettingsError, match=r"^BYHEART_KV_TYPE cannot be 'q3': [^\n]*'q8_0'"):
        Settings.load({})


def test_an_unknown_setting_is_refused():
    with pytest.raises(SettingsError, match="no setting named thread"):
        Settings.load({"thread": 2})


def test_home_is_expanded_and_private(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("BYHEART_HOME", raising=False)
    home = Settings().make_home()
    assert home == tmp_path / ".byheart"
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


def test_a_home_that_cannot_be_made_names_the_variable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match=r"cannot create .*BYHEART_HOME"):
        Settings(home=tmp_path / "file" / "home").make_home()


def test_lists_have_commas_in_a_variable(monkeypatch):
    monkeypatch.setenv("BYHEART_CORS_ORIGINS", "https://App.example/, http://localhost:3000")
    assert Settings.load({}).cors_origins == ["https://app.example", "http://localhost:3000"]


@pytest.mark.parametrize("origin", ["app.example", "https://app.example/chat"])
def test_an_origin_that_no_browser_sends_is_refused(origin):
    with pytest.raises(SettingsError, match="an origin is"):
        Settings.load({"cors_origins": [origin]})


def test_a_tls_key_without_a_certificate_is_refused():
    with pytest.raises(SettingsError, match="tls_key needs a certificate"):
        Settings.load({"tls_key": "key.pem"})


@pytest.mark.parametrize("address", ["tcp://10.96.0.7:80", "udp://10.96.0.7:80", "tcp://[fd00::7]:80"])
def test_the_variables_of_a_kubernetes_service_set_nothing(monkeypatch, tmp_path, address):
    defaults = Settings().model_dump()
    links = {"PORT": address, "PORT_80_TCP": address, "PORT_80_TCP_PORT": "80", "SERVICE_HOST": "10.96.0.7"}
    for service in ("BYHEART", *(f"BYHEART_{name.upper()}" for name in Settings.model_fields)):
        for name, value in links.items():
            monkeypatch.setenv(f"{service}_{name}", value)
    assert Settings.load({}).model_dump() == Settings().model_dump() == defaults
    (tmp_path / "config.toml").write_text("port = 9000")
    assert Settings.load({"config": tmp_path / "config.toml"}).port == 9000
    with pytest.raises(SettingsError, match="port cannot be"):
        Settings.load({"port": address})
