"""What a fixture's link dials. While it is closed, the link is down and nothing changes by itself."""

import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stage import NODES, split


class Relay(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    passes_replies = True


class _Passage(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(split(NODES[0])) as onward:
            threading.Thread(target=self._copy, args=(onward, self.request, True), daemon=True).start()
            self._copy(self.request, onward, False)

    def _copy(self, source: socket.socket, sink: socket.socket, is_reply: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self.server.passes_replies or not is_reply:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay(address: str) -> Iterator[Relay]:
    with Relay(split(address), _Passage) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
