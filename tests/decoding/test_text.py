import pytest
from hypothesis import given
from hypothesis import strategies as st

from byheart.decoding.request import Request
from byheart.decoding.text import Detokenizer
from tests.vocabularies import SMOLLM2, hub_tokenizer, llama_cpp_tokenizer


@pytest.fixture(scope="module")
def byte_level(home):
    return hub_tokenizer(home, SMOLLM2)


@pytest.fixture(scope="module")
def sentencepiece(home):
    return llama_cpp_tokenizer(home, "llama-spm")


@pytest.fixture(scope="module", params=["byte_level", "sentencepiece"])
def tokenizer(request):
    return request.getfixturevalue(request.param)


def stream(tokenizer, tokens, stop=(), starts_text=True):
    answer = Detokenizer(tokenizer, Request([], stop=stop, starts_text=starts_text))
    return [*(answer.add(token) for token in tokens), answer.finish()]


def test_a_character_is_never_split(tokenizer):
    tokens = tokenizer.encode_verbatim("🦩龘")
    assert len(tokens) > 2
    assert [piece for piece in stream(tokenizer, tokens) if piece] == ["🦩", "龘"]


def test_an_answer_cut_inside_a_character_ends_with_the_replacement_character(tokenizer):
    assert "".join(stream(tokenizer, tokenizer.encode_verbatim("a🦩")[:-1], stop=["ab"])) == "a\ufffd"


def test_a_completion_keeps_its_leading_space(tokenizer):
    paris = tokenizer.encode("The capital of France is Paris")[-1:]
    assert stream(tokenizer, paris, starts_text=False) == [" Paris", ""]


def test_a_chat_answer_drops_only_the_space_that_sentencepiece_adds(sentencepiece, byte_level):
    for tokenizer in (sentencepiece, byte_level):
        assert "".join(stream(tokenizer, tokenizer.encode("  a b"))) == "  a b"


@pytest.mark.parametrize("index", range(14))
def test_each_of_fourteen_stop_strings_works_across_tokens(tokenizer, index):
    stops = [f"\n#{number}🦩" for number in range(14)]
    answer = Detokenizer(tokenizer, Request([], stop=stops, starts_text=True))
    pieces = [answer.add(token) for token in tokenizer.encode(f"x = 1\n#1{stops[index]} and more")]
    assert answer.stop_string
    assert "".join(pieces) + answer.finish() == "x = 1\n#1"


# The low ids are single bytes and control tokens, which make broken characters; the high ones pass
# the end of the vocabulary.
@given(st.lists(st.integers(0, 300) | st.integers(0, 60_000)))
def test_the_pieces_of_any_answer_join_to_its_whole_text(tokenizer, tokens):
    assert "".join(stream(tokenizer, tokens, stop=["a never-ending story"])) == tokenizer.decode(tokens)
