"""The one path from messages or a prompt to a request for the engine."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from byheart.chat.answer_grammar import answer_grammar
from byheart.chat.attachments import Attachments, with_files_read
from byheart.chat.capabilities import NO_EFFORT, Capabilities, nearest_effort
from byheart.chat.formats import Syntax, control_tokens
from byheart.chat.forms import Form, compile_form, forms_in_options
from byheart.chat.messages import Message, parse_messages, split_prefill
from byheart.chat.options import ChatOptions, Defaults, Options, check_chat_options, check_options
from byheart.chat.rendering import Prompt, Renderer
from byheart.chat.template import ChatTemplate
from byheart.chat.tools import Toolset, parse_tools
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Request
from byheart.errors import RequestError
from byheart.media.documents import DocumentReader, Reading, Uploads
from byheart.media.vision import Vision
from byheart.models.tokenizers import Tokenizer

_SLICE = 1 << 13  # characters
_LONG_TEXT = 1 << 16  # a shorter text is cheap enough to count exactly
_CHARACTERS_PER_TOKEN = 6  # a text with more than this for each token of the context seldom fits


class Chat(NamedTuple):
    """A request, and how to read its answer."""

    request: Request
    syntax: Syntax


@dataclass(frozen=True)
class RequestBuilder:
    """Takes its arguments as the caller sent them, unchecked. It can be slow, so keep it off event loops."""

    tokenizer: Tokenizer
    template: ChatTemplate
    grammars: GrammarCompiler
    context: int
    defaults: Defaults
    vision: Vision | None = None
    documents: DocumentReader | None = None
    uploads: Uploads | None = None  # the tenant's
    tenant: str = ""  # whose requests they are; nothing is reused across tenants
    joins_turns: bool = False  # for APIs in which the user's messages in a row are one turn

    def chat(self, messages: object, options: Mapping[str, object], forms: Sequence[Form] = ()) -> Chat:
        checked = check_chat_options(options)
        tools, forms = _tools(checked), [*forms, *forms_in_options(checked)]
        caps = self._caps
        if caps.calls.is_bare and forms and tools.callable and not tools.required:
            caps = caps.generic()  # or a call could not be told from an answer in JSON
        prompt, attachments = self._write(messages, checked, tools, caps)
        tokens = self._encode_to_answer(prompt, attachments)
        if prompt.in_text and (forms or (tools.required and caps.calls.is_message)):
            param = forms[0].param if forms else "tool_choice"
            raise RequestError(
                f"{param} is for a whole answer, so the last message cannot be the assistant's", param=param
            )

        thinking_is_off = _template_variables(checked, self.template).get("enable_thinking") is False
        if thinking_is_off and (forms or tools.required) and not prompt.in_thought:
            prompt = prompt._replace(thought=None)  # the grammar enforces it, if the template has no switch

        syntax = _syntax(prompt, caps, tools, has_form=bool(forms))
        grammar, syntax = answer_grammar(self._grammars, syntax, self.tokenizer, tools, forms)
        request = replace(
            self._request(tokens, checked),
            grammar=grammar,
            starts_text=not prompt.in_text,
            markers=tuple(syntax.control_tokens(self.tokenizer).values()),
        )
        if caps.thought and caps.thought.text_opener and not syntax.text_opener:
            # The prompt has opened the last message, so its end is the answer's.
            ends = control_tokens([caps.thought.closer], self.tokenizer).values()
            request = replace(request, stop_tokens=[*request.stop_tokens, *ends])
        return Chat(attachments.held_by(request), syntax)

    def completion(
        self, prompt: object, options: Mapping[str, object], forms: Sequence[Form] = ()
    ) -> Request:
        checked = check_options(options)
        request = self._request(self.encode_prompt(prompt), checked)
        return replace(request, grammar=compile_form(self._grammars, [*forms, *forms_in_options(checked)]))

    def encode_chat(self, messages: object, options: Mapping[str, object] | None = None) -> list[int]:
        return list(self.read_chat(messages, options or {}).prompt)

    def read_chat(self, messages: object, options: Mapping[str, object]) -> Request:
        """A request with nothing but the chat's prompt."""
        checked = check_chat_options(options)
        prompt, attachments = self._write(messages, checked, _tools(checked), self._caps)
        return attachments.held_by(Request(self._encode_to_answer(prompt, attachments), tenant=self.tenant))

    def count_chat(self, messages: object, options: Mapping[str, object]) -> int:
        """The prompt's tokens, even if they are somewhat more than the context holds."""
        checked = check_chat_options(options)
        prompt, attachments = self._write(messages, checked, _tools(checked), self._caps)
        return len(attachments.encode(prompt.text, self._encode_text, 2 * self.context))

    def encode_prompt(self, prompt: object) -> list[int]:
        if isinstance(prompt, str):
            self.refuse_oversized(prompt, "prompt")
            return self.tokenizer.encode(prompt)
        if isinstance(prompt, list | tuple) and all(type(token) is int for token in prompt):
            return list(prompt)
        raise RequestError("prompt must be one text or one list of token ids", param="prompt")

    def reading(self, options: Mapping[str, object]) -> Reading:
        """For the documents of one request."""
        if self.documents is None:
            raise RequestError("files cannot be read here", param="messages", code="unsupported_parameter")
        return Reading(self.documents, self.tenant, self.uploads, store=options.get("store") is not False)

    @property
    def _caps(self) -> Capabilities:
        return Capabilities.of(self.template)

    @property
    def _grammars(self) -> GrammarCompiler:
        return self.grammars.for_tenant(self.tenant)

    def _write(
        self, messages: object, options: ChatOptions, tools: Toolset, caps: Capabilities
    ) -> tuple[Prompt, Attachments]:
        attachments = Attachments(self.vision)
        turns = with_files_read(parse_messages(messages), partial(self.reading, options))
        turns = _without_past_reasoning(attachments.as_text(turns))
        if self.defaults.system is not None and turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": self.defaults.system})
        variables = _template_variables(options, self.template)
        extras = [tools.shown, *variables.values(), *(turn.get("tool_calls") for turn in turns)]
        texts = [turn["content"] + turn.get("reasoning_content", "") for turn in turns]
        texts += [json.dumps(extra, ensure_ascii=False, default=str) for extra in extras if extra]
        self.refuse_oversized("".join(texts), "messages")

        prefill = None
        if options.get("continue_final_message") is not False:
            turns, prefill = split_prefill(turns)
        renderer = Renderer(self.template, caps, self.joins_turns)
        return renderer.prompt(turns, tools.shown, variables, prefill), attachments

    def _encode_text(self, text: str) -> list[int]:
        # The template writes BOS itself if the model wants one.
        return self.tokenizer.encode_verbatim(text, param="messages")

    def _encode_to_answer(self, prompt: Prompt, attachments: Attachments) -> list[int]:
        tokens = attachments.encode(prompt.text, self._encode_text, self.context)
        if len(tokens) >= self.context:  # the engine would blame `prompt`, a field that a chat lacks
            raise self._too_long(str(len(tokens)), "messages")
        return tokens

    def _request(self, prompt: list[int], options: Options) -> Request:
        request = replace(self.defaults.apply(options), prompt=prompt, tenant=self.tenant)
        if prediction := options.get("prediction"):
            tokens = self.tokenizer.encode_verbatim(self.tokenizer.quote(prediction), param="prediction")
            request = replace(request, prediction=tokens)
        return request

    def refuse_oversized(self, text: str, param: str) -> None:
        """Megabytes take seconds to tokenise, so find out cheaply if they are far past the context."""
        at_least = len(text.encode(errors="replace")) // self.tokenizer.longest_token_bytes
        if at_least <= self.context and len(text) > max(_LONG_TEXT, _CHARACTERS_PER_TOKEN * self.context):
            at_least = self._count_past_context(text)
        if at_least > self.context:
            raise self._too_long(f"at least {at_least}", param)

    def _too_long(self, count: str, param: str) -> RequestError:
        return RequestError(
            f"the prompt has {count} tokens, but the context of {self.context} tokens "
            "must hold it and its answer",
            param=param,
            code="context_length_exceeded",
        )

    def _count_past_context(self, text: str) -> int:
        """A lower bound on the text's tokens, from no more slices than it takes to pass the context."""
        counted, margin = 0, 2 * self.tokenizer.longest_token_bytes
        for start in range(0, len(text), _SLICE):
            # A cut adds a token or two, and never more than the bytes of the token that it splits.
            counted += max(0, len(self.tokenizer.encode(text[start : start + _SLICE])) - margin)
            if counted > self.context:
                break
        return counted


