"""Measure `--agree` on requests that the model sorts by topic, and with a subject that changes halfway.

OMP_NUM_THREADS=1 python benchmarks/agree.py MODEL FOLDER > receipt.json

FOLDER holds CLINC150's data_full.json and domains.json. Begin with an empty cache. Times are CPU seconds on
one thread, which other programs disturb little.
"""

import argparse
import json
import random
import time
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import byheart
from byheart.tasks.distillation import STUDENT

Row = dict[str, Any]

PROMPT = "What is this request about?\n\n{text}"
TOPICS = {"banking": "money", "travel": "travel", "kitchen_and_dining": "food", "auto_and_commute": "cars"}
LATER_TOPICS = ("food", "cars")
FIRST, WINDOW = 100, 1000  # rows


def clinc(folder: Path) -> list[Row]:
    domains = json.loads((folder / "domains.json").read_bytes())
    topics = {intent: topic for domain, topic in TOPICS.items() for intent in domains[domain]}
    requests = json.loads((folder / "data_full.json").read_bytes())["train"]
    return [{"text": text, "known": topics[intent]} for text, intent in requests if intent in topics]


def timed(rows: Iterator[Row], count: int) -> tuple[list[Row], float]:
    start = time.process_time()
    return list(islice(rows, count)), time.process_time() - start


def agreement(rows: list[Row], of_the_model: dict[str, str]) -> dict[str, Any]:
    taken = [row for row in rows if row["answered_by"] == STUDENT]
    return {
        "rows": len(rows),
        "taken by the student": len(taken),
        "of those, as the model answers": sum(row["label"] == of_the_model[row["text"]] for row in taken),
        "right": sum(row["label"] == row["known"] for row in rows),
    }


def measure(model: byheart.Model, rows: list[Row]) -> dict[str, Any]:
    # All runs share a journal, so the model answers each row once.
    labels, journal = list(TOPICS.values()), uuid.uuid4().hex
    run = partial(model.batch, prompt=PROMPT, labels=labels, method="plain", resume=journal)
    seconds = {f"first {FIRST}": timed(run(rows[:FIRST], agree=0.95), FIRST + 1)[1]}
    answered, answers = [], run(rows, agree=0.95)
    for start in range(0, len(rows), WINDOW):
        window, seconds[f"{max(start, FIRST) + 1} to {start + WINDOW}"] = timed(answers, WINDOW)
        answered += window
    answered += answers  # none is left, but this ends the run
    plain = list(run(rows))
    of_the_model = {row["text"]: row["label"] for row in plain}
    by_subject = sorted(rows, key=lambda row: row["known"] in LATER_TOPICS)
    return {
        "CPU seconds": {name: round(value, 1) for name, value in seconds.items()},
        "right without a student": sum(row["label"] == row["known"] for row in plain),
        "one subject": agreement(answered, of_the_model),
        "a subject that changes": agreement(list(run(by_subject, agree=0.95)), of_the_model),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()

    rows = random.Random(0).sample(clinc(args.folder), 3 * WINDOW)
    with byheart.load(args.model, date="2025-01-01", threads=1) as model:
        receipt = {"data": "clinc150", "model": Path(args.model).name} | measure(model, rows)
    print(json.dumps(receipt, indent=2))


if __name__ == "__main__":
    main()
