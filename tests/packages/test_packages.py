"""Each package works by itself, in a fresh folder, with nothing of the checkout or of Rust on the path."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import venv
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]

TASKS = """
import tupled

app = tupled.App()


@app.task
def resize(path: str, width: int = 640) -> str:
    return f"{width}/{path}"
"""
NODE_PROGRAM = """
import { connect } from "tupled";
const space = await connect();
await space.write("job", { n: 42 });
console.log((await space.take("job")).data.n);
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if given := os.environ.get("TUPLED_PACKAGES"):
        return Path(given)
    folder = tmp_path_factory.mktemp("packages")
    # Most of a debug build is symbols, which are slow to compress.
    subprocess.run(["strip", "-o", folder / "program", os.environ["TUPLED_BIN"]], check=True)
    subprocess.run([ROOT / "scripts/package", "--out", folder, folder / "program"], check=True)
    return folder


class User:
    def __init__(self, folder):
        self.folder = folder
        tools = folder / "tools"
        tools.mkdir()
        for name in ("node", "npm", "npx", "sh", "dirname", "readlink", "uname", "tr", "sed"):
            (tools / name).symlink_to(shutil.which(name))
        self.env = {"HOME": str(folder), "PATH": str(tools)}

    def run(self, *command):
        return subprocess.check_output(command, cwd=self.folder, env=self.env, text=True).strip()

    @contextmanager
    def running(self, *command):
        with subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.terminate()
                said = process.communicate()[1]
            assert process.returncode == 0, said

    @contextmanager
    def serving(self, program):
        with self.running(program, "serve", "--listen", "127.0.0.1:0") as server:
            urls = (re.search(r"tupled://127\.0\.0\.1:\d+", line) for line in server.stderr)
            self.env["TUPLED_URL"] = next(filter(None, urls))[0]
            yield


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def test_the_wheel_alone_serves_and_runs_a_worker_and_gives_pytest_its_server(packages, user):
    venv.create(user.folder / "venv", symlinks=True)
    python = user.folder / "venv/bin/python"
    subprocess.run([*PIP, "--python", python, "install", "--no-index", "-f", packages, "tupled"], check=True)
    (user.folder / "images.py").write_text(TASKS)
    with user.serving("venv/bin/tupled"), user.running("venv/bin/tupled-worker", "images:app", "--processes", "1"):
        submit = "from images import resize; print(resize.submit('cat.png', width=320).result(wait='60s'))"
        assert user.run(python, "-c", submit) == "320/cat.png"

    subprocess.run([*PIP, "--python", python, "install", "--no-compile", f"pytest=={pytest.__version__}"], check=True)
    (user.folder / "test_theirs.py").write_text("def test_it(tupled_space):\n    assert tupled_space.count() == 0\n")
    assert "1 passed" in user.run(python, "-m", "pytest", "-q", "test_theirs.py")


def test_the_npm_package_alone_serves_and_connects(packages, user):
    (user.folder / "package.json").write_text("{}")
    [package] = packages.glob("tupled-*.tgz")
    user.run("npm", "install", "--offline", "--no-audit", package)
    with user.serving("node_modules/.bin/tupled"):
        assert user.run("node", "--input-type=module", "-e", NODE_PROGRAM) == "42"
        assert user.run("npx", "--offline", "tupled", "count", "job") == '{"count":0}'
    assert (user.folder / "node_modules/tupled/LICENSE-MIT").read_text() == (ROOT / "LICENSE-MIT").read_text()


def test_the_tarball_alone_serves(packages, user):
    machine = platform.machine().replace("arm64", "aarch64")
    [tarball] = packages.glob(f"tupled-*-{sys.platform}-{machine}.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(user.folder, filter="data")
    [program] = user.folder.glob("tupled-*/tupled")
    with user.serving(program):
        assert user.run(program, "count", "job") == '{"count":0}'


def test_a_file_that_is_no_program_is_refused(tmp_path):
    refusal = subprocess.run([ROOT / "scripts/package", "--out", tmp_path, __file__], capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "is not a program for Linux or macOS" in refusal.stderr
