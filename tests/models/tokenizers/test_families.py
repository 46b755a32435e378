"""Families that llama.cpp has no vectors for are checked on the words that set them apart."""

import pytest
from tokenizers import Regex, pre_tokenizers

from byheart.models.tokenizers.families import FAMILIES, find_family


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("dbrx", ["camelCase", "'S", " ", "123", "45", ";\n", "/x"]),
        ("lfm2", ["camelCase", "'S", " ", "123", "45", ";\n", "/x"]),
        ("gpt-4o", ["camel", "Case'S", " ", "123", "45", ";\n/", "x"]),
        ("tekken", ["camel", "Case", "'S", " ", "1", "2", "3", "4", "5", ";\n/", "x"]),
        ("olmo", ["camelCase", "'", "S", " 12345", ";", "\n", "/", "x"]),
    ],
)
def test_a_family_splits_words_its_own_way(name, words):
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in FAMILIES[name].splits]
    pieces = pre_tokenizers.Sequence(splits).pre_tokenize_str("camelCase'S 12345;\n/x")
    assert [word for word, _ in pieces] == words


@pytest.mark.needs("transformers")
def test_qwen35_splits_and_normalises_as_transformers_does():
    from transformers import Qwen3_5Tokenizer

    theirs, family = Qwen3_5Tokenizer().backend_tokenizer, find_family("qwen35", "qwen35moe")
    text = "e\u0301a I'LL \u0915\u093f\u0915 12;\n\n x"
    assert family.composes and theirs.normalizer.normalize_str(text).startswith("é")
    ours = pre_tokenizers.Split(Regex(*family.splits), "isolated").pre_tokenize_str(text)
    assert [span for _, span in ours] == [span for _, span in theirs.pre_tokenizer.pre_tokenize_str(text)]
