"""tupled and its peers, each on a free loopback port with a folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from .bench import Bench
from .resp import Connection

LONGEST_START = 120


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def process_cpu(process: int) -> float:
    """Seconds used by all of its threads, from Linux's CPU clock for the process."""
    return time.clock_gettime((~process << 3) | 2)


def family_cpu(process: int) -> float:
    """Seconds used by a process and all of its descendants, living or waited for, to the nearest tick."""
    seconds = 0.0
    with suppress(FileNotFoundError, ProcessLookupError):
        times = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:15]
        seconds = sum(map(int, times)) / os.sysconf("SC_CLK_TCK")
    return seconds + sum(map(family_cpu, children(process)))


def children(process: int) -> list[int]:
    found: list[int] = []
    for thread in Path(f"/proc/{process}/task").glob("*"):
        # Threads come and go.
        with suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (thread / "children").read_text().split())
    return found


class Server:
    """Runs `command` from the start of a `with` block to its end."""

    command: list[str]
    process: subprocess.Popen[bytes]
    user: str | None = None
    stop_signal = signal.SIGKILL

    def __init__(self, bench: Bench) -> None:
        self.port = free_port()
        self.folder = bench.folder()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(self.stop_signal)
        shutil.rmtree(self.folder)

    def start(self) -> float:
        """Gives the seconds until it serves."""
        began = time.monotonic()
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder, user=self.user)
        while True:
            try:
                self.probe()
                return time.monotonic() - began
            except OSError:
                if self.process.poll() is not None or time.monotonic() - began > LONGEST_START:
                    self.stop()
                    raise RuntimeError(
                        f"{self.command[0]} did not start: {(self.folder / 'log').read_text()}"
                    ) from None
                time.sleep(0.002)

    def probe(self) -> None:
        """Raises OSError until it serves."""
        self.call("PING")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def call(self, *words: object) -> Any:
        connection = Connection(self.port)
        try:
            return connection.call(*words)
        finally:
            connection.close()

    def cpu(self) -> float:
        return process_cpu(self.process.pid)

    def megabytes(self) -> float:
        """Resident memory."""
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 1e6


class Tupled(Server):
    def __init__(self, bench: Bench, *flags: str, durable: bool) -> None:
        super().__init__(bench)
        storage = ["--data", "data"] if durable else ["--memory"]
        self.command = [str(bench.lineup.tupled), "serve", "--listen", f"127.0.0.1:{self.port}", *storage, *flags]

    def cli(self, *words: object) -> list[str]:
        """A command of the same program, aimed at this server."""
        return [self.command[0], *map(str, words), "--url", f"tupled://127.0.0.1:{self.port}"]

    def expect(self, count: int, type_name: str = "job", *options: str) -> None:
        reply = self.call("COUNT", "main", type_name, "{}", *options)
        if reply != f'{{"count":{count}}}':
            raise RuntimeError(f"tupled holds {reply} of {type_name}, not {count}")


class Redis(Server):
    """Each build of Redis and Valkey in turn. Its log is never rewritten, which would only slow it down."""

    def __init__(self, bench: Bench, *, durable: bool) -> None:
        super().__init__(bench)
        log = ["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"]
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        self.command = [*bench.lineup.redis, *address, "--save", "", *log * durable]
        bench.started_redis = True

    def probe(self) -> None:
        self.call("DBSIZE")

    def expect(self, count: int, *words: str) -> None:
        reply = self.call(*words)
        if (reply[0] if isinstance(reply, list) else reply) != count:
            raise RuntimeError(f"Redis answers {' '.join(words)} with {reply}, not {count}")


class Beanstalkd(Server):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.command = ["beanstalkd", "-l", "127.0.0.1", "-p", str(self.port), "-b", ".", "-f", "0"]

    def probe(self) -> None:
        socket.create_connection(("127.0.0.1", self.port)).close()


class Postgres(Server):
    stop_signal = signal.SIGQUIT

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin/pgbench")).parent
        self.login = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "bench"]
        if os.geteuid() == 0:
            # It refuses to run as root.
            self.user = "postgres"
            shutil.chown(self.folder, self.user)
        initdb = [str(self.programs / "initdb"), "--no-sync", "-A", "trust", "-U", "bench", "data"]
        subprocess.run(initdb, cwd=self.folder, user=self.user, check=True, capture_output=True)
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=1GB", "max_wal_size=4GB"]
        settings += ["plan_cache_mode=force_custom_plan", "maintenance_work_mem=512MB", "jit=off"]
        self.command = [
            str(self.programs / "postgres"),
            "-D",
            "data",
            "-p",
            str(self.port),
            *(f"--{each}" for each in settings),
        ]

    def probe(self) -> None:
        if subprocess.run(
            [self.programs / "pg_isready", *self.login, "-d", "postgres"], capture_output=True
        ).returncode:
            raise ConnectionError

    def cpu(self) -> float:
        return family_cpu(self.process.pid)

    def sql(self, *statements: str) -> str:
        command = [str(self.programs / "psql"), *self.login, "-XAtq", "-v", "ON_ERROR_STOP=1", "postgres"]
        return subprocess.run(command, input=";\n".join(statements), check=True, capture_output=True, text=True).stdout
