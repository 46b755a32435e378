"""A part of the API tests again, on the llama.cpp backend. BYHEART_BACKEND=llamacpp runs them all there."""

from contextlib import closing

import openai
import pytest

from byheart.config.settings import Settings
from byheart.runtime.language import Runtime
from tests.server.routes import (
    test_candidates,
    test_chat_completions,
    test_completions,
    test_sessions,
    test_tokens,
    test_warming,
)

pytestmark = pytest.mark.needs("llama_cpp")


@pytest.fixture(scope="module")
def runtime(home, smollm2):
    # llama.cpp's threads spin while they wait for each other, so on a busy machine one is far faster.
    settings = Settings(home=home, backend="llamacpp", ctx_size=2048, parallel=4, threads=1)
    with closing(Runtime("smollm2-135m", settings)) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def http(start_server, runtime):
    with start_server(runtime) as client:
        yield client


@pytest.fixture(scope="module")
def client(http):
    with openai.OpenAI(base_url=str(http.base_url.join("/v1")), api_key="none", max_retries=0) as client:
        yield client


chat, complete = test_chat_completions.chat, test_completions.complete
post, document = test_tokens.post, test_warming.document

test_reply = test_chat_completions.test_a_reply_is_whole_by_openais_own_types
test_stream = test_chat_completions.test_a_stream_joins_to_the_unstreamed_text
test_cached_tokens = test_chat_completions.test_a_repeated_prompt_reports_cached_tokens
test_logprobs = test_chat_completions.test_logprobs_describe_each_token_streamed_or_not
test_split_character = test_completions.test_a_character_of_several_tokens_is_never_split
test_echo = test_completions.test_echo_puts_the_prompt_first
test_control_token_as_stop = test_completions.test_a_stop_string_can_name_a_control_token
test_candidate_offsets = test_candidates.test_each_completion_has_its_own_offsets
test_session = test_sessions.test_save_reads_all_that_the_next_turn_starts_with
test_quoted_control_tokens = test_tokens.test_control_tokens_can_stay_text
test_warming_a_prompt = test_warming.test_a_raw_prompt
