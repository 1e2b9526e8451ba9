"""Results as Markdown."""

import re
from collections.abc import Sequence
from pathlib import Path

from .bench import Figures, version
from .contest import Comparison
from .estimate import Estimate
from .results import Cells, Result, Row

UNITS = {"rate": "/s", "p50": " µs", "p99": " µs", "cpu": " µs CPU", "seconds": " s", "megabytes": " MB"}
ASIDES = {"p99": "p99", "longest": "longest", "cpu": "CPU", "client": "client's CPU"}
HEADER = ["Work", "Beside", "tupled", "The other", "Ratio", "Goal"]

Measured = dict[Result, Cells]
"""The lines of each table, and the one line of each row."""


def number(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def cells(row: Row, comparison: Comparison) -> list[str]:
    outcome = _estimate(row, comparison.estimate)
    if comparison.by_cpu:
        outcome += f"; the generator was the limit, and by CPU {_estimate(row, comparison.by_cpu)}"
    theirs = _side(row, comparison.theirs, *([version(comparison.redis)] if comparison.redis else []))
    verdict = _verdict(row, comparison.by_cpu or comparison.estimate)
    return [row.work, row.beside, _side(row, comparison.ours), theirs, outcome, verdict]


def _side(row: Row, figures: Figures, *notes: str) -> str:
    shown = [name for name in ASIDES if name in figures and name != row.by]
    asides = ", ".join([*notes, *(f"{ASIDES[name]} {number(figures[name])} µs" for name in shown)])
    return number(figures[row.by]) + UNITS.get(row.by, "") + (asides and f" ({asides})")


def _estimate(row: Row, estimate: Estimate) -> str:
    value = f"**{estimate.value:+.2f}{UNITS[row.by]}**" if row.difference else f"**{estimate.value:.2f}**"
    if estimate.runs == 1:
        return f"{value} (1 run)"
    return f"{value} ({estimate.low:.2f} to {estimate.high:.2f}, {estimate.runs} runs)"


def _verdict(row: Row, estimate: Estimate) -> str:
    def holds(value: float) -> bool:
        return (row.at_least is None or value >= row.at_least) and (row.at_most is None or value <= row.at_most)

    goal = f"≥ {row.at_least:g}" if row.at_least else f"≤ {row.at_most:g}" if row.at_most else ""
    missed = "" if holds(estimate.value) else ", **missed**"
    return goal + missed + ("" if holds(estimate.low) == holds(estimate.high) else ", undecided")


def table(title: str, header: Sequence[str], lines: Cells) -> str:
    """Numbers are rounded. Cells beyond the header's are left out."""
    texts = [[cell if isinstance(cell, str) else number(cell) for cell in line[: len(header)]] for line in lines]
    body = "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *texts])
    return f"{title}\n\n{body}" if title else body


def render(results: Sequence[Result], measured: Measured, *, goals: bool) -> str:
    rows = [line for row in results if isinstance(row, Row) for line in measured.get(row, [])]
    blocks: list[tuple[str, list[str], Cells]] = [("", HEADER, rows)]
    blocks += [(each.title, each.header, measured.get(each, [])) for each in results if not isinstance(each, Row)]
    return "\n".join(
        table(title, [name for name in header if goals or name != "Goal"], lines)
        for title, header, lines in blocks
        if lines
    )


def publish(page: Path, suite: str, results: Sequence[Result], measured: Measured) -> None:
    """Rewrites what stands between the suite's two marks. What was not measured keeps the figures that it has there."""
    text = page.read_text()
    marked = re.search(f"<!-- {suite} -->\n(.*?)<!-- end -->", text, re.DOTALL)
    if not marked:
        raise RuntimeError(f"{page} has no <!-- {suite} --> and <!-- end --> to write between")
    earlier: Measured = {result: _published(result, marked[1]) for result in results}
    page.write_text(text[: marked.start(1)] + render(results, earlier | measured, goals=False) + text[marked.end(1) :])


def _published(result: Result, text: str) -> Cells:
    if isinstance(result, Row):
        lines = [line for line in text.splitlines() if line.startswith(f"| {result.work} | {result.beside} |")]
    else:
        lines = text.partition(f"{result.title}\n\n")[2].partition("\n\n")[0].splitlines()[2:]
    return [line[2:-2].split(" | ") for line in lines]
