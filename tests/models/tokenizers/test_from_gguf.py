import json

import pytest
import tokenizers
from hypothesis import example, given

from byheart.errors import ModelError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.encoder import EncoderTokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf, describe_gguf_embedder
from tests.vocabularies import (
    GRANITE,
    SMOLLM2,
    converted_tokenizer,
    hub_folder,
    labels,
    llama_cpp_models,
    llama_cpp_tokenizer,
    sentencepiece_fields,
    texts,
)

WITH_VECTORS = [
    "command-r",
    "deepseek-coder",
    "falcon",
    "gpt-2",
    "llama-bpe",
    "llama-spm",
    "mpt",
    "phi-3",
    "qwen2",
    "qwen35",
    "refact",
    "starcoder",
]


def tiny(*extra, architecture="llama", **changes):
    fields = sentencepiece_fields(*extra, **changes)
    return Tokenizer(describe_gguf(fields | {"general.architecture": architecture}))


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_ids_match_llama_cpps_vectors(home, name):
    tokenizer = llama_cpp_tokenizer(home, name)
    stem = llama_cpp_models(home) / f"ggml-vocab-{name}.gguf"
    samples = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    if not samples[-1]:
        samples.pop()
    lines = stem.with_suffix(".gguf.out").read_text().splitlines()
    assert samples
    for text, line in zip(samples, lines, strict=True):
        expected = [int(token) for token in line.split()]
        assert tokenizer.encode_verbatim(text) == expected, text
        assert tokenizer.decode(expected) == text


@pytest.mark.parametrize("repository", [SMOLLM2, GRANITE])
def test_ids_match_tokenizer_json(home, repository):
    reference = tokenizers.Tokenizer.from_file(str(hub_folder(home, repository) / "tokenizer.json"))
    tokenizer = converted_tokenizer(home, repository)

    @given(texts)
    @example("a   1\n\n2")  # where Granite differs from the family that its GGUF names
    @example("<|im_start|>a <|end_of_text|> b")
    def check(text):
        assert tokenizer.encode(text) == reference.encode(text).ids

    check()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llama-bpe", {"<|end_of_text|>", "<|eot_id|>"}),
        ("llama-spm", {"</s>"}),
        ("phi-3", {"<|endoftext|>", "<|end|>"}),
        ("qwen2", {"<|endoftext|>", "<|im_end|>"}),
    ],
)
def test_the_end_of_a_turn_ends_an_answer_even_if_the_file_does_not_say_so(home, name, expected):
    tokenizer = llama_cpp_tokenizer(home, name)
    assert set(labels(tokenizer, tokenizer.end_tokens)) == expected


def test_declared_end_tokens_count():
    tokenizer = tiny(("<over>", 3), ("<out>", 3), eot_token_id=264, eom_token_id=265)
    assert tokenizer.end_tokens == {2, 264, 265}


def test_in_harmony_the_end_of_a_message_is_not_the_end_of_the_answer():
    markers = [(name, 3) for name in ("<|return|>", "<|call|>", "<|end|>")]
    assert tiny(*markers, eot_token_id=266).end_tokens == {2, 264, 265}
    assert tiny(*markers[1:]).end_tokens == {2, 265}


@pytest.mark.slow
def test_gemma_4s_vocabulary(home):
    """In one test, as it takes seconds to load."""
    test_ids_match_llama_cpps_vectors(home, "gemma-4")
    tokenizer, text = llama_cpp_tokenizer(home, "gemma-4"), '<|channel><|tool_call><|"|><tool_response|>'
    assert tokenizer.encode(text) == [2, 100, 48, 52, 51]
    assert tokenizer.decode(tokenizer.encode(text)) == ""
    assert tokenizer.decode(tokenizer.encode(tokenizer.quote(text))) == text
    assert set(labels(tokenizer, tokenizer.end_tokens)) == {"<eos>", "<turn|>", "<|tool_response>"}


def test_gemma_4s_prompts_start_with_bos_whatever_the_file_says():
    assert tiny(model="gemma4", merges=["a b"], add_bos_token=False).encode("ab a") == [1, 260, 261, 262]


