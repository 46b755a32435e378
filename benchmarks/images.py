"""Time the first token of a first and of a second question about an image.

python benchmarks/images.py MODEL MMPROJ > receipt.json

Each round draws a new image, so its first question is cold. The second is asked once with the image
first, which reuses the prefix, and once with the question first, which reuses only the encoder's output.
"""

import argparse
import base64
import io
import json
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image, ImageDraw, ImageFont

import byheart
from byheart.config import host

WORDS = ["TIGER", "PIANO", "HOUSE", "APPLE", "RIVER"]
SIZE = (1024, 768)
FIRST, SECOND = "What word is written in the image?", "What color is the text?"


def drawn(word: str, detail: str) -> dict[str, Any]:
    image, file = Image.new("RGB", SIZE, "white"), io.BytesIO()
    middle = (SIZE[0] / 2, SIZE[1] / 2)
    ImageDraw.Draw(image).text(middle, word, fill="red", font=ImageFont.load_default(160), anchor="mm")
    image.save(file, "JPEG")
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": detail}}


def ask(model: byheart.Model, *parts: str | dict[str, Any]) -> tuple[float, byheart.Reply]:
    """The seconds to the first text, and the whole reply."""
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    start = time.perf_counter()
    with model.stream_chat([{"role": "user", "content": content}], temperature=0, max_tokens=16) as stream:
        next(stream)
        return time.perf_counter() - start, stream.reply()


def measure(model: byheart.Model, detail: str, words: list[str]) -> dict[str, Any]:
    rounds, answers = [], []
    for word in words:
        image = drawn(word, detail)
        times, replies = zip(
            ask(model, image, FIRST), ask(model, image, SECOND), ask(model, SECOND, image), strict=True
        )
        rounds.append(times)
        answers.append([word, *(reply.text.strip() for reply in replies)])
    first, second, question_first = map(median, zip(*rounds, strict=True))
    return {
        "prompt tokens": replies[0].prompt_tokens,
        "first question s": round(first, 3),
        "second question s": round(second, 3),
        "times sooner": round(first / second, 1),
        "second question before the image s": round(question_first, 3),
        "answers": answers,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("mmproj")
    parser.add_argument("--threads", type=int, default=host.default_threads())
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, len(WORDS) + 1))
    parser.add_argument("--detail", nargs="+", default=["low", "high"], choices=["low", "high"])
    arguments = parser.parse_args()
    receipt = {"model": Path(arguments.model).name, "projector": Path(arguments.mmproj).name}
    receipt |= {"threads": arguments.threads, "image": SIZE, "rounds": arguments.rounds}
    with (
        tempfile.TemporaryDirectory() as cache,
        byheart.load(
            arguments.model, mmproj=arguments.mmproj, threads=arguments.threads, cache_dir=cache
        ) as model,
    ):
        ask(model, drawn("WARM", "low"), FIRST)  # brings the weights into memory
        for detail in arguments.detail:
            receipt[detail] = measure(model, detail, WORDS[: arguments.rounds])
    print(json.dumps(receipt, indent=1))


if __name__ == "__main__":
    main()
