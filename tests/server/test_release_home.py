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
from tests.server.batches.helpers import CHAT, chat, client_of, ended, results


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


def test_a_half_done_table_keeps_its_finished_rows(smollm2, old_home, tmp_path):
    output, batches = tmp_path / "filled.csv", old_home / "batches"
    old, new = (digest(name).hex() for name in (release.BATCH_OUTPUT, os.path.realpath(output)))
    for suffix in (".sqlite", ".sqlite-wal"):
        (batches / f"{old}{suffix}").rename(batches / f"{new}{suffix}")
    table = release.FOLDER / "tickets.csv"
    done = byheart(old_home, "batch", "smollm2-135m", table, *release.BATCH_ARGUMENTS, "-o", output)
    assert done.returncode == 0 and "4 from an earlier run" in done.stderr, done.stderr
    rows = list(csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["id"] for row in rows if row["label"] in ("bug", "billing")] == list("12345678")


def test_tuning(smollm2, old_home, monkeypatch):
    cpu, threads, kernels = release.MACHINE
    monkeypatch.setattr(host, "cpu_name", lambda: cpu)
    monkeypatch.setattr(host, "most_threads", lambda: threads)
    monkeypatch.setattr(tuning, "choose_instruction_set", lambda _: kernels)
    settings = tuning.tuned(Settings(home=old_home), smollm2)
    assert (settings.threads, settings.tile_tokens, settings.step_tokens) == (1, 32, 256)
