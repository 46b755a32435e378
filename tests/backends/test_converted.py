"""The GGUF files that llama.cpp's converter makes of small random models, against both references."""

import numpy as np
import pytest

from byheart.config.settings import Settings
from byheart.models.resolve import resolve
from byheart.runtime.loading import prepare
from tests.backends.helpers import load, relative_error, some_tokens, step
from tests.backends.test_architectures import assert_matches
from tests.converted import convert_tiny

# A name may be followed by options for the converter.
CASES = ["gemma4", "gemma4 --fuse-qkv", "gemma4-moe"]
PROMPT = some_tokens(90)  # past every window
ANSWER_LENGTH = 30
PEER_ROUNDING = 0.01  # llama.cpp also rounds its queries, and its GELU, to 16 bits


@pytest.fixture(scope="module")
def files(home, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    paths = {case: folder / f"{number}.gguf" for number, case in enumerate(CASES)}
    convert_tiny(home, [[tiny(case.split()[0])[0], path, *case.split()[1:]] for case, path in paths.items()])
    return paths


def pack_file(path):
    home = path.parent / "home"
    return prepare(resolve(str(path), home), Settings(home=home))


@pytest.mark.parametrize("case", CASES)
def test_logits_match_transformers(files, tiny, case):
    assert_matches(pack_file(files[case]), tiny(case.split()[0])[1])


@pytest.mark.parametrize("case", CASES)
def test_greedy_tokens_match_llama_cpp(files, case):
    from llama_cpp import Llama

    backend = load(pack_file(files[case]), kv_type="f16")
    handle, answer, ties = backend.create(), [], 0
    peer = Llama(str(files[case]), n_ctx=256, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    while len(answer) < ANSWER_LENGTH:
        peer.eval(tokens := answer[-1:] or PROMPT)
        own, theirs = step(backend, (handle, tokens, 1))[0], peer.scores[peer.n_tokens - 1].copy()
        assert relative_error(own, theirs) < PEER_ROUNDING
        own[answer] = theirs[answer] = -np.inf  # a random model would repeat one token for ever
        answer.append(int(own.argmax()))
        assert theirs.max() - theirs[answer[-1]] < PEER_ROUNDING
        ties += answer[-1] != theirs.argmax()
    assert ties <= 1
