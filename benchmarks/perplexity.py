"""Perplexity of byheart and of llama.cpp on one GGUF file, over the same tokens.

python benchmarks/perplexity.py MODEL.gguf TEXT --llama-perplexity PATH
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from byheart.backends.native.opening import open_backend
from byheart.backends.protocol import Chunk
from byheart.config.settings import Settings
from byheart.models.resolve import resolve
from byheart.runtime.loading import prepare

WINDOW = 512  # as in llama-perplexity, the second half of each window is scored


def llama_perplexity(program: str, model: Path, text: Path, windows: int) -> tuple[float, list[list[int]]]:
    """Its figure, and the windows of tokens that it read, from the head of its file of logits."""
    with tempfile.NamedTemporaryFile() as logits:
        flags = ["-c", str(WINDOW), "--chunks", str(windows), "--save-all-logits", logits.name]
        run = subprocess.run(
            [program, "-m", model, "-f", text, *flags], capture_output=True, text=True, check=True
        )
        _, _, count = np.fromfile(logits.name, np.int32, 3, offset=len("_logits_"))
        tokens = np.fromfile(logits.name, np.int32, count * WINDOW, offset=len("_logits_") + 12)
    (figure,) = re.findall(r"PPL = ([\d.]+)", run.stdout + run.stderr)
    return float(figure), tokens.reshape(count, WINDOW).tolist()


def byheart_perplexity(model: Path, windows: list[list[int]]) -> float:
    settings = Settings(ctx_size=WINDOW)
    backend = open_backend(prepare(resolve(str(model), settings.home), settings), settings)
    losses = []
    for tokens in windows:
        handle = backend.create()
        backend.reserve(handle, WINDOW)
        backend.forward([Chunk(handle, tokens[:-1], WINDOW // 2 - 1)])
        for logits, token in zip(backend.logits.read(), tokens[WINDOW // 2 + 1 :], strict=True):
            shifted = logits.astype(np.float64) - logits.max()
            losses.append(np.log(np.exp(shifted).sum()) - shifted[token])
        backend.release(handle)
    return float(np.exp(np.mean(losses)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--llama-perplexity", required=True)
    parser.add_argument("--windows", type=int, default=8)
    args = parser.parse_args()
    theirs, windows = llama_perplexity(args.llama_perplexity, args.model, args.text, args.windows)
    ours = byheart_perplexity(args.model, windows)
    print(json.dumps({"model": args.model.name, "byheart": round(ours, 4), "llama.cpp": theirs}))


if __name__ == "__main__":
    main()
