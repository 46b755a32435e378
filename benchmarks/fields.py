"""Measure grounded fields on SROIE's receipts, beside a plain schema.

python benchmarks/fields.py MODEL FOLDER > receipt.json

FOLDER holds SROIE's box/*.csv and key/*.json.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

import byheart
from byheart.tasks.fields import parse_fields, schema_of
from byheart.tasks.grounding.dates import find_dates
from byheart.tasks.grounding.values import is_same_value

Row = dict[str, Any]

FIELDS = "date:date,total:money,email:email"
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
            some, prompt = (
                rows[start : start + RECEIPTS_AT_ONCE],
                "Extract the fields from this receipt.\n\n{text}",
            )
            for row in model.batch(some, prompt, max_tokens=80, **form):
                row["date"] = next((date.written for date in find_dates(row["date"] or "")), None)  # no time
                for field in ("date", "total"):
                    counts[name][f"{field} right"] += is_same_value(row[field], row["known"][field], "dmy")
                counts[name]["with a review"] += row["review"] is not None
                if "@" not in row["text"]:  # so it surely has no address
                    counts[name]["without an email"] += 1
                    counts[name]["of those, null"] += row["email"] is None
    return dict(counts)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200)
    args = parser.parse_args()

    random.Random(0).shuffle(rows := sroie(args.folder))
    receipt = {"data": "sroie", "model": Path(args.model).name, "rows": args.rows}
    with byheart.load(args.model, date="2025-01-01", date_order="dmy") as model:
        receipt |= measure_fields(model, rows[: args.rows])
    print(json.dumps(receipt, indent=2))


if __name__ == "__main__":
    main()
