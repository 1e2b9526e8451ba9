"""As much of MQTT 3.1.1 as the checks need, at QoS 1."""

import socket
import struct
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Self

CONNECT, CONNACK, PUBLISH, PUBACK, SUBSCRIBE, SUBACK, DISCONNECT = 0x10, 0x20, 0x30, 0x40, 0x82, 0x90, 0xE0
REFUSED = 0x80
WINDOW = 200


def _text(value: str) -> bytes:
    return struct.pack("!H", len(value.encode())) + value.encode()


def _packet(first: int, body: bytes = b"") -> bytes:
    head, rest = [first], len(body)
    while rest > 127:
        head.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*head, rest]) + body


class Device:
    """Leaving its `with` block cuts the connection, with no DISCONNECT."""

    def __init__(self, port: int, name: str, *, lasting: bool = False, will: str = "") -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        flags = (0 if lasting else 0x02) | (0x0C if will else 0)
        last_words = _text(will) + _text(name) if will else b""
        self._socket.sendall(_packet(CONNECT, _text("MQTT") + bytes([4, flags, 0, 0]) + _text(name) + last_words))
        if code := self._receive(CONNACK)[1]:
            raise ConnectionError(f"the broker refused {name} with code {code}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self._socket.close()

    def _read(self, size: int) -> bytes:
        if len(data := self._input.read(size)) < size:
            raise ConnectionError("the broker hung up")
        return data

    def _receive(self, kind: int) -> bytes:
        first, size, shift = self._read(1)[0], 0, 0
        while (byte := self._read(1)[0]) > 127:
            size, shift = size | (byte & 127) << shift, shift + 7
        if first & 0xF0 != kind:
            raise RuntimeError(f"the broker sent a packet {first:#x}, not {kind:#x}")
        return self._read(size | byte << shift)

    def subscribe(self, filters: Sequence[str]) -> int:
        """Gives how many were granted."""
        self._socket.sendall(_packet(SUBSCRIBE, b"\0\1" + b"".join(_text(each) + b"\1" for each in filters)))
        return sum(code < REFUSED for code in self._receive(SUBACK)[2:])

    def publish(self, messages: Iterable[tuple[str, str]], *, retain: bool = False) -> None:
        """Returns once each topic and payload has been acknowledged."""
        messages = iter(messages)
        while batch := list(islice(messages, WINDOW)):
            bodies = (_text(topic) + struct.pack("!H", n + 1) + text.encode() for n, (topic, text) in enumerate(batch))
            self._socket.sendall(b"".join(_packet(PUBLISH | 2 | retain, body) for body in bodies))
            for _ in batch:
                self._receive(PUBACK)

    def message(self) -> str:
        """The next payload, which it acknowledges."""
        body = self._receive(PUBLISH)
        at = 2 + int.from_bytes(body[:2])
        self._socket.sendall(_packet(PUBACK, body[at : at + 2]))
        return body[at + 2 :].decode()

    def leave(self) -> None:
        """Returns once the broker has dealt with all that was sent."""
        self._socket.sendall(_packet(DISCONNECT))
        self._input.read()
