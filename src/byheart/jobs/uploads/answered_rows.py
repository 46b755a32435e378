"""A job's rows, with the results so far and the checks that users have made, for any number of readers.

The journal cannot serve them, as it belongs to one run and knows a result only by its question.
"""

import json
from collections.abc import Iterable, Iterator, Mapping

from byheart.errors import RequestError
from byheart.jobs.journal import decode_result, encode_result
from byheart.protocols.extensions.table_jobs import AnsweredRow, Counts, RowQuery, is_accepted
from byheart.tables.stored_rows import StoredRows, row_of
from byheart.tables.table import Row
from byheart.tasks.stored.review import UNSURE, place_of
from byheart.tasks.task import Result

# A change to these must raise `stored_rows.FORMAT`.
_SETUP = (
    "CREATE TABLE results (number INTEGER PRIMARY KEY, place INTEGER NOT NULL, result TEXT NOT NULL)",
    "CREATE INDEX by_doubt ON results (place, number)",
    # `accepted` is null for a check that was carried over, until its row has an answer.
    "CREATE TABLE checks (number INTEGER PRIMARY KEY, answers TEXT NOT NULL, accepted INTEGER)",
    "CREATE TABLE progress (done INTEGER, failed INTEGER, doubtful INTEGER, seconds REAL)",
    "INSERT INTO progress VALUES (0, 0, 0, 0)",
)
_WHOLE = (
    "cells, fault, result, answers FROM rows LEFT JOIN results USING (number) LEFT JOIN checks USING (number)"
)
_ONLY = {
    None: "1",
    "doubtful": f"place <= {UNSURE}",
    "checked": "number IN (SELECT number FROM checks)",
    "unchecked": "number NOT IN (SELECT number FROM checks)",
}
_NOT_YET = Result(error="the job has not answered this row")


class AnsweredRows(StoredRows):
    def fill(self, rows: Iterable[Row]) -> None:
        super().fill(rows)
        with self.transaction():
            for statement in _SETUP:
                self.run(statement)

    def copy_checks(self, other: "AnsweredRows") -> None:
        with self.transaction():
            for number, answers in other.scan("answers FROM checks"):
                self.run("INSERT INTO checks VALUES (?, ?, NULL)", number, answers)

    def to_answer(self, *, again: bool) -> Iterator[tuple[int, Row]]:
        """With `again`, also those that have a result."""
        condition = "1" if again else "number NOT IN (SELECT number FROM results)"
        return ((number, row_of(*row)) for number, *row in self.scan("cells, fault FROM rows", condition))

    def add(self, results: Mapping[int, Result], seconds: float) -> None:
        """By their rows' numbers. A result that is here already stands, as a user may have checked it."""
        with self.transaction():
            for number, result in results.items():
                place = place_of(result)
                statement = "INSERT OR IGNORE INTO results VALUES (?, ?, ?) RETURNING 1"
                if not self.run(statement, number, place, encode_result(result)):
                    continue
                counting = "UPDATE progress SET done = done + 1, failed = failed + ?, doubtful = doubtful + ?"
                self.run(counting, result.error is not None, place <= UNSURE)
                for (answers,) in self.run("SELECT answers FROM checks WHERE number = ?", number):
                    self.check(number, result, json.loads(answers))
            self.run("UPDATE progress SET seconds = seconds + ?", seconds)

    def check(self, number: int, result: Result, right: Row) -> None:
        statement = "INSERT OR REPLACE INTO checks VALUES (?, ?, ?)"
        self.run(statement, number, json.dumps(right), is_accepted(result, right))

    def uncheck(self, number: int) -> None:
        self.run("DELETE FROM checks WHERE number = ?", number)

    def counts(self) -> Counts:
        """It takes no longer for a long table than for a short one."""
        # The checks are counted first, so that none is of a row that `done` lacks.
        ((accepted, corrected, reviewed),) = self.run(
            "SELECT total(accepted), total(NOT accepted), total(place <= ?) "
            "FROM checks CROSS JOIN results USING (number)",
            UNSURE,
        )
        ((done, failed, doubtful),) = self.run("SELECT done, failed, doubtful FROM progress")
        return Counts(
            len(self), done, failed, doubtful, *map(int, (accepted, corrected, doubtful - reviewed))
        )

    def speed(self) -> tuple[float, float | None]:
        """The seconds so far, and those for a row."""
        ((seconds, done),) = self.run("SELECT seconds, done FROM progress")
        return seconds, seconds / done if done else None

    def get(self, number: int) -> AnsweredRow:
        found = self.run(f"SELECT number, {_WHOLE} WHERE number = ? AND result IS NOT NULL", number)
        if not found:
            raise RequestError(f"the job has no answered row {number}", code="row_not_found")
        return _answered(*found[0])

    def page(self, query: RowQuery) -> list[int]:
        """The rows' numbers, with one more if there is a next page."""
        order, start = "place, number" if query.order == "doubt" else "number", "1"
        if query.after is not None:
            self.get(query.after)
            start = f"({order}) > (SELECT {order} FROM results WHERE number = {query.after:d})"
        statement = f"SELECT number FROM results WHERE {_ONLY[query.only]} AND {start} ORDER BY {order}"
        return [
            number for (number,) in self.run(f"{statement} LIMIT ? OFFSET ?", query.limit + 1, query.offset)
        ]

    def whole(self) -> Iterator[AnsweredRow]:
        """All the table's rows, in its order."""
        return (_answered(*each) for each in self.scan(_WHOLE))

    def checked(self) -> Iterator[AnsweredRow]:
        found = self.run("SELECT number FROM checks WHERE accepted IS NOT NULL ORDER BY number")
        return (self.get(number) for (number,) in found)


def _answered(
    number: int, cells: str, fault: str | None, result: str | None, right: str | None
) -> AnsweredRow:
    return AnsweredRow(
        number,
        row_of(cells, fault),
        decode_result(result) if result else _NOT_YET,
        json.loads(right) if right else None,
    )
