"""What a suite asks to have measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .bench import Figures

Side = Callable[[], Figures]
"""One run of one piece of work. Rows and tables that are given the same object share its runs."""

Cells = Sequence[Sequence[str | float]]


@dataclass(frozen=True)
class Part:
    """One of the things that a side measures in a run, by the name that it gave to `parts`."""

    side: Side
    name: str = ""

    def of(self, figures: Figures) -> Figures:
        prefix = self.name and f"{self.name}: "
        return {name.removeprefix(prefix): value for name, value in figures.items() if name.startswith(prefix)}


def parts(**named: Figures) -> Figures:
    return {f"{part}: {name}": value for part, figures in named.items() for name, value in figures.items()}


@dataclass(eq=False)
class Row:
    """tupled beside a peer on the figure named `by`, with a bound on their ratio, or else on their `difference`."""

    work: str
    beside: str
    ours: Side | Part
    theirs: Side | Part
    by: str = "rate"
    at_least: float | None = None
    at_most: float | None = None
    difference: bool = False

    @property
    def title(self) -> str:
        return f"{self.work}, beside {self.beside}"

    @property
    def parts(self) -> list[Part]:
        return [side if isinstance(side, Part) else Part(side) for side in (self.ours, self.theirs)]

    @property
    def sides(self) -> Sequence[Side]:
        return [part.side for part in self.parts]


@dataclass(eq=False)
class Table:
    """Figures with no peer. `cells` is given each side's medians. A column headed Goal is shown but not published."""

    title: str
    header: list[str]
    sides: Sequence[Side]
    cells: Callable[[list[Figures]], Cells]


Result = Row | Table
