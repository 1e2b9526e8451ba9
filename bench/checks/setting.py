"""What a check runs in."""

import os
import resource
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, Server
from harness.servers import children

MOST_BYTES = 3 * 10**9


def workers(server: Server) -> list[int]:
    """The process ids of its RDF workers."""
    return children(server.process.pid)


def cap_memory(server: Server) -> None:
    """Past the cap its allocations fail, which ends it and spares the machine."""
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))


@contextmanager
def setting(quick: bool = False) -> Iterator[Bench]:
    """A scratch folder on a real disk, the program that TUPLED_BIN names, and as many open files as are allowed."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    programs = Path(os.environ["TUPLED_BIN"]).resolve().parent
    # Each of the server's flags is also a variable, and the checks rely on the defaults.
    for name in [name for name in os.environ if name.startswith("TUPLED_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="tupled-check-", dir="/var/tmp") as scratch:
        yield Bench(programs, Path(scratch), Path(scratch), quick=quick)
