"""Checks each kind of source, and writes it as a grammar definition for llguidance."""

import json
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from llguidance import gbnf_to_lark, regex_to_lark

from byheart.decoding.grammar.schema import prepare_schema
from byheart.decoding.grammar.schema_widening import widen_schema
from byheart.errors import RequestError

MAX_SOURCE_CHARACTERS = 1_000_000

# Prompts show indented examples. Held to one line, a model writes a wrong key in place of the line break.
_ANY_OBJECT = {"type": "object", "x-guidance": {"whitespace_pattern": r" |\n[ \t]{0,40}"}}

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_GBNF_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|.)")
_LARK_LITERALS_AND_COMMENTS = re.compile(r'(?://|#).*|"(?:\\.|[^"\\\n])*+"?|/(?:\\.|[^/\\])*+/?')
# Tokens by name or id may be control tokens. The rest end or sample a rule outside of its text.
_LARK_EXTENSIONS = re.compile(r"<[^\s<>]*>|\b(?:stop|max_tokens|temperature)(?=\s*=)")


class UnenforcedSchema(NamedTuple):
    """A schema that asks for more than its grammar says."""

    name: str
    schema: str  # JSON
    keywords: frozenset[str]
    is_translated: bool = False  # its document is written in another notation


class GrammarDefinition(NamedTuple):
    text: str
    unenforced: tuple[UnenforcedSchema, ...]


def define(kind: str, source: object) -> GrammarDefinition:
    grammar, unenforced = _part("", kind, source)
    return GrammarDefinition(json.dumps({"grammars": [grammar]}, ensure_ascii=False), unenforced)


def define_composed(
    lark: str, parts: Mapping[str, tuple[str, object]], translated: Collection[str]
) -> GrammarDefinition:
    defined = {name: _part(name, kind, source) for name, (kind, source) in parts.items()}
    named = [{"name": name, **grammar} for name, (grammar, _) in defined.items()]
    text = json.dumps({"grammars": [{"lark_grammar": lark}, *named]}, ensure_ascii=False)
    unenforced = {each.name: each for _, lost in defined.values() for each in lost}
    for name in sorted(translated):
        unenforced[name] = UnenforcedSchema(name, json.dumps(parts[name][1]), frozenset(), is_translated=True)
    return GrammarDefinition(text, tuple(unenforced.values()))


def _part(name: str, kind: str, source: object) -> tuple[dict[str, object], tuple[UnenforcedSchema, ...]]:
    if to_lark := {"regex": _regex, "choice": _choice, "grammar": _grammar}.get(kind):
        return {"lark_grammar": to_lark(source)}, ()
    if kind == "json_object":
        return {"json_schema": _ANY_OBJECT}, ()
    try:
        text = _checked(json.dumps(source, ensure_ascii=False, allow_nan=False), "a JSON schema")
        schema = prepare_schema(text)
        keywords = widen_schema(schema)
    except RecursionError:
        raise RequestError("the JSON schema is nested too deeply") from None
    except (TypeError, ValueError) as error:
        raise RequestError(f"the JSON schema is not JSON: {error}") from None
    if keywords or kind == "loose_json_schema":
        schema["x-guidance"] |= {"lenient": True, "coerce_one_of": True}
    return {"json_schema": schema}, (UnenforcedSchema(name, text, frozenset(keywords)),) if keywords else ()


def _regex(source: object) -> str:
    # Only ASCII digits for \d, as in a JSON schema's patterns.
    pattern = regex_to_lark(_checked(source, "a regex"), "d")
    return f"start: /{pattern}/" if pattern else 'start: ""'


def _choice(source: object) -> str:
    if not (isinstance(source, list | tuple) and source and all(isinstance(text, str) for text in source)):
        raise RequestError("choice must be a list of one or more strings")
    # One terminal, so the lexer tells the choices apart, and the parser's limits do not count them.
    choices = " | ".join(json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f") for text in source)
    return f"start: CHOICE\nCHOICE: {_checked(choices, 'the choices')}"


def _grammar(source: object) -> str:
    text = _checked(source, "a grammar")
    if not gbnf_to_lark.is_lark_syntax(text):
        return _from_gbnf(text)
    if found := _LARK_EXTENSIONS.search(_LARK_LITERALS_AND_COMMENTS.sub(" ", text)):
        raise RequestError(f"the grammar cannot be used: {found[0][:40]} is not supported")
    if "allow_invalid_utf8" in text:
        raise RequestError("the grammar cannot be used: allow_invalid_utf8 is not supported")
    return text


def _from_gbnf(text: str) -> str:
    try:
        rules = gbnf_to_lark.GrammarParser().parse(_checked(_GBNF_ESCAPE.sub(_unescape, text), "it"))
        gbnf_to_lark.resolve(rules)
        # Terminals are matched greedily, so `[a-z]+ "s"` could never end. As parts of one terminal
        # they are not, and a grammar without recursion can be just one.
        root = rules["start"]
        if not root.alternatives.is_terminal():
            return "\n".join(map(str, rules.values()))
        root.name = "ROOT"
        return "\n".join(["start: ROOT", *map(str, rules.values())])
    except Exception as error:  # the converter raises plain Exceptions
        raise RequestError(f"the GBNF grammar is invalid: {str(error)[:200]}") from None


def _unescape(escape: re.Match[str]) -> str:
    """The converter drops a code point's leading zeros, which Lark then cannot read."""
    if not (digits := escape[1] or escape[2]):
        return escape[0]
    code = int(digits, 16)
    return f"\\x{code:02x}" if code < 0x80 else chr(code)


def _checked(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise RequestError(f"{what} must be a string")
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise RequestError(f"{what} may have {MAX_SOURCE_CHARACTERS:,} characters at most, not {len(text):,}")
    if _SURROGATE.search(text):
        raise RequestError(f"{what} must be valid Unicode, with no lone surrogate")
    return text
