"""The llama.cpp backend against llama-server, over HTTP: plain decode, then the invoices job.

python benchmarks/llamacpp.py MODEL.gguf PATH/TO/llama-server --threads 2

Both should be built from the same llama.cpp, with the same options. They take turns, request by request,
so that a drift in the machine's speed falls on both.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from byheart.bench.replay import ApiClient, TimedAnswer
from byheart.bench.servers import OwnServer, ServerArguments, StartedServer
from byheart.bench.workloads import Case, accuracy, make_cases
from byheart.config.settings import Settings

OURS, THEIRS = "byheart", "llama-server"
_CONTEXT = 4096
_PAUSE = 0.5  # seconds, for the other server's threads to stop spinning


@contextmanager
def both(args: argparse.Namespace, **settings: str) -> Iterator[dict[str, ApiClient]]:
    settings |= {"backend": "llamacpp", "threads": str(args.threads), "ctx_size": str(_CONTEXT)}
    command = [args.llama_server, "-m", "{model}", "-t", "{threads}", "-c", str(_CONTEXT), "--port", "{port}"]
    servers = {
        OURS: OwnServer(str(args.model), Settings.load({}).make_home(), settings),
        THEIRS: StartedServer(THEIRS, [*command, "-fa", "on"]),
    }
    with ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        occasion = ServerArguments(str(args.model), args.threads, 1, state)
        yield {name: stack.enter_context(server.ready(occasion)) for name, server in servers.items()}


def in_turns(
    endpoints: dict[str, ApiClient], cases: list[Case]
) -> dict[str, list[tuple[TimedAnswer, float]]]:
    results: dict[str, list[tuple[TimedAnswer, float]]] = {name: [] for name in endpoints}
    for number, case in enumerate(cases):
        for name in sorted(endpoints, reverse=bool(number % 2)):
            time.sleep(_PAUSE)
            start = time.perf_counter()
            results[name].append((endpoints[name].ask(case), time.perf_counter() - start))
    return results


def plain_decode(args: argparse.Namespace) -> dict[str, Any]:
    cases = [replace(case, max_tokens=args.tokens) for case in make_cases("fresh", count=args.rounds, seed=1)]
    with both(args, speculation="false") as endpoints:
        results = in_turns(endpoints, cases)
    rates = {
        name: [
            (answer.completion_tokens - 1) / (seconds - answer.first_token_seconds) for answer, seconds in own
        ]
        for name, own in results.items()
    }
    ratio = statistics.median(ours / theirs for ours, theirs in zip(rates[OURS], rates[THEIRS], strict=True))
    rounded = {name: [round(rate, 1) for rate in own] for name, own in rates.items()}
    return {"tokens a second": rounded, "median ratio": round(ratio, 3)}


def invoices(args: argparse.Namespace) -> dict[str, Any]:
    cases = make_cases("invoices", count=args.invoices, seed=1)
    with both(args) as endpoints:
        results = in_turns(endpoints, cases)
    return {"requests": len(cases)} | {
        name: {
            "seconds": round(sum(seconds for _, seconds in own), 1),
            "accuracy": accuracy(cases, [answer.text for answer, _ in own]),
        }
        for name, own in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("llama_server")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7, help="of plain decode")
    parser.add_argument("--tokens", type=int, default=96, help="in each round")
    parser.add_argument("--invoices", type=int, default=12)
    parser.add_argument("--receipts", type=Path, default=Path(__file__).parent / "receipts")
    args = parser.parse_args()
    receipt = {
        "model": args.model.name,
        "threads": args.threads,
        "llama-cpp-python": version("llama-cpp-python"),
        "plain decode": plain_decode(args),
        "invoices": invoices(args),
    }
    text = json.dumps(receipt, indent=2) + "\n"
    (args.receipts / f"llamacpp-{args.model.stem}.json").write_text(text)
    sys.stdout.write(text)


if __name__ == "__main__":
    main()
