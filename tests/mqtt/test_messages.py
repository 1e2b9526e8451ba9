"""What MQTT promises about topics, subscriptions, retained messages and properties."""

import itertools

import packets
import pytest
from client import NO_LOCAL, NO_RETAINED, RETAIN_AS_PUBLISHED, RETAINED_IF_NEW
from packets import Kind, Reason
from sites import eventually

LONGEST = "x/" * 10 + "é" * 32_757 + "!"
TOPICS = ["a", "A", "a/", "a/b", "a//b", "a/b/c", "/", "/a", " ", "a b/ c", "$app/a", "a/$b", "\ufeffa", "温度/😀"]
MATCHES = {
    "#": [topic for topic in TOPICS if topic != "$app/a"],
    "+": ["a", "A", " ", "\ufeffa"],
    "a": ["a"],
    "a/#": ["a", "a/", "a/b", "a//b", "a/b/c", "a/$b"],
    "a/+": ["a/", "a/b", "a/$b"],
    "a/+/#": ["a/", "a/b", "a//b", "a/b/c", "a/$b"],
    "a/+/b": ["a//b"],
    "+/a": ["/a"],
    "+/+": ["a/", "a/b", "/", "/a", "a b/ c", "a/$b", "温度/😀"],
    "/#": ["/", "/a"],
    "$app/#": ["$app/a"],
}


def test_filters_match_live_and_retained_messages_alike(broker, version):
    early = {filter: broker.subscriber(filter, version=version) for filter in MATCHES}
    broker.client(version=version).publish_many(((topic, "x") for topic in TOPICS), retain=True)
    for filter, topics in MATCHES.items():
        assert [message.topic for message in early[filter].messages()] == topics, filter
        late = broker.subscriber(filter, version=version)
        assert sorted(message.topic for message in late.messages()) == sorted(topics), filter


@pytest.mark.parametrize("topic", [LONGEST, "/" * 150], ids=["65,535 bytes", "empty levels"])
def test_an_extreme_topic_is_delivered_retained_and_cleared(broker, topic):
    assert len(LONGEST.encode()) == 65_535
    subscriber, publisher = broker.subscriber(topic), broker.client()
    publisher.publish(topic, "x", retain=True)
    assert subscriber.message().topic == topic
    broker.crash()
    assert [message.topic for message in broker.subscriber("#").messages()] == [topic]
    broker.client().publish(topic, "", retain=True)
    assert broker.subscriber("#").messages() == []


def test_payloads_arrive_byte_for_byte_whether_live_queued_or_retained(broker, version):
    payloads = [b"on", b'"on"', b"1.50", b' {"b": 1,\n"a": 2} ', b'{"a":1,"a":2}', b'"\\ud800"', b"[" * 99 + b"]" * 99]
    payloads += [b"null", b"\xef\xbb\xbf1", b"\0", bytes(range(256)), b"\xff" * 300_000, b""]
    live = broker.subscriber("t/+", version=version)
    broker.subscriber("t/+", id="away", version=version, persistent=True).leave()
    broker.client(version=version).publish_many(((f"t/{n:02}", each) for n, each in enumerate(payloads)), retain=True)
    assert [message.payload for message in live.messages()] == payloads
    broker.crash()
    assert [message.payload for message in broker.client("away", version, persistent=True).messages()] == payloads
    retained = sorted((message.topic, message.payload) for message in broker.subscriber("t/+").messages())
    assert [payload for _, payload in retained] == payloads[:-1]


def test_a_message_arrives_at_the_lower_of_its_own_qos_and_the_subscriptions(broker, version):
    publisher = broker.client(version=version)
    for sent, wanted in itertools.product(range(3), repeat=2):
        topic = f"{sent}/{wanted}"
        live = broker.subscriber(topic, wanted, version=version)
        publisher.publish(topic, "x", qos=sent, retain=True)
        first, second = live.message(), broker.subscriber(topic, wanted, version=version).message()
        assert (first.qos, first.retain, first.dup) == (min(sent, wanted), False, False)
        assert (second.qos, second.retain, second.dup) == (min(sent, wanted), True, False)


def test_packets_may_arrive_a_byte_at_a_time(broker, version):
    client = broker.dial(version)
    for byte in packets.connect(version) + packets.subscribe(version, "t") + packets.publish(version, "t", "x" * 200):
        client.send(bytes([byte]))
    assert client.message().payload == b"x" * 200


def test_what_a_client_sends_just_before_it_leaves_is_delivered(broker, version):
    subscriber, client = broker.subscriber("t", 0), broker.dial(version)
    messages = b"".join(packets.publish(version, "t", n) for n in range(200))
    client.send(packets.connect(version) + messages + packets.disconnect(version))
    assert [int(subscriber.message().payload) for _ in range(200)] == list(range(200))


def test_a_cleared_retained_message_stays_cleared_after_a_restart(broker):
    publisher = broker.client()
    for topic, payload in [("cleared", "1"), ("kept", "1"), ("kept", "2"), ("cleared", "")]:
        publisher.publish(topic, payload, retain=True)
    publisher.publish("kept", "not retained")
    broker.crash()
    assert [(each.topic, each.payload) for each in broker.subscriber("#").messages()] == [("kept", b"2")]


def test_subscribing_again_replaces_the_subscription_and_unsubscribing_ends_it(broker):
    client = broker.subscriber("t", 2)
    assert client.subscribe("t", "other", qos=1) == [1, 1]
    client.publish("t", qos=2)
    assert [message.qos for message in client.messages()] == [1]
    assert client.unsubscribe("t", "+") == [Reason.SUCCESS, Reason.NO_SUBSCRIPTION]
    client.publish("t")
    assert client.messages() == []


