"""Results as Markdown."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .bench import Figures

UNITS = {"rate": "/s", "p50": " µs", "p99": " µs", "cpu": " µs CPU", "seconds": " s", "megabytes": " MB"}


@dataclass
class Row:
    """tupled beside a peer on the figure named `by`, with a bound on their ratio."""

    work: str
    beside: str
    ours: Figures
    theirs: Figures
    by: str = "rate"
    at_least: float | None = None
    at_most: float | None = None

    def cells(self) -> list[str]:
        ratio = self.ours[self.by] / self.theirs[self.by]
        holds = (self.at_least is None or ratio >= self.at_least) and (self.at_most is None or ratio <= self.at_most)
        goal = f"≥ {self.at_least:g}" if self.at_least else f"≤ {self.at_most:g}" if self.at_most else ""
        verdict = goal if holds else f"{goal}, **missed**"
        return [self.work, self.beside, self._side(self.ours), self._side(self.theirs), f"**{ratio:.2f}**", verdict]

    def _side(self, figures: Figures) -> str:
        shown = [name for name in ("p99", "longest", "cpu") if name in figures and name != self.by]
        others = [f"{name} {number(figures[name])} µs" for name in shown]
        main = number(figures[self.by]) + UNITS.get(self.by, "")
        return f"{main} ({', '.join(others).replace('cpu', 'CPU')})" if others else main


@dataclass
class Table:
    """Figures with no peer. Numbers are rounded when shown."""

    title: str
    header: list[str]
    rows: list[list[str | float]]


Result = Row | Table


def number(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def render(results: Iterable[Result]) -> str:
    rows, tables = [], []
    for result in results:
        if isinstance(result, Row):
            rows.append(result.cells())
            print(" | ".join(rows[-1]), file=sys.stderr, flush=True)
        else:
            cells = [[cell if isinstance(cell, str) else number(cell) for cell in row] for row in result.rows]
            tables.append(f"{result.title}\n\n{_markdown(result.header, cells)}")
    header = ["Work", "Beside", "tupled", "The other", "Ratio", "Goal"]
    return "\n".join([_markdown(header, rows), *tables] if rows else tables)


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def publish(page: Path, suite: str, text: str) -> None:
    """Replaces what stands between the suite's two marks."""
    marked = re.compile(f"(<!-- {suite} -->\n).*?(<!-- end -->)", re.DOTALL)
    updated, found = marked.subn(lambda marks: marks[1] + text + marks[2], page.read_text())
    if not found:
        raise RuntimeError(f"{page} has no <!-- {suite} --> and <!-- end --> to write between")
    page.write_text(updated)
