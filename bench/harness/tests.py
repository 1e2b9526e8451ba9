"""The harness's own judgement, on sides whose figures are made up."""

import itertools
import math
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import estimate
from .bench import Bench, Figures, Lineup
from .contest import MOST_ROUNDS, Contest, Rules, grouped
from .report import publish
from .results import Part, Row, Side, Table, parts

BUILDS: list[tuple[str, ...]] = [("redis-server",), ("second",), ("third",)]


def rates(*values: float, **others: float) -> Side:
    turns = itertools.cycle(values)
    return lambda: {"rate": next(turns), **others}


class Judgement(unittest.TestCase):
    def setUp(self) -> None:
        self.bench = Bench(Path("new"), Path(), Path(), quick=True)

    def contest(self, *rows: Row, seconds: float = math.inf, against: Lineup | None = None) -> Contest:
        contest = Contest(self.bench, Rules(3, 0.05, BUILDS, against), list(rows))
        contest.run(seconds)
        return contest

    def test_the_interval_is_students_on_the_logarithms_of_paired_ratios(self) -> None:
        found = estimate.ratio([10, 40, 400], [10, 20, 100])
        self.assertEqual([round(each, 2) for each in (found.low, found.value, found.high)], [0.36, 2, 11.18])

    def test_runs_repeat_until_the_interval_is_narrow_or_time_is_up(self) -> None:
        def rounds(ours: Side, seconds: float = math.inf) -> int:
            return self.contest(Row("", "", ours, rates(100)), seconds=seconds).rounds

        self.assertEqual(rounds(rates(100)), 3)
        self.assertIn(rounds(rates(100, 115)), range(8, 16))
        self.assertEqual(rounds(rates(100, 900)), MOST_ROUNDS)
        self.assertEqual(rounds(rates(100, 900), seconds=0), 1)

    def test_sides_take_turns_to_go_first_and_share_one_set_up(self) -> None:
        story: list[str] = []

        @contextmanager
        def set_up(_: Bench) -> Iterator[None]:
            story.append("(")
            yield
            story.append(")")

        def side(name: str) -> Figures:
            self.bench.shared(set_up)
            story.append(name)
            return {"rate": 1}

        self.contest(Row("", "", lambda: side("a"), lambda: side("b")))
        self.assertEqual("".join(story), "(abbaab)")

    def test_each_row_is_beside_the_build_of_redis_that_is_fastest_at_it(self) -> None:
        def redis() -> Figures:
            self.bench.started_redis = True
            place = BUILDS.index(self.bench.lineup.redis)
            return parts(push={"rate": [10, 50, 20][place]}, pop={"rate": [10, 20, 25][place]})

        ours = rates(100)
        rows = [Row(name, "", ours, Part(redis, name)) for name in ("push", "pop")]
        self.assertEqual(grouped(rows), [rows])
        found = map(self.contest(*rows).comparison, rows)
        self.assertEqual([(each.redis, round(each.estimate.value)) for each in found], [(BUILDS[1], 2), (BUILDS[2], 4)])

    def test_another_tupled_takes_the_place_of_the_peer(self) -> None:
        row = Row("", "", lambda: {"rate": 10 if self.bench.lineup.tupled == Path("old") else 30}, rates())
        self.assertAlmostEqual(self.contest(row, against=Lineup(Path("old"))).comparison(row).estimate.value, 3)

    def test_cpu_decides_only_where_the_generator_was_the_limit(self) -> None:
        def by_cpu(generator: float) -> float | None:
            row = Row("", "", rates(1e6, cpu=0.4, generator=generator), rates(1e6, cpu=0.8, generator=generator))
            found = self.contest(row).comparison(row).by_cpu
            return found and round(found.value, 2)

        self.assertEqual([by_cpu(0.6), by_cpu(0.95)], [None, 2])

    def test_publishing_some_rows_keeps_the_others_and_shows_no_goals(self) -> None:
        first, second = (Row(name, "peer", rates(), rates()) for name in ("first", "second"))
        table = Table("Sizes:", ["Bytes", "Goal"], [], lambda _: [])
        with tempfile.TemporaryDirectory() as folder:
            page, results = Path(folder, "page.md"), (first, second, table)
            page.write_text("Above\n<!-- suite -->\n<!-- end -->\nBelow\n")
            publish(page, "suite", results, {second: [["second", "peer", 1, 2, 3, "≥ 9"]], table: [[7, "≤ 9"]]})
            publish(page, "suite", results, {first: [["first", "peer", 4, 5, 6, "≥ 9"]]})
            lines = [line for line in page.read_text().splitlines() if line and not line.startswith(("| ---", "<!--"))]
        rows = ["| first | peer | 4 | 5 | 6 |", "| second | peer | 1 | 2 | 3 |"]
        header = "| Work | Beside | tupled | The other | Ratio |"
        self.assertEqual(lines, ["Above", header, *rows, "Sizes:", "| Bytes |", "| 7 |", "Below"])
