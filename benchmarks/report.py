"""Render the tables and the plot of docs/performance.md from the receipts in benchmarks/receipts/bench/.

python -m benchmarks.report
"""

from collections import defaultdict
from pathlib import Path

from benchmarks.plot import plot
from byheart.bench.comparison import Comparison, compare_jobs, compare_speeds
from byheart.bench.receipt import read_receipt
from byheart.bench.tables import render

ROOT = Path(__file__).parent.parent
START = "<!-- Rendered from the receipts by `python -m benchmarks.report`. -->\n"
END = "<!-- End of what is rendered. -->\n"


def rendered(root: Path) -> dict[Path, str]:
    """What each file should hold."""
    page, picture = root / "docs/performance.md", root / "docs/performance.svg"
    receipts = [read_receipt(path) for path in sorted(root.glob("benchmarks/receipts/bench/*.json"))]
    groups: dict[str, list[Comparison]] = defaultdict(list)
    for receipt in receipts:
        for comparison in [*(each for each, _ in compare_jobs(receipt)), *compare_speeds(receipt)]:
            if comparison.speedups:
                groups[receipt.model.name].append(comparison)

    # The peers' command lines are long, and a reader who wants them finds them in the receipts.
    files, body = {}, render([receipt.model_copy(update={"programs": []}) for receipt in receipts])
    if groups:
        files[picture] = plot(groups)
        body = f"![byheart's speed over the best peer's at each measure]({picture.name})\n\n{body}"
    before, rest = page.read_text().split(START)
    _, after = rest.split(END)
    return files | {page: f"{before}{START}\n{body}\n{END}{after}"}


if __name__ == "__main__":
    for path, content in rendered(ROOT).items():
        path.write_text(content)
