import os
import subprocess
import sys
import venv
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def test_the_wheel_installs_and_works_with_nothing_else(tmp_path, tupled_url, tupled_space):
    subprocess.run([*PIP, "wheel", "--no-index", "--no-build-isolation", "-w", tmp_path, PACKAGE], check=True)
    venv.create(tmp_path / "bare")
    python = tmp_path / "bare/bin/python"
    [wheel] = tmp_path.glob("tupled-*-py3-none-any.whl")
    subprocess.run([*PIP, "--python", python, "install", "--no-index", wheel], check=True)

    assert list(tmp_path.glob("bare/lib/*/site-packages/tupled/py.typed"))
    program = "import sys, tupled, tupled.testing; tupled.connect(sys.argv[1]).write('hello', {})"
    subprocess.run([python, "-I", "-c", program, tupled_url], check=True)
    assert tupled_space.count("hello") == 1


def test_another_project_gets_the_fixtures_with_no_setup(tmp_path):
    test = "def test_{0}(tupled_space):\n    tupled_space.write('job', [])\n    assert tupled_space.count() == 1\n"
    (tmp_path / "test_theirs.py").write_text(test.format("one") + test.format("two"))
    pytest = [sys.executable, "-m", "pytest", "-q"]
    assert "2 passed" in subprocess.run(pytest, cwd=tmp_path, capture_output=True, text=True).stdout

    no_server = {**os.environ, "TUPLED_BIN": str(tmp_path / "missing")}
    assert (
        "set TUPLED_BIN" in subprocess.run(pytest, cwd=tmp_path, env=no_server, capture_output=True, text=True).stdout
    )
