"""MQTT 3.1.1 and 5 as bytes. It checks nothing that it writes, so that tests can write what no library would."""

import io
from dataclasses import dataclass, field
from enum import IntEnum

Kind = IntEnum(
    "Kind",
    "CONNECT CONNACK PUBLISH PUBACK PUBREC PUBREL PUBCOMP SUBSCRIBE SUBACK UNSUBSCRIBE UNSUBACK PINGREQ PINGRESP "
    "DISCONNECT AUTH",
)


class Reason(IntEnum):
    SUCCESS = 0x00
    WITH_WILL = 0x04
    NO_SUBSCRIPTION = 0x11
    MALFORMED = 0x81
    PROTOCOL_ERROR = 0x82
    UNSUPPORTED_VERSION = 0x84
    BAD_CLIENT_ID = 0x85
    BAD_PASSWORD = 0x86
    NOT_AUTHORIZED = 0x87
    SHUTTING_DOWN = 0x8B
    BAD_AUTH_METHOD = 0x8C
    KEEP_ALIVE_TIMEOUT = 0x8D
    TAKEN_OVER = 0x8E
    BAD_FILTER = 0x8F
    BAD_TOPIC = 0x90
    ID_NOT_FOUND = 0x92
    BAD_ALIAS = 0x94
    TOO_LARGE = 0x95
    QUOTA_EXCEEDED = 0x97
    BAD_PAYLOAD = 0x99


# Each has its identifier, and its form: a width in bytes, or the name of one.
PROPERTIES = {
    "payload_format": (1, 1),
    "message_expiry": (2, 4),
    "content_type": (3, "text"),
    "response_topic": (8, "text"),
    "correlation": (9, "bytes"),
    "subscription_id": (11, "varint"),
    "session_expiry": (17, 4),
    "assigned_id": (18, "text"),
    "server_keep_alive": (19, 2),
    "auth_method": (21, "text"),
    "auth_data": (22, "bytes"),
    "problem_information": (23, 1),
    "will_delay": (24, 4),
    "request_response_information": (25, 1),
    "response_information": (26, "text"),
    "server_reference": (28, "text"),
    "reason": (31, "text"),
    "receive_maximum": (33, 2),
    "alias_maximum": (34, 2),
    "alias": (35, 2),
    "maximum_qos": (36, 1),
    "retain_available": (37, 1),
    "user": (38, "pair"),
    "maximum_packet": (39, 4),
    "wildcards_available": (40, 1),
    "subscription_ids_available": (41, 1),
    "shared_available": (42, 1),
}
NAMES = {identifier: name for name, (identifier, _) in PROPERTIES.items()}
REPEATABLE = {"user", "subscription_id"}


def raw(value):
    return value if isinstance(value, bytes) else str(value).encode()


def string(value):
    return len(raw(value)).to_bytes(2) + raw(value)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def frame(kind, flags, *parts):
    body = b"".join(parts)
    return bytes([kind << 4 | flags]) + varint(len(body)) + body


def properties(version, **values):
    """A list gives its property once for each element."""
    writers = {"text": string, "bytes": string, "varint": varint, "pair": lambda pair: b"".join(map(string, pair))}
    body = b""
    for name, value in values.items():
        identifier, form = PROPERTIES[name]
        for each in value if isinstance(value, list) else [value]:
            body += bytes([identifier]) + (writers[form](each) if form in writers else each.to_bytes(form))
    return varint(len(body)) + body if version == 5 else b""


@dataclass
class Will:
    topic: str
    payload: str = "gone"
    qos: int = 1
    retain: bool = False
    properties: dict = field(default_factory=dict)


def connect(version, id="", *, clean=True, keep_alive=0, will=None, password=None, flags=0, **values):
    flags |= clean << 1
    payload = string(id)
    if will:
        flags |= 4 | will.qos << 3 | will.retain << 5
        payload += properties(version, **will.properties) + string(will.topic) + string(will.payload)
    if password is not None:
        flags |= 0xC0
        payload += string("anyone") + string(password)
    header = string("MQTT") + bytes([version, flags]) + keep_alive.to_bytes(2)
    return frame(Kind.CONNECT, 0, header, properties(version, **values), payload)


