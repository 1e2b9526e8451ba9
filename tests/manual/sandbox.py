"""Runs a script in namespaces of its own, where the manual's ports and host names are free and nothing leads out."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

HOSTS = """
127.0.0.1 localhost queue.example one.example
127.0.0.2 office hq two.example
127.0.0.3 three.example
"""

# The script is the first process of its namespace, so whatever it leaves running ends with it.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--kill-child"]


@functools.cache
def _is_possible():
    try:
        return subprocess.run([*_UNSHARE, "mount", "--bind", "/dev/null", "/etc/hosts"]).returncode == 0
    except FileNotFoundError:
        return False


def run(script, folder):
    """A server in memory is at the default address when the script starts."""
    if not _is_possible():
        pytest.skip("this machine does not let a test make a network of its own")
    (folder / "hosts").write_text(HOSTS)
    start = 'ip link set lo up && mount --bind hosts /etc/hosts || exit\nsource "$0"\nserve --memory\n'
    program = Path(os.environ["TUPLED_BIN"])
    environment = {"TUPLED_BIN": program, "PATH": f"{program.parent}:{os.environ['PATH']}:/usr/sbin:/sbin"}
    command = [*_UNSHARE, "bash", "-c", start + script, Path(__file__).with_name("shell.bash")]
    subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, timeout=150, check=True)
