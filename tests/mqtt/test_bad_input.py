"""Bad packets get the specification's reason code and a closed connection, and other clients notice nothing."""

import random
import socket
from contextlib import suppress

import pytest
from packets import (
    Kind,
    Reason,
    Will,
    acknowledge,
    connect,
    disconnect,
    frame,
    publish,
    string,
    subscribe,
    unsubscribe,
    varint,
)

# The specification often leaves open which of the two a fault is.
BROKEN = {Reason.MALFORMED, Reason.PROTOCOL_ERROR}
BAD_TOPIC, BAD_FILTER = BROKEN | {Reason.BAD_TOPIC}, BROKEN | {Reason.BAD_FILTER}

IN_BOTH = {
    "packet type 0": (lambda _: b"\0\0", BROKEN),
    "a length of five bytes": (lambda _: b"\x30\xff\xff\xff\xff\x01", BROKEN),
    "a second CONNECT": (connect, {Reason.PROTOCOL_ERROR}),
    "a packet that only servers send": (lambda _: frame(Kind.PINGRESP, 0), BROKEN),
    "PINGREQ with flags": (lambda _: frame(Kind.PINGREQ, 1), {Reason.MALFORMED}),
    "PINGREQ with a body": (lambda _: frame(Kind.PINGREQ, 0, b"x"), BROKEN),
    "AUTH that nobody asked for": (lambda _: frame(Kind.AUTH, 0), BROKEN),
    "QoS 3": (lambda v: publish(v, "t", qos=3), {Reason.MALFORMED}),
    "a duplicate at QoS 0": (lambda v: publish(v, "t", dup=True), BROKEN),
    "PUBLISH with id 0": (lambda v: publish(v, "t", qos=1, id=0), BROKEN),
    "a topic longer than its packet": (lambda _: frame(Kind.PUBLISH, 0, b"\0\x09t"), {Reason.MALFORMED}),
    "an empty topic": (lambda v: publish(v, ""), BAD_TOPIC),
    "+ in a topic": (lambda v: publish(v, "a/+"), BAD_TOPIC),
    "# in a topic": (lambda v: publish(v, "a#"), BAD_TOPIC),
    "NUL in a topic": (lambda v: publish(v, "a\0"), BAD_TOPIC),
    "a topic that is not UTF-8": (lambda v: publish(v, b"\xff"), BAD_TOPIC),
    "a surrogate in a topic": (lambda v: publish(v, b"\xed\xa0\x80"), BAD_TOPIC),
    "PUBREL without its flag": (lambda _: frame(Kind.PUBREL, 0, b"\0\1"), {Reason.MALFORMED}),
    "PUBACK cut short": (lambda _: frame(Kind.PUBACK, 0, b"\1"), {Reason.MALFORMED}),
    "SUBSCRIBE without its flag": (lambda v: b"\x80" + subscribe(v, "t")[1:], {Reason.MALFORMED}),
    "SUBSCRIBE to nothing": (subscribe, BROKEN),
    "SUBSCRIBE with id 0": (lambda v: subscribe(v, "t", id=0), BROKEN),
    "SUBSCRIBE at QoS 3": (lambda v: subscribe(v, "t", options=3), BROKEN),
    "SUBSCRIBE with reserved options": (lambda v: subscribe(v, "t", options=0x40), {Reason.MALFORMED}),
    "UNSUBSCRIBE from nothing": (unsubscribe, BROKEN),
    "the start of 200 MB": (lambda _: b"\x30" + varint(200_000_000), {Reason.TOO_LARGE}),
}
IN_5 = {
    "alias 0": (publish(5, "t", alias=0), {Reason.BAD_ALIAS, Reason.PROTOCOL_ERROR}),
    "an alias never set": (publish(5, "", alias=1), {Reason.BAD_ALIAS, Reason.PROTOCOL_ERROR}),
    "a property twice": (publish(5, "t", content_type=["a", "b"]), BROKEN),
    "another packet's property": (publish(5, "t", session_expiry=1), BROKEN),
    "an unknown property": (frame(Kind.PUBLISH, 0, string("t"), b"\2\x7f\0"), {Reason.MALFORMED}),
    "properties longer than their packet": (frame(Kind.PUBLISH, 0, string("t"), b"\x09\1"), {Reason.MALFORMED}),
    "a padded length": (b"\xc0\x80\0", {Reason.MALFORMED}),
    "a padded length of properties": (frame(Kind.PUBLISH, 0, string("t"), b"\x80\0"), {Reason.MALFORMED}),
    "a padded subscription id": (frame(Kind.SUBSCRIBE, 2, b"\0\1\3\x0b\x81\0", string("t"), b"\0"), {Reason.MALFORMED}),
    "payload format 2": (publish(5, "t", payload_format=2), BROKEN),
    "NUL in a user property": (publish(5, "t", user=("a", "\0")), BROKEN),
    "a wildcard in a response topic": (publish(5, "t", response_topic="a/#"), BAD_TOPIC),
    "a subscription id from a publisher": (publish(5, "t", subscription_id=1), BROKEN),
    "subscription id 0": (subscribe(5, "t", subscription_id=0), BROKEN),
    "two subscription ids": (subscribe(5, "t", subscription_id=[1, 2]), BROKEN),
    "retain handling 3": (subscribe(5, "t", options=0x30), BROKEN),
    "no local on a shared subscription": (subscribe(5, "$share/g/t", options=4), {Reason.PROTOCOL_ERROR}),
    "an expiry for a session that had none": (disconnect(5, session_expiry=5), {Reason.PROTOCOL_ERROR}),
}
AFTER_CONNECT = {f"{name}, 3.1.1": (4, make(4), set()) for name, (make, _) in IN_BOTH.items()}
AFTER_CONNECT |= {f"{name}, 5": (5, make(5), codes) for name, (make, codes) in IN_BOTH.items()}
AFTER_CONNECT |= {f"{name}, 5": (5, *case) for name, case in IN_5.items()}
AFTER_CONNECT["options of version 5, 3.1.1"] = (4, subscribe(4, "t", options=4), set())

