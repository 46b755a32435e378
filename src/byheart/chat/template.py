"""Turns a conversation into a prompt with the model's own Jinja template, as transformers does."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer

_OWN_VARIABLES = frozenset({"messages", "tools", "add_generation_prompt", "strftime_now"})


class Markup(str):
    """A text of ours that may hold control tokens. Whatever it has from a caller is quoted already."""


class ChatTemplate:
    """`today` pins the date that some templates print, so that cached prefixes outlive midnight."""

    def __init__(self, tokenizer: Tokenizer, today: datetime.date | None = None) -> None:
        self._tokenizer = tokenizer
        self._today = today
        self._on_days: dict[datetime.date | None, ChatTemplate] = {}
        self.source = tokenizer.chat_template or ""
        self._template: jinja2.Template | None = None
        self._why_unavailable = "This model has no chat template"
        if tokenizer.chat_template is not None:
            try:
                self._template = _sandbox().from_string(tokenizer.chat_template)
            except (jinja2.TemplateError, SyntaxError, RecursionError) as error:
                # Completions need no template, so only a chat gets to hear of this.
                self._why_unavailable = f"This model's chat template does not compile ({_one_line(error)})"

    @property
    def available(self) -> bool:
        return self._template is not None

    def on(self, day: datetime.date | None) -> "ChatTemplate":
        """With this date pinned. A stored task has its own, and shares its model with other work."""
        if day == self._today:
            return self
        if day not in self._on_days:
            self._on_days[day] = ChatTemplate(self._tokenizer, day)
        return self._on_days[day]

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """The prompt for the assistant's next turn. Only the template can write control tokens."""
        if taken := sorted((variables or {}).keys() & {*_OWN_VARIABLES, *self._tokenizer.named_tokens}):
            raise RequestError(f"chat_template_kwargs cannot set {taken[0]}", param="chat_template_kwargs")
        if self._template is None:
            raise RequestError(
                f"{self._why_unavailable}, so it only continues text: use completions (/v1/completions).",
                param="messages",
            )
        try:
            return self._template.render(
                {"documents": None, **self._tokenizer.named_tokens, **self.quote(variables or {})},
                messages=[self.quote(_without_nulls(message)) for message in messages],
                add_generation_prompt=True,
                tools=self.quote(tools) or None,
                strftime_now=self._strftime_now,
            )
        except Exception as error:  # a template is a program, and can fail in any way
            reason = self._tokenizer.unquote(_one_line(error))
            raise RequestError(
                f"The model's chat template refused the messages: {reason}", param="messages"
            ) from error

    def quote(self, value: Any) -> Any:
        """A copy in which every string, however deep, is only text."""
        if isinstance(value, str):
            return str(value) if isinstance(value, Markup) else self._tokenizer.quote(value)
        if isinstance(value, Mapping):
            return {self.quote(key): self.quote(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.quote(item) for item in value]
        return value

    def _strftime_now(self, format: str) -> str:
        return (self._today or datetime.datetime.now()).strftime(format)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training. Here it only has to print them."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it so)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _sandbox() -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise_exception
    return environment


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML, which is not what models were trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _without_nulls(message: Mapping[str, Any]) -> dict[str, Any]:
    """Templates test whether a key is there, and would print a null as "None"."""
    return {key: value for key, value in message.items() if value is not None}


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
