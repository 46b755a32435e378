"""Render the tables of docs/performance.md and the docs' plots from the receipts in benchmarks/receipts/.

python -m benchmarks.report
"""

import json
from collections import defaultdict
from pathlib import Path

from pydantic import ValidationError

from benchmarks.plot import learning_curve, plot
from byheart.bench.comparison import Comparison, compare_jobs, compare_speeds
from byheart.bench.receipt import Receipt
from byheart.bench.tables import render
from byheart.errors import SettingsError

ROOT = Path(__file__).parent.parent
START = "<!-- Rendered from the receipts by `python -m benchmarks.report`. -->\n"
END = "<!-- End of what is rendered. -->\n"


def read_receipt(path: Path) -> Receipt:
    try:
        return Receipt.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not a receipt: it is not UTF-8 text") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the file"
        raise SettingsError(f"{path} is not a receipt of format 1: {place}: {fault['msg']}") from None


def rendered(root: Path) -> dict[Path, str]:
    """What each file should hold. A folder within bench/ is another CPU's, and has a page of its own."""
    bench = root / "benchmarks/receipts/bench"
    files = page_of(bench, root / "docs/performance.md")
    for folder in sorted(filter(Path.is_dir, bench.iterdir())):
        files |= page_of(folder, root / f"docs/performance/{folder.name}.md")
    return files


def page_of(folder: Path, page: Path) -> dict[Path, str]:
    picture = page.with_suffix(".svg")
    receipts = [read_receipt(path) for path in sorted(folder.glob("*.json"))]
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


def curve(root: Path) -> dict[Path, str]:
    results = json.loads((root / "benchmarks/receipts/labels-curve.json").read_bytes())["results"]
    points = [point for point in results if point["method"] == "combined"]
    return {root / "docs/learning.svg": learning_curve(points)}


if __name__ == "__main__":
    for path, content in (rendered(ROOT) | curve(ROOT)).items():
        path.write_text(content)
