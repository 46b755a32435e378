"""What a caller may choose for one answer, and the defaults for what it leaves out."""

import logging
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, StrictFloat, TypeAdapter, with_config
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from byheart.chat.messages import join_parts
from byheart.chat.validation import validate
from byheart.config.groups import MAX_CANDIDATES
from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.decoding.sampling import Sampling
from byheart.errors import RequestError, SettingsError

log = logging.getLogger(__name__)

# The engine goes through these at every token, in time that all requests share.
MAX_BIASES = 10_000
MAX_STOPS = 64
MAX_STOP_LENGTH = 1000
MAX_PREDICTION_LENGTH = 200_000

_SAMPLING_FIELDS = frozenset(field.name for field in fields(Sampling))

_Stop = Annotated[str, Field(max_length=MAX_STOP_LENGTH)]
_Prediction = Annotated[str, Field(max_length=MAX_PREDICTION_LENGTH)]


def _at_most(limit: int) -> BeforeValidator:
    """Counts before checking, as pydantic takes seconds to list the faults of a million entries."""

    def check(entries: object) -> object:
        if isinstance(entries, Sized) and len(entries) > limit:
            raise ValueError(f"at most {limit} entries are allowed, not {len(entries)}")
        return entries

    return BeforeValidator(check)


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop


def _as_text(prediction: object) -> object:
    match prediction:
        case {"type": "content", "content": content}:
            return join_parts(content)
        case str() | None:
            return prediction
    raise ValueError('it must be a text or {"type": "content", "content": "..."}')


@with_config(ConfigDict(extra="forbid"))
class Options(TypedDict, total=False):
    """None is the same as leaving an option out."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    # Strict, or llama.cpp's `false` for "never" would be read as 0.
    logit_bias: Annotated[Mapping[int, StrictFloat] | None, _at_most(MAX_BIASES)]
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None
    stop: Annotated[Sequence[_Stop] | None, _at_most(MAX_STOPS), BeforeValidator(_as_list)]
    top_logprobs: int | None
    best_of: Annotated[int, Field(ge=1, le=MAX_CANDIDATES)] | None
    prediction: Annotated[_Prediction | None, BeforeValidator(_as_text)]
    store: bool | None
    # At most one of these. The grammar's compiler checks the rest.
    json_object: bool | None
    json_schema: dict[str, Any] | None
    regex: str | None
    choice: list[str] | None
    grammar: str | None


@with_config(ConfigDict(extra="forbid"))
class ChatOptions(Options, total=False):
    # These two are in OpenAI's form, which `parse_tools` checks.
    tools: Any
    tool_choice: Any
    parallel_tool_calls: bool | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    chat_template_kwargs: dict[str, Any] | None
    continue_final_message: bool | None


_OPTIONS = TypeAdapter(Options)
_CHAT_OPTIONS = TypeAdapter(ChatOptions)


def check_options(options: Mapping[str, object]) -> Options:
    return validate(_OPTIONS, options)


def check_chat_options(options: Mapping[str, object]) -> ChatOptions:
    return validate(_CHAT_OPTIONS, options)


@dataclass(frozen=True)
class Defaults:
    sampling: Sampling
    max_tokens: int | None
    system: str | None
    best_of: int
    chosen: frozenset[str] = frozenset()  # the fields of `sampling` that the user has set

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        chosen = settings.model_dump(include=set(_SAMPLING_FIELDS), exclude_none=True)
        try:
            sampling = Sampling(**chosen)
        except RequestError as error:
            raise SettingsError(f"{settings.origin(str(error.param))}: {error}") from None
        return cls(sampling, settings.max_tokens, settings.system, settings.best_of, frozenset(chosen))

    def for_model(self, recommended: Mapping[str, Any]) -> Self:
        """With the sampling that a model's files recommend, where the user has set none."""
        sampling = self.sampling
        for name in recommended.keys() - self.chosen:
            try:
                sampling = replace(sampling, **{name: recommended[name]})
            except RequestError as error:
                log.warning("a default in the model's files has no effect: %s", error)
        return replace(self, sampling=sampling)

    def apply(self, options: Options) -> Request:
        """Lay checked options over the defaults. The request lacks all that takes a tokenizer."""
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        if given.get("seed") == -1:  # llama.cpp's clients ask for a new seed this way
            given["seed"] = None
        sampling = {name: given[name] for name in _SAMPLING_FIELDS & given.keys()}
        return Request(
            prompt=(),
            max_tokens=given.get("max_tokens", self.max_tokens),
            sampling=replace(self.sampling, **sampling),
            stop=tuple(stop for stop in given.get("stop", ()) if stop),
            top_logprobs=given.get("top_logprobs"),
            best_of=given.get("best_of", self.best_of),
            store=given.get("store", True),
        )
