"""Servers at the addresses that the fixtures have stored, for the generator and the test alike."""

import fcntl
import http.client
import json
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

FIXTURES = Path(__file__).parent / "fixtures"

# A folder stores the addresses of its links and of its cluster, so these cannot be free ports chosen afresh.
# They are loopback addresses that nothing else uses, on a port that the system does not hand out.
NODES = [f"127.88.75.{host}:18875" for host in (1, 2, 3)]
RELAYS = [f"127.88.76.{host}:18875" for host in (1, 2, 3, 4)]


def split(address: str) -> tuple[str, int]:
    host, port = address.split(":")
    return host, int(port)


def is_listening(address: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(split(address)) == 0


@contextmanager
def the_addresses() -> Iterator[None]:
    """Waits for any other run on this machine to finish with them, and fails if anything else listens there."""
    handle = os.open(tempfile.gettempdir() + "/tupled-formats.lock", os.O_CREAT | os.O_RDONLY, 0o644)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        for address in NODES + RELAYS:
            socket.create_server(split(address)).close()
        yield
    finally:
        os.close(handle)


def eventually(what: str, holds: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


class Stage:
    """A folder with a fixture's files in it. Requests go to `address`."""

    def __init__(self, folder: Path, program: Path | None = None, address: str = NODES[0]) -> None:
        self.folder, self.address, self.url = folder, address, f"tupled://{address}"
        self.program = program or Path(os.environ["TUPLED_BIN"]).resolve()
        self.flags: list[str] = []
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("TUPLED_")}
        self.servers: list[subprocess.Popen[bytes]] = []

    def run(self, *words: str) -> str:
        command = [str(self.program), *words]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def run_as_admin(self, *words: str) -> str:
        return self.run(*words, "--url", self.url, "--token-file", "admin.token")

    def make_secrets(self) -> None:
        for name, rights in [("admin", "admin"), ("link", "read,write,take,remote")]:
            token = self.run("token", "add", name, "--file", "tokens", "--allow", rights)
            (self.folder / f"{name}.token").write_text(token)
        (self.folder / "cluster.secret").write_text(secrets.token_hex(32))

    def start(self, data: str | None, *flags: str, address: str = "") -> None:
        storage = ["--data", data] if data else ["--memory"]
        command = [str(self.program), "serve", "--listen", address or self.address, *storage, "--auth", "tokens"]
        self.servers.append(subprocess.Popen([*command, *self.flags, *flags], cwd=self.folder, env=self.environment))

    def start_node(self, number: int, members: int) -> None:
        flags = ["--cluster", ",".join(NODES[:members]), "--cluster-secret-file", "cluster.secret"]
        self.start(f"node-{number}", *flags, "--election-timeout", "2s", address=NODES[number])

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            assert all(server.poll() is None for server in self.servers), "a server has stopped"
            with suppress(ConnectionError):
                return self.send("GET", "/readyz")[0] == 200
            return False

        eventually("the server", is_ready)

    def wait_until_level(self) -> None:
        def lags() -> list[object]:
            return [node.get("lag") for node in json.loads(self.send("GET", "/v1/cluster")[1])["nodes"]]

        eventually("no lag", lambda: lags() == [0] * len(NODES))

    def stop(self, *, crash: bool = False) -> None:
        for server in self.servers:
            server.kill() if crash else server.terminate()
        while self.servers:
            self.servers.pop().wait()

    def send(self, method: str, path: str, body: str = "", token: str = "admin") -> tuple[int, str]:
        headers = {"Authorization": f"Bearer {(self.folder / f'{token}.token').read_text()}"}
        headers |= {"Content-Type": "application/json"}
        with closing(http.client.HTTPConnection(self.address, timeout=90)) as connection:
            connection.request(method, path, body.encode(), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def post(self, route: str, body: str, token: str = "admin") -> str:
        """`route` is a space and an operation, or a whole path. No match is `null`."""
        return self.send("POST", urljoin("/v1/spaces/", route), body, token)[1] or "null"

    def call(self, route: str, **arguments: object) -> Any:
        reply = json.loads(self.post(route, json.dumps(arguments)))
        assert not (isinstance(reply, dict) and list(reply) == ["error"]), f"{route} {arguments} gave {reply}"
        return reply