def test_subscription_options_are_obeyed(broker):
    client, other = broker.client(), broker.client()
    other.publish("t", "old", retain=True)
    for options, expected in [(RETAINED_IF_NEW, ["old"]), (RETAINED_IF_NEW, []), (0, ["old"]), (NO_RETAINED, [])]:
        client.subscribe("t", options=options)
        assert client.payloads() == expected
    client.subscribe("t", options=NO_LOCAL | RETAIN_AS_PUBLISHED | NO_RETAINED)
    client.publish("t", "mine")
    other.publish("t", "theirs", retain=True)
    assert [(message.payload, message.retain) for message in client.messages()] == [(b"theirs", True)]


def test_properties_reach_live_queued_and_retained_copies(broker):
    properties = {"payload_format": 1, "content_type": "text/plain", "response_topic": "r", "correlation": b"\0\xff"}
    properties["user"] = [("b", "1"), ("a", "2"), ("b", "1")]
    live, old = broker.subscriber("t"), broker.subscriber("t", version=4)
    away = broker.client("away", persistent=True)
    away.subscribe("t", subscription_id=268_435_455)
    away.leave()
    broker.client().publish("t", "x", retain=True, **properties)
    assert live.message().properties == properties
    assert old.message().payload == b"x"
    broker.crash()
    assert broker.subscriber("t").message().properties == properties
    queued = broker.client("away", persistent=True).message()
    assert queued.properties == properties | {"subscription_id": [268_435_455]}


def test_overlapping_subscriptions_give_the_highest_qos_and_every_identifier(broker):
    client = broker.client()
    client.subscribe("a/+", qos=1, subscription_id=1)
    client.subscribe("a/#", qos=2, subscription_id=2)
    client.publish("a/b", qos=2)
    messages = client.messages()
    assert max(message.qos for message in messages) == 2
    assert sorted(id for message in messages for id in message.properties["subscription_id"]) == [1, 2]


def test_a_topic_alias_stands_for_its_latest_topic(broker):
    subscriber, publisher = broker.subscriber("+"), broker.client()
    for topic in ["a", "", "b", ""]:
        publisher.publish(topic, alias=1)
    assert [(each.topic, each.properties) for each in subscriber.messages()] == [(topic, {}) for topic in "aabb"]


def test_a_message_too_large_for_one_subscriber_is_skipped_for_it_alone(broker):
    small, large = broker.subscriber("t", maximum_packet=100, receive_maximum=1), broker.subscriber("t")
    for payload in ["x" * 200, "fits"]:
        large.publish("t", payload)
    assert small.message().payload == b"fits"
    assert large.payloads() == ["x" * 200, "fits"]


def test_no_more_messages_are_in_flight_than_the_subscriber_allows(broker):
    slow, witness = broker.subscriber("t", receive_maximum=2), broker.subscriber("t")
    broker.client().publish_many(("t", n) for n in range(5))
    assert len(witness.messages()) == 5
    held = [slow.expect(Kind.PUBLISH) for _ in range(2)]
    slow.ping()
    assert not slow.has_input()
    for message in held:
        slow.send(packets.acknowledge(Kind.PUBACK, message.id))
    assert [slow.message().payload for _ in range(3)] == [b"2", b"3", b"4"]


def test_each_group_of_a_shared_subscription_gets_each_message_once(broker, version):
    publisher = broker.client()
    publisher.publish("jobs/old", "retained", retain=True)
    first, second, alone = (broker.subscriber(f"$share/{group}/jobs/+", version=version) for group in "aab")
    for n in range(10):
        publisher.publish("jobs/new", n)
    shares = [first.payloads(), second.payloads()]
    assert all(shares)
    assert sorted(shares[0] + shares[1]) == alone.payloads() == list("0123456789")


def test_a_message_too_large_for_every_member_does_not_hold_up_a_shared_subscription(broker):
    members = [broker.subscriber("$share/crew/jobs", maximum_packet=200) for _ in range(2)]
    broker.client().publish_many([("jobs", "x" * 300), ("jobs", "fits")])
    assert [payload for member in members for payload in member.payloads()] == ["fits"]


def test_a_retained_message_never_arrives_after_a_newer_one_on_its_topic(broker):
    publisher = broker.client()
    publisher.publish_many(((f"t/{n}", "old") for n in range(5)), retain=True)
    slow = broker.subscriber("t/+", receive_maximum=1)
    publisher.publish_many((f"t/{n}", "new") for n in range(5))
    latest = {message.topic: message.payload for message in slow.messages() + slow.messages()}
    assert latest == {f"t/{n}": b"new" for n in range(5)}


def test_no_local_leaves_out_a_clients_own_retained_messages(broker):
    client = broker.client("bridge")
    client.publish("t/mine", "x", retain=True)
    broker.client().publish("t/theirs", "x", retain=True)
    client.subscribe("t/+", options=NO_LOCAL)
    assert [message.topic for message in client.messages()] == ["t/theirs"]


def test_a_message_that_expires_at_once_is_accepted_and_replaces_the_retained_one(server):
    publisher = server.client()
    publisher.publish("t", "old", retain=True)
    for retain in (False, True):
        publisher.publish("t", "fleeting", retain=retain, message_expiry=0)
    eventually(lambda: server.topics() == [])
    assert server.subscriber("t").messages() == []
