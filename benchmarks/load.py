"""The server under a crowd of clients, and what its HTTP layer costs.

python benchmarks/load.py crowd smollm2-135m > receipt.json
python benchmarks/load.py overhead MODEL > receipt.json

Each starts its own servers on the loopback address. Models come from $BYHEART_HOME, whose cache and keys
are left alone.
"""

import argparse
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil

import byheart
from byheart.config.settings import Settings

Json = dict[str, Any]

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PATIENCE = 120  # seconds
THINGS = ("a fruit", "a river", "a colour", "a bird", "a city", "a tool", "a planet", "a sport")
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
MALFORMED = (
    b'{"messages": [',
    b"\xff\xfe",
    b"[]",
    b"[" * 10_000,
    b'{"messages": []}',
    b'{"messages": [{"role": "wizard", "content": "Hi"}]}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "temperature": -1}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "logit_bias": {"9999999": 1}, "stream": true}',
    b'{"messages": [{"role": "user", "content": "Hi"}], "json_schema": {"type": "no such type"}}',
    b" " * (1 << 20) + b"{}",  # past the limit that `crowd` sets
)


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process

    @contextmanager
    def request(self, path: str, body: bytes | None = None) -> Iterator[HTTPResponse]:
        # The lightest client there is, since it shares the cores with the server.
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("GET" if body is None else "POST", path, body)
            with connection.getresponse() as response:
                yield response

    def ask(self, body: Json) -> tuple[int, list[str]]:
        """The status, and each choice's text."""
        with self.request(route_for(body), json.dumps(body).encode()) as response:
            if response.status != 200:
                return response.status, []
            texts = [""] * body.get("n", 1)
            for part in chunks_of(response) if body.get("stream") else [json.load(response)]:
                if "error" in part:
                    return 500, []
                for choice in part["choices"]:
                    message = choice.get("delta") or choice.get("message") or {}
                    texts[choice["index"]] += choice.get("text") or message.get("content") or ""
            return 200, texts

    def hang_up(self, body: Json, rng: random.Random) -> None:
        """In the middle of the body, in the queue, or in the answer."""
        content = json.dumps(body | {"max_tokens": 200}).encode()
        head = f"POST {route_for(body)} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(head.encode() + (content[:20] if rng.random() < 0.2 else content))
            time.sleep(rng.choice((0, 0.05, 1.5)) * rng.random())


def route_for(body: Json) -> str:
    return CHAT if "messages" in body else COMPLETIONS


