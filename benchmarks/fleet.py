"""What a shared store, a second worker and prefix routing each gain, with workers of one thread.

python benchmarks/fleet.py MODEL [--only store|batch|routing]

Each part adds its figures to receipts/fleet-MODEL.json. It needs the fleet extra, and valkey-server or
redis-server. Models come from $BYHEART_HOME, whose own cache is left alone.
"""

import argparse
import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import redis
from prometheus_client.parser import text_string_to_metric_families

from byheart.backends.native import _core
from byheart.bench import documents
from byheart.bench.machine import describe_machine
from byheart.bench.replay import ApiClient, replay
from byheart.bench.workloads import Case, make_cases
from byheart.config.settings import Settings

Figures = dict[str, Any]

_BYHEART = (sys.executable, "-m", "byheart")


class Machines:
    """Each process gets a home of its own, with the user's models."""

    def __init__(self, model: str, folder: Path, models: Path) -> None:
        self.model, self.folder, self._models = model, folder, models

    def environment(self) -> dict[str, str]:
        home = Path(tempfile.mkdtemp(dir=self.folder))
        (home / "models").symlink_to(self._models)
        return os.environ | {"BYHEART_HOME": str(home), "BYHEART_THREADS": "1"}

    @contextmanager
    def server(self, command: str, *flags: str) -> Iterator[ApiClient]:
        words = [*_BYHEART, *command.split(), self.model, "--port", "0", *flags]
        with subprocess.Popen(words, env=self.environment(), stderr=subprocess.PIPE, text=True) as process:
            try:
                lines = (re.search(r"serving .* at (\S+)", line) for line in process.stderr)
                yield ApiClient(next(filter(None, lines))[1])
            finally:
                process.terminate()
                process.communicate()


@contextmanager
def store_server(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
    program = shutil.which("valkey-server") or "redis-server"
    words = [program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stdout if "Ready to accept" in line)
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


def logprobs(endpoint: ApiClient, case: Case) -> object:
    body = case.body | {"max_tokens": 4, "logprobs": True, "top_logprobs": 5, "store": False}
    with endpoint.request("/v1/chat/completions", body) as response:
        return json.load(response)["choices"][0]["logprobs"]["content"]


def store(machines: Machines, rounds: int) -> Figures:
    """Every node is new, and has a question of its own, so neither its disk nor the memo can answer."""
    own, *others = _core.instruction_sets()
    nodes = [own] * rounds + others[:1]
    first, checked, *questions = make_cases("handbook", len(nodes) + 2)
    seconds: dict[str, list[float]] = {}
    with store_server(machines.folder) as url:
        with machines.server("serve", "--shared-store", url) as endpoint:
            cold, expected = endpoint.ask(first), logprobs(endpoint, checked)
        stored = redis.Redis.from_url(url, protocol=2).info("memory")["used_memory_dataset"]
        agreed = []
        for isa, question in zip(nodes, questions, strict=True):
            with machines.server("serve", "--shared-store", url, "--isa", isa) as endpoint:
                seconds.setdefault(isa, []).append(endpoint.ask(question).first_token_seconds)
                agreed.append(logprobs(endpoint, checked) == expected)
    return {
        "prompt tokens": cold.prompt_tokens,
        "bytes in the store for each token": round(stored / (cold.prompt_tokens + cold.completion_tokens)),
        "first token, cold, s": cold.first_token_seconds,
        "first token on another node, s": seconds,
        "times sooner": {isa: cold.first_token_seconds / median(times) for isa, times in seconds.items()},
        "identical logprobs": all(agreed),
    }


def batch(machines: Machines, rows: int) -> Figures:
    """Timed from the command's start to its end, and by its summary, which leaves out Ray's own start."""
    table, rng = machines.folder / "invoices.csv", Random(1)
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([["text"], *([documents.invoice(rng)[0]] for _ in range(rows))])
    job = [machines.model, table, "--prompt", r"Extract the fields.\n\n{text}", "--max-tokens", "96"]
    job += ["--schema", json.dumps(make_cases("invoices", 1)[0].schema)]
    runs, outputs = {}, set()
    for workers in ("1", "2"):
        start = time.perf_counter()
        words = [*_BYHEART, "fleet", "batch", *job, "--workers", workers]
        run = subprocess.run(words, env=machines.environment(), capture_output=True, text=True, check=True)
        hourly = re.search(r"\(([\d,]+) an hour\)", run.stderr)[1].replace(",", "")
        runs[workers] = {"command, s": time.perf_counter() - start, "rows an hour": int(hourly)}
        outputs.add(run.stdout)
    return {
        "rows": rows,
        "by workers": runs,
        "times as fast, by the summary": runs["2"]["rows an hour"] / runs["1"]["rows an hour"],
        "times as fast, by the command": runs["1"]["command, s"] / runs["2"]["command, s"],
        "identical output": len(outputs) == 1,
    }


def routing(machines: Machines, texts: int = 6, questions: int = 4) -> Figures:
    """Questions about a few documents, in a shuffled order, from two clients.

    Replicas on one machine would find each other's work on its disk. A tiny cap on that keeps
    them as far apart as two machines with no shared store.
    """
    rng, cases = Random(1), []
    for _ in range(texts):
        lines = rng.sample(documents.handbook(rng)[0].splitlines(), 10)
        asked = [f"What is the door code in {line.split()[4]}?" for line in lines[:questions]]
        cases += [Case("\n".join(lines), question, 8) for question in asked]
    rng.shuffle(cases)
    figures = {}
    for policy in ("prefix", "round-robin"):
        flags = ("--workers", "2", "--routing", policy, "--cache-size-mb", "1")
        with machines.server("fleet serve", *flags) as endpoint:
            answers, seconds = replay(endpoint, cases, clients=2)
            with endpoint.request("/metrics") as response:
                families = text_string_to_metric_families(response.read().decode())
        (prompts,) = (family.samples for family in families if family.name == "byheart_prompt_tokens")
        figures[policy] = {
            "prompt tokens": sum(answer.prompt_tokens for answer in answers),
            "cached": sum(sample.value for sample in prompts if sample.labels["source"] != "computed"),
            "s": seconds,
        }
    return {"requests": len(cases), **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--only", choices=["store", "batch", "routing"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1200)
    parser.add_argument("--receipts", type=Path, default=Path(__file__).parent / "receipts")
    arguments = parser.parse_args()
    name = Path(arguments.model).name.removesuffix(".gguf")
    path = arguments.receipts / f"fleet-{name}.json"
    receipt = json.loads(path.read_text()) if path.exists() else {"model": name}

    settings = Settings(threads=1)
    models = settings.make_home().absolute() / "models"
    models.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=models.parent) as folder:
        machines = Machines(arguments.model, Path(folder), models)
        parts = {
            "store": lambda: store(machines, arguments.rounds),
            "batch": lambda: batch(machines, arguments.rows),
            "routing": lambda: routing(machines),
        }
        for part, measure in parts.items():
            if arguments.only in (None, part):
                receipt[part] = measure() | {"machine": describe_machine(settings).model_dump()}
                path.write_text(json.dumps(receipt, indent=2) + "\n")
    print(path.read_text())


if __name__ == "__main__":
    main()
