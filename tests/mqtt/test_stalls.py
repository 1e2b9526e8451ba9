"""What waits, through a restart or behind a full socket, goes on by itself and only once."""

import time

import packets
import pytest
from packets import Kind
from sites import eventually


def test_messages_that_come_due_while_the_server_is_down_are_published(new):
    server = new.tupled("--mqtt-ttl", "10m").start()
    server.subscriber("lamp/#", id="lamp", persistent=True).leave()
    off = {"type": "mqtt.message", "data": {"topic": "lamp/set", "value": "off"}}
    server.call("write", type="sys.rule", key="dark", data={"on": ["expired"], "type": "motion", "write": [off]})
    # Renewing these makes the start take long enough for the timers to run before the broker does.
    server.client().publish_many(("work", "x") for _ in range(1000))
    server.call("claim", type="mqtt.message", limit=1000, lease="4s")
    server.call("write", type="motion", data={}, ttl="1s")
    server.call("write", type="mqtt.message", data={"topic": "lamp/note", "value": "later"}, delay="1s")
    due = time.monotonic() + 1
    server.kill()
    eventually(lambda: time.monotonic() > due)
    assert sorted(server.start().client("lamp", persistent=True).payloads()) == ["later", "off"]


def test_a_restart_neither_repeats_nor_skips_the_retained_messages_that_a_session_is_owed(server):
    publisher, topics = server.client(), [f"t/{n:02}" for n in range(30)]
    for topic in topics:
        publisher.publish(topic, "old", qos=2, retain=True)
    slow = server.client("slow", persistent=True, receive_maximum=1)
    slow.subscribe("t/#", qos=2)
    received = [slow.message() for _ in range(5)]
    publisher.publish(topics[-1], "new", qos=2)
    server.crash()
    slow = server.client("slow", persistent=True)
    received += slow.messages() + slow.messages()
    assert sorted(message.topic for message in received if message.payload == b"old") == topics
    assert [message.payload for message in received if message.topic == topics[-1]] == [b"old", b"new"]


@pytest.mark.parametrize("filter", ["small", "$share/crew/small"])
def test_a_message_queued_behind_a_full_outbox_goes_without_a_word_from_the_client(new, filter):
    server = new.tupled("--mqtt-queue-size", "64KiB").start()
    subscriber, publisher = server.client(), server.client()
    subscriber.subscribe("large", filter)
    publisher.send(packets.publish(5, "large", "x" * 200_000) + packets.publish(5, "small", "y", qos=1))
    assert [subscriber.expect(Kind.PUBLISH).topic for _ in range(2)] == ["large", "small"]


def test_a_session_has_a_limit_of_shared_subscriptions(server):
    codes = server.client().subscribe(*(f"$share/crew/{n}" for n in range(1001)))
    assert codes == [1] * 1000 + [packets.Reason.QUOTA_EXCEEDED]