# None stands for no answer, which the specification allows before a client is accepted.
QUIET = BROKEN | {None}
CONNECTS = {
    "version 6": (4, connect(6), {1, Reason.UNSUPPORTED_VERSION}),
    "another protocol's name": (4, connect(4).replace(b"MQTT", b"MQTX"), {None, 1}),
    "a persistent session with no id": (4, connect(4, clean=False), {2}),
    "the reserved flag, 3.1.1": (4, connect(4, flags=1), {None}),
    "the reserved flag, 5": (5, connect(5, flags=1), QUIET),
    "a will's QoS with no will": (5, connect(5, flags=0x08), QUIET),
    "a will's retain with no will": (4, connect(4, flags=0x20), {None}),
    "a will at QoS 3": (5, connect(5, will=Will("t", qos=3)), QUIET),
    "a wildcard in a will's topic": (5, connect(5, will=Will("a/#")), QUIET | {Reason.BAD_TOPIC}),
    "a will with no topic": (4, connect(4, will=Will("")), {None}),
    "a missing user name": (5, connect(5, flags=0x80), QUIET),
    "an id that is not UTF-8": (5, connect(5, b"\xff"), QUIET | {Reason.BAD_CLIENT_ID}),
    "bytes left over": (4, frame(Kind.CONNECT, 0, connect(4)[2:], b"x"), {None}),
    "a receive maximum of 0": (5, connect(5, receive_maximum=0), QUIET),
    "a maximum packet size of 0": (5, connect(5, maximum_packet=0), QUIET),
    "a maximum packet size below the CONNACK's": (5, connect(5, "id", maximum_packet=15), {Reason.TOO_LARGE}),
    "a maximum packet size below any CONNACK's": (5, connect(5, "id", maximum_packet=4), {None}),
    "problem information 2": (5, connect(5, problem_information=2), QUIET),
    "authentication data with no method": (5, connect(5, auth_data=b"x"), QUIET),
    "an unknown authentication method": (5, connect(5, auth_method="x"), {Reason.BAD_AUTH_METHOD}),
    "the start of 200 MB": (5, b"\x10" + varint(200_000_000) + connect(5)[2:], {None, Reason.TOO_LARGE}),
}


@pytest.fixture(scope="module")
def shared(new_for_module):
    # So long that a closed connection is never just one that timed out.
    broker = new_for_module.any("--request-timeout", "1h").start()
    return broker, broker.subscriber("#", id="bystander")


