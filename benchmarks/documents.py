"""Answer questions on a long document from its passages and from its whole text, by the command line.

python benchmarks/documents.py accuracy MODEL DOCUMENT QUESTIONS.jsonl > receipt.json
python benchmarks/documents.py speed MODEL DOCUMENT QUESTIONS.jsonl > receipt.json
python benchmarks/documents.py declining MODEL DOCUMENT QUESTIONS.jsonl > receipt.json

A line of questions is {"question": a text, "answer": a pattern that a right answer holds, "evidence":
words of the document that give it}. `speed` times a process from its start to the end of its answer, with
an empty cache. For `declining`, a line is {"question": a text, "answered": whether the document does}, or has
a "field", as --fields takes it, in place of the question. Models must have been pulled. Other flags go to
`byheart run`.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

Case = dict[str, Any]

METHODS = {"passages": "--document", "whole text": "--file"}
NOT_FOUND = "Not found in the documents."
FLAGS = ["--temp=0", "--max-tokens=64", "--date=2025-01-01", "--system=Answer in one short sentence."]


def ask(command: list[str], method: str, document: Path, case: Case, cache: str) -> tuple[str, str]:
    """The answer, and its citations."""
    arguments = [METHODS[method], str(document), case["question"], "--cache-dir", cache]
    result = subprocess.run([*command, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    answer, _, citations = result.stdout.partition("\nSources:\n")
    return " ".join(answer.split()), citations


def cited_text(citations: str, document: Path) -> str:
    lines = document.read_text().split("\n")
    places = sorted(
        (int(first), int(last or first)) for first, last in re.findall(r", lines? (\d+)-?(\d*): ", citations)
    )
    return " ".join(
        word for first, last in places for line in lines[first - 1 : last] for word in line.split()
    )


def accuracy(command: list[str], document: Path, cases: list[Case]) -> dict[str, Any]:
    receipt: dict[str, Any] = {"questions": len(cases)}
    for method in METHODS:
        with tempfile.TemporaryDirectory() as cache:
            results = [(case, *ask(command, method, document, case, cache)) for case in cases]
        answers = {"right": {}, "wrong": {}}
        for case, answer, _ in results:
            is_right = re.search(case["answer"], answer, re.IGNORECASE)
            answers["right" if is_right else "wrong"][case["question"]] = answer
        receipt[method] = {"right": len(answers["right"])}
        if method == "passages":
            found = sum(case["evidence"] in cited_text(cited, document) for case, _, cited in results)
            receipt[method]["evidence cited"] = found
        receipt[method]["answers"] = answers
    return receipt


def speed(command: list[str], document: Path, cases: list[Case]) -> dict[str, Any]:
    seconds: dict[str, list[float]] = {method: [] for method in METHODS}
    for turn, case in enumerate(cases):
        for method in list(METHODS)[:: -1 if turn % 2 else 1]:
            with tempfile.TemporaryDirectory() as cache:
                start = time.perf_counter()
                ask(command, method, document, case, cache)
                seconds[method].append(round(time.perf_counter() - start, 1))
    ratios = [whole / ours for ours, whole in zip(seconds["passages"], seconds["whole text"], strict=True)]
    return {"seconds to the first answer": seconds, "times sooner": round(median(ratios), 1)}


def declining(model: str, command: list[str], document: Path, cases: list[Case]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        declined = {
            case["question"]: ask([*command, "--max-tokens=1"], "passages", document, case, cache)[0]
            == NOT_FOUND
            for case in cases
            if "question" in case
        }
        fields = [case["field"] for case in cases if "field" in case]
        review = review_of(model, document, fields, cache) if fields else ""
    doubts = review.split("; ")
    declined |= {field: f"{field.partition(':')[0]}: not found in the document" in doubts for field in fields}

    receipt = {}
    for kind, answered in product(["question", "field"], [False, True]):
        asked = [case[kind] for case in cases if kind in case and case["answered"] == answered]
        receipt[f"{'answered' if answered else 'unanswered'} {kind}s"] = {
            "asked": len(asked),
            "declined": sum(declined[query] for query in asked),
            "wrong": [query for query in asked if declined[query] == answered],
        }
    return receipt


def review_of(model: str, document: Path, fields: list[str], cache: str) -> str:
    """Of the document as one row of a batch."""
    command = [sys.executable, "-m", "byheart", "batch", model, "-", "--long=passages", "--max-tokens=1"]
    command += ["--fields", ",".join(fields), "--cache-dir", cache]
    row = json.dumps({"text": document.read_text()})
    result = subprocess.run(command, input=row, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout)["review"] or ""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["accuracy", "speed", "declining"])
    parser.add_argument("model")
    parser.add_argument("document", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--first", type=int, help="how many questions; by default all, or 3 for speed")
    args, flags = parser.parse_known_args()
    cases = [json.loads(line) for line in args.questions.read_bytes().splitlines()]
    command = [sys.executable, "-m", "byheart", "run", args.model, *FLAGS, *flags]

    receipt = {"model": Path(args.model).name, "document": args.document.name, "flags": flags}
    if args.measure == "accuracy":
        receipt |= accuracy(command, args.document, cases[: args.first])
    elif args.measure == "declining":
        receipt |= declining(args.model, command, args.document, cases[: args.first])
    else:
        receipt |= speed(command, args.document, cases[: args.first or 3])
    print(json.dumps(receipt, indent=2))


if __name__ == "__main__":
    main()
