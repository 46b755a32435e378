"""Measure the default for labels: untaught, as it is taught, with examples, and with several labels a row.

python benchmarks/labels.py untaught|intents|speed|doubts|curve|examples|several MODEL FOLDER > receipt.json

FOLDER holds the files that accuracy.py names, and for `several` the folder `hotels` of NLU++. Times are CPU
seconds on one thread, so `speed` needs a BYHEART_HOME that has never seen these rows.
"""

import argparse
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from accuracy import EXAMPLES, PROMPTS, Row, banking77, listen_to_trial, sample, sst2, trec

import byheart

ROWS, MANY_ROWS, SEVERAL_ROWS = 200, 1000, 60
DRAWS = 5  # of ten intents
TAUGHT, RANDOM_SEEDS = 50, 3
CURVE = (0, 25, 50, 100, 200, 400, 800, 1600)


def labels_of(rows: list[Row]) -> list[str]:
    return sorted({row["known"] for row in rows})


def run(model: byheart.Model, data: str, rows: list[Row], taught: list[Row], **form: Any) -> list[Row]:
    return list(model.batch(rows, PROMPTS[data], examples=taught or None, expect="known", **form))


def standing(answered: list[Row]) -> Row:
    methods = Counter(row["answered_by"] for row in answered)
    alone = methods["embedder"] + methods["classifier"]
    return {
        "rows": len(answered),
        "right": sum(row["label"] == row["known"] for row in answered),
        "model share": round(1 - alone / len(answered), 3),
        "answered by": methods,
    }


def data_sets(folder: Path) -> Iterator[tuple[str, list[str], list[Row]]]:
    """Each one's name, its labels, and twice the rows that are reported."""
    draws = [("banking77", banking77(folder, "test", 10, seed)) for seed in range(DRAWS)]
    whole = [("banking77", banking77(folder, "test", 77)), ("trec", trec(folder, "test"))]
    for data, test in [*draws, *whole, ("sst2", sst2(folder, "test"))]:
        yield data, labels_of(test), sample(test, 2 * ROWS)


def untaught(model: byheart.Model, folder: Path) -> Iterator[Row]:
    for data, labels, rows in data_sets(folder):
        yield {"data": data, "labels": labels, **standing(run(model, data, rows[:ROWS], [], labels=labels))}


def intents(model: byheart.Model, folder: Path) -> Iterator[Row]:
    """All 77, on enough rows to tell a few points apart."""
    test = banking77(folder, "test", 77)
    labels = labels_of(test)
    yield standing(run(model, "banking77", sample(test, MANY_ROWS), [], labels=labels))


def speed(model: byheart.Model, folder: Path) -> Iterator[Row]:
    for data, labels, rows in data_sets(folder):
        start = time.process_time()
        answered = run(model, data, rows[:ROWS], [], labels=labels)
        seconds = (time.process_time() - start) / ROWS
        # Only the default pays for reading the instructions, since it runs first. Plain gets new rows.
        others = rows[ROWS:][: 6 if data == "banking77" else 30]
        start = time.process_time()
        run(model, data, others, [], labels=labels, method="plain")
        plain = (time.process_time() - start) / len(others)
        times = {"seconds a row": seconds, "plain: seconds a row": plain, "plain: rows": len(others)}
        yield {"data": data, "labels": labels, **standing(answered), **times}


def doubts(model: byheart.Model, folder: Path) -> Iterator[Row]:
    """Teaches some of the rows that `untaught` labelled, and tests on as many others."""
    for seed in range(DRAWS):
        rows = sample(banking77(folder, "test", 10, seed), 2 * ROWS)
        table, test, labels = rows[:ROWS], rows[ROWS:], labels_of(rows)
        reviews = [row["review"] or "~" for row in run(model, "banking77", table, [], labels=labels)]
        first = [table[place] for place in sorted(range(ROWS), key=reviews.__getitem__)[:TAUGHT]]
        lessons = [first, *(random.Random(each).sample(table, TAUGHT) for each in range(RANDOM_SEEDS))]
        by_review, *at_random = (
            standing(run(model, "banking77", test, taught, labels=labels, method="combined"))["right"]
            for taught in lessons
        )
        reviewed = ROWS - reviews.count("~")
        yield {
            "draw": seed,
            "rows": ROWS,
            "reviews": reviewed,
            "by review": by_review,
            "at random": at_random,
        }


def curve(model: byheart.Model, folder: Path) -> Iterator[Row]:
    train = sample(banking77(folder, "train", 77), CURVE[-1])
    test = banking77(folder, "test", 77)
    labels, rows = labels_of(test), sample(test, ROWS)
    for count in CURVE:
        for method in ("combined", "classifier") if count else ("combined",):
            answered = run(model, "banking77", rows, train[:count], labels=labels, method=method)
            yield {"taught": count, "method": method, **standing(answered)}


def examples(model: byheart.Model, folder: Path) -> Iterator[Row]:
    """On the rows of accuracy.py."""
    for data, read in (("trec", trec), ("banking77", banking77), ("sst2", sst2)):
        train, rows = read(folder, "train"), sample(read(folder, "test"), ROWS)
        trial = listen_to_trial()
        answered = run(model, data, rows, sample(train, EXAMPLES), labels=labels_of(train))
        yield {"data": data, **standing(answered), "trial": trial.getvalue().splitlines()}


def several(model: byheart.Model, folder: Path) -> Iterator[Row]:
    """With the ten commonest intents, as they are named in the data."""
    said = [row for file in sorted(folder.glob("hotels/*.json")) for row in json.loads(file.read_text())]
    labels = [name for name, _ in Counter(n for row in said for n in row.get("intents", ())).most_common(10)]
    known = [
        {"text": row["text"], "known": [n for n in labels if n in row.get("intents", ())]} for row in said
    ]
    rows = sample(known, SEVERAL_ROWS + EXAMPLES)
    for count in (0, 50, EXAMPLES):
        form = {"labels": labels, "multi_label": True, "method": "combined", "expect": "known"}
        prompt = "This is from a guest of a hotel.\n\n{text}"
        answered = list(
            model.batch(rows[:SEVERAL_ROWS], prompt, examples=rows[SEVERAL_ROWS:][:count] or None, **form)
        )
        pairs = [(set(row["labels"]), set(row["known"])) for row in answered]
        found = sum(len(ours & theirs) for ours, theirs in pairs)
        yield {
            "labels": labels,
            "taught": count,
            "rows": len(pairs),
            "all right": sum(ours == theirs for ours, theirs in pairs),
            "F1": round(2 * found / sum(len(ours) + len(theirs) for ours, theirs in pairs), 3),
            "answered by": Counter(row["answered_by"] for row in answered),
        }


def main() -> None:
    measures = {each.__name__: each for each in (untaught, intents, speed, doubts, curve, examples, several)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    results = []
    with byheart.load(args.model, date="2025-01-01", threads=1) as model:
        for result in measures[args.measure](model, args.folder):
            print(json.dumps(result), file=sys.stderr, flush=True)
            results.append(result)
    print(json.dumps({"measure": args.measure, "model": Path(args.model).name, "results": results}, indent=2))


if __name__ == "__main__":
    main()
