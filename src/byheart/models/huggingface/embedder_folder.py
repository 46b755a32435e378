"""Opening a folder that holds a language model which was trained to embed, as Qwen3-Embedding was."""

from functools import partial
from pathlib import Path

from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint, vocabulary_of
from byheart.models.embedders import POOLING_OF, POOLING_TYPES
from byheart.models.files import DENSE_FOLDERS, POOLING_FILE, blaming
from byheart.models.huggingface.config import read_settings
from byheart.models.huggingface.dense_modules import read_dense_modules
from byheart.models.huggingface.encoder_config import (
    TextSettings,
    read_modules,
    read_pooling_mode,
    read_prompts,
)
from byheart.models.huggingface.metadata import renamed
from byheart.models.huggingface.quantize import quantize
from byheart.models.tokenizers.encoder_from_folder import describe_encoder


def as_embedder(checkpoint: Checkpoint, folder: Path, quant: str) -> Checkpoint:
    """Adds what sentence-transformers' files say."""
    metadata, is_gemma = checkpoint.metadata, checkpoint.metadata["general.architecture"] == "gemma3"
    if is_gemma:
        metadata = renamed(metadata, "gemma-embedding")
    architecture, dense = metadata["general.architecture"], DENSE_FOLDERS if is_gemma else ()
    pooling = POOLING_OF[architecture]
    with blaming(folder):
        if read_pooling_mode(folder, (pooling,), dense) is None:
            raise ModelError(f"it is an embedder, but has no modules.json that lists {POOLING_FILE}")
        projections = read_dense_modules(folder, filter(read_modules(folder, dense).get, dense))
        text = read_settings(TextSettings, folder / "sentence_bert_config.json")
        prompts = read_prompts(folder, pooling)
    fields = {f"{architecture}.pooling_type": POOLING_TYPES[pooling]}
    if text.max_seq_length:
        fields[f"{architecture}.default_context_length"] = text.max_seq_length
    describe = partial(
        describe_encoder,
        folder,
        vocabulary=vocabulary_of(checkpoint.tensors),
        segments=1,
        lower_case=text.do_lower_case,
        prompts=prompts,
    )
    return Checkpoint(
        {**metadata, **fields}, {**checkpoint.tensors, **quantize(projections, quant)}, describe
    )
