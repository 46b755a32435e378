"""One grammar for a whole chat answer: its reasoning, then its text or form, and its tool calls."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from byheart.chat.formats import Syntax
from byheart.chat.formats.lark import Lark, literal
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
) -> tuple[Grammar | None, Syntax]:
    """The grammar, and the syntax by which to read an answer that follows it."""
    alone = compile_form(grammars, forms)  # so that a fault in the form is reported under its own name
    if syntax.calls is None and not syntax.text_opener and (alone is None or syntax.thought is None):
        return alone, syntax
    controls = syntax.control_tokens(tokenizer)

    def compile_with(schemas: Iterable[Subgrammar]) -> tuple[Grammar, Syntax]:
        lark = Lark(controls)
        if forms:
            lark.parts["form"] = forms[0].kind, forms[0].source
        start = _start_rule(lark, syntax)
        by_name = dict(zip((function.name for function in tools.callable), schemas, strict=True))
        lark.rules["answer"] = _answer_rule(lark, syntax, tools, by_name)
        known = replace(syntax, calls=syntax.calls and syntax.calls.knowing(by_name))
        finder = partial(_Finder, known, tokenizer, frozenset(controls.values()), lark.json_parts)
        grammar = grammars.compose(lark.text(start), lark.parts, controls.values(), finder, lark.translated)
        return grammar, known

    try:
        return compile_with(_as_part(function, function.arguments_schema) for function in tools.callable)
    except RequestError:
        schemas = [_usable_schema(grammars, function, tools) for function in tools.callable]
    try:
        return compile_with(schemas)
    except RequestError as error:
        param = "tools" if tools.offered else forms[0].param if forms else "model"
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
    return "json_schema", {"type": "object"}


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
        for kind, text in self._splitter.take_parts():
            if kind == "call":
                yield self._arguments.get(text, ""), b""
            elif kind != "reasoning":
                yield "form" if kind == "text" and not self._has_text else None, text.encode("latin-1")
                self._has_text |= kind == "text"


def _start_rule(lark: Lark, syntax: Syntax) -> str:
    if (thought := syntax.thought) is None:
        return "answer"
    lark.rules["reasoning[lazy]"] = f"ANY {literal(thought.closer)}"
    ends = ["reasoning", *(f"SOME? {token}" for token in lark.tokens([thought.closer]))]
    gap = lark.fixed(thought.gap)
    lark.rules["thought"] = f"({' | '.join(ends)}) {gap if thought.needs_gap else f'({gap})?'}"
    opener = lark.any_spelling([thought.opener])
    return "thought answer" if syntax.starts_in_thought else f"(({opener}) thought)? answer"


def _answer_rule(lark: Lark, syntax: Syntax, tools: Toolset, schemas: Mapping[str, Subgrammar]) -> str:
    text = "@form" if "form" in lark.parts else "SOME?"
    opener = lark.fixed(syntax.text_opener)
    if (calls := syntax.calls) is None:
        return f"{opener} {text}".lstrip()
    if opener and not calls.is_message:  # the calls are a part of the text
        return f"{opener} ({_answer_rule(lark, replace(syntax, text_opener=''), tools, schemas)})"
    lark.rules["OPENER"] = " | ".join(map(literal, calls.openers))
    if not tools.callable:
        lark.rules["TEXT"] = _not_a_thought(syntax, "SOME & ~(ANY OPENER ANY)")
        return "TEXT?"
    lark.rules["calls"] = calls.grammar(lark, schemas, tools.most_calls)
    if tools.required:
        return f"{lark.fixed(calls.openers[0])} calls"
    if opener:
        return f"{opener} {text} | {lark.fixed(calls.openers[0])} calls"
    if "form" in lark.parts:
        return f"@form | ({lark.any_spelling(calls.openers)}) calls"
    if not syntax.calls_follow_text:
        lark.rules["TEXT"] = _not_a_thought(syntax, "SOME & ~(OPENER ANY)")
        return f"TEXT? | ({lark.any_spelling(calls.openers)}) calls"
    # A lazy rule ends at its first match, and then wins over TEXT, which could go on.
    lark.rules["TEXT"] = _not_a_thought(syntax, "SOME")
    lark.rules["opening[lazy]"] = _not_a_thought(syntax, "ANY OPENER")
    by_token = (f"TEXT? {token} calls" for token in lark.tokens(calls.openers))
    return " | ".join(["TEXT?", "opening calls", *by_token])


def _not_a_thought(syntax: Syntax, pattern: str) -> str:
    """The lexer takes the longest match, so free text would swallow a thought's opener."""
    if syntax.thought is None or syntax.starts_in_thought:
        return pattern
    return f"({pattern}) & ~({literal(syntax.thought.opener)} ANY)"
