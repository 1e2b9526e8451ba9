"""Measures the chosen rows of the suites, and prints their tables."""

import argparse
import importlib
import math
import os
import re
import resource
import shutil
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

from .bench import Bench, Lineup, version
from .contest import Contest, Rules, grouped
from .report import Measured, cells, publish, render
from .results import Result, Row

ROOT = Path(__file__).parents[2]
SUITES = sorted(path.stem for path in (ROOT / "bench/suites").glob("[a-z]*.py"))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description="Measure tupled beside its peers, on loopback.")
    add = parser.add_argument
    wanted = f"a regular expression that is searched for in the titles that --list shows, or any of {', '.join(SUITES)}"
    add("rows", nargs="*", metavar="ROWS", help=f"{wanted}; all unless given")
    add("--skip", action="append", default=[], metavar="ROWS", help="leave these out; may be repeated")
    add("--list", action="store_true", help="show the titles of the chosen rows, and measure nothing")
    add("--minutes", type=float, default=60, help="time to share out among the rows, each of which runs at least once")
    add(
        "--precision", type=float, default=5, metavar="PERCENT", help="stop once a 95%% interval is this near its ratio"
    )
    add("--runs", type=int, default=3, help="the fewest runs of each side, if there is time")
    add("--against", type=Path, metavar="TUPLED", help="put this other tupled program in the place of every peer")
    largest = "the largest space; 10,000,000 takes over 3 GB"
    add("--most-entries", type=int, default=Bench.most_entries, metavar="N", help=largest)
    add("--quick", action="store_true", help="tiny sizes on a debug build, to check the harness")
    add("--write", action="store_true", help="also put the figures and plots into docs/performance.md")
    add("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.quick and arguments.write:
        parser.error("the figures of a quick run mean nothing, so they cannot be written")
    if arguments.against and arguments.write:
        parser.error("the page shows tupled beside its peers, so figures from --against cannot be written")
    if arguments.against and not shutil.which(arguments.against.resolve()):
        parser.error(f"{arguments.against} is not a program")
    for pattern in arguments.rows + arguments.skip:
        try:
            re.compile(pattern)
        except re.error as fault:
            parser.error(f"{pattern} is not a regular expression: {fault}")
    return arguments


def choose(suites: dict[str, list[Result]], patterns: list[str]) -> set[Result]:
    titles = {each: f"{name}: {each.title}" for name, results in suites.items() for each in results}
    chosen: set[Result] = set()
    for pattern in patterns:
        found = suites.get(pattern) or [each for each, title in titles.items() if re.search(pattern, title, re.I)]
        if not found:
            sys.exit(f"No suite or row matches {pattern}. `bench/run --list` shows them all.")
        chosen.update(found)
    return chosen


def rules_for(arguments: argparse.Namespace, usual: Lineup) -> Rules:
    against = arguments.against and replace(usual, tupled=arguments.against.resolve())
    if arguments.quick:
        return Rules(1, math.inf, [usual.redis], against)
    redises = [usual.redis]
    if shutil.which("valkey-server"):
        redises.append(("valkey-server",))
        # Its threads for input and output spin, so they only help where they leave cores for everything else.
        if (os.cpu_count() or 1) >= 4:
            redises.append(("valkey-server", "--io-threads", "2"))
    else:
        print("valkey-server is not on PATH, so Redis is the only peer of its kind.", file=sys.stderr)
    return Rules(arguments.runs, arguments.precision / 100, redises, against)


def measure(bench: Bench, rules: Rules, group: list[Result], seconds: float) -> Measured:
    began, contest = time.monotonic(), Contest(bench, rules, group)
    contest.run(seconds)
    other = rules.against and version((str(rules.against.tupled),))
    measured: Measured = {}
    for result in group:
        if isinstance(result, Row):
            row = replace(result, beside=other, at_least=None, at_most=None) if other else result
            measured[result] = [cells(row, contest.comparison(result))]
        else:
            lines = list(result.cells(contest.medians(result, bench.lineup)))
            if rules.against:
                theirs = result.cells(contest.medians(result, rules.against))
                lines += [[f"{first} ({other})", *rest] for first, *rest in theirs]
            measured[result] = lines
    took = f"{contest.rounds} rounds in {time.monotonic() - began:.0f} s"
    print(f"{render(group, measured, goals=True)}{took}\n", file=sys.stderr, flush=True)
    return measured


def run(bench: Bench, arguments: argparse.Namespace) -> None:
    suites = {name: list(importlib.import_module(f"suites.{name}").run(bench)) for name in SUITES}
    chosen = choose(suites, arguments.rows or SUITES) - choose(suites, arguments.skip)
    if arguments.list:
        print("\n".join(f"{name}: {each.title}" for name in suites for each in suites[name] if each in chosen))
        return

    rules, deadline = rules_for(arguments, bench.lineup), time.monotonic() + arguments.minutes * 60
    groups = [(name, group) for name in suites for group in grouped(each for each in suites[name] if each in chosen)]
    measured: Measured = {}
    failed: list[str] = []
    for number, (name, group) in enumerate(groups):
        try:
            measured |= measure(bench, rules, group, (deadline - time.monotonic()) / (len(groups) - number))
            if arguments.write:
                publish(ROOT / "docs/performance.md", name, suites[name], measured)
        except Exception:
            # The other rows are still worth their time.
            traceback.print_exc()
            failed += [result.title for result in group]
    for name, results in suites.items():
        if text := render(results, measured, goals=True):
            print(f"## {name}\n\n{text}")
    if failed:
        sys.exit("\n".join(["These failed:", *failed]))


def main() -> None:
    arguments = parse()
    if arguments.quick and not arguments.list:
        print("A quick run checks the harness and the counts. Its figures and verdicts mean nothing.\n")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="tupled-bench-", dir="/var/tmp") as scratch:
        Path(scratch).chmod(0o755)
        plots = ROOT / "docs/images" if arguments.write else Path(scratch)
        run(
            Bench(arguments.programs.resolve(), Path(scratch), plots, arguments.quick, arguments.most_entries),
            arguments,
        )


main()
