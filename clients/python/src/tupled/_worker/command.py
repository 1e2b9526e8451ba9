"""Reads the command line, and turns a failure to start into one line."""

import argparse
import asyncio
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import _json
from .._durations import to_seconds
from ..errors import TupledError
from .plan import Plan
from .supervisor import Supervisor

_EXIT_STATUS = {"INVALID": 2, "TRYAGAIN": 4, "INDOUBT": 4, "NOAUTH": 5, "NOPERM": 5}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see --help\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    plan = Plan(**vars(parser.parse_args(arguments)))
    if not plan.target and not plan.executor:
        parser.error("name the app, as in `tupled-worker tasks:app`, or pass --executor")
    sys.path.insert(0, os.getcwd())
    try:
        asyncio.run(Supervisor(plan, plan.load()).run())
    except TupledError as fault:
        print(f"tupled-worker: {fault}", file=sys.stderr)
        return _EXIT_STATUS.get(fault.code, 3)
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> _Parser:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser = _Parser(
        prog="tupled-worker",
        description="Runs the tasks of a tupled.App. SIGTERM lets running jobs finish, and a second releases them.",
    )
    add = parser.add_argument
    add("target", nargs="?", metavar="MODULE:APP", help="the app, such as tasks:app")
    add("--url", help="the space, in place of the app's own or TUPLED_URL")
    add("--processes", type=_count, default=cores, metavar="N", help="child processes (default: one for each core)")
    add("--threads", type=_count, default=1, metavar="N", help="jobs that each process runs at once (default: 1)")
    add("--task", dest="tasks", action="append", default=[], metavar="NAME", help="run only this task; may be repeated")
    add("--pattern", type=_pattern, default={}, metavar="JSON", help="run only jobs whose arguments match")
    add("--executor", action="store_true", help="run any code that a tupled.Executor sends")
    add("--max-jobs", type=_count, metavar="N", help="replace a process once it has run so many jobs")
    add("--lease", type=_duration(0.1), default="30s", metavar="D", help="how long a dead worker's jobs wait (30s)")
    add(
        "--stop-timeout", type=_duration(0), default="forever", metavar="D", help="release jobs this long after SIGTERM"
    )
    add("--until-empty", action="store_true", help="stop once every job has ended")
    add("--quiet", action="store_true", help="log no line for a job that succeeds")
    add("--set-up", action="store_true", help="write the tasks' limits and schedules, as an admin, and run no job")
    return parser


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _duration(least: float) -> Callable[[str], str]:
    def duration(text: str) -> str:
        try:
            if to_seconds(text, "it") >= least:
                return text
        except TupledError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 30s or 5m") from None
        raise argparse.ArgumentTypeError(f"{text!r} is too short; give at least {least:g}s")

    return duration


def _pattern(text: str) -> Any:
    try:
        pattern = _json.decode(text.encode())
    except ValueError:
        pattern = None
    if not isinstance(pattern, dict | list):
        raise argparse.ArgumentTypeError(f"{text!r} is not a JSON pattern such as {json.dumps({'gpu': True})!r}")
    return pattern
