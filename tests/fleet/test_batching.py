import pickle
import subprocess
from contextlib import closing

from byheart.config.settings import Settings
from byheart.fleet import batching
from byheart.fleet.worker_config import WorkerConfig
from byheart.jobs.executor import LocalExecutor
from byheart.store.disk import DiskStore
from byheart.tasks.definition import Definition
from byheart.tasks.task import Item
from tests.fleet.test_serving import eventually

ROWS = 32


def test_a_killed_worker_loses_no_row_and_the_bytes_are_a_single_machines(
    cluster, smollm2, fresh_home, tmp_path
):
    table = tmp_path / "in.csv"
    table.write_text("n,word\n" + "".join(f"{n},{'pear' if n % 2 else 'plum'}\n" for n in range(ROWS)))
    job = ["batch", smollm2.path, table, "--prompt", "{n} {word}s", "--fields", "count:integer", "-n", 8]
    job += ["--probabilities", "--parallel", 2, "--no-cache", "--threads", 1]
    spread = ["fleet", *job, "--address", cluster.address, "-o", tmp_path / "fleet.csv"]

    with cluster.byheart(fresh_home, *spread, stderr=subprocess.PIPE) as run:

        def busy_workers():
            assert run.poll() is None, run.stderr.read()
            return cluster.processes("_BlockWorker)).submit")

        eventually(busy_workers)
        busy_workers()[0].kill()
        summary = run.stderr.read()
    assert run.returncode == 0, summary
    assert "2 workers of 1 thread" in summary and "run again" in summary

    assert cluster.byheart(fresh_home, *job, "-o", tmp_path / "alone.csv").wait() == 0
    assert (tmp_path / "fleet.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()

    with cluster.byheart(fresh_home, *job, "-o", tmp_path / "fleet.csv", stderr=subprocess.PIPE) as resumed:
        assert f"{ROWS} from an earlier run" in resumed.stderr.read()


def test_a_workers_last_block_returns_only_once_its_cache_is_saved(smollm2, fresh_home, monkeypatch):
    monkeypatch.setattr("byheart.cache.disk_tier.QUIET_SECONDS", 3600)  # or an idle engine would save it
    settings = Settings(home=fresh_home, threads=1, max_tokens=1)
    task = Definition(prompt="{text}").assemble_for(settings, ["text"], "rows").task
    block = pickle.dumps([Item(b"key", task.question({"text": "Plums are purple. " * 20}))])
    with closing(LocalExecutor.load(str(smollm2.path), settings)) as executor:
        config = WorkerConfig.like(executor.worker.runtime, str(smollm2.path), settings)
        worker = batching._BlockWorker(lambda *_: executor, config, task, executor.identity)
        worker(batching._as_table(0, block))
        with closing(DiskStore.from_settings(settings)) as store:
            on_return = store.summary().holdings
            executor.close()
            assert on_return == store.summary().holdings != {}
