"""From a Source to its Checkpoint. It is slow to import, and a warm start does without it."""

from byheart.models.checkpoint import Checkpoint, Source
from byheart.models.files import holds_encoder
from byheart.models.gguf_file import open_gguf
from byheart.models.huggingface.encoder_folder import open_encoder_folder
from byheart.models.huggingface.folder import open_folder


def open_checkpoint(source: Source) -> Checkpoint:
    """Reads and checks the headers. Weights are read only when their rows are asked for."""
    if not source.path.is_dir():
        return open_gguf(source.path)
    if holds_encoder(source.path):
        return open_encoder_folder(source.path, source.quant)
    return open_folder(source.path, source.quant)
