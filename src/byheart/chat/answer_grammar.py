"""One grammar for a whole chat answer: its reasoning, then its text or form, and its tool calls."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from byheart.chat.formats import MARKER, CallFormat, Syntax, ThoughtFormat
from byheart.chat.forms import Form, compile_form
from byheart.chat.splitter import Splitter
from byheart.chat.tools import Function, Toolset
from byheart.decoding.constraint import Grammar
from byheart.decoding.grammar.compiler import GrammarCompiler, Subgrammar
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer

log = logging.getLogger(__name__)

_MOST_PROPERTIES_TRIED = 64  # of a tool's faulty schema, each of which is compiled by itself


def answer_grammar(
    grammars: GrammarCompiler, syntax: Syntax, tokenizer: Tokenizer, tools: Toolset, forms: Sequence[Form]
) -> Grammar | None:
    alone = compile_form(grammars, forms)  # so that a fault in the form is reported under its own name
    if syntax.calls is None and (alone is None or syntax.thought is None):
        return alone
    controls = syntax.control_tokens(tokenizer)
    lark = _Lark(syntax, controls, tools, has_form=alone is not None).text()
    parts: dict[str, Subgrammar] = {"form": (forms[0].kind, forms[0].source)} if forms else {}
    arguments = {function.name: f"arguments_{index}" for index, function in enumerate(tools.callable)}
    finder = partial(_Finder, syntax, tokenizer, frozenset(controls.values()), arguments)

    def compile_with(schemas: Iterable[Subgrammar]) -> Grammar:
        named = dict(zip(arguments.values(), schemas, strict=True))
        return grammars.compose(lark, parts | named, controls.values(), finder)

    try:
        return compile_with(_as_part(function, function.arguments_schema) for function in tools.callable)
    except RequestError:
        schemas = [_usable_schema(grammars, function, tools) for function in tools.callable]
    try:
        return compile_with(schemas)
    except RequestError as error:
        param = "tools" if tools.offered else forms[0].param
        raise RequestError(f"{param}: {error}", param=param) from None


def _as_part(function: Function, schema: dict[str, Any]) -> Subgrammar:
    return "json_schema" if function.strict else "loose_json_schema", schema


def _usable_schema(grammars: GrammarCompiler, function: Function, tools: Toolset) -> Subgrammar:
    """Agents bring tools that others wrote, so a fault fails the request only if its tool is strict.

    Otherwise the properties that are at fault may be any value, and the others stay enforced.
    """

    def fault_in(schema: dict[str, Any]) -> RequestError | None:
        try:
            grammars.compile(*_as_part(function, schema))
        except RequestError as error:
            return error
        return None

    schema = function.arguments_schema
    if (fault := fault_in(schema)) is None:
        return _as_part(function, schema)
    if function.strict:
        param = f"tools[{tools.offered.index(function)}]"
        raise RequestError(f"{param}: {fault}", param=param)
    properties = schema.get("properties")
    if isinstance(properties, dict) and len(properties) <= _MOST_PROPERTIES_TRIED:
        free: dict[str, Any] = {name: {} for name in properties}
        usable: dict[str, Any] = {
            name: {} if fault_in(schema | {"properties": free | {name: member}}) else member
            for name, member in properties.items()
        }
        if fault_in(schema | {"properties": usable}) is None:
            log.warning("the tool %s may get any value for a faulty property: %s", function.name, fault)
            return _as_part(function, schema | {"properties": usable})
    log.warning("the tool %s may get any arguments: %s", function.name, fault)
    return "json_object", None


class _Finder:
    """A DocumentFinder for the form and for each call's arguments."""

    def __init__(
        self, syntax: Syntax, tokenizer: Tokenizer, markers: frozenset[int], arguments: Mapping[str, str]
    ) -> None:
        self._splitter = Splitter(syntax)
        self._tokenizer, self._markers, self._arguments = tokenizer, markers, arguments
        self._has_text = False

    def __call__(self, token: int) -> Iterator[tuple[str | None, bytes]]:
        spell = self._tokenizer.token_label if token in self._markers else self._tokenizer.token_bytes
        # Markers are ASCII, and Latin-1 passes on a token that is half a character without waiting.
        self._splitter.add(spell(token).decode("latin-1"))
        parts, self._splitter.parts = self._splitter.parts, []
        for kind, text in parts:
            if kind == "call":
                yield self._arguments.get(text, ""), b""
            elif kind != "reasoning":
                yield "form" if kind == "text" and not self._has_text else None, text.encode("latin-1")
                self._has_text |= kind == "text"


