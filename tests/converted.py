"""GGUF files that llama.cpp's converter makes: of a model on the hub, each once, or of small ones."""

import json
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from huggingface_hub import snapshot_download

from tests.vocabularies import llama_cpp_source

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def converted(home, repository, *, projector=False):
    folder = home / "models" / "converted" / repository
    path = folder / f"{'mmproj-' if projector else ''}{folder.name}-q8_0.gguf"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not path.exists():
            source = snapshot_download(
                repository, allow_patterns=["*.json", "*.txt", "*.safetensors"], local_dir=folder / "source"
            )
            converter = [sys.executable, llama_cpp_source(home) / "convert_hf_to_gguf.py", source]
            options = ["--outtype", "q8_0", "--outfile", folder / "partial", *["--mmproj"] * projector]
            subprocess.run([*converter, *options], check=True)
            (folder / "partial").rename(path)
    return path


def convert_tiny(home, jobs):
    """`jobs` are a folder, the GGUF to write in float32, and any more options. One process does them all."""
    script = [sys.executable, Path(__file__).with_name("tiny_converter.py"), llama_cpp_source(home)]
    result = subprocess.run(
        script, input=json.dumps(jobs, default=str), capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr[-3000:]
