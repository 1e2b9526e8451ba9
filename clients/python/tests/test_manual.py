"""The examples, and the Python in the docs, do what they say."""

import re
import subprocess
from pathlib import Path

import pytest

import tupled

ROOT = Path(__file__).parents[3]
PAGES = ["docs/patterns.md", "docs/python.md", "docs/redis-clients.md", "clients/python/README.md"]


def code_blocks():
    for page in PAGES:
        text = (ROOT / page).read_text()
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            lines_before = text.count("\n", 0, block.start(1))
            yield pytest.param(page, "\n" * lines_before + block[1], id=f"{page}:{lines_before}")


@pytest.mark.parametrize(("page", "code"), list(code_blocks()))
def test_the_code_in_the_docs_runs(page, code, tupled_server, tupled_url, tupled_space, monkeypatch):
    monkeypatch.setenv("TUPLED_URL", tupled_url)
    code = code.replace("8875", str(tupled_server.port))
    code = code.replace('"main"', repr(tupled_space.name)).replace("/main", f"/{tupled_space.name}")
    exec(compile(code, page, "exec"), {"__name__": __name__, "tupled": tupled, "space": tupled_space})


@pytest.mark.parametrize("name", sorted(example.stem for example in ROOT.glob("examples/*.py")))
def test_the_example_runs_and_checks_its_outcome(name):
    run = subprocess.run([ROOT / "examples/run", name], capture_output=True, text=True, timeout=150)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.splitlines()[-1].startswith("OK: ")
