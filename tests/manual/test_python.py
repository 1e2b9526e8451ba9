"""The examples, and the Python in the manual, do what they say."""

import os
import subprocess
import sys

import pytest

import tupled
from pages import ROOT, blocks


@pytest.mark.parametrize("block", list(blocks("python")), ids=str)
def test_the_block_runs(block, tupled_server, tupled_url, tupled_space, monkeypatch):
    monkeypatch.setenv("TUPLED_URL", tupled_url)
    code = block.code.replace("8875", str(tupled_server.port))
    code = code.replace('"main"', repr(tupled_space.name)).replace("/main", f"/{tupled_space.name}")
    # The blank lines make a traceback name the page's own line.
    program = compile("\n" * block.line + code, block.page, "exec")
    exec(program, {"__name__": __name__, "tupled": tupled, "space": tupled_space})


@pytest.mark.parametrize("name", sorted(example.stem for example in ROOT.glob("examples/*.py")))
def test_the_example_runs_and_checks_its_outcome(name, monkeypatch):
    # This Python has all that the examples import.
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    run = subprocess.run([ROOT / "examples/run", name], capture_output=True, text=True, timeout=150)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.splitlines()[-1].startswith("OK: ")
