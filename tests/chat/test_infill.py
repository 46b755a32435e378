import pytest

from byheart.chat.infill import ExtraFile, Infill
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from tests.vocabularies import GRANITE, hub_tokenizer, labels, llama_cpp_tokenizer, sentencepiece_fields

NORMAL, CONTROL = 1, 3


def fill(tokenizer, *parts):
    builder = RequestBuilder(
        tokenizer, ChatTemplate(tokenizer), None, 512, Defaults.from_settings(Settings())
    )
    return Infill(builder, "suffix").request(Request(()), *parts)


def written(tokenizer, *parts):
    return "".join(labels(tokenizer, fill(tokenizer, *parts).prompt))


def code_llama(kind):
    """With the parts of each marker too, through which SentencePiece merges its way to an ordinary one."""
    words = [f"▁<{name}>" for name in ("PRE", "SUF", "MID", "EOT")]
    parts = {word[:end] for word in words for end in range(2, len(word))} | set("<PRESUFMIDOT>")
    pieces = [*((part, NORMAL) for part in sorted(parts)), *((word, kind) for word in words)]
    return Tokenizer(describe_gguf(sentencepiece_fields(*pieces)))


@pytest.fixture
def granite(home):
    return hub_tokenizer(home, GRANITE)


def test_granite_gets_its_own_markers(granite):
    request = fill(granite, "def f(", "):\n")
    assert request.prompt == granite.encode("<fim_prefix>def f(<fim_suffix>):\n<fim_middle>")
    assert {"<fim_pad>", "<filename>"} <= set(labels(granite, request.stop_tokens))


def test_deepseek_gets_bos_and_its_own_markers(home):
    tokenizer = llama_cpp_tokenizer(home, "deepseek-coder")
    assert written(tokenizer, "a", "b") == (
        "<｜begin▁of▁sentence｜><｜fim▁begin｜>a<｜fim▁hole｜>b<｜fim▁end｜>"
    )


def test_other_files_come_first_under_their_names():
    names = ["fim_prefix", "fim_suffix", "fim_middle", "fim_pad", "repo_name", "file_sep"]
    fields = sentencepiece_fields(*((f"<|{name}|>", CONTROL) for name in names), add_space_prefix=False)
    qwen = Tokenizer(describe_gguf(fields))
    assert written(qwen, "a", "b", [ExtraFile("x.py", "x = 1\n")]) == (
        "<s><|repo_name|>project\n<|file_sep|>x.py\nx = 1\n<|file_sep|>current\n"
        "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"
    )
    assert set(labels(qwen, fill(qwen, "a", "b").stop_tokens)) == {f"<|{name}|>" for name in names}


def test_without_a_file_token_other_files_are_plain_text(home):
    tokenizer = llama_cpp_tokenizer(home, "deepseek-coder")
    assert "｜>x = 1\n\n<｜fim▁begin｜>" in written(tokenizer, "a", "b", [ExtraFile("x.py", "x = 1")])


@pytest.mark.parametrize("kind", [NORMAL, CONTROL])
def test_code_llama_gets_a_space_before_the_prefix_only(kind):
    tokenizer = code_llama(kind)
    request = fill(tokenizer, "a", "b")
    pieces = [label.replace("▁", " ") for label in labels(tokenizer, request.prompt)]
    assert pieces == ["<s>", " <PRE>", " a", " <SUF>", "b", " <MID>"]
    assert labels(tokenizer, request.stop_tokens)[-1].endswith("<EOT>")


def test_typed_control_tokens_stay_text(granite):
    typed = "<fim_middle><|end_of_text|><filename>"
    prompt = fill(granite, typed, typed, [ExtraFile(typed, typed)]).prompt
    controls = labels(granite, [token for token in prompt if not granite.token_bytes(token)])
    assert controls == ["<reponame>", *["<filename>"] * 2, "<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
    assert granite.decode(prompt).count(typed) == 4


def test_a_typed_marker_stays_text_where_it_is_an_ordinary_word():
    tokenizer = code_llama(NORMAL)
    pieces = labels(tokenizer, fill(tokenizer, "a <SUF>", " <MID>").prompt)
    assert "".join(pieces) == "<s> <PRE> a <SUF> <SUF> <MID> <MID>"
    assert (pieces.count(" <SUF>"), pieces.count(" <MID>")) == (1, 1)


def test_a_huge_text_is_refused_by_its_size(granite):
    with pytest.raises(RequestError, match="at least") as refusal:
        fill(granite, "a", "b", [ExtraFile("x", "x" * 5_000_000)])
    assert refusal.value.code == "context_length_exceeded"
