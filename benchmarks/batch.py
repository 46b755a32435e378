"""Time `byheart batch` against clients of `byheart serve` on the same rows, and write a receipt.

python benchmarks/batch.py MODEL --threads 2

Every run is a new process with an empty cache. Rows per hour leave out loading the model; the seconds
of the whole include it. A batch lists the schema's fields in its system message, so the clients do too.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from byheart.bench.machine import describe_machine
from byheart.bench.replay import replay
from byheart.bench.servers import OwnServer, ServerArguments
from byheart.bench.workloads import Case, accuracy, make_cases
from byheart.config.settings import Settings
from byheart.tasks.build import build_task
from byheart.tasks.template import Template


def figures(cases: list[Case], answers: list[str], rows_per_hour: float, start: float) -> dict[str, Any]:
    return {
        "rows per hour": round(rows_per_hour),
        "seconds of the whole": round(time.perf_counter() - start, 1),
        "accuracy": round(accuracy(cases, answers) or 0, 3),
    }


def through_server(server: OwnServer, occasion: ServerArguments, cases: list[Case]) -> dict[str, Any]:
    start = time.perf_counter()
    with server.ready(occasion) as endpoint:
        answers, seconds = replay(endpoint, cases, occasion.clients)
    return figures(cases, [answer.text for answer in answers], 3600 * len(cases) / seconds, start)


def with_listed_fields(server: OwnServer, occasion: ServerArguments, cases: list[Case]) -> dict[str, Any]:
    task = build_task(Template.parse("{text}"), Settings(system=cases[0].system), schema=cases[0].schema)
    system = task.system_message()
    return through_server(server, occasion, [replace(case, system=system) for case in cases])


def through_batch(server: OwnServer, occasion: ServerArguments, cases: list[Case]) -> dict[str, Any]:
    rows = "".join(json.dumps({"text": case.user}) + "\n" for case in cases)
    command = [sys.executable, "-m", "byheart", "batch", str(occasion.model), "-", "--prompt", "{text}"]
    command += ["--system", cases[0].system, "--schema", json.dumps(cases[0].schema)]
    command += ["--max-tokens", str(cases[0].max_tokens), "--parallel", str(occasion.clients)]
    start = time.perf_counter()
    done = subprocess.run(
        command, input=rows, capture_output=True, text=True, env=server.environment(occasion.state)
    )
    if done.returncode or not (rate := re.search(r"([\d,]+) an hour", done.stderr)):
        sys.exit(done.stderr)
    return figures(cases, done.stdout.splitlines(), float(rate[1].replace(",", "")), start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--workloads", nargs="+", default=["invoices", "tickets"])
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--parallel", type=int, nargs="+", default=[Settings().parallel], help="of the batch")
    parser.add_argument("--receipts", type=Path, default=Path(__file__).parent / "receipts")
    args = parser.parse_args()

    server = OwnServer(args.model, Settings().home, {"threads": str(args.threads)})
    runs = [(f"serve, {count} clients", with_listed_fields, count) for count in args.clients]
    runs += [(f"batch, {count} at once", through_batch, count) for count in args.parallel]
    runs += [(f"serve, {args.clients[-1]} clients, fields not listed", through_server, args.clients[-1])]
    name = Path(args.model).name.removesuffix(".gguf")
    receipt: dict[str, Any] = {"model": name, "rows": args.rows, "threads": args.threads}
    receipt["machine"] = describe_machine(Settings(threads=args.threads)).model_dump()
    for workload in args.workloads:
        cases, receipt[workload] = make_cases(workload, args.rows), {}
        for title, measure, width in runs:
            with tempfile.TemporaryDirectory() as state:
                occasion = ServerArguments(args.model, args.threads, width, Path(state))
                receipt[workload][title] = measure(server, occasion, cases)
            print(workload, title, receipt[workload][title], file=sys.stderr)
    (args.receipts / f"batch-{name}.json").write_text(json.dumps(receipt, indent=2) + "\n")


if __name__ == "__main__":
    main()
