"""tupled, a cluster of it and Mosquitto, on free loopback ports. Each can be killed and started again."""

import getpass
import http.client
import json
import re
import socket
import ssl
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import trustme
from client import Client
from sites import ENVIRONMENT, PATIENCE, PROGRAM, eventually, run


class Broker:
    def __init__(self, folder, cleanup):
        folder.mkdir()
        self.folder, self.log, self.cleanup, self.process = folder, folder / "broker.log", cleanup, None
        self.port = self.reserve_port()
        self.address = f"127.0.0.1:{self.port}"
        cleanup.callback(self.kill)

    def reserve_port(self):
        """It stays bound, so nobody else is given it while the broker is down."""
        holder = self.cleanup.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]

    def certify(self):
        """Gives the files of a certificate and its key. Clients trust `self.authority`."""
        authority = trustme.CA()
        leaf = authority.issue_cert("127.0.0.1")
        self.authority, certificate, key = (self.folder / name for name in ("ca.pem", "cert.pem", "key.pem"))
        authority.cert_pem.write_to_path(self.authority)
        leaf.cert_chain_pems[0].write_to_path(certificate)
        leaf.private_key_pem.write_to_path(key)
        return certificate, key

    def launch(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command(), env=ENVIRONMENT, stdout=log, stderr=log)

    def start(self):
        self.launch()
        return self.wait_until_ready()

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(OSError):
                return self.answers()

        eventually(is_ready)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def crash(self):
        self.kill()
        self.start()

    def dial(self, version=5):
        return self.cleanup.enter_context(closing(Client(self.port, version)))

    def client(self, id="", version=5, **options):
        client = self.dial(version)
        assert (code := client.connect(id, **options)) == 0, hex(code)
        return client

    def subscriber(self, filter, qos=1, **options):
        client = self.client(**options)
        assert client.subscribe(filter, qos=qos) == [qos]
        return client


class Mosquitto(Broker):
    def __init__(self, folder, cleanup, settings="", tls=False):
        super().__init__(folder, cleanup)
        self.websocket_port = self.reserve_port()
        secure = "certfile {}\nkeyfile {}".format(*self.certify()) if tls else ""
        lines = [f"user {getpass.getuser()}", "allow_anonymous true", "set_tcp_nodelay true"]
        lines += ["persistence true", f"persistence_location {folder}/", f"listener {self.port} 127.0.0.1", secure]
        lines += [f"listener {self.websocket_port} 127.0.0.1", "protocol websockets", "socket_domain ipv4", secure]
        (folder / "mosquitto.conf").write_text("\n".join([*lines, settings]))

    def command(self):
        return ["mosquitto", "-c", self.folder / "mosquitto.conf"]

    def answers(self):
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    def crash(self):
        """It saves its sessions only when it is stopped cleanly."""
        self.process.terminate()
        self.process.wait()
        self.start()


class Tupled(Broker):
    def __init__(self, folder, cleanup, *flags, tls=False, auth=False):
        super().__init__(folder, cleanup)
        self.flags, self.websocket_port, self.trust, self.admin = list(flags), self.port, None, None
        if tls:
            certificate, key = self.certify()
            self.flags += ["--tls-cert", certificate, "--tls-key", key]
            self.trust = ssl.create_default_context(cafile=self.authority)
        if auth:
            self.tokens = folder / "tokens"
            self.admin = self.token("admin", "--allow", "admin")
            self.flags += ["--auth", self.tokens]

    def token(self, name, *flags):
        return run("token", "add", name, "--file", self.tokens, *flags)

    def command(self):
        return [PROGRAM, "serve", "--listen", self.address, "--data", self.folder / "data", "--mqtt=main", *self.flags]

    def answers(self):
        return self.http("GET", "/readyz")[0] == 200

    def http(self, method, path, body=None, token=None, **headers):
        if token := token or self.admin:
            headers["authorization"] = f"Bearer {token}"
        kind, options = http.client.HTTPConnection, {}
        if self.trust:
            kind, options = http.client.HTTPSConnection, {"context": self.trust}
        with closing(kind(self.address, timeout=PATIENCE, **options)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def attempt(self, operation, token=None, space="main", **arguments):
        status, text = self.http("POST", f"/v1/spaces/{space}/{operation}", json.dumps(arguments), token)
        return status, json.loads(text or "null")

    def call(self, operation, **arguments):
        status, reply = self.attempt(operation, **arguments)
        assert status in (200, 204), reply
        return reply

    def entries(self, type="mqtt.message", **options):
        return self.call("list", type=type, limit=10_000, bodies=True, **options)["entries"]

    def topics(self, **options):
        return [entry["data"]["topic"] for entry in self.entries(**options)]

    def connected(self):
        return sorted(entry["key"] for entry in self.entries("mqtt.client"))

    def run(self, *words, token=None):
        return run(*words[:1], "--url", f"tupled://{self.address}", *words[1:], TUPLED_TOKEN=token or self.admin or "")

    def metric(self, name):
        values = re.findall(rf"^tupled_mqtt_{name}(?:{{.*}})? (\S+)$", self.http("GET", "/metrics")[1], re.MULTILINE)
        assert values, f"/metrics has no {name}"
        return sum(map(float, values))

    def megabytes(self):
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1000


class Cluster:
    """Three nodes. Its clients dial a follower."""

    def __init__(self, folder, cleanup, *flags):
        folder.mkdir()
        self.nodes = [Tupled(folder / f"node{n}", cleanup, *flags) for n in range(3)]
        for node in self.nodes:
            node.flags += ["--cluster", ",".join(node.address for node in self.nodes)]

    def start(self):
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_ready()
        return self

    def leader(self):
        def named():
            address = json.loads(self.nodes[0].http("GET", "/v1/cluster")[1]).get("leader")
            return next((node for node in self.nodes if node.address == address), None)

        return eventually(named)

    def follower(self):
        leader = self.leader()
        return next(node for node in self.nodes if node is not leader)

    def crash(self):
        """Kills the leader, which comes back once the others have chosen a new one."""
        leader = self.leader()
        leader.kill()
        for node in self.nodes:
            if node is not leader:
                eventually(lambda node=node: node.attempt("count", type="anything")[0] == 200)
        leader.start()

    def __getattr__(self, name):
        return getattr(self.follower(), name)
