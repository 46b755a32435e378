"""What the disk cache saves and what it costs, on questions about one long document.

python benchmarks/cache.py MODEL > receipt.json

Models come from $BYHEART_HOME, whose own cache is left alone.
"""

import argparse
import json
import os
import queue
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from byheart.bench.replay import ApiClient
from byheart.bench.workloads import Case, make_cases
from byheart.cache.disk_tier import DiskTier
from byheart.cache.pieces import PieceStore
from byheart.cache.worker import CacheWorker
from byheart.config.settings import Settings
from byheart.decoding.request import Delta, Event, Finished, Request
from byheart.decoding.sampling import Sampling
from byheart.runtime.language import Runtime
from byheart.store.disk import DiskStore
from byheart.store.index import Index
from byheart.store.protocol import Origin

Figures = dict[str, Any]


@contextmanager
def server(model: str, home: Path) -> Iterator[ApiClient]:
    command = [sys.executable, "-m", "byheart", "serve", model, "--port", "0"]
    environment = os.environ | {"BYHEART_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(
                found[1] for line in process.stderr if (found := re.search(r"serving .* at (\S+)", line))
            )
            yield ApiClient(url)
        finally:
            process.terminate()


def timed(action: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def leave_page_cache(folder: Path) -> None:
    for path in folder.glob("entries/*"):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def restarts(model: str, home: Path, cases: list[Case], rounds: int) -> Figures:
    """Every restart gets a question of its own, so that the memo cannot answer it."""
    questions = iter(cases)
    with server(model, home) as endpoint:
        cold = endpoint.ask(next(questions)).first_token_seconds
        repeats = [timed(endpoint.ask, cases[0]) for _ in range(50)]
        in_ram = endpoint.ask(next(questions)).first_token_seconds
    in_page_cache, on_disk = [], []
    for times in (in_page_cache,) * rounds + (on_disk,) * rounds:
        if times is on_disk:
            leave_page_cache(home / "cache")
        with server(model, home) as endpoint:
            times.append(endpoint.ask(next(questions)).first_token_seconds)
    return {
        "first token, cold, s": cold,
        "first token, prefix in RAM, s": in_ram,
        "first token after a restart, s": in_page_cache,
        "first token after a restart with the entries out of the page cache, s": on_disk,
        "repeated request, ms": {"median": median(repeats) * 1000, "most": max(repeats) * 1000},
    }


@contextmanager
def cache_seconds() -> Iterator[list[float]]:
    """Times every call of the engine to the disk tier, and every job of the cache's thread."""
    spent: list[float] = []

    def timing(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return wrapper

    submit = CacheWorker.submit
    calls = {name: timing(getattr(DiskTier, name)) for name in ("before_step", "after_step", "retire")}
    with (
        patch.multiple(DiskTier, **calls),
        patch.object(CacheWorker, "submit", lambda self, priority, job: submit(self, priority, timing(job))),
    ):
        yield spent


def answer(runtime: Runtime, request: Request) -> None:
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    runtime.answerer.submit(request, events.put)
    while isinstance(event := events.get(), Delta):
        pass
    assert isinstance(event, Finished) and not event.cached_tokens, event


def writing(model: str, home: Path, case: Case, rounds: int) -> Figures:
    """Cold requests with the cache and without, in turns. Drafts are off, as they also use the cache."""
    runs = []
    for cache in (False, True) * rounds:
        shutil.rmtree(home / "cache", ignore_errors=True)
        with closing(Runtime(model, Settings(home=home, cache=cache, speculation=False))) as runtime:
            prompt = runtime.tokenizer.encode_verbatim(runtime.template.render(case.messages))
            with cache_seconds() as spent:
                seconds = timed(answer, runtime, Request(prompt, case.max_tokens, Sampling(temperature=0)))
                run = {"cache": cache, "request, s": seconds, "of which in the cache, s": sum(spent)}
            runs.append(run | {"writing afterwards, s": timed(runtime.close)})
    size = sum(path.stat().st_size for path in home.glob("cache/entries/*"))
    return {"prompt tokens": len(prompt), "written, MB": size / 2**20, "runs": runs}


def lookups(folder: Path, sizes: tuple[int, ...], chain: int = 50) -> Figures:
    """The search for a stored prompt of `chain` pieces, in each index in turn. It opens no entry's file."""
    rng, origin, searches = random.Random(0), Origin("", time.time()), {}
    with ExitStack() as stores:
        for size in sizes:
            store = stores.enter_context(closing(DiskStore(folder / str(size), cap=2**40)))
            pieces = PieceStore(store, "model", 32)
            prompts = [array("i", rng.choices(range(50_000), k=32 * chain)) for _ in range(size // chain)]
            rows = [row for prompt in prompts for row in pieces.renew(prompt, origin)]
            with closing(Index(store.path / "index.sqlite")) as index, index.transaction():
                for piece, parent in rows:
                    index.add(piece.key, parent, "prefix", 0, origin)
            assert store.summary().holdings["prefix"].entries == size
            searches[size] = pieces, prompts
        times: dict[int, list[float]] = {size: [] for size in sizes}
        for _ in range(1000):
            for size, (pieces, prompts) in searches.items():
                times[size].append(timed(pieces.longest_match, "", rng.choice(prompts)))
    return {f"among {size} pieces, ms": median(times[size]) * 1000 for size in sizes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["restarts", "writing", "lookups"])
    arguments = parser.parse_args()
    model, rounds = arguments.model, arguments.rounds
    cases = make_cases("handbook", 2 * rounds + 2)

    models = Settings().make_home().absolute() / "models"
    models.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=models.parent) as folder:  # on the disk that the cache would use
        home = Path(folder)
        (home / "models").symlink_to(models)
        parts = {
            "restarts": lambda: restarts(model, home, cases, rounds),
            "writing": lambda: writing(model, home, cases[0], rounds),
            "lookups": lambda: lookups(home / "lookups", (10_000, 100_000)),
        }
        figures = {name: measure() for name, measure in parts.items() if arguments.only in (None, name)}
    print(json.dumps({"model": Path(model).name} | figures, indent=2))


if __name__ == "__main__":
    main()
