"""The form that an answer must take: a schema, a pattern, one of some choices, or a grammar."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, get_args

from byheart.decoding.constraint import Grammar
from byheart.decoding.grammar.compiler import GrammarCompiler, GrammarKind
from byheart.errors import RequestError

FORM_OPTIONS: tuple[GrammarKind, ...] = get_args(GrammarKind)


class Form(NamedTuple):
    kind: GrammarKind
    source: object  # unchecked
    param: str  # the caller's name for it, of which there are many over HTTP


def forms_in_options(options: Mapping[str, object]) -> list[Form]:
    return [
        Form(kind, None if kind == "json_object" else source, kind)
        for kind in FORM_OPTIONS
        if (source := options.get(kind)) is not None and source is not False
    ]


def compile_form(grammars: GrammarCompiler, forms: Iterable[Form]) -> Grammar | None:
    """The grammar of the one form that a request may have."""
    match list(forms):
        case [first, second, *_]:
            raise RequestError(f"{first.param} and {second.param} cannot be combined", param=second.param)
        case [form]:
            try:
                return grammars.compile(form.kind, form.source)
            except RequestError as error:
                raise RequestError(f"{form.param}: {error}", param=form.param, code=error.code) from None
    return None
