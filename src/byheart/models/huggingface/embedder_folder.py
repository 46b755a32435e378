"""Opening a folder that holds a language model which was trained to embed, such as Qwen3-Embedding."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from byheart.errors import ModelError
from byheart.models.checkpoint import Checkpoint, vocabulary_of
from byheart.models.embedders import POOLING_OF, POOLING_TYPES
from byheart.models.files import POOLING_FILE, blaming
from byheart.models.huggingface.config import read_settings
from byheart.models.huggingface.encoder_config import TextSettings, read_pooling_mode, read_prompts
from byheart.models.tokenizers.encoder_from_folder import describe_encoder


def as_embedder(checkpoint: Checkpoint, folder: Path) -> Checkpoint:
    """Adds what sentence-transformers' files say."""
    architecture = checkpoint.metadata["general.architecture"]
    pooling = POOLING_OF[architecture]
    with blaming(folder):
        if read_pooling_mode(folder, (pooling,)) is None:
            raise ModelError(f"it has {POOLING_FILE}, but no modules.json that lists it")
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
    return replace(checkpoint, metadata={**checkpoint.metadata, **fields}, describe_tokenizer=describe)
