import json

import pytest
import tokenizers
from hypothesis import example, given
from tokenizers import AddedToken, models, pre_tokenizers, processors

from byheart.errors import ModelError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.encoder import EncoderTokenizer
from byheart.models.tokenizers.encoder_from_folder import describe_encoder
from byheart.models.tokenizers.from_folder import describe_folder
from tests.vocabularies import GRANITE, SMOLLM2, hub_folder, hub_tokenizer, labels, texts


@pytest.fixture
def source():
    pieces = ["<s>", "</s>", "<over>", "▁", "a", "▁a", "<", "s", ">", "<s"]
    merges = [("▁", "a"), ("<", "s"), ("<s", ">")]
    source = tokenizers.Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, merges))
    source.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    source.add_special_tokens([AddedToken(piece, normalized=True) for piece in pieces[:3]])
    return source


def load(folder, source, **files):
    source.save(str(folder / "tokenizer.json"))
    for stem, value in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(value), encoding="utf-8-sig")
    return Tokenizer(describe_folder(folder))


@pytest.mark.parametrize("repository", [SMOLLM2, GRANITE])
def test_ids_and_text_match_tokenizer_json(home, repository):
    reference = tokenizers.Tokenizer.from_file(str(hub_folder(home, repository) / "tokenizer.json"))
    tokenizer = hub_tokenizer(home, repository)
    assert tokenizer.size == reference.get_vocab_size()

    @given(texts)
    @example("<|im_start|>a <|end_of_text|> b")
    def check(text):
        tokens = tokenizer.encode(text)
        assert tokens == reference.encode(text).ids
        assert tokenizer.decode(tokens) == reference.decode(tokens)

    check()


def test_truncation_and_padding_never_apply(tmp_path, source):
    source.enable_truncation(2)
    source.enable_padding(length=8, direction="left")
    assert load(tmp_path, source).encode("a a a") == [5, 5, 5]


@pytest.mark.parametrize(
    ("processor", "settings", "expected"),
    [
        ("<s> $A </s>", {}, [0, 5]),
        ("<s> $A", {"add_bos_token": False}, [5]),
        ("$A </s>", {"bos_token": "<s>"}, [5]),
        ("$A", {"add_bos_token": True, "bos_token": {"content": "<s>"}}, [0, 5]),
    ],
)
def test_bos_follows_the_settings_or_else_tokenizer_json(tmp_path, source, processor, settings, expected):
    source.post_processor = processors.TemplateProcessing(processor, special_tokens=[("<s>", 0), ("</s>", 1)])
    assert load(tmp_path, source, tokenizer_config=settings).encode("a") == expected


@pytest.mark.parametrize(
    ("single", "pair", "expected"),
    [("$A </s>", "$A $B </s>", [5, 1]), ("<s> $A </s>", "<s> $A </s> <s> $B </s>", [0, 5, 1])],
    ids=["Qwen3-Embedding", "EmbeddingGemma"],
)
def test_an_embedder_marks_a_text_as_tokenizer_json_does(tmp_path, source, single, pair, expected):
    source.post_processor = processors.TemplateProcessing(single, pair, [("<s>", 0), ("</s>", 1)])
    source.save(str(tmp_path / "tokenizer.json"))
    description = describe_encoder(tmp_path, vocabulary=10, segments=1, lower_case=False, prompts={})
    tokenizer = EncoderTokenizer(description)
    assert list(tokenizer.single(tokenizer.split("a")).tokens) == expected


def test_gemma_4_gets_its_bos_and_its_ends_whatever_the_files_say(tmp_path, source):
    source.add_tokens(["<|turn>", *(ends := ["<eos>", "<turn|>", "<|tool_response>"])])
    tokenizer = load(tmp_path, source, tokenizer_config={"bos_token": "<s>", "add_bos_token": False})
    assert tokenizer.encode("a") == [0, 5]
    assert labels(tokenizer, sorted(tokenizer.end_tokens)) == ends


def test_end_tokens_come_from_every_file(tmp_path, source):
    source.add_special_tokens(["<|im_end|>"])
    tokenizer = load(
        tmp_path,
        source,
        tokenizer_config={"eos_token": "</s>"},
        generation_config={"eos_token_id": [2, 8]},
        config={"eos_token_id": 0},
    )
    assert tokenizer.end_tokens == {0, 1, 2, 8, 10}


def test_unmarked_added_tokens_keep_their_text_unless_shaped_like_control_tokens(tmp_path, source):
    source.add_tokens(["<think>", "<|fim_prefix|>"])
    tokenizer = load(tmp_path, source)
    assert [tokenizer.token_bytes(token) for token in (10, 11)] == [b"<think>", b""]


def test_neither_normalising_nor_merging_turns_quoted_text_into_a_control_token(tmp_path, source):
    tokenizer = load(tmp_path, source)
    assert labels(tokenizer, tokenizer.encode(tokenizer.quote("a<s>"))) == [" a", "<s", ">"]


@pytest.mark.parametrize("left", ["a b", "#version"])
def test_merges_that_the_compact_form_cannot_hold_survive(tmp_path, left):
    word = f"{left}x"
    pieces = dict.fromkeys([*word, *(word[:end] for end in range(2, len(word) + 1))])
    merges = [(word[:end], word[end]) for end in range(1, len(word))]
    source = tokenizers.Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, merges))
    source.decoder = tokenizers.decoders.Metaspace()
    assert load(tmp_path, source).encode(word) == [len(pieces) - 1]


def test_the_chat_template_is_found_in_each_of_its_places(tmp_path, source):
    assert load(tmp_path, source).chat_template is None
    assert load(tmp_path, source, chat_template={"chat_template": "own"}).chat_template == "own"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
    assert load(tmp_path, source, tokenizer_config={"chat_template": named}).chat_template == "plain"
    (tmp_path / "chat_template.jinja").write_text("jinja", encoding="utf-8-sig")
    assert load(tmp_path, source).chat_template == "jinja"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", b'{"model": {', "tokenizer.json: the tokenizer is damaged"),
        ("tokenizer.json", b"\xff\xfe", "tokenizer.json: not UTF-8"),
        ("tokenizer_config.json", b"{", "tokenizer_config.json: not valid JSON"),
        ("tokenizer_config.json", b"[]", "not a JSON object"),
        ("tokenizer_config.json", b'{"bos_token": 1}', "bos_token is not text"),
        ("tokenizer_config.json", b'{"chat_template": 1}', "chat_template is not text"),
        ("generation_config.json", b'{"eos_token_id": "2"}', "generation_config.json: eos_token_id"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, source, name, content, cause):
    source.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        describe_folder(tmp_path)


def test_a_folder_needs_tokenizer_json(tmp_path):
    with pytest.raises(ModelError, match=r"has no tokenizer\.json"):
        describe_folder(tmp_path)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (models.WordPiece({"a": 0}), "'WordPiece' is not supported"),
        (models.BPE({"a": 0}, []), "only byte-level and SentencePiece"),
        (models.BPE({"a": 0}, [], end_of_word_suffix="</w>"), "ends of words"),
    ],
)
def test_other_kinds_of_tokenizer_are_refused(tmp_path, model, cause):
    with pytest.raises(ModelError, match=cause):
        load(tmp_path, tokenizers.Tokenizer(model))
