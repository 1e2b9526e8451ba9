"""The benchmarks' own programs, in Python and Node.js, which use the libraries of this checkout."""

import os
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS, CLIENT = ROOT / "bench/node", ROOT / "clients/typescript"
PYTHON_ENV = {**os.environ, "PYTHONPATH": f"{ROOT}/bench:{ROOT}/clients/python/src"}


@cache
def _prepare() -> None:
    for package in (PROGRAMS, CLIENT):
        if not (package / "node_modules").exists():
            subprocess.run(["npm", "ci", "--silent", "--no-audit", "--no-fund"], cwd=package, check=True)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=CLIENT, check=True)


def node(program: str, *arguments: object) -> list[str]:
    """The command that runs it."""
    _prepare()
    return ["node", str(PROGRAMS / program), *map(str, arguments)]
