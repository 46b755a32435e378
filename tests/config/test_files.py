from pathlib import Path

import pytest

from byheart.config.settings import Settings
from byheart.errors import SettingsError

SECRET = "sk-s3cret"

REAME = """\
# As Reame's users keep it.
[model]
path = models/a, b.gguf
  context_length = 8192
threads = 3
[memory]
use_mmap = true
use_mlock = yes
kv_cache_type = q8_0
[speculative]
enabled = true
mode = model
draft_model_path = models/draft.gguf
draft_tokens = 8
[cache]
; on the fast disk
directory = /nvme/reame
max_size_mb = 20480
[server]
host = 0.0.0.0
port = 1
port = 9000
parallel = 4
api_key = 100%#;=
model_id = house-model
max_concurrent_requests = 10
max_request_size_mb = 12
enable_cors = true
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(name, text, **given):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Settings.load({"config": name, **given}, spell="--{}".format)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("BYHEART_THREADS", "2")
    monkeypatch.setenv("BYHEART_PORT", "2")
    settings = load("a.toml", "threads = 1\nport = 1\nparallel = 1", threads="3")
    assert (settings.threads, settings.port, settings.parallel) == (3, 2, 1)
    origins = [settings.origin(name) for name in ("threads", "port", "parallel")]
    assert origins == ["--threads", "BYHEART_PORT", "parallel in a.toml"]


def test_a_variable_can_name_the_file_and_a_flag_another(load, monkeypatch):
    monkeypatch.setenv("BYHEART_CONFIG", "a.toml")
    load("a.toml", "port = 1")
    assert load("b.toml", "port = 2").port == 2
    assert Settings.load({}).port == 1


def test_toml_as_windows_saves_it(load):
    text = '\ufeffmodel = ["a,b.gguf", "c"]\r\ncache = false\r\ndate = 2025-01-31\r\nsystem = "Sí"\r\n'
    settings = load("A.TOML", text)
    assert (settings.model, settings.cache, settings.system) == (["a,b.gguf", "c"], False, "Sí")
    assert settings.date.isoformat() == "2025-01-31"


def test_the_example_file_is_valid():
    assert Settings.load({"config": Path(__file__).parents[2] / "deploy" / "config.toml"}).model


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "ctx-size = 9", r"^a\.toml: .* 'ctx-size'; did you mean ctx_size\?$"),
        ("a.toml", "config = 'b.toml'", "no setting named 'config'"),
        ("a.toml", "[server]\nport = 1", r"^a\.toml has the table 'server'"),
        ("a.toml", "port = 70000", r"^port in a\.toml cannot be 70000: .*65535$"),
        ("a.toml", "threads = true", r"^threads in a\.toml cannot be True: it is not a switch$"),
        ("a.toml", "cache_dir = ''", r"^cache_dir in a\.toml cannot be '': a path cannot be empty$"),
        ("a.toml", "port = 1\nhost = here", r"^a\.toml is not valid TOML: .*line 2"),
        ("a.toml", "system = 'Sí'".encode("cp1252"), r"^a\.toml is not UTF-8, at byte 11$"),
        pytest.param("a.toml", "#" * 2**21, "larger than 1 MiB", id="huge"),
        ("a.toml", f"api_key = '{SECRET} '", r"^api_key in a\.toml cannot be that: a key is one word"),
        ("a.toml", f"api_key = ['{SECRET}']", r"^api_key in a\.toml cannot be that"),
        ("a.toml", f"api_key = {SECRET}", "not valid TOML"),
        ("a.toml", f"apikey = '{SECRET}'", "did you mean api_key"),
        ("a.toml", f"api_key = '{SECRET}'\napi_key_file = 'key'", "not both"),
        ("a.toml", "api_key_file = 'absent'", "^cannot read absent: No such file"),
        ("a.conf", f"api_key = '{SECRET}'", r"^a\.conf, line 1: .* ends in \.toml$"),
        ("a.conf", f"[server]\napi_key {SECRET}", r"^a\.conf, line 2: expected key = value$"),
        ("a.conf", "[model]\nthreads = many", r"^model\.threads in a\.conf cannot be 'many'"),
        ("a.conf", "[server]\nenable_cors = maybe", r"^server\.enable_cors in a\.conf cannot be 'maybe'"),
        ("a.conf", "[speculative]\nmode = tree", r"^speculative\.mode in a\.conf cannot be 'tree'"),
    ],
)
def test_a_fault_names_the_file_and_the_key_but_never_the_secret(load, name, text, message):
    with pytest.raises(SettingsError, match=message) as caught:
        load(name, text)
    assert SECRET not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_the_key_and_its_file_are_one_setting(load, monkeypatch):
    Path("key").write_text(f"{SECRET}\n")
    settings = load("a.toml", "api_key = 'weaker'", api_key_file="key")
    assert settings.api_key.get_secret_value() == SECRET
    assert SECRET not in f"{settings!r} {settings.model_dump()}"
    monkeypatch.setenv("BYHEART_API_KEY", "stronger")
    assert load("a.toml", "api_key_file = 'absent'").api_key.get_secret_value() == "stronger"


def test_an_empty_key_file_does_not_open_the_server(load):
    Path("key").write_text("\n")
    with pytest.raises(SettingsError, match=r"^the key in key cannot be that"):
        load("a.toml", "api_key_file = 'key'")


def test_reames_keys_carry_over(load, caplog):
    settings = load("reame.conf", REAME)
    assert settings.api_key.get_secret_value() == "100%#;="
    expected = {
        "model": ["models/a, b.gguf"],
        "ctx_size": 8192,
        "threads": 3,
        "mlock": True,
        "kv_type": "q8_0",
        "speculation": True,
        "draft_model": "models/draft.gguf",
        "draft_max": 8,
        "cache_dir": Path("/nvme/reame"),
        "cache_size_mb": 20480,
        "host": "0.0.0.0",
        "port": 9000,
        "parallel": 4,
        "alias": ["house-model"],
        "max_queue": 10,
        "max_body_mb": 12,
        "cors_origins": ["*"],
    }
    assert settings.model_dump(include=set(expected)) == expected
    assert not caplog.messages


def test_reames_ways_to_turn_things_off(load):
    text = "[speculative]\nmode = lookup\ndraft_model_path = a.gguf\n[server]\napi_key =\nenable_cors = off"
    settings = load("reame.conf", text)
    assert (settings.draft_model, settings.api_key, settings.cors_origins) == (None, None, [])


def test_reames_cors_without_a_key_gets_a_warning(load, caplog):
    load("reame.conf", "[server]\napi_key =\nenable_cors = true")
    assert "any web page can use the server" in caplog.text


def test_reames_keys_with_no_meaning_get_a_warning(load, caplog):
    text = "[memory]\nuse_mmap = false\n[cache]\ndirectory =\nmax_size_mb = 0\ncompress = true\n[x]\ny = z"
    assert load("reame.conf", text).cache_size_mb is None
    assert caplog.messages == [
        "reame.conf: an empty cache.directory leaves the disk cache on; see --no-cache",
        "reame.conf: ignoring what has no meaning in byheart: "
        "'memory.use_mmap', 'cache.max_size_mb', 'cache.compress', 'x.y'",
    ]
