"""The library's tokenizer: loading it, and checking the text that it is given."""

import tokenizers
from tokenizers.models import BPE, Unigram

from byheart.errors import ModelError, RequestError


def load_pipeline(text: str) -> tokenizers.Tokenizer:
    try:
        return tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # the library has no narrower type
        raise ModelError(f"the tokenizer is damaged: {' '.join(str(error).split())}") from None


def shared_pipeline(text: str) -> tokenizers.Tokenizer:
    """From a tokenizer.json, without the library's cache of words.

    With it, a word that anyone has sent is split faster, and a tenant could time that.
    """
    pipeline = tokenizers.Tokenizer.from_str(text)
    if isinstance(pipeline.model, BPE | Unigram):
        pipeline.model._resize_cache(0)  # a tokenizer.json has no setting for it
    return pipeline


def require_unicode(text: str, param: str | None = None) -> None:
    """`param` names the request's field in the error."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise RequestError(
            f"The text is not valid Unicode: it holds the lone surrogate U+{ord(text[error.start]):04X}.",
            param=param,
        ) from None
