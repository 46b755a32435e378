import json
import shlex
import sys
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from benchmarks.report import read_receipt
from byheart.bench.llama_bench import LlamaBench
from byheart.bench.run import Benchmark
from byheart.bench.servers import parse_server
from byheart.cli import _application
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from tests.bench import fake_server
from tests.bench.conftest import fake  # noqa: F401
from tests.cli.test_main import byheart

FAKE = shlex.join([sys.executable, fake_server.__file__])


@pytest.fixture
def bench(fresh_home, monkeypatch):
    monkeypatch.setenv("BYHEART_HOME", str(fresh_home))
    return lambda line: CliRunner().invoke(_application(["bench"]), ["bench", *shlex.split(line)])


def only_receipt(home):
    (path,) = home.glob("receipts/*")
    return read_receipt(path)


def test_a_model_is_measured_and_its_users_data_and_defaults_play_no_part(fresh_home, smollm2):
    (fresh_home / "keys.json").write_text("not for the bench")
    flags = "--depths 0,32 --widths 1,4 --turns 1 --needles 256 --kv-type q8_0"
    flags += " --jobs tickets --requests 2 --clients 2"
    result = byheart(
        "bench", "smollm2-135m", *flags.split(), BYHEART_HOME=str(fresh_home), BYHEART_API_KEY="k"
    )
    assert result.returncode == 0, result.stderr
    receipt = only_receipt(fresh_home)
    steps = {("step", depth, width) for depth in (0, 32) for width in (1, 4)}
    assert {(each.kind, each.depth, each.width) for each in receipt.speeds} == {("prompt", 0, 32), *steps}
    assert 130e6 < receipt.speeds[0].bytes_read < 300e6
    assert {speed.products / speed.width for speed in receipt.speeds if speed.kind == "prompt"} == {
        106_168_320
    }
    assert receipt.limits[0].bytes_per_second > 0
    assert 0 < receipt.python[0].core_seconds < receipt.python[0].seconds
    assert [(recall.kv_type, sum(recall.found) >= 4) for recall in receipt.recalls] == [("q8_0", True)]
    assert receipt.jobs[0].prompt_tokens > 600 and receipt.jobs[0].accuracy is not None
    assert receipt.fingerprint == receipt.programs[0].version  # the server had the same settings
    assert "/" not in receipt.model_dump_json()
    assert "Decode at depth 32" in result.stdout and "2 tickets, 2 clients" in result.stdout
    assert list(fresh_home.glob("cache/*")) == []


def test_servers_start_afresh_and_take_turns_and_one_that_fails_costs_only_its_own(
    bench, fresh_home, tmp_path
):
    log = tmp_path / "starts"
    servers = {name: f"{FAKE} {{port}} sound {log} {name} {{clients}} {{state}}" for name in "ab"}
    servers["c"] = "sh -c 'echo cannot open /home/ada/model.gguf; exit 3' {port}"
    flags = shlex.join(f"--server={name}={command}" for name, command in servers.items())
    result = bench(f"{flags} --jobs tickets --requests 3 --clients 2 --turns 2")
    assert "2 of the measurements failed" in str(result.exception)

    starts = [json.loads(line) for line in log.read_text().splitlines()]
    assert [start["arguments"][:2] for start in starts] == [[name, "2"] for name in "abba"]
    assert len({start["arguments"][2] for start in starts}) == 4
    assert not any(
        psutil.pid_exists(start["pid"]) or Path(start["arguments"][2]).exists() for start in starts
    )
    receipt = only_receipt(fresh_home)
    assert [(job.accuracy, job.prompt_tokens) for job in receipt.jobs] == [(1, 30)] * 4
    assert receipt.failures[0].endswith("status 3: cannot open model.gguf")
    assert receipt.programs[0].command.endswith("fake_server.py {port} sound starts a {clients} {state}")


@pytest.mark.parametrize(("end", "model"), [("", "first"), ("/v1/", "first"), ("/v1#second", "second")])
def test_a_running_server_never_gets_a_prefix_that_it_has_seen(bench, fresh_home, fake, end, model):  # noqa: F811
    server = fake()
    result = bench(
        f"--server 'mine={server.url}{end}' --jobs tickets --requests 2 --turns 2 --api-key hidden"
    )
    assert result.exit_code == 0
    assert {(body["path"], body["model"], body["key"]) for body in server.heard} == {
        ("/v1/chat/completions", model, "Bearer hidden")
    }
    assert len({body["messages"][0]["content"][:12] for body in server.heard if body["max_tokens"] > 1}) == 4
    written = only_receipt(fresh_home).model_dump_json()
    assert "hidden" not in written and "127.0.0.1" not in written


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--needles 512", "name a model"),
        ("--jobs tickets", "name a model"),
        ("--server 'a=true {model} {port}'", "name a model"),
        ("m --jobs invoice", "no workload named 'invoice'"),
        ("m --jobs ''", "--jobs cannot be empty"),
        ("m --jobs handbook --requests 41", "has 40 different requests"),
        ("m --depths 4,096", "not '096'"),
        ("m --clients 0", "--clients takes numbers from 1"),
        ("m --peer 'llama-bench -ot a=CPU'", "--peer needs a name first"),
        ("m --peer a=no-such-program", "no program no-such-program"),
        ("m --peer byheart=true", "the name byheart is taken"),
        ("""m --peer 'a=true "open'""", "No closing quotation"),
        ("--server a=localhost:8080", "neither an http:// URL nor a command with {port}"),
        ("--server a=http://localhost:port", "cannot use the URL of a"),
        ("m --receipt .", "exists already"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(bench, line, cause):
    error = bench(line).exception
    assert isinstance(error, SettingsError) and cause in str(error)


def test_rivals_get_a_gguf_of_a_model_that_came_as_safetensors(fresh_home, smollm2):
    run = Benchmark("smollm2-135m", Settings(home=fresh_home, threads=1), {}, fresh_home / "receipt.json")
    run.jobs([parse_server("a=sh -c 'head -c 4 $0; exit 3' {model} {port}", None)], ["tickets"], [1], 1, 1)
    run.speeds([LlamaBench.parse("b=sh -c 'head -c 4 $1 >&2; exit 3'")], [0], [1], 1)
    assert [failure[-4:] for failure in run.receipt.failures] == ["GGUF", "GGUF"]
