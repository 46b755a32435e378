"""Measure grounded fields on SROIE's receipts: beside a plain schema, or with a picker beside the model.

python benchmarks/fields.py grounding|picker MODEL FOLDER > receipt.json

FOLDER holds SROIE's box/*.csv and key/*.json.
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import byheart
from byheart.tasks.fields import parse_fields, schema_of
from byheart.tasks.grounding.dates import find_dates
from byheart.tasks.grounding.values import is_same_value

Row = dict[str, Any]

FIELDS = "date:date,total:money,email:email"
PROMPT = "Extract the fields from this receipt.\n\n{text}"
SETTINGS: dict[str, Any] = {"date": "2025-01-01", "date_order": "dmy"}
EXAMPLES, DRAWS = 50, 5
RECEIPTS_AT_ONCE = 20  # both forms have one prompt, which is read once if it is still in memory


def sroie(folder: Path) -> list[Row]:
    return [
        {"text": _printed_lines(folder / "box" / f"{key.stem}.csv"), "known": json.loads(key.read_bytes())}
        for key in sorted((folder / "key").glob("*.json"))
    ]


def _printed_lines(boxes: Path) -> str:
    """A box joins the line before it if its middle is level with that line's first box."""
    lines: list[str] = []
    top = bottom = -1
    for box in filter(None, boxes.read_text("utf-8", "replace").splitlines()):
        *corners, text = box.split(",", 8)
        if top <= (int(corners[1]) + int(corners[5])) / 2 <= bottom:
            lines[-1] += f" {text}"
        else:
            lines.append(text)
            top, bottom = int(corners[1]), int(corners[5])
    return "\n".join(lines)


def measure_fields(model: byheart.Model, rows: list[Row]) -> dict[str, Any]:
    """The plain schema has the same descriptions and nulls, and its answers are compared by value too."""
    forms = {"plain schema": {"schema": schema_of(parse_fields(FIELDS))}, "grounded": {"fields": FIELDS}}
    counts = {name: Counter[str]() for name in forms}
    for start in range(0, len(rows), RECEIPTS_AT_ONCE):
        for name, form in forms.items():
            for row in model.batch(rows[start : start + RECEIPTS_AT_ONCE], PROMPT, max_tokens=80, **form):
                row["date"] = next((date.written for date in find_dates(row["date"] or "")), None)  # no time
                for field in ("date", "total"):
                    counts[name][f"{field} right"] += is_same_value(row[field], row["known"][field], "dmy")
                counts[name]["with a review"] += row["review"] is not None
                if "@" not in row["text"]:  # so it surely has no address
                    counts[name]["without an email"] += 1
                    counts[name]["of those, null"] += row["email"] is None
    return dict(counts)


def measure_picker(model: str, rows: list[Row], others: list[Row], slow_rows: int) -> dict[str, Any]:
    """Each draw takes its examples from the `others`. The model alone reads only the first `slow_rows`."""
    draws = [random.Random(seed).sample(others, EXAMPLES) for seed in range(DRAWS)]
    return {
        "with the trial, by draw": [_cold_run(model, rows, examples) for examples in draws],
        "model, no examples": _cold_run(model, rows[:slow_rows], []),
    }


def _cold_run(name: str, rows: list[Row], examples: list[Row]) -> dict[str, Any]:
    """On one thread, with nothing cached. The time includes loading the model."""
    taught = [{"text": row["text"], **row["known"]} for row in examples]
    form: dict[str, Any] = {"examples": taught, "expect": ["date", "total"]} if taught else {}
    start = time.process_time()
    with (
        tempfile.TemporaryDirectory() as cache,
        byheart.load(name, threads=1, cache_dir=cache, **SETTINGS) as model,
    ):
        answers = list(model.batch(rows, PROMPT, fields="date:date,total:money", **form))
    seconds = round(time.process_time() - start, 1)

    counts, shops = Counter[str](), set(map(_shop, examples))
    for row in answers:
        date, total = (is_same_value(row[field], row["known"][field], "dmy") for field in ("date", "total"))
        counts.update({"rows": 1, "date right": date, "total right": total, f"by {row['answered_by']}": 1})
        if _shop(row) not in shops:
            counts.update({"from other shops": 1, "of those, total right": total})
        if "total" in (row["review"] or ""):
            counts.update({"total in review": 1, "of those, total wrong": not total})
    return {"cpu seconds": seconds} | {name: int(count) for name, count in counts.items()}


def _shop(row: Row) -> str:
    """Only the start of its name, since the ends are spelt in many ways."""
    return re.sub(r"\W", "", row["known"]["company"])[:6]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["grounding", "picker"])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--slow-rows", type=int, default=30)
    args = parser.parse_args()

    random.Random(0).shuffle(rows := sroie(args.folder))
    receipt = {"data": "sroie", "model": Path(args.model).name, "rows": args.rows}
    if args.what == "picker":
        receipt |= measure_picker(args.model, rows[: args.rows], rows[args.rows :], args.slow_rows)
    else:
        with byheart.load(args.model, **SETTINGS) as model:
            receipt |= measure_fields(model, rows[: args.rows])
    print(json.dumps(receipt, indent=2))


if __name__ == "__main__":
    main()
