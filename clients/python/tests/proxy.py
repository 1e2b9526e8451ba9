"""A TCP proxy that loses, delays and cuts traffic on demand."""

import random
import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, port, space="main", seed=1):
        self.upstream = ("127.0.0.1", port)
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self.listener.getsockname()[1]
        self.url = f"tupled://127.0.0.1:{self.port}/{space}"
        self.dice = random.Random(seed)
        self.links = []
        self.requests = []
        self.cuts = 0
        self.cut_chance = 0
        self.longest_delay = 0
        self.refusing = False
        self.traps = {}
        self.trapped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut_all()

    def cut_reply_to(self, op):
        """The next such command takes effect, and its connection breaks in place of the reply."""
        self.traps[op.upper().encode()] = "cut"

    def withhold_reply_to(self, op):
        """The next such command takes effect, and its reply never comes."""
        self.traps[op.upper().encode()] = "withhold"

    def go_silent(self):
        """Open connections stay open, and carry nothing more."""
        for link in self.links:
            link.silent = True

    def cut_all(self):
        for link in self.links:
            link.cut()

    def sent(self, op):
        """The words of each such command so far."""
        commands = [request.decode(errors="replace").split("\r\n")[2::2] for request in self.requests]
        return [words for words in commands if words[:1] == [op.upper()]]

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                try:
                    if self.refusing:
                        raise ConnectionRefusedError
                    Link(self, client, socket.create_connection(self.upstream))
                except OSError:
                    client.close()


class Link:
    def __init__(self, proxy, client, server):
        self.proxy, self.client, self.server = proxy, client, server
        self.silent = False
        self.trap = None
        self.ended = threading.Event()
        # Listed before it carries anything, or a quick test could cut every link and miss this one.
        proxy.links.append(self)
        threading.Thread(target=self.run, daemon=True).start()

    def run(self):
        with self.client, self.server:
            replies = threading.Thread(target=self.carry, args=(self.server, self.client), daemon=True)
            replies.start()
            self.carry(self.client, self.server)
            self.ended.wait()
            replies.join()

    def cut(self):
        self.ended.set()
        for end in self.client, self.server:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def carry(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and self.forward(data, source is self.client, sink):
                pass
        if not self.silent:
            self.cut()

    def forward(self, data, is_request, sink):
        proxy = self.proxy
        if is_request:
            proxy.requests.append(data)
            op = b"".join(data.split(b"\r\n")[2:3])
            self.trap = self.trap or proxy.traps.pop(op, None)
        elif self.trap:
            proxy.trapped.set()
            return self.trap == "withhold"
        if self.silent:
            return True
        time.sleep(proxy.dice.random() * proxy.longest_delay)
        if proxy.dice.random() < proxy.cut_chance:
            proxy.cuts += 1
            sink.sendall(data[: proxy.dice.randrange(len(data) + 1)])
            return False
        sink.sendall(data)
        return True
