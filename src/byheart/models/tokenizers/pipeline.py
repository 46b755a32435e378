"""Loads the library's tokenizer for use by all tenants."""

import tokenizers
from tokenizers.models import BPE, Unigram


def shared_pipeline(text: str) -> tokenizers.Tokenizer:
    """From a tokenizer.json, without the library's cache of words.

    With it, a word that anyone has sent is split faster, and a tenant could time that.
    """
    pipeline = tokenizers.Tokenizer.from_str(text)
    if isinstance(pipeline.model, BPE | Unigram):
        pipeline.model._resize_cache(0)  # a tokenizer.json has no setting for it
    return pipeline
