"""A prompt with {column} fields."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from byheart.errors import RequestError
from byheart.tables.table import Row, cell_text, find_column, fold, match_column
from byheart.tasks.images import ImageColumns

WHOLE_ROW = "record"  # the field for all columns, in a table that has none of this name

# Braces around anything with a quote or a line break are left alone, so a sample of JSON needs no escapes.
_BRACES = re.compile(r'\{\{|\}\}|\{(?!\s*\'.*\':)([^{}"\n]*[^{}"\s][^{}"\n]*)\}')


@dataclass(frozen=True)
class Template:
    texts: tuple[str, ...]  # the fixed text before each field, and after the last
    fields: tuple[str, ...]
    whole_row: bool = False
    hidden: frozenset[str] = frozenset()  # folded names of the columns that the whole row leaves out
    images: ImageColumns | None = None

    @classmethod
    def parse(cls, prompt: str, images: ImageColumns | None = None) -> Self:
        texts, fields, end, doubled = [""], [], 0, 0
        while match := _BRACES.search(prompt, end):
            texts[-1] += prompt[end : match.start()]
            end = match.end()
            if match[1]:
                fields.append(match[1].strip())
                texts.append("")
            elif match[0] == "{{":
                texts[-1], doubled = texts[-1] + "{", doubled + 1
            else:  # it may only be the end of nested JSON
                texts[-1], doubled = texts[-1] + ("}" if doubled else "}}"), max(doubled - 1, 0)
        texts[-1] += prompt[end:]
        if not fields and not images:
            raise RequestError(
                "the prompt has no {column} field, so every row would get the same answer; "
                "name a column in single braces, or write {record} for all of them"
            )
        return cls(tuple(texts), tuple(fields), images=images)

    @property
    def columns(self) -> list[str]:
        """Those that a table must have."""
        return [name for name in self.fields if name != WHOLE_ROW]

    def bind(self, columns: Sequence[str], table: str, hidden: Iterable[str] = ()) -> Self:
        """Checks the fields against a table. `hidden` columns hold the right answers."""
        whole_row = WHOLE_ROW in self.fields and match_column(columns, WHOLE_ROW) is None
        for name in self.fields:
            if not (whole_row and name == WHOLE_ROW):
                find_column(columns, name, table)
        images = [find_column(columns, name, table) for name in (self.images.names if self.images else ())]
        return replace(self, whole_row=whole_row, hidden=frozenset(map(fold, [*hidden, *images])))

    def cells(self, row: Row) -> dict[str, str]:
        """Each field's text, in the prompt's order."""
        return {name: self._cell(row, name) for name in self.fields}

    def shown(self, row: Row) -> list[str]:
        """The row's columns that the prompt holds."""
        named = {
            match_column(list(row), name)
            for name in self.fields
            if not (self.images and self.images.has(name))
        }
        return [name for name in row if name in named or (self.whole_row and fold(name) not in self.hidden)]

    def render(self, cells: Mapping[str, str]) -> str:
        pairs = zip(self.texts, self.fields, strict=False)
        return "".join(text + cells[name] for text, name in pairs) + self.texts[-1]

    def content(self, cells: Mapping[str, str]) -> str | list[dict[str, Any]]:
        """A message. An image takes the place of its column's field, or else comes first."""
        if not (images := self.images):
            return self.render(cells)
        placed = set(map(fold, self.fields))
        parts: list[dict[str, Any]] = [
            *images.parts(cells, (name for name in images.names if fold(name) not in placed))
        ]
        text = self.texts[0]
        for name, after in zip(self.fields, self.texts[1:], strict=True):
            if images.has(name):
                parts += [{"type": "text", "text": text}, *images.parts(cells, [name])]
                text = ""
            text += cells[name] + after
        return [*parts, {"type": "text", "text": text}]

    def _cell(self, row: Row, name: str) -> str:
        if self.images and self.images.has(name):
            return ""
        if self.whole_row and name == WHOLE_ROW:
            shown = {column: _text(value) for column, value in row.items() if fold(column) not in self.hidden}
            if len(shown) == 1:
                return "".join(shown.values())
            return "\n".join(f"{column}: {text}" for column, text in shown.items() if text)
        column = match_column(list(row), name)
        return "" if column is None else _text(row[column])


def _text(value: object) -> str:
    return cell_text(value).replace("\r\n", "\n").strip()
