"""The GGUF files that llama.cpp's converter makes of small random models, against both references."""

from contextlib import closing

import numpy as np
import pytest
import torch

from byheart.backends.llamacpp.files import gguf_of
from byheart.backends.protocol import Chunk, Draw
from byheart.config.settings import Settings
from byheart.models.open import open_checkpoint
from byheart.models.resolve import resolve
from byheart.runtime.loading import load_model, prepare
from byheart.runtime.models import load_runtime
from tests.backends.helpers import load, pack, relative_error, some_tokens, step
from tests.backends.test_architectures import assert_matches, errors_by_position
from tests.converted import convert_tiny
from tests.runtime.test_embedder import TEXTS, vectors
from tests.tiny_encoders import GEMMA_PROMPTS, QWEN_PROMPTS, make_tiny_embedder, make_tiny_embedding_gemma
from tests.tiny_encoders import reference as reference_vector
from tests.tiny_models import make_tiny_assistant, save_with_mxfp4_experts

# A name may be followed by options for the converter.
CASES = ["gemma4", "gemma4 --fuse-qkv", "gemma4-moe", "gpt-oss", "gpt-oss-truncated"]
CASES += ["qwen35", "qwen35 --fuse-qkv --no-mtp", "qwen35-moe", "qwen35-moe --fuse-gate-up-exps"]
CASES += ["lfm2", "lfm2-moe"]
PROMPT = some_tokens(90)  # past every window
ASSISTED, GUESSED = ["gemma4", "gemma4-moe"], [7, 100, 42]
ANSWER_LENGTH = 30
PEER_ROUNDING = 0.01  # llama.cpp also rounds its queries, and its GELU, to 16 bits


