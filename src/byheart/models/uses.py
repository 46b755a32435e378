"""What the catalog's models are good for. It goes by their size and by what their makers trained them for."""

from byheart.models.catalog import CatalogEntry

_NAMES_BY_USE = {
    "trying byheart out": "smollm2-135m gemma3-270m tinyllama",
    "labels, simple fields": "smollm2-360m lfm2.5-350m qwen2.5-0.5b qwen3-0.6b qwen3.5-0.8b gemma3-1b "
    "llama3.2-1b",
    "fields, documents": "smollm2-1.7b granite-1b-moe olmoe qwen2.5-1.5b qwen3-1.7b qwen3.5-2b gemma4-e2b "
    "lfm2.5-1.2b",
    "documents, summaries, tools": "qwen2.5-3b qwen3-4b qwen3.5-4b gemma3-4b gemma4-e4b llama3.2-3b "
    "phi3.5-mini phi4-mini",
    "hard questions, tools": "qwen2.5-7b qwen3-8b qwen3-30b-a3b qwen3.5-9b qwen3.6-35b-a3b gemma3-12b "
    "gemma4-26b-a4b gpt-oss-20b llama3.1-8b mistral-7b mistral-nemo",
    "code": "qwen2.5-coder-1.5b qwen2.5-coder-3b qwen2.5-coder-7b",
    "continuing a text": "trilm-3.9b",
    "search in English": "all-minilm-l6-v2 ms-marco-minilm-l6-v2",
    "search in many languages": "qwen3-embedding-0.6b embeddinggemma-300m",
}
_USES = {name: use for use, names in _NAMES_BY_USE.items() for name in names.split()}
# Of the weights' bytes, where a token reads only some experts, or its own rows of a large table.
_ACTIVE_SHARES = {
    "granite-1b-moe": 0.34,
    "olmoe": 0.18,
    "qwen3-30b-a3b": 0.1,
    "qwen3.6-35b-a3b": 0.1,
    "gemma4-e2b": 0.48,
    "gemma4-e4b": 0.58,
    "gemma4-26b-a4b": 0.15,
    "gpt-oss-20b": 0.21,
}


def good_for(entry: CatalogEntry) -> str:
    return f"{_USES[entry.name]} ({entry.note})" if entry.note else _USES[entry.name]


def active_share(entry: CatalogEntry) -> float:
    """0 for a model that writes no tokens."""
    return 0 if entry.note in ("embeddings", "reranking") else _ACTIVE_SHARES.get(entry.name, 1)
