"""Short names for the models that people run on small machines."""

import difflib
from dataclasses import dataclass

from byheart.errors import ModelError
from byheart.models.files import SAFETENSORS_QUANTS


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    repository: str  # on Hugging Face, and never gated
    quant: str  # unless the user names another
    download_gb: float  # rounded
    note: str = ""
    earlier_quant: str | None = None  # which homes and tasks from before `quant` keep; see default_quant.py

    @property
    def weights_gb(self) -> float:
        """In memory. Safetensors have 16 bits a weight, and an encoder's have 32."""
        if self.repository.endswith("GGUF"):
            return self.download_gb
        if self.quant == "f16":
            return round(self.download_gb / 2, 2)
        return round(self.download_gb * SAFETENSORS_QUANTS[self.quant] / 16, 2)


CATALOG = (
    CatalogEntry("smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct", "q8_0", 0.3),
    CatalogEntry("smollm2-360m", "HuggingFaceTB/SmolLM2-360M-Instruct", "q8_0", 0.7),
    CatalogEntry("smollm2-1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "q4_k_m", 3.4, earlier_quant="q8_0"),
    CatalogEntry(
        "granite-1b-moe",
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        "q4_k_m",
        2.7,
        "0.4B active",
        earlier_quant="q8_0",
    ),
    CatalogEntry("olmoe", "allenai/OLMoE-1B-7B-0924-Instruct-GGUF", "q4_k_m", 4.2, "7B, 1B active"),
    CatalogEntry("qwen2.5-0.5b", "Qwen/Qwen2.5-0.5B-Instruct-GGUF", "q8_0", 0.7),
    CatalogEntry("qwen2.5-1.5b", "Qwen/Qwen2.5-1.5B-Instruct-GGUF", "q4_k_m", 1.1),
    CatalogEntry("qwen2.5-3b", "bartowski/Qwen2.5-3B-Instruct-GGUF", "q4_k_m", 1.9),
    CatalogEntry("qwen2.5-7b", "bartowski/Qwen2.5-7B-Instruct-GGUF", "q4_k_m", 4.7),
    CatalogEntry("qwen2.5-coder-1.5b", "bartowski/Qwen2.5-Coder-1.5B-Instruct-GGUF", "q4_k_m", 1.0),
    CatalogEntry("qwen2.5-coder-3b", "bartowski/Qwen2.5-Coder-3B-Instruct-GGUF", "q4_k_m", 1.9),
    CatalogEntry("qwen2.5-coder-7b", "bartowski/Qwen2.5-Coder-7B-Instruct-GGUF", "q4_k_m", 4.7),
    CatalogEntry("qwen3-0.6b", "bartowski/Qwen_Qwen3-0.6B-GGUF", "q8_0", 0.8, "reasons"),
    CatalogEntry("qwen3-1.7b", "bartowski/Qwen_Qwen3-1.7B-GGUF", "q4_k_m", 1.3, "reasons"),
    CatalogEntry("qwen3-4b", "Qwen/Qwen3-4B-GGUF", "q4_k_m", 2.5, "reasons"),
    CatalogEntry("qwen3-8b", "Qwen/Qwen3-8B-GGUF", "q4_k_m", 5.0, "reasons"),
    CatalogEntry("qwen3-30b-a3b", "unsloth/Qwen3-30B-A3B-Instruct-2507-GGUF", "q4_k_m", 18.6, "3B active"),
    CatalogEntry("qwen3.5-0.8b", "unsloth/Qwen3.5-0.8B-GGUF", "q4_k_m", 0.5),
    CatalogEntry("qwen3.5-2b", "unsloth/Qwen3.5-2B-GGUF", "q4_k_m", 1.3),
    CatalogEntry("qwen3.5-4b", "unsloth/Qwen3.5-4B-GGUF", "q4_k_m", 2.7, "reasons"),
    CatalogEntry("qwen3.5-9b", "unsloth/Qwen3.5-9B-GGUF", "q4_k_m", 5.7, "reasons"),
    CatalogEntry("qwen3.6-35b-a3b", "unsloth/Qwen3.6-35B-A3B-GGUF", "q4_k_m", 22.1, "3B active; reasons"),
    CatalogEntry("gemma3-270m", "ggml-org/gemma-3-270m-it-GGUF", "q8_0", 0.3),
    CatalogEntry("gemma3-1b", "ggml-org/gemma-3-1b-it-GGUF", "q4_k_m", 0.8),
    CatalogEntry("gemma3-4b", "ggml-org/gemma-3-4b-it-GGUF", "q4_k_m", 2.5, "text only"),
    CatalogEntry("gemma3-12b", "ggml-org/gemma-3-12b-it-GGUF", "q4_k_m", 7.3, "text only"),
    CatalogEntry("gemma4-e2b", "unsloth/gemma-4-E2B-it-GGUF", "q4_k_m", 3.1),
    CatalogEntry("gemma4-e4b", "unsloth/gemma-4-E4B-it-GGUF", "q4_k_m", 5.0),
    CatalogEntry("gemma4-26b-a4b", "unsloth/gemma-4-26B-A4B-it-GGUF", "q4_k_m", 16.9, "4B active"),
    CatalogEntry("gpt-oss-20b", "ggml-org/gpt-oss-20b-GGUF", "mxfp4", 12.1, "3.6B active; reasons"),
    CatalogEntry("lfm2.5-350m", "LiquidAI/LFM2.5-350M-GGUF", "q8_0", 0.4),
    CatalogEntry("lfm2.5-1.2b", "LiquidAI/LFM2.5-1.2B-Instruct-GGUF", "q4_k_m", 0.7),
    CatalogEntry("llama3.2-1b", "bartowski/Llama-3.2-1B-Instruct-GGUF", "q4_k_m", 0.8),
    CatalogEntry("llama3.2-3b", "bartowski/Llama-3.2-3B-Instruct-GGUF", "q4_k_m", 2.0),
    CatalogEntry("llama3.1-8b", "bartowski/Meta-Llama-3.1-8B-Instruct-GGUF", "q4_k_m", 4.9),
    CatalogEntry("tinyllama", "TheBloke/TinyLlama-1.1B-Chat-v1.0-GGUF", "q4_k_m", 0.7, "1.1B"),
    CatalogEntry("phi3.5-mini", "bartowski/Phi-3.5-mini-instruct-GGUF", "q4_k_m", 2.4, "3.8B"),
    CatalogEntry("phi4-mini", "bartowski/microsoft_Phi-4-mini-instruct-GGUF", "q4_k_m", 2.5, "3.8B"),
    CatalogEntry("mistral-7b", "bartowski/Mistral-7B-Instruct-v0.3-GGUF", "q4_k_m", 4.4),
    CatalogEntry("mistral-nemo", "bartowski/Mistral-Nemo-Instruct-2407-GGUF", "q4_k_m", 7.5, "12B"),
    CatalogEntry("trilm-3.9b", "Green-Sky/TriLM_3.9B-GGUF", "tq2_0", 1.2, "ternary; no chat"),
    CatalogEntry("all-minilm-l6-v2", "sentence-transformers/all-MiniLM-L6-v2", "f16", 0.09, "embeddings"),
    CatalogEntry("qwen3-embedding-0.6b", "Qwen/Qwen3-Embedding-0.6B-GGUF", "q8_0", 0.6, "embeddings"),
    CatalogEntry("embeddinggemma-300m", "ggml-org/embeddinggemma-300M-GGUF", "q8_0", 0.3, "embeddings"),
    CatalogEntry("ms-marco-minilm-l6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2", "f16", 0.09, "reranking"),
)

BY_NAME = {entry.name: entry for entry in CATALOG}


def find_entry(name: str) -> CatalogEntry:
    """The entry with this name, or the only one whose name starts with it."""
    wanted = name.lower()
    if wanted in BY_NAME:
        return BY_NAME[wanted]
    matches = [known for known in BY_NAME if wanted and known.startswith(wanted)]
    if len(matches) == 1:
        return BY_NAME[matches[0]]
    if matches:
        raise ModelError(f"{name!r} could be {', '.join(matches)}")
    close = difflib.get_close_matches(wanted, BY_NAME)
    hint = f" (did you mean {' or '.join(close)}?)" if close else ""
    raise ModelError(
        f"unknown model {name!r}{hint}: give a name from `byheart list`, owner/repo, "
        "a .gguf file or a safetensors folder"
    )
