import errno
import hashlib
import json
import os
import random
import socket
import stat
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from byheart.cli.list import list_models
from byheart.cli.pull import pull
from byheart.config.settings import Settings
from byheart.errors import ModelError
from byheart.models import transfer
from byheart.models.catalog import BY_NAME, CATALOG
from byheart.models.resolve import find_local, resolve
from tests.models.fake_hub import FakeHub

WEIGHTS = random.Random(0).randbytes(100_000)
FILE = "model-Q4_K_M.gguf"


def point_at(url, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )


@pytest.fixture
def hub(monkeypatch):
    with FakeHub() as server:
        server.repositories["owner/repo"] = {FILE: WEIGHTS, "model-Q8_0.gguf": b"wider", "README.md": b"hi"}
        point_at(server.url, monkeypatch)
        monkeypatch.setattr(transfer, "RETRY_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BYHEART_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def interrupt_at_40_percent(hub, home):
    hub.budget = 40_000
    with pytest.raises(ModelError, match="run again to resume"):
        resolve("owner/repo", home)
    assert find_local("owner/repo", home) is None
    assert not list(home.rglob("*.gguf"))
    hub.budget, hub.downloads = None, []


def test_downloads_one_file_once_into_a_private_home(hub, home, capsys):
    assert find_local("owner/repo", home) is None
    source = resolve("owner/repo", home)
    assert source.path.read_bytes() == WEIGHTS
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert resolve("owner/repo", home) == source
    assert find_local("Owner/Repo:Q4_K_M", home).files == source.files
    assert find_local("owner/repo:q8_0", home) is None
    assert hub.downloads == [(FILE, 0)]
    output = capsys.readouterr()
    assert (output.out, output.err.splitlines()[0]) == ("", "Downloading owner/repo (100.0 kB)")


def test_a_warm_resolve_needs_no_hub_and_no_heavy_import(hub, home):
    resolve("owner/repo", home)
    hub.repositories.clear()
    script = (
        "import pathlib, sys; import byheart.runtime.loading;"
        "from byheart.models.resolve import resolve;"
        "print(resolve('owner/repo', pathlib.Path(sys.argv[1])).path.name,"
        "*{'gguf', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, home], text=True).split() == [FILE]


def test_split_files_in_a_subfolder(hub, home):
    shards = [f"big-Q4_0-0000{n}-of-00002.gguf" for n in (1, 2)]
    hub.repositories["owner/big"] = {f"Q4_0/{name}": name.encode() for name in shards}
    assert [file.read_text() for file in resolve("owner/big:q4", home).files] == shards


def test_safetensors_are_downloaded_once_for_every_quant(hub, home):
    shards = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    index = json.dumps({"weight_map": dict(enumerate(shards))}).encode()
    needed = {"config.json": b"{}", "tokenizer.json": b"{}", "model.safetensors.index.json": index}
    needed |= dict.fromkeys(shards, WEIGHTS)
    unused = {"consolidated.safetensors": b"x", "onnx/model.onnx": b"x"}
    hub.repositories[BY_NAME["smollm2-360m"].repository] = needed | unused
    wide, narrow = resolve("smollm2-3", home), resolve("smollm2-360m:q4", home)
    assert (wide.name, wide.quant, narrow.name, narrow.quant) == (
        "smollm2-360m",
        "q8_0",
        "smollm2-360m:q4",
        "q4",
    )
    assert {file.name for file in wide.files} == needed.keys()
    assert sorted(name for name, _ in hub.downloads) == sorted(needed)


def test_an_encoder_comes_as_safetensors_with_both_its_configs(hub, home):
    needed = {
        "config.json": b'{"model_type": "bert"}',
        "1_Pooling/config.json": b"{}",
        "model.safetensors": b"x",
    }
    hub.repositories["owner/encoder"] = needed | {"gguf/encoder-f16.gguf": b"x"}
    source = resolve("owner/encoder", home)
    assert {str(file.relative_to(source.path)): file.read_bytes() for file in source.files} == needed
    assert source.quant == "f16"


@pytest.mark.parametrize("honours_range", [True, False])
def test_an_interrupted_download_resumes_or_restarts_cleanly(hub, home, honours_range):
    interrupt_at_40_percent(hub, home)
    hub.honours_range = honours_range
    assert resolve("owner/repo", home).path.read_bytes() == WEIGHTS
    assert hub.downloads == [(FILE, 40_000)]
    assert not list(home.rglob("*.part"))


def test_a_file_that_changed_on_the_hub_is_not_joined_to_the_old_start(hub, home):
    interrupt_at_40_percent(hub, home)
    hub.repositories["owner/repo"][FILE] = WEIGHTS[::-1]
    assert resolve("owner/repo", home).path.read_bytes() == WEIGHTS[::-1]
    assert hub.downloads == [(FILE, 0)]
    assert not list(home.rglob("*.part"))


def test_a_model_is_not_assembled_from_two_revisions(hub, home):
    files = hub.repositories["owner/plain"] = {"config.json": b"{}", "model.safetensors": WEIGHTS}
    hub.budget = 1000
    with pytest.raises(ModelError):
        resolve("owner/plain", home)
    hub.budget, files["config.json"] = None, b"[]"
    assert (resolve("owner/plain", home).path / "config.json").read_bytes() == b"[]"


def test_a_wrong_checksum_leaves_nothing(hub, home):
    hub.corrupts = True
    with pytest.raises(ModelError, match="wrong checksum"):
        resolve("owner/repo", home)
    assert not list(home.rglob("*.gguf*"))


@pytest.mark.parametrize("git_hash", [hashlib.sha1, hashlib.sha256])
def test_a_small_file_is_checked_by_its_id_in_git(hub, home, git_hash):
    hub.repositories["owner/plain"] = {"config.json": b'{"a": 1}', "model.safetensors": WEIGHTS}
    hub.git_hash, hub.corrupts = git_hash, True
    with pytest.raises(ModelError, match=r"config\.json arrived damaged"):
        resolve("owner/plain", home)
    hub.corrupts = False
    assert (resolve("owner/plain", home).path / "config.json").read_bytes() == b'{"a": 1}'


def test_a_429_at_any_step_is_waited_out(hub, home, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    hub.busy_once = {"listing", "HEAD", "GET"}
    assert resolve("owner/repo", home).path.read_bytes() == WEIGHTS
    assert not hub.busy_once


def test_a_file_over_50_gb_is_left_to_the_library_and_still_checked(hub, home, monkeypatch):
    monkeypatch.setattr(transfer, "LARGEST_OVER_HTTP", 1000)
    hub.corrupts = True
    with pytest.raises(ModelError, match="wrong checksum"):
        resolve("owner/repo", home)
    hub.corrupts = False
    path = resolve("owner/repo", home).path
    assert path.read_bytes() == WEIGHTS
    assert {file.name for file in path.parent.iterdir()} <= {FILE, ".listing.json", ".lock"}


def test_a_file_over_50_gb_that_the_library_cannot_get_is_one_line(hub, home, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**12))
    hub.claimed_sizes[FILE] = 60 * 10**9
    with pytest.raises(ModelError, match=r"\A.*a file over 50 GB .* split into parts.*\Z"):
        resolve("owner/repo", home)


def test_a_lost_listing_costs_no_second_download(hub, home):
    source = resolve("owner/repo", home)
    (source.path.parent / ".listing.json").write_text("{")
    assert resolve("owner/repo", home) == source
    assert len(hub.downloads) == 1


def test_a_second_process_waits_for_the_first(hub, home):
    script = (
        "import pathlib, sys; from byheart.models.resolve import resolve;"
        "print(resolve('owner/repo', pathlib.Path(sys.argv[1])).path)"
    )
    second = SimpleNamespace()

    def start_second():
        hub.before_sending = lambda: None
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        second.process = subprocess.Popen([sys.executable, "-c", script, home], **pipes)
        second.said = second.process.stderr.readline()

    hub.before_sending = start_second
    source = resolve("owner/repo", home)
    assert second.process.communicate()[0].strip() == str(source.path)
    assert second.said.startswith("Waiting for another download")
    assert hub.downloads == [(FILE, 0)]


def test_a_missing_or_gated_repository(hub, home):
    with pytest.raises(ModelError, match=r"\Acannot download owner/absent: there is no such repository.*\Z"):
        resolve("owner/absent", home)
    hub.gated = True
    with pytest.raises(ModelError, match=r"gated.*HF_TOKEN"):
        resolve("owner/repo", home)
    assert not home.exists()


def test_no_connection(home, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{deaf.getsockname()[1]}", monkeypatch)
        with pytest.raises(
            ModelError, match=r"\Acannot download owner/repo: the connection to .* failed.*\Z"
        ):
            resolve("owner/repo", home)


def test_offline_mode(hub, home, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE is set"):
        resolve("owner/repo", home)


def test_too_little_room_is_reported_before_the_download(hub, home, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=50_000))
    with pytest.raises(ModelError, match=r"needs 100.0 kB in .* only 50.0 kB is free"):
        resolve("owner/repo", home)
    assert not hub.downloads


def test_a_disk_that_fills_up(hub, home, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelError, match="is full; make room"):
        resolve("owner/repo", home)
    assert find_local("owner/repo", home) is None


def test_pull_prepares_what_it_downloaded(hub, home, monkeypatch, capsys):
    prepared = []
    monkeypatch.setattr(
        "byheart.cli.pull.prepare_for_backend",
        lambda source, settings: prepared.append((source, settings.home)),
    )
    pull.__wrapped__("owner/repo", settings=Settings())
    assert prepared == [(find_local("owner/repo", home), home)]
    assert capsys.readouterr().out == "owner/repo is ready\n"


def test_pull_falls_back_on_the_models_that_serve_would_load(hub, home, monkeypatch, capsys):
    monkeypatch.setattr("byheart.cli.pull.prepare_for_backend", lambda *_: None)
    pull.__wrapped__(None, settings=Settings(model=["chat=owner/repo"]))
    assert capsys.readouterr().out == "owner/repo is ready\n"


def test_list_shows_the_catalog_and_every_download(hub, home, capsys):
    hub.repositories[BY_NAME["tinyllama"].repository] = {FILE: WEIGHTS}
    resolve("tinyllama", home)
    other = resolve("owner/repo:q8_0", home)
    list_models.__wrapped__(settings=Settings())
    rows = {name: rest for name, *rest in map(str.split, capsys.readouterr().out.splitlines()[1:])}
    assert list(rows) == [*(entry.name for entry in CATALOG), "owner/repo:model-Q8_0.gguf"]
    assert rows["tinyllama"][:4] == ["q4_k_m", "100.0", "kB", "yes"]
    assert rows["smollm2-135m"][:4] == ["q8_0", "0.3", "GB", "no"]
    assert find_local(list(rows)[-1], home).path == other.path
