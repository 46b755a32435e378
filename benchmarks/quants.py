"""Compare quants of one model: on byheart's tasks, or by how far they move its predictions of a text.

python benchmarks/quants.py tasks MODEL:QUANT... --labels FOLDER --sroie FOLDER > receipt.json
python benchmarks/quants.py text REFERENCE MODEL... --file TEXT > receipt.json

The folders are those of accuracy.py, with both TREC and SST-2, and of fields.py. Times are CPU seconds on one
thread, with an empty cache.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from accuracy import PROMPTS, sample, sst2, trec
from fields import PROMPT, SETTINGS, sroie
from numpy.typing import NDArray

import byheart
from byheart.backends.protocol import Backend, Chunk
from byheart.bench.machine import describe_machine
from byheart.bench.workloads import make_cases
from byheart.config.settings import Settings
from byheart.runtime.language import Runtime
from byheart.tasks.grounding.values import is_same_value

WINDOW = 512  # the second half of each is scored
TURNS, DECODED_TOKENS, PROMPT_TOKENS = 5, 12, 64


def open_bare(name: str) -> Runtime:
    """With no cache and no request, the engine leaves its backend to us."""
    return Runtime(
        name, Settings.load({"ctx_size": WINDOW, "cache": False, "speculation": False, "threads": 1})
    )


def read(backend: Backend, steps: list[list[int]], outputs: int) -> float:
    """Returns the tokens read in a CPU second."""
    handle, count = backend.create(), sum(map(len, steps))
    backend.reserve(handle, count)
    start = time.process_time()
    for tokens in steps:
        backend.forward([Chunk(handle, tokens, outputs)])
    seconds = time.process_time() - start
    backend.release(handle)
    return count / seconds


def measure_speeds(names: list[str]) -> dict[str, dict[str, Any]]:
    """The models take turns, so that a drift in the machine's speed meets all of them."""
    tokens = random.Random(0).choices(range(1000), k=PROMPT_TOKENS)
    kinds = {"decode": [[token] for token in tokens[:DECODED_TOKENS]], "prompt": [tokens]}
    speeds: dict[str, dict[str, list[float]]] = {name: {kind: [] for kind in kinds} for name in names}
    with ExitStack() as stack:
        backends = {name: stack.enter_context(closing(open_bare(name))).backend for name in names}
        for _ in range(TURNS):
            for name, backend in backends.items():
                for kind, steps in kinds.items():
                    speeds[name][kind].append(read(backend, steps, 1))
    return {
        name: {f"{kind}, tokens a second": round(median(turns), 1) for kind, turns in each.items()}
        for name, each in speeds.items()
    }


def score_tasks(model: byheart.Model, args: argparse.Namespace) -> Iterator[tuple[str, list[float]]]:
    """The model answers every row itself, with no help from an embedder or from examples."""
    for data, rows in (("trec", trec(args.labels, "test")), ("sst2", sst2(args.labels, "test"))):
        labels, rows = sorted({row["known"] for row in rows}), sample(rows, args.rows)
        answers = model.batch(rows, PROMPTS[data], labels=labels, method="plain")
        yield data, [row["label"] == row["known"] for row in answers]
    rows = sample(sroie(args.sroie), args.receipts)
    answers = model.batch(rows, PROMPT, fields="date:date,total:money")
    pairs = ((row[field], row["known"][field]) for row in answers for field in ("date", "total"))
    yield "sroie", [is_same_value(answer, known, "dmy") for answer, known in pairs]
    for workload in ("invoices", "tickets"):
        scores: list[float] = []
        for case in make_cases(workload, args.requests):
            assert isinstance(case.expect, dict)
            reply = model.chat(case.messages, json_schema=case.schema, max_tokens=case.max_tokens)
            right = round((case.score(reply.text) or 0) * len(case.expect))
            scores += [1] * right + [0] * (len(case.expect) - right)
        yield workload, scores


def measure_tasks(args: argparse.Namespace) -> dict[str, Any]:
    results = measure_speeds(args.models)
    for name in args.models:
        with (
            tempfile.TemporaryDirectory() as cache,
            byheart.load(name, threads=1, cache_dir=cache, temperature=0, **SETTINGS) as model,
        ):
            start = time.process_time()
            for task, scores in score_tasks(model, args):
                seconds, start = time.process_time() - start, time.process_time()
                results[name][task] = {
                    "right": int(sum(scores)),
                    "of": len(scores),
                    "seconds": round(seconds, 1),
                }
    return results


def predictions(name: str, text: str, windows: int) -> Iterator[tuple[NDArray[np.float32], list[int]]]:
    """For each window, the log probabilities of all tokens, and the tokens that really came next."""
    with closing(open_bare(name)) as runtime:
        tokens = runtime.tokenizer.encode(text)
        for start in range(0, windows * WINDOW, WINDOW):
            read(runtime.backend, [tokens[start : start + WINDOW - 1]], WINDOW // 2)
            logits = runtime.backend.logits.read()  # type: ignore[attr-defined]
            logits -= logits.max(axis=1, keepdims=True)
            logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
            yield logits, tokens[start + WINDOW // 2 : start + WINDOW]


def measure_text(args: argparse.Namespace) -> dict[str, Any]:
    results = {}
    reference: list[tuple[NDArray[np.float32], list[int]]] = []
    for name in args.models:
        windows = list(predictions(name, args.file.read_text("utf-8"), args.windows))
        reference = reference or windows
        losses = [-logs[np.arange(len(tokens)), tokens].mean() for logs, tokens in windows]
        pairs = [(exact, logs) for (exact, _), (logs, _) in zip(reference, windows, strict=True)]
        divergences = [(np.exp(exact) * (exact - logs)).sum(axis=1).mean() for exact, logs in pairs]
        agreements = [(exact.argmax(axis=1) == logs.argmax(axis=1)).mean() for exact, logs in pairs]
        results[Path(name).name] = {
            "perplexity": round(float(np.exp(np.mean(losses))), 3),
            "KL divergence": round(float(np.mean(divergences)), 4),
            "same first choice": round(float(np.mean(agreements)), 3),
        }
    return {"text": args.file.name, "windows": args.windows, **results}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    tasks, text = commands.add_parser("tasks"), commands.add_parser("text")
    for command, measure in ((tasks, measure_tasks), (text, measure_text)):
        command.add_argument("models", nargs="+")
        command.set_defaults(measure=measure)
    tasks.add_argument("--labels", type=Path, required=True)
    tasks.add_argument("--sroie", type=Path, required=True)
    tasks.add_argument("--rows", type=int, default=100)
    tasks.add_argument("--receipts", type=int, default=20)
    tasks.add_argument("--requests", type=int, default=12)
    text.add_argument("--file", type=Path, required=True)
    text.add_argument("--windows", type=int, default=6)
    args = parser.parse_args()
    machine = describe_machine(Settings.load({"threads": 1})).model_dump(mode="json")
    print(json.dumps({"machine": machine, **args.measure(args)}, indent=2))


if __name__ == "__main__":
    main()
