"""What a model's metadata says of it as an encoder, and what a GGUF file leaves unsaid."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

POOLING_TYPES = {"mean": 1, "cls": 2, "last": 3}  # GGUF's numbers
# The architectures besides BERT that embed, each with the pooling that marks such a model.
POOLING_OF = {"qwen3": "last", "gemma-embedding": "mean"}


class KnownEmbedder(NamedTuple):
    """A GGUF file has no prompts. They were part of a model's training, so they go by its name or kind."""

    name: str  # a pattern
    prompts: dict[str, str]
    closing: str | None = None  # the token after a text, where early files leave it out or name another


_WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"
_GEMMA_TASKS = {
    "search result": ("query", "Retrieval", "Retrieval-query", "Reranking", "BitextMining"),
    "classification": ("Classification", "MultilabelClassification"),
    "clustering": ("Clustering",),
    "code retrieval": ("InstructionRetrieval",),
    "sentence similarity": ("STS", "PairClassification"),
    "summarization": ("Summarization",),
}
_GEMMA_PROMPTS = {name: f"task: {task} | query: " for task, names in _GEMMA_TASKS.items() for name in names}
_GEMMA_PROMPTS |= dict.fromkeys(("document", "Retrieval-document"), "title: none | text: ")
_KNOWN = (
    KnownEmbedder("gemma-embedding", _GEMMA_PROMPTS, "<eos>"),
    KnownEmbedder(
        r"qwen3.?embedding", {"query": f"Instruct: {_WEB_SEARCH}\nQuery:", "document": ""}, "<|endoftext|>"
    ),
)


def pooling_of(metadata: Mapping[str, Any]) -> str | None:
    """How a text's rows become one: "mean", "cls" for the first, "last", or "rank" for a score of the first.

    A language model has none.
    """
    architecture = str(metadata.get("general.architecture"))
    if architecture == "bert":
        return str(metadata.get("bert.pooling"))
    pooling = POOLING_OF.get(architecture)
    if architecture.endswith("-embedding"):
        return pooling
    is_marked = pooling and metadata.get(f"{architecture}.pooling_type") == POOLING_TYPES[pooling]
    return pooling if is_marked else None


def known_embedder(metadata: Mapping[str, Any]) -> KnownEmbedder | None:
    names = " ".join(str(metadata.get(f"general.{key}")) for key in ("name", "basename", "architecture"))
    return next((known for known in _KNOWN if re.search(known.name, names, re.IGNORECASE)), None)