@pytest.fixture
def broker(shared):
    broker, bystander = shared
    yield broker
    assert bystander.messages() == []


@pytest.mark.parametrize("case", AFTER_CONNECT)
def test_a_bad_packet_ends_its_connection_with_the_reason(broker, case):
    version, data, reasons = AFTER_CONNECT[case]
    client = broker.client(version=version)
    client.send(data + publish(version, "after", "must be ignored"))
    heard = [(packet.kind, packet.code) for packet in client.last_words()]
    assert heard in ([[(Kind.DISCONNECT, reason)] for reason in reasons] or [[]])


@pytest.mark.parametrize("case", CONNECTS)
def test_a_bad_connect_is_refused(broker, case):
    version, data, reasons = CONNECTS[case]
    client = broker.dial(version)
    client.send(data + publish(version, "after", "must be ignored"))
    heard = [(packet.kind, packet.code) for packet in client.last_words()]
    assert heard in [[(Kind.CONNACK, reason)] if reason else [] for reason in reasons]


def test_version_3_may_pad_a_length(broker):
    client = broker.client(version=4)
    client.send(b"\xc0\x80\0" + disconnect(4))
    assert [packet.kind for packet in client.last_words()] == [Kind.PINGRESP]


def test_a_subscribe_whose_answer_the_client_could_not_take_is_refused(broker):
    client = broker.dial(5)
    assert client.connect("small", maximum_packet=16) == 0
    assert len(client.subscribe(*"abcdefghijk")) == 11
    client.send(subscribe(5, *"abcdefghijkl"))
    assert [(packet.kind, packet.code) for packet in client.last_words()] == [(Kind.DISCONNECT, Reason.TOO_LARGE)]


@pytest.mark.parametrize("filter", ["", "a/#/b", "a#", "a/b+", "a\0", "$share/g", "$share//t", "$share/+/t"], ids=repr)
def test_a_bad_filter_is_refused(broker, version, filter):
    client = broker.client(version=version)
    client.send(subscribe(version, filter) + disconnect(version))
    heard = [packet.codes or [packet.code] for packet in client.last_words()]
    assert heard in ([[[reason]] for reason in BAD_FILTER] if version == 5 else [[], [[0x80]]])


def test_an_alias_above_the_stated_maximum_is_refused(broker):
    client = broker.client()
    client.send(publish(5, "t", alias=client.connack.properties.get("alias_maximum", 0) + 1))
    assert [packet.code for packet in client.last_words()] == [Reason.BAD_ALIAS]


def test_stray_acknowledgements_do_no_harm(broker):
    client = broker.client()
    client.send(acknowledge(Kind.PUBREL, 9))
    assert client.expect(Kind.PUBCOMP).code in (Reason.SUCCESS, Reason.ID_NOT_FOUND)
    for kind in (Kind.PUBACK, Kind.PUBREC, Kind.PUBCOMP):
        client = broker.client()
        client.send(acknowledge(kind, 9))
        client.leave()


def test_a_connect_that_never_ends_is_timed_out(new):
    client = new.tupled("--request-timeout", "500ms").start().dial()
    client.send(connect(5)[:-1])
    assert client.last_words() == []


def test_damaged_conversations_never_stop_the_broker(new):
    broker, dice = new.any().start(), random.Random(1)
    bystander = broker.client("the bystander")
    for n in range(300):
        version = dice.choice([4, 5])
        data = bytearray(connect(version, f"c{n}", will=Will("w", properties={"will_delay": 1}), session_expiry=1))
        data += subscribe(version, "a/+", "$share/g/#", options=2, subscription_id=300)
        data += publish(version, "a/b", "{}", qos=2, retain=True, alias=1, user=("k", "v"), message_expiry=9)
        data += acknowledge(Kind.PUBREL, 1) + acknowledge(Kind.PUBREC, 1) + unsubscribe(version, "a/+")
        for _ in range(dice.randint(1, 3)):
            data[dice.randrange(1, len(data))] = dice.choice([0, 1, 0x7F, 0x80, 0xFF, dice.randrange(256)])
        with broker.dial().socket as connection, suppress(ConnectionError):
            connection.sendall(data)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            while connection.recv(1 << 16):
                pass
    assert bystander.messages() == []
