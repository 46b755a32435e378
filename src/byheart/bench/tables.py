"""Receipts as Markdown tables, for the terminal and for the docs alike."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, median

from byheart.bench.comparison import Comparison, compare_jobs, compare_speeds
from byheart.bench.receipt import OURS, Receipt, Speed

_Row = dict[str, str]  # by column
_VERDICT = "Against the best peer"


def render(receipts: Sequence[Receipt]) -> str:
    """Each row comes from one receipt, so figures of different runs are never compared."""
    models = {receipt.model.name for receipt in receipts if receipt.model}
    parts = []
    for title, rows_of in _TABLES.items():
        rows: list[_Row] = []
        for receipt in receipts:
            named = {"Model": receipt.model.name} if receipt.model and len(models) > 1 else {}
            rows += [row for own in rows_of(receipt) if (row := named | own) not in rows]
        if rows:
            parts.append(f"### {title}\n\n{_markdown(rows)}\n")
    return "\n".join(parts)


def _speeds(receipt: Receipt) -> Iterator[_Row]:
    for comparison in compare_speeds(receipt):
        rates = {
            rival: _spread(comparison.tokens / seconds for seconds in turns.values())
            for rival, turns in comparison.seconds.items()
        }
        yield {"Measure": comparison.measure} | rates | _verdict(comparison)


def _steps(receipt: Receipt) -> Iterator[_Row]:
    costs: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for speed in receipt.speeds:
        if speed.engine == OURS and speed.kind == "step":
            costs[speed.depth][speed.width].append(1000 * speed.seconds)
    for depth, widths in costs.items():
        yield {"Depth": f"{depth:,}"} | {f"Width {width}": _spread(widths[width]) for width in sorted(widths)}


def _bandwidth(receipt: Receipt) -> Iterator[_Row]:
    ceilings = {limits.turn: limits.bytes_per_second for limits in receipt.limits}
    work = [(speed.depth, speed.bytes_read, speed) for speed in receipt.speeds]
    return _shares(work, ceilings, ("Depth", "Decode reads, GB/s", "Of the same turn's bandwidth"))


def _arithmetic(receipt: Receipt) -> Iterator[_Row]:
    ceilings = {limits.turn: limits.products_per_second for limits in receipt.limits}
    work = [(speed.width, speed.products, speed) for speed in receipt.speeds]
    return _shares(work, ceilings, ("Tokens", "Products, billion/s", "Of the same turn's ceiling"))


def _shares(
    work: Iterable[tuple[int, int | None, Speed]], ceilings: dict[int, float], columns: tuple[str, str, str]
) -> Iterator[_Row]:
    """`work` has each timing's row, and how much was done in that time. `ceilings` go by turn."""
    rates: dict[int, dict[int, float]] = defaultdict(dict)
    for row, amount, speed in work:
        if amount:
            rates[row][speed.turn] = amount / speed.seconds
    for row, turns in rates.items():
        billions = _spread(rate / 1e9 for rate in turns.values())
        shares = _spread((100 * rate / ceilings[turn] for turn, rate in turns.items()), "%")
        yield dict(zip(columns, (f"{row:,}", billions, shares), strict=True))


def _limits(receipt: Receipt) -> Iterator[_Row]:
    if receipt.limits:
        row = {
            "Memory reads, GB/s": _spread(limits.bytes_per_second / 1e9 for limits in receipt.limits),
            "Int8 products, billion/s": _spread(
                limits.products_per_second / 1e9 for limits in receipt.limits
            ),
        }
        shares = [100 * (1 - share.core_seconds / share.seconds) for share in receipt.python]
        yield row | ({"Python's share of a step": _spread(shares, "%")} if shares else {})


def _jobs(receipt: Receipt) -> Iterator[_Row]:
    for comparison, jobs in compare_jobs(receipt):
        row, accuracies = {"Job": comparison.measure}, {}
        for server, turns in comparison.seconds.items():
            row[server] = _spread(turns.values())
            if scores := [job.accuracy for job in jobs if job.server == server and job.accuracy is not None]:
                accuracies[server] = round(100 * fmean(scores))
                row[server] += f", {accuracies[server]}% right"
        row |= _verdict(comparison)
        if _VERDICT in row and accuracies.get(OURS, 0) < accuracies.get(comparison.best_peer or "", 0):
            row[_VERDICT] += ", LESS ACCURATE"
        yield row


def _recalls(receipt: Receipt) -> Iterator[_Row]:
    if receipt.recalls:
        found = {f"{each.kv_type} KV": f"{sum(each.found)} of {len(each.found)}" for each in receipt.recalls}
        yield {"Context": f"{receipt.recalls[0].tokens:,}"} | found


def _failures(receipt: Receipt) -> Iterator[_Row]:
    return ({"Failure": failure} for failure in receipt.failures)


def _programs(receipt: Receipt) -> Iterator[_Row]:
    for program in receipt.programs:
        if program.name != OURS:
            workloads = dict.fromkeys(job.workload for job in receipt.jobs if job.server == program.name)
            yield {
                "Peer": program.name,
                "For": ", ".join(workloads) if program.kind == "server" else "raw speed",
                "Version": program.version or "",
                "Command": program.command,
            }


def _conditions(receipt: Receipt) -> Iterator[_Row]:
    machine = receipt.machine
    settings = [f"{name}={value}" for name, value in receipt.settings.items() if name != "threads"]
    yield {
        "CPU": machine.cpu,
        "Threads": str(machine.threads),
        "Kernels": machine.kernels,
        "byheart": " ".join([receipt.byheart, *settings]),
        "Date": str(receipt.date),
    } | ({"File's SHA-256": receipt.model.sha256[:12]} if receipt.model else {})


_TABLES: dict[str, Callable[[Receipt], Iterator[_Row]]] = {
    "Whole jobs, in seconds from an empty cache": _jobs,
    "Raw speed, in tokens a second": _speeds,
    "The cost of a step, in milliseconds": _steps,
    "Prompts against the int8 ceiling": _arithmetic,
    "Decode against the memory's bandwidth": _bandwidth,
    "The machine's ceilings": _limits,
    "Needles recalled": _recalls,
    "Failures": _failures,
    "Peers": _programs,
    "Conditions": _conditions,
}


def _verdict(comparison: Comparison) -> _Row:
    if not (speedups := comparison.speedups):
        return {}
    return {_VERDICT: _spread(speedups, "x") + (", SLOWER" if median(speedups) < 1 else "")}


def _spread(figures: Iterable[float], unit: str = "") -> str:
    """The median to three digits, and the range where the turns differ."""
    values = sorted(figures)
    middle = median(values)
    places = max(0, 2 - math.floor(math.log10(middle))) if middle > 0 else 0
    text, least, most = (f"{value:.{places}f}" for value in (middle, values[0], values[-1]))
    return f"{text}{unit}" if least == most else f"{text}{unit} ({least}-{most})"


def _markdown(rows: list[_Row]) -> str:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = sorted(names, key=lambda name: (name != "Model", name == _VERDICT))
    lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
    # A server's error or a file's name must not end a cell or become markup.
    lines = [[re.sub(r"[\\|<\[*`]", r"\\\g<0>", " ".join(cell.split())) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
