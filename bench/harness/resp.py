"""A minimal RESP client, for setting up runs and counting their effects."""

import json
import socket
from typing import Any


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=300)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self.socket.makefile("rb")

    def close(self) -> None:
        self._input.close()
        self.socket.close()

    @staticmethod
    def encode(*words: object) -> bytes:
        encoded = [str(word).encode() for word in words]
        return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded)

    def send(self, *words: object) -> None:
        self.socket.sendall(self.encode(*words))

    def receive(self) -> Any:
        line = self._input.readline()
        kind, rest = line[:1], line[1:-2]
        if kind in (b"", b"-"):
            raise ConnectionError(rest.decode() or "the server hung up")
        if kind == b"+":
            return rest.decode()
        if kind == b":":
            return int(rest)
        if rest == b"-1":
            return None
        if kind == b"*":
            return [self.receive() for _ in range(int(rest))]
        return self._input.read(int(rest) + 2)[:-2].decode()

    def call(self, *words: object) -> Any:
        self.send(*words)
        return self.receive()

    def json(self, *words: object) -> Any:
        reply = self.call(*words)
        return reply and json.loads(reply)
