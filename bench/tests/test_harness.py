"""The harness's own judgement, on sides whose figures are made up."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import estimate
from harness.bench import Bench, Figures, Lineup
from harness.contest import MOST_ROUNDS, Contest, Rules, grouped
from harness.report import publish
from harness.results import Part, Row, Side, Table, parts

BUILDS: list[tuple[str, ...]] = [("redis-server",), ("second",), ("third",)]


def rates(*values: float, **others: float) -> Side:
    turns = itertools.cycle(values)
    return lambda: {"rate": next(turns), **others}


@pytest.fixture
def bench() -> Bench:
    return Bench(Path("new"), Path(), Path(), quick=True)


def run(bench: Bench, *rows: Row, seconds: float = math.inf, against: Lineup | None = None) -> Contest:
    contest = Contest(bench, Rules(3, 0.05, BUILDS, against), list(rows))
    contest.run(seconds)
    return contest


def test_the_interval_is_students_on_the_logarithms_of_paired_ratios() -> None:
    found = estimate.ratio([10, 40, 400], [10, 20, 100])
    assert [round(each, 2) for each in (found.low, found.value, found.high)] == [0.36, 2, 11.18]


def test_runs_repeat_until_the_interval_is_narrow_or_time_is_up(bench: Bench) -> None:
    def rounds(ours: Side, seconds: float = math.inf) -> int:
        return run(bench, Row("", "", ours, rates(100)), seconds=seconds).rounds

    assert rounds(rates(100)) == 3
    assert rounds(rates(100, 115)) in range(8, 16)
    assert rounds(rates(100, 900)) == MOST_ROUNDS
    assert rounds(rates(100, 900), seconds=0) == 1


def test_sides_take_turns_to_go_first_and_share_one_set_up(bench: Bench) -> None:
    story: list[str] = []

    @contextmanager
    def set_up(_: Bench) -> Iterator[None]:
        story.append("(")
        yield
        story.append(")")

    def side(name: str) -> Figures:
        bench.shared(set_up)
        story.append(name)
        return {"rate": 1}

    run(bench, Row("", "", lambda: side("a"), lambda: side("b")))
    assert "".join(story) == "(abbaab)"


def test_each_row_is_beside_the_build_of_redis_that_is_fastest_at_it(bench: Bench) -> None:
    def redis() -> Figures:
        bench.started_redis = True
        place = BUILDS.index(bench.lineup.redis)
        return parts(push={"rate": [10, 50, 20][place]}, pop={"rate": [10, 20, 25][place]})

    ours = rates(100)
    rows = [Row(name, "", ours, Part(redis, name)) for name in ("push", "pop")]
    assert grouped(rows) == [rows]
    found = map(run(bench, *rows).comparison, rows)
    assert [(each.redis, round(each.estimate.value)) for each in found] == [(BUILDS[1], 2), (BUILDS[2], 4)]


def test_another_tupled_takes_the_place_of_the_peer(bench: Bench) -> None:
    row = Row("", "", lambda: {"rate": 10 if bench.lineup.tupled == Path("old") else 30}, rates())
    assert run(bench, row, against=Lineup(Path("old"))).comparison(row).estimate.value == pytest.approx(3)


def test_cpu_decides_only_where_the_generator_was_the_limit(bench: Bench) -> None:
    def by_cpu(generator: float) -> float | None:
        row = Row("", "", rates(1e6, cpu=0.4, generator=generator), rates(1e6, cpu=0.8, generator=generator))
        found = run(bench, row).comparison(row).by_cpu
        return round(found.value, 2) if found else None

    assert [by_cpu(0.6), by_cpu(0.95)] == [None, 2]


def test_publishing_some_rows_keeps_the_others_and_shows_no_goals(tmp_path: Path) -> None:
    first, second = (Row(name, "peer", rates(), rates()) for name in ("first", "second"))
    table = Table("Sizes:", ["Bytes", "Goal"], [], lambda _: [])
    page, results = tmp_path / "page.md", (first, second, table)
    page.write_text("Above\n<!-- suite -->\n<!-- end -->\nBelow\n")
    publish(page, "suite", results, {second: [["second", "peer", 1, 2, 3, "≥ 9"]], table: [[7, "≤ 9"]]})
    publish(page, "suite", results, {first: [["first", "peer", 4, 5, 6, "≥ 9"]]})
    lines = [line for line in page.read_text().splitlines() if line and not line.startswith(("| ---", "<!--"))]
    rows = ["| first | peer | 4 | 5 | 6 |", "| second | peer | 1 | 2 | 3 |"]
    header = "| Work | Beside | tupled | The other | Ratio |"
    assert lines == ["Above", header, *rows, "Sizes:", "| Bytes |", "| 7 |", "Below"]
