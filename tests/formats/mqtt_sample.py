"""What the MQTT broker stores: sessions, their queues, shared queues, wills and retained messages."""

from contextlib import closing
from operator import itemgetter
from typing import Any

import packets
from client import FOR_EVER, Client
from packets import Kind, Packet, Will
from stage import Stage, split

SPACE = "room"
FLAGS = ["--mqtt", SPACE, "--mqtt-store", "none"]

Visit = dict[str, Any]
"""A client connects, `sends` these bytes, and then has been given the messages in `gets`."""


def connect(stage: Stage, id: str, **options: Any) -> Client:
    host, port = split(stage.address)
    client = Client(port, host=host)
    assert client.connect(id, password=(stage.folder / "admin.token").read_text(), **options) == 0
    return client


def message(topic: str, payload: str, qos: int = 1, **more: object) -> dict[str, object]:
    return {"topic": topic, "payload": payload, "qos": qos, "retain": False, "dup": False, "properties": {}, **more}


def assert_visit(stage: Stage, visit: Visit) -> None:
    with closing(connect(stage, visit["client"], persistent=visit["resumes"])) as client:
        assert client.connack.session_present == visit["resumes"], visit
        client.send(bytes.fromhex(visit["sends"]))
        # The retained messages that a session is owed may go on after the first look.
        got = [_shown(packet) for packet in client.messages() + client.messages()]
        assert (sorted(got, key=itemgetter("topic")) if visit.get("by_topic") else got) == visit["gets"], visit[
            "client"
        ]


def _shown(packet: Packet) -> dict[str, object]:
    more = {"retain": packet.retain, "dup": packet.dup, "properties": packet.properties}
    return message(packet.topic, packet.payload.decode("latin-1"), packet.qos, **more)


def fill(stage: Stage, name: str) -> list[Visit]:
    """Every client id and topic starts with `name`."""
    return [*_queues(stage, name), _owed_retained_messages(stage, name)]


def _owed_retained_messages(stage: Stage, name: str) -> Visit:
    """A subscriber has had two of them, and a newer message has made the last one go out of turn."""
    topics = [f"{name}/shelf/{n:02}" for n in range(30)]
    with closing(connect(stage, "")) as publisher:
        publisher.publish_many(((topic, "old") for topic in topics), retain=True)
        reader = connect(stage, f"{name}-reader", persistent=True, receive_maximum=1)
        reader.subscribe(f"{name}/shelf/+")
        reader.message()
        reader.expect(Kind.PUBLISH)
        reader.leave()
        publisher.publish(topics[-1], "new")
        publisher.leave()
    gets = [message(topic, "old", retain=True, dup=topic == topics[1]) for topic in topics[1:]]
    gets.append(message(topics[-1], "new"))
    return {"client": f"{name}-reader", "resumes": True, "sends": "", "gets": gets, "by_topic": True}


def _queues(stage: Stage, name: str) -> list[Visit]:
    def lasting(role: str, filter: str = "", qos: int = 2, **options: Any) -> Client:
        client = connect(stage, f"{name}-{role}", persistent=True, **options)
        assert not filter or client.subscribe(filter, qos=qos) == [qos]
        return client

    def visit(role: str, *gets: object, sends: bytes = b"", resumes: bool = True) -> Visit:
        return {"client": f"{name}-{role}", "resumes": resumes, "sends": sends.hex(), "gets": gets}

    news, work, once, will, state = (f"{name}/{topic}" for topic in ("news", "work", "once", "will", "state"))
    lasting("away", f"{name}/+").leave()
    lasting("member", f"$share/{name}/{work}", qos=1).leave()
    lasting("mortal", will=Will(will, properties={"will_delay": FOR_EVER - 1})).close()
    with closing(lasting("slow", news)) as slow, closing(lasting("sensor")) as sensor:
        sensor.publish(news, "first", content_type="text/plain")
        slow.expect(Kind.PUBLISH)
        slow.leave()
        sensor.publish(news, b"\xff", qos=2)
        sensor.publish(work, "shared")
        sensor.publish(state, '{"on": true}', retain=True)
        # Received but never released, so that sending it again must not deliver it again.
        sensor.send(packets.publish(5, once, "once", qos=2, id=77))
        sensor.expect(Kind.PUBREC)
        sensor.leave()

    first, second = message(news, "first", properties={"content_type": "text/plain"}), message(news, "\xff", 2)
    retained = message(state, '{"on": true}')
    again = packets.publish(5, once, "once", qos=2, id=77, dup=True) + packets.acknowledge(Kind.PUBREL, 77)
    watch = packets.subscribe(5, state, options=1, id=99)
    return [
        visit("sensor", sends=again),
        visit("slow", {**first, "dup": True}, second),
        visit("member", message(work, "shared")),
        # A clean start ends the session, which makes its will due.
        visit("mortal", resumes=False),
        visit(
            "away", first, second, message(work, "shared"), retained, message(once, "once", 2), message(will, "gone")
        ),
        visit("newcomer", {**retained, "retain": True}, sends=watch, resumes=False),
    ]