@pytest.fixture(scope="module")
def mxfp4(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mxfp4")
    return folder, save_with_mxfp4_experts(tiny("gpt-oss")[0], folder)


@pytest.fixture(scope="module")
def assistants(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp("assistant") for name in ASSISTED}
    return {name: (folder, make_tiny_assistant(name, folder)) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Qwen3-Embedding-")  # the converter names a model after its folder
    return folder, *make_tiny_embedder(folder)


@pytest.fixture(scope="module")
def embedding_gemma(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any-name")
    return folder, *make_tiny_embedding_gemma(folder)


@pytest.fixture(scope="module")
def files(home, tiny, mxfp4, embedder, embedding_gemma, assistants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    paths = {case: folder / f"{number}.gguf" for number, case in enumerate(CASES)}
    jobs = [[tiny(case.split()[0])[0], path, *case.split()[1:]] for case, path in paths.items()]
    others = {"mxfp4": mxfp4, "embedder": embedder}
    for name, made in (others | {f"{name}-assistant": made for name, made in assistants.items()}).items():
        paths[name] = folder / f"{name}.gguf"
        jobs.append([made[0], paths[name]])
    paths["gemma-embedding"] = folder / "gemma-embedding.gguf"
    jobs.append([embedding_gemma[0], paths["gemma-embedding"], "--sentence-transformers-dense-modules"])
    convert_tiny(home, jobs)
    return paths


def pack_file(path):
    home = path.parent / "home"
    return prepare(resolve(str(path), home), Settings(home=home))


@pytest.mark.parametrize("case", CASES)
def test_logits_match_transformers(files, tiny, case):
    assert_matches(pack_file(files[case]), tiny(case.split()[0])[1])


def test_mxfp4_experts_keep_their_values_and_their_size(files, mxfp4):
    folder, reference = mxfp4
    assert_matches(pack(folder, "f32"), reference)
    own, converted = (open_checkpoint(resolve(str(path), folder)) for path in (folder, files["mxfp4"]))
    experts = [name for name in own.tensors if name.endswith("_exps.weight")]
    assert len(experts) == 6 and {own.tensors[name].type for name in experts} == {"MXFP4"}
    for name in experts:
        np.testing.assert_array_equal(*(each.tensors[name].read_rows(5, 500) for each in (own, converted)))
    # Quantised weights get 8-bit inputs.
    assert np.median(errors_by_position(load(pack_file(files["mxfp4"])), reference)) < 0.03


# llama.cpp rounds the ends of YaRN's ramp, even where the file says not to.
@pytest.mark.parametrize("case", [case for case in CASES if case != "gpt-oss"])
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


@pytest.mark.parametrize("name", ["qwen35", "qwen35-moe", "lfm2", "lfm2-moe"])
def test_llama_cpp_runs_our_own_copy_of_a_hybrid(tiny, tmp_path, name):
    from llama_cpp import Llama

    folder, reference = tiny(name)
    path = gguf_of(resolve(f"{folder}:f32", tmp_path), tmp_path)
    peer = Llama(str(path), n_ctx=256, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    peer.eval(PROMPT)
    expected = reference(torch.tensor([PROMPT])).logits[0].detach().numpy()
    assert np.median(list(map(relative_error, peer.scores, expected))) < 0.01


@pytest.mark.parametrize(
    ("made", "name", "prompts", "pooling"),
    [
        ("embedder", "embedder", QWEN_PROMPTS, "last"),
        ("embedding_gemma", "gemma-embedding", GEMMA_PROMPTS, "mean"),
    ],
    ids=["qwen3", "gemma"],
)
def test_an_embedder_has_its_prompts_and_matches_both(request, files, tmp_path, made, name, prompts, pooling):
    from llama_cpp import Llama

    (_, model, tokenizer), path = request.getfixturevalue(made), str(files[name])
    queries = [prompts["query"] + text for text in TEXTS]
    # An encoder is the native backend's, whatever the settings ask for a language model beside it.
    with closing(load_runtime(path, Settings(home=tmp_path, backend="llamacpp", threads=1))) as encoder:
        found = vectors(encoder, TEXTS, input_type="query")
    expected = [reference_vector(model, tokenizer.encode(query), pooling) for query in queries]
    np.testing.assert_allclose(found, expected, atol=5e-4)
    peer = Llama(path, embedding=True, n_threads=1, n_threads_batch=1, verbose=False)
    np.testing.assert_allclose(found, [peer.embed(query, normalize=True) for query in queries], atol=2e-3)


def guesses(backend, predict, logits):
    """The logits of three guesses in a row, after a step whose drafts were rejected."""
    handle = backend.create()
    assert backend.reserve(handle, len(PROMPT) + 3)
    backend.forward([Chunk(handle, [*PROMPT, 9, 9, 9], 4)])
    backend.truncate(handle, len(PROMPT))
    found = []
    for count in (1, 2, 3):
        assert predict(handle, GUESSED[:count], Draw(0))
        found.append(logits.read()[0])
    return np.array(found)


@torch.no_grad()
def guesses_of_transformers(model, assistant):
    output = model.model(torch.tensor([PROMPT]), return_shared_kv_states=True)
    hidden, shared, found = output.last_hidden_state[:, -1:], dict(output.shared_kv_states), []
    # As in llama.cpp, the window includes the guessed token, which has no KV.
    seen = model.config.sliding_window - 1
    shared["sliding_attention"] = tuple(half[:, :, -seen:] for half in shared["sliding_attention"])
    for token in GUESSED:
        inputs = torch.cat([model.get_input_embeddings()(torch.tensor([[token]])), hidden], dim=-1)
        guess = assistant(
            inputs_embeds=inputs, position_ids=torch.tensor([[len(PROMPT)]]), shared_kv_states=shared
        )
        hidden = guess.last_hidden_state
        found.append(guess.logits[0, 0].numpy())
    return np.array(found)


@pytest.mark.parametrize("name", ASSISTED)
def test_an_assistants_guesses_match_both(files, tiny, assistants, tmp_path, name):
    (folder, model), (assistant_folder, assistant) = tiny(name), assistants[name]
    expected, converted = guesses_of_transformers(model, assistant), (files[name], files[f"{name}-assistant"])
    for backend, paths in [
        ("native", (f"{folder}:f32", f"{assistant_folder}:f32")),
        ("native", converted),
        ("llamacpp", converted),
    ]:
        settings = Settings(
            home=tmp_path, backend=backend, draft_model=str(paths[1]), ctx_size=256, threads=1
        )
        loaded, _ = load_model(resolve(str(paths[0]), tmp_path), settings, 1)
        head = loaded.backend.head
        found = guesses(
            loaded.backend, loaded.predict, head.logits if backend == "native" else head._sampler.logits
        )
        assert relative_error(found, expected) < (0.003 if backend == "native" else PEER_ROUNDING)
