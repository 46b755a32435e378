"""What a run did, in words for its user."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import harmonic_mean

from byheart.jobs.runner import Tally
from byheart.tables.table import Row
from byheart.tables.write import needs_apostrophe
from byheart.tasks.grounded import NEEDS_ORDER, SHOWS_ORDER
from byheart.tasks.scoring import Scorer
from byheart.tasks.task import Result

_ORDERS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}
_SPEEDS_SHOWN = 5  # after that of the first rows
_CLEAR_MAJORITY = 0.9


@dataclass
class JobSummary:
    tally: Tally
    seconds: float  # of the work, without loading the model
    table_rows: int  # more than `rows` for a sample
    fields: Sequence[str] = ()  # those whose nulls are counted
    scorer: Scorer | None = None
    format: str = "jsonl"  # of the output
    rows: int = 0
    failed: int = 0
    truncated: int = 0
    doubtful: int = 0
    apostrophes: int = 0  # cells that get one
    first_error: str = ""
    first_doubt: str = ""
    nulls: Counter[str] = field(default_factory=Counter)
    remarks: Counter[str] = field(default_factory=Counter)

    def add(self, row: Row, result: Result, written: Row) -> None:
        self.rows += 1
        if self.format in ("csv", "tsv"):
            self.apostrophes += sum(map(needs_apostrophe, written.values()))
        if result.review:
            self.doubtful += 1
            self.first_doubt = self.first_doubt or f"row {self.rows}, {result.review[0]}"
        self.truncated += result.truncated
        self.remarks.update(result.remarks)
        if result.error is None:
            self.nulls.update(name for name in self.fields if result.values.get(name) is None)
        else:
            self.failed += 1
            self.first_error = self.first_error or f"row {self.rows}: {result.error}"
        if self.scorer:
            self.scorer.add(row, result)

    def lines(self) -> list[str]:
        return [*self._rows(), *self._tokens(), *self._student(), *self._quality(), *self._estimate()]

    def _rows(self) -> Iterator[str]:
        tally = self.tally
        line = f"Rows: {self.rows:,}; {tally.computed:,} computed"
        if tally.computed:
            line += f" in {duration(self.seconds)} ({3600 * tally.computed / self.seconds:,.0f} an hour)"
        yield line + _parts({"from an earlier run": tally.resumed, "equal to another": tally.repeated})
        if self.truncated:
            yield f"Cut at the token limit: {self.truncated:,}; they are marked, and --max-tokens raises it"
        if self.failed:
            yield f"Failed: {self.failed:,}; the first is {self.first_error}"
        if self.doubtful:
            yield f"To review: {self.doubtful:,}; the first is {self.first_doubt}"
        if self.remarks[NEEDS_ORDER]:
            yield self._advice_on_dates()
        if self.apostrophes:
            yield (
                f"Cells with an apostrophe before them, so that no spreadsheet runs them as formulas: "
                f"{self.apostrophes:,}; XLSX, JSON Lines and Parquet need none"
            )

    def _advice_on_dates(self) -> str:
        """No answer may depend on another row, so what the others show is only advice."""
        line = f"Rows with a date whose order is in doubt: {self.remarks[NEEDS_ORDER]:,}"
        shown = {order: count for order in _ORDERS if (count := self.remarks[SHOWS_ORDER.format(order)])}
        usual = max(shown, key=shown.__getitem__, default=None)
        if usual is None or shown[usual] < _CLEAR_MAJORITY * sum(shown.values()):
            mixed = "; other rows have dates in more than one order" * bool(shown)
            return f"{line}{mixed}; --date-order dmy, mdy or ymd settles them"
        rows = f"{shown[usual]:,} of the {sum(shown.values()):,} rows that show an order"
        return f"{line}; {rows} put {_ORDERS[usual]} first, so give --date-order {usual}"

    def _tokens(self) -> Iterator[str]:
        usage = self.tally.usage
        reused = {"from RAM": usage["ram"], "from disk": usage["disk"], "from past answers": usage["memo"]}
        if prompt := usage["read"] + sum(reused.values()):
            yield f"Prompt tokens: {prompt:,}; {usage['read']:,} computed{_parts(reused)}"
        if usage["answer"]:
            saved = {"drafted": usage["drafted"], "from past answers": usage["remembered"]}
            written = usage["answer"] - sum(saved.values())
            yield f"Answer tokens: {usage['answer']:,}; {written:,} written{_parts(saved)}"

    def _student(self) -> Iterator[str]:
        if not (tally := self.tally.distillation) or not self.rows:
            return
        line = f"Skipped the model: {tally.skipped / self.rows:.0%} ({tally.skipped:,} rows)"
        if tally.audited:
            counts = f"{tally.agreed:,} of {tally.audited:,}"
            line += f"; audited agreement {tally.agreed / tally.audited:.1%} ({counts})"
        yield line
        if tally.drifts:
            yield f"Times that the student stepped back, as the data had changed: {tally.drifts}"
        if not tally.speeds:
            return
        first, *rest = tally.speeds
        size = math.ceil(len(rest) / _SPEEDS_SHOWN) or 1
        later = [harmonic_mean(rest[start : start + size]) for start in range(0, len(rest), size)]
        yield "Rows a second, from first to last: " + ", ".join(f"{speed:.1f}" for speed in (first, *later))

    def _quality(self) -> Iterator[str]:
        if self.fields and (answered := self.rows - self.failed):
            yield "Null: " + ", ".join(f"{name} {self.nulls[name] / answered:.0%}" for name in self.fields)
        if self.scorer:
            yield from self.scorer.lines()
            if self.fields and not self.scorer.thresholds.has_probabilities:
                yield "With --probabilities, the summary also tells how many rows to review"

    def _estimate(self) -> Iterator[str]:
        if self.rows in (self.table_rows, self.failed):
            return
        if (each := self.tally.seconds_per_row(self.seconds)) is not None:
            whole = each * self.table_rows
            yield f"Estimate: all {self.table_rows:,} rows would take about {duration(whole)}"
        else:
            yield f"No estimate for all {self.table_rows:,} rows: these were known already; raise --limit"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _parts(counts: dict[str, int]) -> str:
    return "".join(f", {count:,} {what}" for what, count in counts.items() if count)
