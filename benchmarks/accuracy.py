"""Measure `byheart batch` on public labelled data, beside a plain schema and TF-IDF.

python benchmarks/accuracy.py banking77|trec|sst2 MODEL FOLDER > receipt.json

FOLDER holds Banking77's train.csv and test.csv; TREC's train.label and test.label, with lines such as
"NUM:dist How far ..."; or SST-2's stsa.binary.train and stsa.binary.test, with lines such as
"1 a fine film". The baseline needs scikit-learn.
"""

import argparse
import csv
import io
import json
import logging
import random
from pathlib import Path
from typing import Any

import byheart

Row = dict[str, Any]

EXAMPLES = 200
INTENTS = 20  # of Banking77's 77, so that each has about ten examples
PROMPTS = {
    "banking77": "What does this customer of a bank ask about?\n\n{text}",
    "trec": "What kind of answer does this question ask for?\n\n{text}",
    "sst2": "What is the sentiment of this review of a film?\n\n{text}",
}
TREC_CLASSES = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "human",
    "LOC": "location",
    "NUM": "number",
}


def banking77(folder: Path, split: str, count: int = INTENTS, seed: int = 0) -> list[Row]:
    with (folder / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        rows = [{"text": row["text"], "known": row["category"]} for row in csv.DictReader(file)]
    intents = random.Random(seed).sample(sorted({row["known"] for row in rows}), count)
    return [row for row in rows if row["known"] in intents]


def trec(folder: Path, split: str) -> list[Row]:
    lines = (line.split(" ", 1) for line in (folder / f"{split}.label").read_text("latin-1").splitlines())
    return [{"text": text, "known": TREC_CLASSES[label.partition(":")[0]]} for label, text in lines]


def sst2(folder: Path, split: str) -> list[Row]:
    lines = (folder / f"stsa.binary.{split}").read_text("utf-8").splitlines()
    return [{"text": line[2:], "known": "positive" if line[0] == "1" else "negative"} for line in lines]


def sample(rows: list[Row], count: int) -> list[Row]:
    random.Random(0).shuffle(rows)
    return rows[:count]


def tf_idf(examples: list[Row], rows: list[Row]) -> dict[str, list[str]]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipelines = {
        "TF-IDF, defaults": make_pipeline(TfidfVectorizer(), LogisticRegression()),
        "TF-IDF, word pairs and C=30": make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=30, max_iter=1000)
        ),
    }
    texts, labels = [row["text"] for row in examples], [row["known"] for row in examples]
    return {
        name: list(pipeline.fit(texts, labels).predict([row["text"] for row in rows]))
        for name, pipeline in pipelines.items()
    }


def listen_to_trial() -> io.StringIO:
    progress = logging.getLogger("byheart.progress")
    progress.addHandler(logging.StreamHandler(trial := io.StringIO()))
    progress.setLevel(logging.INFO)
    return trial


def measure_labels(model: byheart.Model, prompt: str, train: list[Row], rows: list[Row]) -> dict[str, Any]:
    labels, examples = sorted({row["known"] for row in train}), sample(train, EXAMPLES)
    trial = listen_to_trial()
    runs = {
        "plain schema": {"schema": {"properties": {"label": {"enum": labels}}, "required": ["label"]}},
        "labels and examples": {"labels": labels, "examples": examples, "expect": "known"},
    }
    answers = tf_idf(examples, rows)
    for name, form in runs.items():
        answers[name] = [row["label"] for row in model.batch(rows, prompt, **form)]
    known = [row["known"] for row in rows]
    right = {name: sum(a == b for a, b in zip(each, known, strict=True)) for name, each in answers.items()}
    return {
        "labels": labels,
        "examples": len(examples),
        "right": right,
        "trial": trial.getvalue().splitlines(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", choices=["banking77", "trec", "sst2"])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200)
    args = parser.parse_args()

    receipt = {"data": args.data, "model": Path(args.model).name, "rows": args.rows}
    with byheart.load(args.model, date="2025-01-01") as model:
        read = {"banking77": banking77, "trec": trec, "sst2": sst2}[args.data]
        rows = sample(read(args.folder, "test"), args.rows)
        receipt |= measure_labels(model, PROMPTS[args.data], read(args.folder, "train"), rows)
    print(json.dumps(receipt, indent=2))


if __name__ == "__main__":
    main()
