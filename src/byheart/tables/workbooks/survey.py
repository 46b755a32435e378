"""What calamine does not tell about a sheet, found by a pass over the file before it is loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple
from xml.parsers import expat

from byheart.errors import RequestError

# calamine keeps 32 bytes for each cell of the rectangle that a sheet's values span, filled or not.
MAX_CELLS = 100_000_000
MAX_SPARSE_CELLS = 32_000_000  # a sheet's every row, for 30 columns
_SPARSE = 100  # cells for each filled one


class Range(NamedTuple):
    """From zero, with both ends inside it."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Survey:
    formats: dict[int, dict[int, str]] = field(default_factory=dict)  # by row and column; those that matter
    merges: list[Range] = field(default_factory=list)
    height: int = 0
    width: int = 0
    filled: int = 0

    def add(self, row: int, column: int, number_format: str | None = None) -> None:
        """A cell that has a value."""
        self.filled += 1
        if row >= self.height:
            self.height = row + 1
        if column >= self.width:
            self.width = column + 1
        if number_format:
            self.formats.setdefault(row, {})[column] = number_format


def check_extent(name: str, surveys: Sequence[Survey]) -> None:
    cells = sum(survey.height * survey.width for survey in surveys)
    if cells > MAX_SPARSE_CELLS and cells > _SPARSE * sum(survey.filled for survey in surveys):
        widest = max(surveys, key=lambda survey: survey.height * survey.width)
        raise RequestError(
            f"{name} has a stray value far from the others, in row {widest.height} or column "
            f"{_letters(widest.width)}; clear it, as the limit is {MAX_SPARSE_CELLS:,} nearly empty cells"
        )
    if cells > MAX_CELLS:
        raise RequestError(f"{name} has more than {MAX_CELLS:,} cells, the limit; save it as CSV")


def parse_xml(
    file: IO[bytes],
    start: Callable[[str, dict[str, str]], None],
    end: Callable[[str], None] | None = None,
    text: Callable[[str], None] | None = None,
) -> None:
    """A tag at a time, so that a long sheet takes no memory."""
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
    with file:
        parser.ParseFile(file)


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
