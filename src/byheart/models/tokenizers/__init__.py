"""Text to token ids and back.

The `from_*` modules describe a model's tokenizer as plain JSON values, once, when the model is prepared.
They are not imported here, so that a warm start loads only `Tokenizer`.
"""

from byheart.models.tokenizers.tokenizer import Tokenizer

__all__ = ["Tokenizer"]
