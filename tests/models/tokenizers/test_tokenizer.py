import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from tests.vocabularies import labels, llama_cpp_tokenizer, sentencepiece_fields, texts


@pytest.fixture(scope="module", params=["llama-bpe", "llama-spm"])
def llama(request, home):
    return llama_cpp_tokenizer(home, request.param)


def test_bos_comes_first_and_only_once(llama):
    bos = llama.named_tokens["bos_token"]
    assert labels(llama, llama.encode("")) == [bos]
    assert llama.encode(f"{bos}Hi") == llama.encode("Hi") == llama.encode("") + llama.encode_verbatim("Hi")


@given(texts.filter(lambda text: "▁" not in text))  # SentencePiece takes that for a space
def test_decoding_undoes_encoding(llama, text):
    tokens = llama.encode(llama.quote(text))
    assert llama.decode(tokens) == text
    assert len(tokens) >= len(text.encode()) / llama.longest_token_bytes


def test_longest_token_bytes_is_exact(llama):
    assert llama.longest_token_bytes == max(len(llama.token_label(token)) for token in range(llama.size))


def test_only_control_tokens_and_missing_ids_have_no_bytes():
    tokenizer = Tokenizer(describe_gguf(sentencepiece_fields(("<think>", 4))))
    assert (tokenizer.token_bytes(2), tokenizer.token_label(2)) == (b"", b"</s>")
    assert tokenizer.token_bytes(264) == tokenizer.token_label(264) == b"<think>"
    assert tokenizer.token_bytes(3 + 0xF0) == b"\xf0"
    for token in (tokenizer.size, 2**40, -1):
        assert tokenizer.token_bytes(token) == tokenizer.token_label(token) == b""


@given(st.lists(st.sampled_from(["<s>", "</s>", "<|eot_id|>", "<|end_of_text|>", "<", "s>", "|>", " ", "1"])))
@example(["<s>", "<|eot_id|>"])
def test_quoted_control_tokens_are_ordinary_characters(llama, parts):
    text = "".join(parts)
    assert llama.decode(llama.encode(llama.quote(text))) == text


def test_a_lone_surrogate_is_the_requests_fault(llama):
    with pytest.raises(RequestError, match=r"surrogate U\+D83E") as refusal:
        llama.encode("a\ud83e")
    assert refusal.value.param == "prompt"


def test_threads_can_share_a_tokenizer(llama):
    prompts = [f"{number} bottles of beer\n" * 200 for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda prompt: llama.decode(llama.encode(prompt)), prompts)) == prompts


def test_a_warm_start_imports_no_builders():
    script = "import sys, byheart.models.tokenizers; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"gguf", "byheart.models.tokenizers.assemble"}.isdisjoint(modules.stdout.split())


def test_no_word_is_remembered_for_another_tenant_to_time():
    tokenizer = Tokenizer(describe_gguf(sentencepiece_fields()))
    first = tokenizer.encode("abba")
    tokenizer._pipeline.model.end_of_word_suffix = "b"  # a remembered word would not notice
    assert tokenizer.encode("abba") != first
