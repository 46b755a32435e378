"""Time a workload under several settings, request by request in turns, and check that the answers agree.

python benchmarks/drafts.py MODEL invoices '{"speculation": false}' '{}' > receipt.json

Each variant is a JSON object of settings, and starts with an empty cache. With `"past": N` among them, it
first answers N other requests of the workload, and is restarted.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import byheart
from byheart.bench.machine import describe_machine
from byheart.bench.workloads import WORKLOADS, Case, accuracy, make_cases
from byheart.config.settings import Settings


def ask(model: byheart.Model, case: Case) -> byheart.Reply:
    return model.chat(case.messages, temperature=0, max_tokens=case.max_tokens, json_schema=case.schema)


def answer_and_stop(name: str, settings: dict[str, Any], cases: list[Case]) -> None:
    with byheart.load(name, **settings) as model, ThreadPoolExecutor(8) as clients:
        list(clients.map(partial(ask, model), cases))


def summary(replies: list[byheart.Reply], cases: list[Case], seconds: float) -> dict[str, Any]:
    accepted: Counter[str] = Counter()
    for reply in replies:
        accepted.update({source: drafted.accepted for source, drafted in reply.drafts.items()})
    return {
        "seconds": round(seconds, 1),
        "completion tokens": sum(reply.completion_tokens for reply in replies),
        "accepted drafts": dict(+accepted),
        "accuracy": accuracy(cases, [reply.text for reply in replies]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--requests", type=int, default=12)
    parser.add_argument("--clients", type=int, default=1)
    parser.add_argument("--no-schema", action="store_true")
    args = parser.parse_args()

    def draw(count: int, seed: int) -> list[Case]:
        drawn = make_cases(args.workload, count, seed)
        return [replace(case, schema=None) for case in drawn] if args.no_schema else drawn

    cases = draw(args.requests, seed=1)

    with ExitStack() as stack, ThreadPoolExecutor(args.clients) as clients:
        models = {}
        for variant in args.variants:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (home / "models").symlink_to(Settings().home / "models")
            settings = {"home": home} | json.loads(variant)
            if past := settings.pop("past", 0):
                others = [case for case in draw(past, seed=2) if case not in cases]
                answer_and_stop(args.model, settings, others)
            models[variant] = stack.enter_context(byheart.load(args.model, **settings))
            models[variant].complete("Hello", max_tokens=2)  # maps the weights

        seconds = dict.fromkeys(models, 0.0)
        replies: dict[str, list[byheart.Reply]] = {variant: [] for variant in models}
        for turn, first in enumerate(range(0, len(cases), args.clients)):
            batch = cases[first : first + args.clients]
            for variant in list(models)[:: -1 if turn % 2 else 1]:
                start = time.perf_counter()
                replies[variant] += clients.map(ask, [models[variant]] * len(batch), batch)
                seconds[variant] += time.perf_counter() - start

    receipt = {"model": Path(args.model).name, "workload": args.workload, "requests": len(cases)}
    receipt |= {"clients": args.clients, "schema": cases[0].schema is not None}
    receipt["machine"] = describe_machine(Settings()).model_dump()
    receipt["same answers"] = len({tuple(reply.text for reply in each) for each in replies.values()}) == 1
    print(json.dumps(receipt | {v: summary(replies[v], cases, seconds[v]) for v in models}, indent=2))


if __name__ == "__main__":
    main()
