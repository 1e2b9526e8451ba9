"""Tries the limits, the jobs, the stalls and the peaks of memory, and prints a line for each."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from subprocess import TimeoutExpired

from harness import Bench

from checks.setting import setting

from . import broker, flows, replicas
from .bounds import Bound, bounds
from .edges import MIB, edges
from .growth import Job, jobs
from .peaks import PEAKS, Peak
from .stalls import MOST_MILLISECONDS, STALLS, Stall, longest_wait
from .subject import Unmet, require, subject

MOST_GROWTH = 25
"""For ten times the job. Caches and trees make linear work a little worse than 10, and quadratic work nears 100."""

LEAST_SECONDS, LEAST_MEGABYTES = 0.005, 10
"""Below these, a ratio shows only noise and the allocator's steps."""


def try_limit(bench: Bench, bound: Bound) -> str:
    with subject(bench, bound.flags, bound.durable, bound.clustered) as tried:
        bound.check(tried)
        return f"{tried.seconds():.2f} s of CPU, {tried.peak_megabytes():.0f} MB at most"


def cost(bench: Bench, job: Job, size: int) -> tuple[float, float]:
    with subject(bench, job.flags, job.durable, job.clustered) as tried:
        seconds, megabytes = tried.seconds(), tried.peak_megabytes()
        job.work(tried, size)
        return tried.seconds() - seconds, tried.peak_megabytes() - megabytes


def try_job(bench: Bench, job: Job) -> str:
    if bench.quick:
        cost(bench, job, max(job.usual // 100, 10))
        return "it runs"
    (seconds, megabytes), (more_seconds, more_megabytes) = (cost(bench, job, job.usual * n) for n in (1, 10))
    figures = f"{job.usual:,} and ten times that: {seconds * 1e3:.0f} and {more_seconds * 1e3:.0f} ms of CPU, "
    figures += f"{megabytes:.0f} and {more_megabytes:.0f} MB"
    growth = max(more_seconds / max(seconds, LEAST_SECONDS), more_megabytes / max(megabytes, LEAST_MEGABYTES))
    require(growth <= MOST_GROWTH, figures)
    return figures


def try_stall(bench: Bench, stall: Stall) -> str:
    with subject(bench) as tried:
        milliseconds = longest_wait(tried, stall(tried))
    figures = f"another caller waited {milliseconds:.1f} ms at most"
    require(bench.quick or milliseconds <= MOST_MILLISECONDS, figures)
    return figures


def try_peak(bench: Bench, peak: Peak) -> str:
    with subject(bench, ("--max-memory", f"{peak.mebibytes}MiB"), peak.durable) as tried:
        megabytes = max(peak.work(tried, peak.mebibytes) or 0, tried.peak_megabytes())
    figures = f"{megabytes:.0f} MB at most under {peak.mebibytes} MiB, which allows {peak.most_megabytes:.0f}"
    require(bench.quick or megabytes <= peak.most_megabytes, figures)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/limits", description="Try the limits, and how costs grow below them.")
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the checks whose names have one of these")
    parser.add_argument("--quick", action="store_true", help="only the cheap limits, and tiny jobs that are not judged")
    arguments = parser.parse_args()

    checks: dict[str, Callable[[Bench], str]] = {}
    single = [Bound(edge.name, edge, quick=edge.limit <= MIB) for edge in edges() + flows.EDGES]
    for bound in single + bounds() + flows.BOUNDS + broker.BOUNDS + replicas.BOUNDS:
        if bound.quick or not arguments.quick:
            checks[f"limit on {bound.name}"] = partial(try_limit, bound=bound)
    for job in jobs() + flows.JOBS + broker.JOBS + replicas.JOBS:
        checks[f"growth with {job.name}"] = partial(try_job, job=job)
    for name, stall in STALLS.items():
        checks[f"stall behind {name}"] = partial(try_stall, stall=stall)
    for peak in PEAKS:
        checks[f"peak with {peak.name}"] = partial(try_peak, peak=peak)
    chosen = [name for name in checks if any(word in name for word in arguments.words or [""])]
    if not chosen:
        parser.error("no check has such a name")

    failures = 0
    with setting(arguments.quick) as bench:
        for name in chosen:
            try:
                print(f"ok      {name}: {checks[name](bench)}", flush=True)
            except (Unmet, OSError, RuntimeError, TimeoutExpired) as fault:
                print(f"FAILED  {name}: {fault}", flush=True)
                failures += 1
    if failures:
        sys.exit(f"{failures} of {len(chosen)} checks failed")


main()