def publish(version, topic, payload="", *, qos=0, id=1, retain=False, dup=False, **values):
    header = string(topic) + (id.to_bytes(2) if qos else b"") + properties(version, **values)
    return frame(Kind.PUBLISH, dup << 3 | qos << 1 | retain, header, raw(payload))


def acknowledge(kind, id, code=0):
    return frame(kind, 2 if kind == Kind.PUBREL else 0, id.to_bytes(2), bytes([code]) if code else b"")


def subscribe(version, *filters, options=0, id=1, **values):
    wanted = (string(filter) + bytes([options]) for filter in filters)
    return frame(Kind.SUBSCRIBE, 2, id.to_bytes(2), properties(version, **values), *wanted)


def unsubscribe(version, *filters, id=1):
    return frame(Kind.UNSUBSCRIBE, 2, id.to_bytes(2), properties(version), *map(string, filters))


def disconnect(version, code=0, **values):
    return frame(Kind.DISCONNECT, 0, bytes([code]) + properties(5, **values) if version == 5 else b"")


@dataclass
class Packet:
    kind: Kind
    id: int = 0
    code: int = 0
    codes: list = field(default_factory=list)
    session_present: bool = False
    topic: str = ""
    payload: bytes = b""
    qos: int = 0
    retain: bool = False
    dup: bool = False
    properties: dict = field(default_factory=dict)


class Reader(io.BytesIO):
    def exactly(self, size):
        if len(data := self.read(size)) < size:
            raise EOFError
        return data

    def number(self, width):
        return int.from_bytes(self.exactly(width))

    def varint(self):
        byte = self.number(1)
        return byte if byte < 128 else byte & 127 | self.varint() << 7

    def bytes(self):
        return self.exactly(self.number(2))

    def text(self):
        return self.bytes().decode()

    def pair(self):
        return self.text(), self.text()

    def has_more(self):
        return self.tell() < len(self.getvalue())

    def properties(self):
        inner, found = Reader(self.exactly(self.varint())), {}
        while inner.has_more():
            name = NAMES[inner.varint()]
            form = PROPERTIES[name][1]
            value = inner.number(form) if isinstance(form, int) else getattr(inner, form)()
            assert name in REPEATABLE or name not in found, f"{name} came twice"
            found[name] = [*found.get(name, []), value] if name in REPEATABLE else value
        return found


def cut(buffer):
    """Removes the first packet from a bytearray, and gives its first byte and its body. None if it is not all there."""
    header = Reader(buffer[:5])
    try:
        first, size = header.number(1), header.varint()
    except EOFError:
        return None
    if len(buffer) < (end := header.tell() + size):
        return None
    body = bytes(buffer[header.tell() : end])
    del buffer[:end]
    return first, body


def parse(version, first, body):
    packet, reader = Packet(Kind(first >> 4)), Reader(body)
    kind = packet.kind
    if kind == Kind.PUBLISH:
        packet.dup, packet.qos, packet.retain = bool(first & 8), first >> 1 & 3, bool(first & 1)
        packet.topic = reader.text()
    else:
        assert first & 15 == (2 if kind == Kind.PUBREL else 0), f"{kind.name} has reserved flags set"
    if kind == Kind.CONNACK:
        packet.session_present = bool(reader.number(1))
    elif packet.qos or Kind.PUBACK <= kind <= Kind.UNSUBACK:
        packet.id = reader.number(2)
        assert packet.id, f"{kind.name} has no packet id"
    if kind not in (Kind.PUBLISH, Kind.SUBACK, Kind.UNSUBACK) and reader.has_more():
        assert version == 5 or kind == Kind.CONNACK, f"{kind.name} has no reason code in 3.1.1"
        packet.code = reader.number(1)
    if version == 5 and reader.has_more():
        packet.properties = reader.properties()
    if kind == Kind.PUBLISH:
        packet.payload = reader.read()
    elif kind in (Kind.SUBACK, Kind.UNSUBACK):
        packet.codes = list(reader.read())
    assert not reader.has_more(), f"{kind.name} is too long"
    return packet