def chunks_of(response: HTTPResponse) -> Iterator[Json]:
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: {"))


@contextmanager
def serving(model: str, home: Path, flags: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "models").symlink_to(home.absolute() / "models")
        command = [sys.executable, "-m", "byheart", "serve", model, "--host", "127.0.0.1", "--port", "0"]
        environment = os.environ | {"BYHEART_HOME": scratch}
        with subprocess.Popen(
            [*command, *flags.split()], env=environment, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                for line in process.stderr:
                    if found := re.search(r"serving .* at \S+:(\d+)", line):
                        break
                else:
                    raise RuntimeError(f"the server did not start: {line}")
                threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
                yield Server(int(found[1]), psutil.Process(process.pid))
            finally:
                process.terminate()
                process.wait()


def make_question(rng: random.Random) -> Json:
    """One that has a single right answer: greedy, or seeded."""
    text = f"Question {rng.randrange(1000)}: name {rng.choice(THINGS)}."
    chat = {"messages": [{"role": "user", "content": text}]}
    form = rng.choice((chat, chat, {"prompt": text}, chat | {"json_schema": SCHEMA}))
    seeded = {"temperature": 0.8, "seed": rng.randrange(1000)}
    sampling = rng.choice(({"temperature": 0}, {"temperature": 0}, seeded, seeded | {"n": 2}))
    return form | sampling | {"max_tokens": rng.randint(2, 12)}


@contextmanager
def watching_health(server: Server) -> Iterator[list[float]]:
    """Gathers the milliseconds that each probe took, from connecting to a 200."""
    delays, ended = [], threading.Event()

    def probe() -> None:
        while not ended.wait(0.02):
            start = time.perf_counter()
            with server.request("/health") as response:
                delays.append(1000 * (time.perf_counter() - start) if response.status == 200 else 1e9)

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield delays
        finally:
            ended.set()
        probing.result()


def crowd(model: str, home: Path, requests: int = 1000, clients: int = 32, kv_megabytes: int = 45) -> Json:
    rng = random.Random(0)
    questions = [make_question(rng) for _ in range(requests // 2)]  # so some come twice, to the memo
    kinds = ["hang-up", "malformed", *["question"] * 8] * (requests // 10)
    rng.shuffle(kinds)
    answers: list[tuple[int, list[str]]] = []
    megabytes: dict[int, int] = {}

    def visit(number: int) -> str:
        own = random.Random(number)
        asked = own.randrange(len(questions))
        body = questions[asked] | {"stream": own.random() < 0.5}
        if number % (requests // 10) == 0:
            megabytes[number] = server.process.memory_info().rss >> 20
        if kinds[number] == "hang-up":
            server.hang_up(body, own)
            return "hang-up"
        if kinds[number] == "malformed":
            with server.request(CHAT, own.choice(MALFORMED)) as response:
                return f"malformed {response.status}"
        status, texts = server.ask(body)
        answers.append((asked, texts))
        return f"question {status}"

    # The context then takes every block of KV. The queue is short, so that leaked slots show as 429s.
    engine = f"--kv-type f16 --kv-memory-mb {kv_megabytes}"
    with serving(model, home, f"{engine} --max-body-mb 1 --parallel 16 --max-queue {clients}") as server:
        start = time.perf_counter()
        with watching_health(server) as delays, ThreadPoolExecutor(clients) as pool:
            outcomes = Counter(pool.map(visit, range(len(kinds))))
        seconds = time.perf_counter() - start
        megabytes[len(kinds)] = server.process.memory_info().rss >> 20
        with server.request("/v1/models") as response:
            context = json.load(response)["data"][0]["max_model_len"]
        whole_context_status, _ = server.ask({"prompt": [500] * (context - 1), "max_tokens": 1})

    with serving(model, home, f"{engine} --no-cache --no-speculation") as server:
        alone = {asked: server.ask(questions[asked])[1] for asked in dict(answers)}

    return {
        "model": model,
        "clients": clients,
        "seconds": round(seconds, 1),
        "outcomes": dict(sorted(outcomes.items())),
        "distinct_questions": len(alone),
        "answers_unlike_alone": sum(texts != alone[asked] for asked, texts in answers),
        "every_block_came_back": whole_context_status == 200,
        "resident_megabytes_by_request": dict(sorted(megabytes.items())),
        "health_ms": {
            "probes": len(delays),
            "median": round(median(delays), 1),
            "p99": round(quantiles(delays, n=100, method="inclusive")[-1], 1),
            "most": round(max(delays), 1),
        },
    }


def overhead(model: str, home: Path, tokens: int, rounds: int) -> Json:
    """Nothing is drafted or remembered, so each token is one step and one event."""
    prompt = "Count from 1 to 500: 1, 2, 3, 4, 5,"
    options = {"max_tokens": tokens, "temperature": 0}
    body = json.dumps({"prompt": prompt, "stream": True, **options}).encode()

    def speed(pieces: Iterable[str]) -> float:
        times = [time.perf_counter() for piece in pieces if piece]
        assert len(times) == tokens
        return (tokens - 1) / (times[-1] - times[0])

    def over_http() -> float:
        with server.request(COMPLETIONS, body) as response:
            return speed(chunk["choices"][0]["text"] for chunk in chunks_of(response))

    def in_python() -> float:
        return speed(loaded.stream_complete(prompt, **options))

    speeds = {over_http: [], in_python: []}
    with (
        byheart.load(model, home=home, cache=False, speculation=False) as loaded,
        serving(model, home, "--no-cache --no-speculation") as server,
    ):
        for number in range(rounds + 1):
            for way in (over_http, in_python) if number % 2 else (in_python, over_http):
                speeds[way].append(way())
    http, python = (figures[1:] for figures in speeds.values())  # the first round warms up
    costs = [100 * (1 - one / other) for one, other in zip(http, python, strict=True)]
    return {
        "model": loaded.name,
        "tokens": tokens,
        "rounds": rounds,
        "http_tokens_per_second": round(median(http), 2),
        "python_tokens_per_second": round(median(python), 2),
        "cost_percent": round(median(costs), 2),
        "cost_percent_quartiles": [round(cost, 2) for cost in quantiles(costs)[::2]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["crowd", "overhead"])
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=32, help="in each answer, for overhead")
    parser.add_argument("--rounds", type=int, default=20, help="for overhead")
    arguments = parser.parse_args()
    home = Settings().make_home()
    (home / "models").mkdir(exist_ok=True)
    if arguments.what == "crowd":
        figures = crowd(arguments.model, home)
    else:
        figures = overhead(arguments.model, home, arguments.tokens, arguments.rounds)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
