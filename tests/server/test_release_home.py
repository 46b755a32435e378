"""All that users stored with the first release opens, and its unfinished work carries on."""

import csv
import json
import os

import pytest

from byheart.backends.native import tuning
from byheart.config import host
from byheart.config.settings import Settings
from byheart.server.access.keys import KeyFile
from byheart.store.protocol import digest
from tests import release
from tests.cli.test_cache import byheart
from tests.jobs.uploads.helpers import CHAT, chat, client_of, ended, results


@pytest.fixture
def old_home(fresh_home):
    return release.copy_home(fresh_home)


def test_keys_and_a_session(start_server, runtime, old_home):
    limits = [(key.tenant, key.requests_per_minute, key.concurrency) for key in KeyFile(old_home).read()]
    assert limits == [("ann", 600, 2), ("bob", None, None)]
    with start_server(runtime, home=old_home) as http:
        assert http.get("/v1/sessions").status_code == 401
        http.headers["x-api-key"] = release.ANNS_KEY
        http.post(CHAT, json=chat("Where?", session="Trip")).raise_for_status()
        *messages, answer = http.get("/v1/sessions/Trip").json()["messages"]
    assert answer["role"] == "assistant"
    assert messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "I live in Tromsø."},
        {"role": "assistant", "content": "Tromsø is a charming coastal"},
        {"role": "user", "content": "Where?"},
    ]


def test_uploaded_files_and_batches(start_server, runtime, old_home):
    finished_line = json.loads(next(old_home.glob("batches/server/*/*.journal")).read_text())
    with start_server(runtime, home=old_home) as http, client_of(http, release.ANNS_KEY) as client:
        cut_short, whole = (ended(client, batch.id) for batch in client.batches.list())
        assert [file.filename for file in client.files.list(purpose="batch")] == [
            "requests.jsonl",
            "first.jsonl",
        ]
        for batch, lines in ((whole, 1), (cut_short, 3)):
            assert (batch.status, batch.request_counts.completed) == ("completed", lines)
            for file in (batch.input_file_id, batch.output_file_id):
                assert [line["custom_id"] for line in results(client, file)] == [
                    f"row-{n}" for n in range(lines)
                ]
        assert results(client, cut_short.output_file_id)[0] == finished_line
        assert cut_short.metadata == {"job": "nightly"}


def resume(home, old_output, output, source, *arguments):
    old, new = (digest(name).hex() for name in (old_output, os.path.realpath(output)))
    for file in list(home.glob(f"batches/{old}.*")):
        file.rename(file.with_stem(new))
    return byheart(home, "batch", "smollm2-135m", release.FOLDER / source, *arguments, "-o", output)


def test_a_half_done_table_keeps_its_finished_rows(smollm2, old_home, tmp_path):
    output = tmp_path / "filled.csv"
    done = resume(old_home, release.BATCH_OUTPUT, output, "tickets.csv", *release.BATCH_ARGUMENTS)
    assert done.returncode == 0 and "4 from an earlier run" in done.stderr, done.stderr
    rows = list(csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["id"] for row in rows if row["label"] in ("bug", "billing")] == list("12345678")


@pytest.mark.parametrize(
    ("old_output", "arguments", "ids"),
    [
        (release.REQUESTS_OUTPUT, ["requests.jsonl", "--kv-type", "f16"], [f"row-{n}" for n in range(4)]),
        (
            release.RESULTS_OUTPUT,
            ["tickets.csv", *release.BATCH_ARGUMENTS, "--format", "openai"],
            list("12345678"),
        ),
    ],
    ids=["requests", "table"],
)
def test_half_done_results_in_openais_format_keep_their_lines(
    smollm2, old_home, tmp_path, old_output, arguments, ids
):
    output = tmp_path / "results.jsonl"
    done = resume(old_home, old_output, output, *arguments)
    assert done.returncode == 0 and "2 from an earlier run" in done.stderr, done.stderr
    lines = [json.loads(line) for line in output.read_text().splitlines()]
    assert [line["custom_id"] for line in lines if line["response"]["body"]["choices"]] == ids


@pytest.mark.parametrize("kernels", [release.MACHINE[2], "avx_vnni"])
def test_tuning(smollm2, old_home, monkeypatch, kernels):
    cpu, threads, _ = release.MACHINE
    monkeypatch.setattr(host, "cpu_name", lambda: cpu)
    monkeypatch.setattr(host, "most_threads", lambda: threads)
    monkeypatch.setattr(tuning, "choose_instruction_set", lambda _: kernels)
    settings = tuning.tuned(Settings(home=old_home), smollm2)
    assert (settings.threads, settings.tile_tokens, settings.step_tokens) == (1, 32, 256)
