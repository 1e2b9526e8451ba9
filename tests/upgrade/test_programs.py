"""The last release's examples and documented programs run on this one, checked by that release's own tests."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
OLD_TREE = Path(os.environ["TUPLED_OLD_TREE"])


class Step(NamedTuple):
    """An edit that the changelog asks for. `told` is its words."""

    told: str
    file: str
    old: str
    new: str


STEPS = [
    Step(
        told="`work --until-empty` exits with status 3 if a matching entry died",
        file="docs/start.md",
        old="tupled work job.shout --until-empty -- false",
        new="(tupled work job.shout --until-empty -- false) || [ $? = 3 ]",
    ),
]


@pytest.fixture
def tree(tmp_path: Path) -> Path:
    tree = Path(shutil.copytree(OLD_TREE, tmp_path / "release"))
    for step in STEPS:
        assert step.told in (ROOT / "CHANGELOG.md").read_text()
        text = (tree / step.file).read_text()
        assert step.old in text
        (tree / step.file).write_text(text.replace(step.old, step.new))
    return tree


def run_the_manual(tree: Path, *selection: str) -> None:
    package = tree / "clients/typescript"
    (package / "node_modules").symlink_to(ROOT / "clients/typescript/node_modules")
    subprocess.run([package / "node_modules/.bin/tsc"], cwd=package, check=True)
    command = [sys.executable, "-m", "pytest", "-q", "-rsf", "--tb=short", "--timeout", "180", *selection]
    environment = {**os.environ, "PYTHONPATH": str(tree / "clients/python/src")}
    done = subprocess.run(command, cwd=tree / "tests/manual", env=environment, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "SKIPPED" not in done.stdout


def test_its_shell_commands_work(tree: Path) -> None:
    run_the_manual(tree, "test_shell.py")


def test_its_programs_run_with_the_libraries_of_their_day(tree: Path) -> None:
    run_the_manual(tree, "test_python.py", "test_typescript.py")


def test_its_programs_run_with_todays_libraries(tree: Path) -> None:
    for source in ["clients/python/src", "clients/typescript/src"]:
        shutil.rmtree(tree / source)
        shutil.copytree(ROOT / source, tree / source)
    for settings in ["clients/typescript/package.json", "clients/typescript/tsconfig.json"]:
        shutil.copy(ROOT / settings, tree / settings)
    run_the_manual(tree, "test_python.py", "test_typescript.py")


def test_its_rust_compiles_and_runs_with_todays_crate(tree: Path) -> None:
    build = ["cargo", "build", "--locked", "--workspace", "--test=e2e", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    libraries = {
        message["target"]["name"]: Path(name)
        for message in messages
        for name in message.get("filenames", [])
        if name.endswith(".rlib")
    }
    used = ["tupled", "tokio", "serde", "serde_json", "futures_util", "tempfile"]
    externs = [f"--extern={name}={libraries[name]}" for name in used]
    page = ["--test", str(tree / "docs/rust.md"), "--edition=2024", f"-Ldependency={libraries['tokio'].parent}"]
    subprocess.run(["rustdoc", *page, *externs], cwd=ROOT, check=True)
