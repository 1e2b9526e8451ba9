"""Running sides in turn until their comparison is sure enough, or their time is up."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from . import estimate
from .bench import Bench, Figures, Lineup
from .estimate import Estimate, medians
from .results import Part, Result, Row, Side, Table

MOST_ROUNDS = 40
LEEWAY = [1.25, 1.1, 1]
"""How far a build of Redis may be behind the best, after each of the first rounds, and still be run again."""
FULL_CORE = 0.85


@dataclass
class Rules:
    least_rounds: int
    precision: float
    redises: list[tuple[str, ...]]
    """The commands that may stand for Redis."""
    against: Lineup | None
    """What takes the place of every peer."""


@dataclass(frozen=True)
class Entrant:
    side: Side
    lineup: Lineup


@dataclass
class Comparison:
    ours: Figures
    theirs: Figures
    estimate: Estimate
    redis: tuple[str, ...] | None
    by_cpu: Estimate | None
    """Operations for each second of the server's CPU, where the load generator was the limit."""


def grouped(results: Iterable[Result]) -> list[list[Result]]:
    """Those that share a side are measured together."""
    groups: list[list[Result]] = []
    for result in results:
        sharing = [group for group in groups if any(set(result.sides) & set(other.sides) for other in group)]
        groups = [group for group in groups if group not in sharing]
        groups.append([*(other for group in sharing for other in group), result])
    return groups


class Contest:
    def __init__(self, bench: Bench, rules: Rules, results: list[Result]) -> None:
        self.bench, self.rules, self.usual = bench, rules, bench.lineup
        self.tables = [result for result in results if isinstance(result, Table)]
        self.rivals = {row: [self._rival(row)] for row in results if isinstance(row, Row)}
        self.runs: dict[Entrant, list[Figures]] = {}
        self.on_redis: set[Side] = set()
        self.rounds = 0

    def run(self, seconds: float) -> None:
        """Forwards and backwards by turns, so that no side always inherits another's memory. One round always runs."""
        deadline = time.monotonic() + seconds
        with self.bench.sharing():
            while True:
                took = {}
                while waiting := [entrant for entrant in self._entrants() if entrant not in took]:
                    entrant = waiting[-(self.rounds % 2)]
                    took[entrant] = self._run_once(entrant)
                self.rounds += 1
                self._drop_the_slower()
                if self._is_settled() or time.monotonic() + sum(map(took.__getitem__, self._entrants())) > deadline:
                    return

    def comparison(self, row: Row) -> Comparison:
        rival = min(self.rivals[row], key=lambda rival: self._cost(row, rival))
        both = [self._figures(row.parts[0], Entrant(row.sides[0], self.usual)), self._figures(self._part(row), rival)]
        values = [[figures[row.by] for figures in runs] for runs in both]
        # These means, unlike medians, agree with the estimate that is shown beside them.
        mean = statistics.fmean if row.difference else statistics.geometric_mean
        ours, theirs = (medians(runs) | {row.by: mean(each)} for runs, each in zip(both, values, strict=True))
        by_cpu = None
        if row.by == "rate" and "cpu" in ours and "cpu" in theirs and any(map(_is_held_back, (ours, theirs))):
            by_cpu = estimate.ratio(*([1 / figures["cpu"] for figures in runs] for runs in both))
        compare = estimate.difference if row.difference else estimate.ratio
        redis = rival.lineup.redis if rival.side in self.on_redis else None
        return Comparison(ours, theirs, compare(*values), redis, by_cpu)

    def medians(self, table: Table, lineup: Lineup) -> list[Figures]:
        return [medians(self.runs[Entrant(side, lineup)]) for side in table.sides]

    def _part(self, row: Row) -> Part:
        return row.parts[0 if self.rules.against else 1]

    def _rival(self, row: Row) -> Entrant:
        return Entrant(self._part(row).side, self.rules.against or self.usual)

    def _entrants(self) -> list[Entrant]:
        entrants = [
            each for row, rivals in self.rivals.items() for each in (Entrant(row.sides[0], self.usual), *rivals)
        ]
        lineups = [self.usual, self.rules.against or self.usual]
        entrants += [Entrant(side, lineup) for table in self.tables for side in table.sides for lineup in lineups]
        return list(dict.fromkeys(entrants))

    def _run_once(self, entrant: Entrant) -> float:
        """Gives the seconds that it would take again. A side that turns out to start Redis is entered on each build."""
        bench = self.bench
        began, bench.lineup, bench.started_redis = time.monotonic() - bench.seconds_shared, entrant.lineup, False
        try:
            self.runs.setdefault(entrant, []).append(entrant.side())
        finally:
            bench.lineup = self.usual
        if bench.started_redis and entrant.side not in self.on_redis and not self.rules.against:
            self.on_redis.add(entrant.side)
            builds = [Entrant(entrant.side, replace(self.usual, redis=redis)) for redis in self.rules.redises]
            self.rivals |= {row: builds for row, rivals in self.rivals.items() if entrant in rivals}
        return time.monotonic() - bench.seconds_shared - began

    def _figures(self, part: Part, entrant: Entrant) -> list[Figures]:
        return [part.of(figures) for figures in self.runs[entrant]]

    def _cost(self, row: Row, rival: Entrant) -> float:
        mean = statistics.fmean(figures[row.by] for figures in self._figures(self._part(row), rival))
        return 1 / mean if row.by == "rate" else mean

    def _drop_the_slower(self) -> None:
        leeway = LEEWAY[min(self.rounds, len(LEEWAY)) - 1]
        for row, rivals in self.rivals.items():
            best = min(self._cost(row, rival) for rival in rivals)
            self.rivals[row] = [rival for rival in rivals if self._cost(row, rival) <= best * leeway]

    def _is_settled(self) -> bool:
        comparisons = map(self.comparison, self.rivals)
        narrow = all((each.by_cpu or each.estimate).doubt <= self.rules.precision for each in comparisons)
        return self.rounds >= MOST_ROUNDS or (self.rounds >= self.rules.least_rounds and narrow)


def _is_held_back(figures: Figures) -> bool:
    """Whether the load generator, which has one thread, filled its core and was busier than the server."""
    generator = figures.get("generator", 0)
    return generator * figures["rate"] / 1e6 >= FULL_CORE and generator > figures["cpu"]