class _Lark:
    """Writes llguidance's Lark. The form is `@form`, and the arguments of each tool `@arguments_N`."""

    def __init__(self, syntax: Syntax, controls: Mapping[str, int], tools: Toolset, has_form: bool) -> None:
        self._syntax = syntax
        self._controls = controls
        self._tools = tools
        self._has_form = has_form
        self._rules = {"ANY": "/(?s:.*)/", "SOME": "/(?s:.+)/"}

    def text(self) -> str:
        start = "answer"
        if thought := self._syntax.thought:
            self._rules["thought"] = self._thought(thought)
            opener = self._any_spelling([thought.opener])
            start = "thought answer" if self._syntax.starts_in_thought else f"(({opener}) thought)? answer"
        self._rules["answer"] = self._answer(self._syntax.calls)
        return "\n".join(f"{name}: {rule}" for name, rule in {"start": start, **self._rules}.items())

    def _thought(self, thought: ThoughtFormat) -> str:
        self._rules["reasoning[lazy]"] = f"ANY {_literal(thought.closer)}"
        ends = ["reasoning", *(f"SOME? {token}" for token in self._tokens([thought.closer]))]
        return f"({' | '.join(ends)}) {self._fixed(thought.gap)}"

    def _answer(self, calls: CallFormat | None) -> str:
        if calls is None:
            return "@form"
        self._rules["OPENER"] = " | ".join(map(_literal, calls.openers))
        if not self._tools.callable:
            self._rules["TEXT"] = self._not_a_thought("SOME & ~(ANY OPENER ANY)")
            return "TEXT?"
        self._rules["calls"] = self._calls(calls)
        if self._tools.required:
            return f"{self._fixed(calls.openers[0])} calls"
        if self._has_form:
            return f"@form | ({self._any_spelling(calls.openers)}) calls"
        if not self._syntax.calls_follow_text:
            self._rules["TEXT"] = self._not_a_thought("SOME & ~(OPENER ANY)")
            return f"TEXT? | ({self._any_spelling(calls.openers)}) calls"
        # A lazy rule ends at its first match, and then wins over TEXT, which could go on.
        self._rules["TEXT"] = self._not_a_thought("SOME")
        self._rules["opening[lazy]"] = self._not_a_thought("ANY OPENER")
        by_token = (f"TEXT? {token} calls" for token in self._tokens(calls.openers))
        return " | ".join(["TEXT?", "opening calls", *by_token])

    def _calls(self, calls: CallFormat) -> str:
        self._rules["call"] = " | ".join(
            f"{self._fixed(function.name + calls.middle)} @arguments_{index}"
            for index, function in enumerate(self._tools.callable)
        )
        more = self._tools.most_calls - 1
        others = f"({self._fixed(calls.between)} call){{0,{more}}}" if calls.between and more else ""
        return f"{self._fixed(calls.lead)} call {others} {self._fixed(calls.end)}"

    def _not_a_thought(self, pattern: str) -> str:
        """The lexer takes the longest match, so free text would swallow a thought's opener."""
        thought = self._syntax.thought
        if thought is None or self._syntax.starts_in_thought:
            return pattern
        return f"({pattern}) & ~({_literal(thought.opener)} ANY)"

    def _fixed(self, text: str) -> str:
        """With control tokens where the model has them."""
        pieces = [""]
        for piece in MARKER.split(text):
            if piece in self._controls:
                pieces += [piece, ""]
            else:
                pieces[-1] += piece
        return " ".join(
            f"<[{self._controls[piece]}]>" if piece in self._controls else _literal(piece)
            for piece in pieces
            if piece
        )

    def _any_spelling(self, texts: Sequence[str]) -> str:
        """The reader takes a control token and its name in plain characters alike."""
        return " | ".join(dict.fromkeys([*map(self._fixed, texts), *map(_literal, texts)]))

    def _tokens(self, markers: Sequence[str]) -> list[str]:
        return [self._fixed(marker) for marker in markers if marker in self._controls]


def _literal(text: str) -> str:
    return json.dumps(text)
