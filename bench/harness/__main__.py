"""Runs the suites in turn, and prints their tables."""

import argparse
import importlib
import resource
import tempfile
from pathlib import Path

from .bench import Bench
from .report import publish, render

ROOT = Path(__file__).parents[2]
SUITES = sorted(path.stem for path in (ROOT / "bench/suites").glob("[a-z]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description="Measure tupled beside its peers, on loopback.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all unless given")
    parser.add_argument("--runs", type=int, default=3, help="runs of each side, of which the median is shown")
    parser.add_argument(
        "--most-entries",
        type=int,
        default=Bench.most_entries,
        metavar="N",
        help="the largest space; 10,000,000 takes over 3 GB",
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes on a debug build, to check the harness")
    parser.add_argument("--write", action="store_true", help="also put the tables and plots into docs/performance.md")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}")
    if arguments.quick and arguments.write:
        parser.error("the figures of a quick run mean nothing, so they cannot be written")

    if arguments.quick:
        print("A quick run checks the harness and the counts. Its figures and verdicts mean nothing.\n")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="tupled-bench-", dir="/var/tmp") as scratch:
        Path(scratch).chmod(0o755)
        plots = ROOT / "docs/images" if arguments.write else Path(scratch)
        runs = 1 if arguments.quick else arguments.runs
        bench = Bench(arguments.programs.resolve(), Path(scratch), plots, runs, arguments.quick, arguments.most_entries)
        for name in arguments.suites or SUITES:
            text = render(importlib.import_module(f"suites.{name}").run(bench))
            print(f"## {name}\n\n{text}", flush=True)
            if arguments.write:
                publish(ROOT / "docs/performance.md", name, text)


main()