def _tools(options: ChatOptions) -> Toolset:
    return parse_tools(options.get("tools"), options.get("tool_choice"), options.get("parallel_tool_calls"))


def _template_variables(options: ChatOptions, template: ChatTemplate) -> dict[str, Any]:
    variables = options.get("chat_template_kwargs") or {}
    if not isinstance(variables.get("enable_thinking", True), bool):
        param = "chat_template_kwargs.enable_thinking"
        raise RequestError(f"{param} must be true or false", param=param)
    if (effort := options.get("reasoning_effort")) is None:
        return variables
    level = nearest_effort(effort, template)
    return {"reasoning_effort": level, "enable_thinking": effort not in NO_EFFORT, **variables}


def _without_past_reasoning(turns: list[Message]) -> list[Message]:
    """Models keep their reasoning only between a question and its answer, across their tool calls."""
    question = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=0)
    for turn in turns[:question]:
        turn.pop("reasoning_content", None)
    return turns


def _syntax(prompt: Prompt, caps: Capabilities, tools: Toolset, *, has_form: bool) -> Syntax:
    calls = caps.calls
    follow_text = not (calls.is_bare or calls.is_message or has_form)
    # With `tool_choice: "none"`, a marker in free text is what the grammar has to forbid.
    watches_calls = tools.callable or (tools.offered and follow_text)
    if calls.is_message and prompt.in_text:
        watches_calls = False
    return Syntax(
        thought=prompt.thought,
        starts_in_thought=prompt.in_thought,
        text_opener=prompt.text_opener,
        calls=calls if watches_calls else None,
        calls_follow_text=follow_text,
    )
