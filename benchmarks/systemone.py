"""Measure /v1/systemone: what ten questions cost beside one, and how often each kind of question is right.

python benchmarks/systemone.py cost|accuracy|levels MODEL FILE_OR_FOLDER > receipt.json

`cost` takes a text file, such as /usr/share/common-licenses/GPL-3. Times are the server's CPU seconds on one
thread, with no cache. The others take the folder with the files of SST-2 and TREC that accuracy.py names.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import psutil
from accuracy import TREC_CLASSES, Row, sample, sst2, trec

from byheart.bench.servers import OwnServer, ServerArguments
from byheart.config.settings import Settings

STATE_TOKENS, ROUNDS, ROWS = 500, 3, 60


def choice(instructions: str, *options: str) -> Row:
    return {"type": "choice", "instructions": instructions, "criteria": dict.fromkeys(options)}


def score(instructions: str, *levels: str) -> Row:
    return {"type": "score", "instructions": instructions, "criteria": levels}


def noul(instructions: str) -> Row:
    return {"type": "noul", "instructions": instructions}


TEN = [
    noul("Does the text mention software?"),
    noul("Does it ask for a payment?"),
    noul("Is the writer angry?"),
    noul("Does it give the reader any rights?"),
    choice("Which team should handle this?", "billing", "legal", "shipping", "technical"),
    choice("What kind of text is this?", "licence", "invoice", "letter", "news"),
    choice("Which language is it in?", "English", "French", "German"),
    score("How urgent is this?", "can wait", "this week", "today", "right now"),
    score("How formal is it?", "casual", "plain", "formal"),
    score("How hard is it to read?", "easy", "moderate", "hard"),
]


def post(client: httpx.Client, route: str, **body: object) -> Any:
    return client.post(route, json=body).raise_for_status().json()


def ask(client: httpx.Client, state: str, questions: list[Row]) -> list[Row]:
    reply = post(client, "/v1/systemone", state=state, questions=dict(enumerate(questions)))
    return list(reply["answers"].values())


def cost(client: httpx.Client, file: Path) -> Iterator[Row]:
    (server,) = psutil.Process().children()
    tokens = post(client, "/tokenize", content=" ".join(file.read_text().split()))["tokens"]
    state = post(client, "/detokenize", tokens=tokens[:STATE_TOKENS])["content"]
    ask(client, "The first request pays for reading the weights.", TEN[:1])
    seconds: dict[int, list[float]] = {1: [], 10: []}
    for count in [*seconds] * ROUNDS:
        start = sum(server.cpu_times()[:2])
        ask(client, state, TEN[:count])
        seconds[count].append(round(sum(server.cpu_times()[:2]) - start, 2))
    ratio = statistics.median(seconds[10]) / statistics.median(seconds[1])
    yield {"seconds, by the number of questions": seconds, "ratio of medians": round(ratio, 2)}


def accuracy(client: httpx.Client, folder: Path) -> Iterator[Row]:
    questions = [
        noul("Does the reviewer like the film?"),
        choice("What is the sentiment of this review?", "negative", "positive"),
    ]
    right = dict.fromkeys(("noul", "choice"), 0)
    for row in sample(sst2(folder, "test"), ROWS):
        likes, sentiment = ask(client, row["text"], questions)
        verdicts = (likes["noul"] > 0.5, sentiment["choice"] == "positive")
        for kind, is_positive in zip(right, verdicts, strict=True):
            right[kind] += is_positive == (row["known"] == "positive")
    yield {"data": "sst2", "rows": ROWS, "right": right}

    kind_asked = [choice("What kind of answer does this question ask for?", *TREC_CLASSES.values())]
    rows = sample(trec(folder, "test"), ROWS)
    count = sum(ask(client, row["text"], kind_asked)[0]["choice"] == row["known"] for row in rows)
    yield {"data": "trec", "rows": ROWS, "right": {"choice": count}}


def levels(client: httpx.Client, folder: Path) -> Iterator[Row]:
    """A score is right if it is on the right side of the middle level."""
    question = score("How good does the reviewer find the film?", "bad", "mediocre", "good")
    found: dict[str, list[float]] = {"negative": [], "positive": []}
    for row in sample(sst2(folder, "test"), ROWS):
        found[row["known"]].append(ask(client, row["text"], [question])[0]["score"])
    right = sum(each <= 1 for each in found["negative"]) + sum(each > 1 for each in found["positive"])
    ordered = statistics.mean(low < high for low in found["negative"] for high in found["positive"])
    means = {known: round(statistics.mean(each), 2) for known, each in found.items()}
    yield {"data": "sst2", "rows": ROWS, "right": right, "pairs in order": round(ordered, 3), "means": means}


def main() -> None:
    measures = {each.__name__: each for each in (cost, accuracy, levels)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model")
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    settings = {"threads": "1", "date": "2025-01-01", "cache": str(args.measure != "cost")}
    server = OwnServer(args.model, Settings.load({}).home, settings)
    with (
        tempfile.TemporaryDirectory() as state,
        server.ready(ServerArguments(args.model, 1, 1, Path(state))) as endpoint,
        httpx.Client(base_url=endpoint.url, timeout=None, trust_env=False) as client,
    ):
        results = list(measures[args.measure](client, args.path))
    print(json.dumps({"measure": args.measure, "model": Path(args.model).name, "results": results}, indent=2))


if __name__ == "__main__":
    main()
