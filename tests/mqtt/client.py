"""An MQTT client that does only what it is told, one packet at a time."""

import itertools
import select
import socket
import uuid
from collections import deque
from contextlib import suppress

import packets
from packets import Kind
from sites import PATIENCE

FOR_EVER = 0xFFFFFFFF
NO_LOCAL, RETAIN_AS_PUBLISHED, RETAINED_IF_NEW, NO_RETAINED = 0x04, 0x08, 0x10, 0x20


class Client:
    """Version 4 is MQTT 3.1.1. A closed connection raises ConnectionError."""

    def __init__(self, port, version=5, host="127.0.0.1"):
        self.socket = socket.create_connection((host, port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.version, self.buffer, self.set_aside = version, bytearray(), deque()
        self.ids = itertools.cycle(range(1, 65536))

    def close(self):
        """With no DISCONNECT, as a device that loses power."""
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def _read(self):
        while not (whole := packets.cut(self.buffer)):
            if not (data := self.socket.recv(1 << 16)):
                raise ConnectionError("the broker hung up")
            self.buffer += data
        return packets.parse(self.version, *whole)

    def next(self):
        return self.set_aside.popleft() if self.set_aside else self._read()

    def has_input(self):
        return bool(self.set_aside or self.buffer or select.select([self.socket], [], [], 0)[0])

    def expect(self, kind):
        """The next packet of a kind. Others wait for their turn."""
        if packet := next((packet for packet in self.set_aside if packet.kind == kind), None):
            self.set_aside.remove(packet)
            return packet
        while (packet := self._read()).kind != kind:
            self.set_aside.append(packet)
        return packet

    def last_words(self):
        """Every packet until the broker hangs up."""
        heard = []
        with suppress(ConnectionError):
            while True:
                heard.append(self.next())
        return heard

    def connect(self, id="", *, persistent=False, **options):
        if persistent:
            options = {"clean": False, "session_expiry": FOR_EVER} | options
        self.send(packets.connect(self.version, id, **options))
        self.connack = self.next()
        assert self.connack.kind == Kind.CONNACK
        return self.connack.code

    def leave(self, code=0, **properties):
        self.send(packets.disconnect(self.version, code, **properties))
        self.last_words()
        self.close()

    def ping(self):
        self.send(packets.frame(Kind.PINGREQ, 0))
        self.expect(Kind.PINGRESP)

    def subscribe(self, *filters, qos=1, options=0, **properties):
        self.send(packets.subscribe(self.version, *filters, options=qos | options, id=next(self.ids), **properties))
        return self.expect(Kind.SUBACK).codes

    def unsubscribe(self, *filters):
        self.send(packets.unsubscribe(self.version, *filters, id=next(self.ids)))
        return self.expect(Kind.UNSUBACK).codes

    def offer(self, topic, payload="", *, qos=1, **options):
        """Publishes, and gives the reason code."""
        id = next(self.ids)
        self.send(packets.publish(self.version, topic, payload, qos=qos, id=id, **options))
        if qos == 0:
            return 0
        answer = self.expect(Kind.PUBACK if qos == 1 else Kind.PUBREC)
        assert answer.id == id
        if qos == 2 and answer.code < 0x80:
            self.send(packets.acknowledge(Kind.PUBREL, id))
            assert self.expect(Kind.PUBCOMP).id == id
        return answer.code

    def publish(self, topic, payload="", **options):
        assert (code := self.offer(topic, payload, **options)) < 0x80, hex(code)

    def publish_many(self, messages, *, retain=False):
        """Topics and payloads at QoS 1, several at a time."""
        messages, window = iter(messages), min(100, self.connack.properties.get("receive_maximum", 20))
        while batch := list(itertools.islice(messages, window)):
            encoded = (packets.publish(self.version, *each, qos=1, id=next(self.ids), retain=retain) for each in batch)
            self.send(b"".join(encoded))
            assert all(self.expect(Kind.PUBACK).code < 0x80 for _ in batch)

    def message(self):
        """The next message, acknowledged."""
        message = self.expect(Kind.PUBLISH)
        if message.qos:
            self.send(packets.acknowledge(Kind.PUBACK if message.qos == 1 else Kind.PUBREC, message.id))
        if message.qos == 2:
            self.send(packets.acknowledge(Kind.PUBCOMP, self.expect(Kind.PUBREL).id))
        return message

    def messages(self, under="marker"):
        """All that is on its way: what arrives before a message that this client sends to itself."""
        marker, found = f"{under}/{uuid.uuid4()}", []
        assert self.subscribe(marker) == [1]
        self.publish(marker)
        while (message := self.message()).topic != marker:
            if not message.topic.startswith(f"{under}/"):
                found.append(message)
        return found

    def payloads(self, **options):
        return [message.payload.decode() for message in self.messages(**options)]
