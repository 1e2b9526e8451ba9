"""Servers and clusters with tokens and TLS on, whose nodes can be killed and started again."""

import http.client
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, suppress

import tupled

PROGRAM = shutil.which(os.environ.get("TUPLED_BIN") or "tupled")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("TUPLED_")}
PATIENCE = 90


def eventually(probe):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def transact(space, steps, commit=False):
    """A transaction that has run `steps`. A busy machine may hold an election at any time, which ends one."""

    def attempt():
        with suppress(tupled.Lost):
            txn = space.begin(lease="10m")
            txn.atomic(steps)
            if commit:
                txn.commit()
            return txn

    return eventually(attempt)


def run(*words, **variables):
    command = [PROGRAM, *map(str, words)]
    done = subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Node:
    def __init__(self, site, folder):
        self.site, self.data, self.log, self.process = site, folder, folder.with_suffix(".log"), None
        # Bound but never listening, so that nobody else is given the port while the node is down.
        reservation = site.cleanup.enter_context(socket.socket())
        reservation.bind(("127.0.0.1", 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.port = reservation.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        site.cleanup.callback(self.kill)

    def start(self):
        command = [PROGRAM, "serve", "--listen", self.address, "--data", self.data, *self.site.flags]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=ENVIRONMENT, stdout=log, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def send(self, method, path, body=None):
        """The status and text of one request as the admin, with no retry."""
        link = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.site.trust, timeout=PATIENCE)
        with closing(link):
            link.request(method, path, body, {"authorization": f"Bearer {self.site.admin}"})
            response = link.getresponse()
            return response.status, response.read().decode()

    def post(self, operation, **arguments):
        status, text = self.send("POST", f"/v1/spaces/main/{operation}", json.dumps(arguments))
        return status, json.loads(text or "null")

    def is_ready(self):
        assert self.process.poll() is None, f"{self.address} has exited"
        with suppress(OSError):
            return self.send("GET", "/readyz")[0] == 200
        return False


class Site:
    """One server or a cluster, with a certificate, a secret and tokens of its own. Make tokens before `start`."""

    def __init__(self, folder, size):
        folder.mkdir()
        self.folder, self.cleanup = folder, ExitStack()
        self.certificate, key, secret = folder / "cert", folder / "key", folder / "secret"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        request += f" -subj /CN={folder.name} -addext subjectAltName=IP:127.0.0.1"
        request += " -addext basicConstraints=critical,CA:FALSE"
        subprocess.run([*request.split(), "-out", self.certificate, "-keyout", key], check=True, capture_output=True)
        self.trust = ssl.create_default_context(cafile=self.certificate)
        self.admin = self.token("admin", "--allow", "admin")
        self.nodes = [Node(self, folder / f"node{n}") for n in range(size)]
        hosts = ",".join(node.address for node in self.nodes)
        self.url = f"tupleds://{hosts}"
        self.flags = ["--auth", folder / "tokens", "--tls-cert", self.certificate, "--tls-key", key]
        if size > 1:
            secret.write_text(secrets.token_hex(32))
            self.flags += ["--cluster", hosts, "--cluster-secret-file", secret, "--cluster-ca-file", self.certificate]

    def token(self, name, *flags):
        return run("token", "add", name, "--file", self.folder / "tokens", *flags)

    @property
    def running(self):
        return [node for node in self.nodes if node.process]

    def start(self, *nodes):
        for node in nodes or self.nodes:
            node.start()
        eventually(lambda: all(node.is_ready() for node in self.running))
        return self

    def kill(self):
        for node in self.nodes:
            node.kill()

    def connect(self, space="main", token=None):
        client = tupled.connect(
            f"{self.url}/{space}", token=token or self.admin, tls=self.trust, timeout=f"{PATIENCE}s"
        )
        return self.cleanup.enter_context(client)

    def run(self, *words):
        variables = {"TUPLED_URL": self.url, "TUPLED_TOKEN": self.admin, "TUPLED_CA": str(self.certificate)}
        return run(*words, "--timeout", f"{PATIENCE}s", **variables)

    def status(self):
        return json.loads(self.running[0].send("GET", "/v1/cluster")[1])

    def leader(self):
        def named():
            address = self.status()["leader"]
            return next((node for node in self.running if node.address == address), None)

        return eventually(named)

    def link_state(self):
        """The state of the one link of `main`, or None while no node can say."""
        status, text = self.running[0].send("GET", "/v1/spaces/main/links")
        links = json.loads(text)["links"] if status == 200 else []
        return links[0]["state"] if links else None

    def link_settings(self, token):
        """What another site writes to dial this one."""
        return {"url": self.url, "token": token, "ca_file": str(self.certificate)}