@pytest.mark.parametrize(("adds_bos", "expected"), [(True, [1, 260, 2]), (False, [260, 2])])
def test_an_embedder_marks_a_text_as_its_file_says(adds_bos, expected):
    fields = sentencepiece_fields(add_bos_token=adds_bos, add_eos_token=True, add_space_prefix=False)
    tokenizer = EncoderTokenizer(describe_gguf_embedder(fields))
    assert list(tokenizer.single(tokenizer.split("ab")).tokens) == expected
    assert 2 not in tokenizer.split("</s>")


def test_turn_markers_are_control_tokens_even_if_the_file_calls_them_ordinary():
    tokenizer = tiny(("<start_of_turn>", 1), ("<end_of_turn>", 4), add_bos_token=False)
    assert tokenizer.encode("<start_of_turn><end_of_turn>") == [264, 265]
    assert tokenizer.decode([264, 265]) == ""
    assert 265 in tokenizer.end_tokens


def test_filler_tokens_are_neither_read_nor_written():
    tokenizer = tiny(("[PAD264]", 4), ("ba", 5), ("<last>", 3))
    assert not {264, 265} & set(tokenizer.encode("[PAD264] bba"))
    assert tokenizer.token_label(264) == tokenizer.token_label(265) == b""
    assert tokenizer.encode("<last>") == [1, 266]


@pytest.mark.parametrize(
    ("extra", "changes", "text", "expected"),
    [
        ([], {}, "a</s>a", ["<s>", " a", "</s>", " a"]),
        ([], {"add_bos_token": False}, "a", [" a"]),
        ([("  ", 4)], {"add_space_prefix": False}, "ab  a a", ["<s>", "ab", "  ", "a", " a"]),
        ([("[INST]", 3)], {}, "a[INST] a</s>a", ["<s>", " a", "[INST]", " a", "</s>", "a"]),
        ([("<|user|>", 3)], {"architecture": "phi3"}, "<|user|>\na", ["<s>", "<|user|>", " a"]),
    ],
    ids=["llama", "no-bos", "gemma", "mistral", "phi-3"],
)
def test_sentencepiece_dialects(extra, changes, text, expected):
    tokenizer = tiny(*extra, **changes)
    assert labels(tokenizer, tokenizer.encode(text)) == expected


def test_the_description_is_plain_json():
    description = describe_gguf(sentencepiece_fields())
    assert json.loads(json.dumps(description)) == description


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "bert"}, "model 'bert' is not supported"),
        ({"model": None}, "holds no tokenizer"),
        ({"model": "gpt2", "pre": "viking"}, "family 'viking' is not supported"),
        ({"model": "gpt2"}, "does not name its family"),
        ({"model": "gpt2", "pre": "gpt-2"}, "merges is missing"),
        ({"model": "gpt2", "pre": "gpt-2", "merges": ["ab"]}, "not a pair"),
        ({"model": "gpt2", "pre": "gpt-2", "merges": ["a "]}, "not a pair"),
        ({"model": "gpt2", "pre": "gpt-2", "merges": ["b a"]}, "damaged.*ba"),
        ({"tokens": None}, "tokens is missing"),
        ({"tokens": [1, 2]}, "tokens is not an array"),
        ({"tokens": ["a"] * 264}, "holds 'a' twice"),
        ({"tokens": [], "token_type": [], "scores": [], "bos_token_id": None, "eos_token_id": None}, "empty"),
        ({"scores": [0.0]}, "scores has 1 entries for 264 tokens"),
        ({"token_type": [9] * 264}, "unknown type 9"),
        ({"eos_token_id": 264}, "eos_token_id is 264, outside"),
        ({"bos_token_id": "1"}, "bos_token_id is of type str"),
    ],
)
def test_unknown_or_damaged_tokenizers_are_refused_in_one_line(changes, cause):
    with pytest.raises(ModelError, match=cause) as refusal:
        describe_gguf(sentencepiece_fields(**changes))
    assert "\n" not in str(refusal.value)
