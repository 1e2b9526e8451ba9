"""Messages and clients are entries, and entries are messages, so the rest of tupled applies to them."""

import base64
import hashlib
import json
from datetime import datetime

import packets
import pytest
import redis
from packets import Kind, Reason, Will
from sites import eventually

MESSAGE = "mqtt.message"


def lifetime(entry):
    return (datetime.fromisoformat(entry["expires_at"]) - datetime.fromisoformat(entry["written_at"])).total_seconds()


@pytest.mark.parametrize("qos", range(3))
def test_a_message_is_an_entry_that_a_pattern_can_wait_for(server, qos):
    server.client().publish("lab/3/temp", "21.5", qos=qos)
    entry = server.call("take", type=MESSAGE, pattern={"path": ["lab", {}, "temp"], "value": {"$gt": 20}}, wait="1m")
    assert entry["data"] == {"topic": "lab/3/temp", "path": ["lab", "3", "temp"], "value": 21.5}
    assert entry.keys().isdisjoint({"body", "key"})
    assert lifetime(entry) == 30


def test_the_value_is_json_or_text_and_the_body_keeps_what_it_cannot(server):
    publisher = server.client()
    cases = [(b"on", "on", False), (b'{"b":[1],"a":null}', {"b": [1], "a": None}, False), (b"true", True, False)]
    cases += [(b'{"a": 1}\n', {"a": 1}, True), (b'"on"', "on", True), (b"{oops", "{oops", False), (b"", "", False)]
    for payload, value, has_body in cases:
        publisher.publish("/a//b", payload)
        entry = server.call("take", type=MESSAGE)
        assert entry["data"] == {"topic": "/a//b", "path": ["", "a", "", "b"], "value": value}
        assert entry.get("body") == (base64.b64encode(payload).decode() if has_body else None), payload


def test_an_entry_written_back_gives_the_very_payload_that_made_it(server):
    client = server.subscriber("t")
    for payload in [b"on", b'"on"', b"21", b'"21"', b" 21", b'{"a":1,"a":2}', b"[" * 99 + b"]" * 99, b"\xff\0", b""]:
        client.publish("t", payload)
        entry = server.call("take", type=MESSAGE)
        server.call("write", **{name: entry[name] for name in ("type", "data", "body") if name in entry})
        server.call("take", type=MESSAGE)
        assert [client.message().payload for _ in range(2)] == [payload] * 2


def test_only_the_topics_that_are_named_are_stored_but_retained_messages_always_are(new):
    for filters, stored in [(["lab/+", "hall/#"], ["lab/1", "hall", "kept"]), (["none"], ["kept"])]:
        server = new.tupled(*(f"--mqtt-store={filter}" for filter in filters)).start()
        client = server.subscriber("#")
        for topic in ["lab/1", "lab/1/2", "hall", "none", "kept"]:
            client.publish(topic, "x", retain=topic == "kept")
            assert client.message().topic == topic
        assert server.topics() == stored


def test_an_entry_lives_for_its_expiry_interval_or_the_flag_and_a_queued_copy_outlives_it(new):
    server = new.tupled("--mqtt-ttl", "200ms").start()
    server.subscriber("+", id="away", persistent=True).leave()
    publisher = server.client()
    publisher.publish("brief", "expired")
    publisher.publish("long", "taken", message_expiry=600)
    eventually(lambda: server.topics() == ["long"])
    assert lifetime(server.call("take", type=MESSAGE)) == 600
    server.crash()
    assert server.client("away", persistent=True).payloads() == ["expired", "taken"]


def test_a_retained_message_is_a_keyed_entry_that_no_default_ttl_ends(server):
    server.call("write", type="sys.space", key="settings", data={"default_ttl": "1s"})
    publisher, long = server.client("publisher"), "x" * 5000
    for topic, payload in [("lamp", "on"), ("lamp", "off"), (long, "far"), ("cleared", "x"), ("cleared", "")]:
        publisher.publish(topic, payload, retain=True)
    keyed = {entry["key"]: entry for entry in server.entries() if "key" in entry}
    assert keyed.pop("lamp")["data"]["value"] == "off"
    ((key, entry),) = keyed.items()
    assert hashlib.sha256(long.encode()).hexdigest() in key
    assert not any(
        "expires_at" in each for each in [entry, *server.entries(key="lamp"), *server.entries("mqtt.client")]
    )


def test_an_entry_is_published_whichever_interface_writes_it(server):
    subscriber = server.subscriber("lamp/+")
    server.call("write", type=MESSAGE, data={"topic": "lamp/1", "value": "http"})
    server.run("write", MESSAGE, "topic=lamp/1", "value=cli")
    with redis.Redis("127.0.0.1", server.port) as connection:
        connection.execute_command("WRITE", "main", MESSAGE, '{"topic":"lamp/1","value":{"level":1.50}}')
        connection.execute_command("WRITE", "main", MESSAGE, '{"topic":"lamp/1","value":1}', "body", "exact")
    server.call("atomic", steps=[{"op": "write", "type": MESSAGE, "data": {"topic": "lamp/1", "value": "atomic"}}])
    server.call("write", type=MESSAGE, data={"value": "no topic"})
    server.call("write", type=MESSAGE, data={"topic": "lamp/1", "value": "another space"}, space="other")
    assert subscriber.payloads() == ["http", "cli", '{"level":1.50}', "exact", "atomic"]
    assert server.subscriber("lamp/+").messages() == []


def test_an_entry_is_published_only_once_it_can_be_seen(server):
    subscriber = server.subscriber("t")
    aborted, committed = (server.call("begin")["txn"] for _ in range(2))
    for txn, value in [(aborted, "aborted"), (committed, "committed")]:
        server.call("write", type=MESSAGE, data={"topic": "t", "value": value}, txn=txn)
    server.call("write", type=MESSAGE, data={"topic": "t", "value": "next week"}, delay="7d")
    assert subscriber.messages() == []
    server.call("abort", txn=aborted)
    server.call("commit", txn=committed)
    server.call("write", type=MESSAGE, data={"topic": "t", "value": "delayed"}, delay="100ms")
    assert [subscriber.message().payload for _ in range(2)] == [b"committed", b"delayed"]
    server.call("release", claim=server.call("claim", type=MESSAGE, pattern={"topic": "t"})["claim"])
    assert subscriber.messages() == []


@pytest.mark.parametrize("topic", ["a/#", "", "a\0", "x" * 70_000, 7], ids=lambda topic: repr(topic)[:9])
def test_an_entry_whose_topic_mqtt_forbids_reaches_no_subscriber(server, topic):
    subscriber = server.subscriber("#")
    assert server.attempt("write", type=MESSAGE, data={"topic": topic, "value": 1})[0] in (200, 400)
    assert subscriber.messages() == []


def test_an_entry_keyed_by_its_topic_is_retained_until_it_is_removed(server):
    server.call("write", type=MESSAGE, key="other", data={"topic": "door", "value": "open"})
    for value in ("on", "off"):
        id = server.call("write", type=MESSAGE, key="lamp", data={"topic": "lamp", "value": value})["id"]
    assert [(each.payload, each.retain) for each in server.subscriber("+").messages()] == [(b"off", True)]
    server.call("update", id=id, patch={"value": "dim"})
    assert server.subscriber("+").payloads() == ["dim"]
    server.call("delete", id=id)
    assert server.subscriber("+").messages() == []


def test_writing_a_keyed_entry_again_publishes_it_again(server):
    lamp = server.subscriber("lamp")
    for _ in range(2):
        server.call("write", type=MESSAGE, key="lamp", data={"topic": "lamp", "value": "on"})
    assert lamp.payloads() == ["on", "on"]


def test_an_entry_reaches_a_session_that_is_away_through_a_crash(server):
    server.subscriber("t", id="away", persistent=True).leave()
    server.call("write", type=MESSAGE, data={"topic": "t", "value": "kept"})
    server.crash()
    assert server.client("away", persistent=True).payloads() == ["kept"]


def test_a_client_is_an_entry_for_as_long_as_it_is_connected(server):
    clients = {id: server.client(id, persistent=True) for id in ("leaves", "vanishes", "returns", "stays")}
    assert server.connected() == sorted(clients)
    server.client("returns", persistent=True)
    clients["returns"].last_words()
    clients["leaves"].leave()
    clients["vanishes"].close()
    eventually(lambda: server.connected() == ["returns", "stays"])
    server.crash()
    eventually(lambda: server.connected() == [])


def test_a_client_shows_its_own_address_on_any_node_and_cannot_give_another(new):
    cluster = new.cluster().start()
    for node in cluster.nodes:
        client = node.client("lamp")
        (entry,) = node.entries("mqtt.client")
        assert entry["data"]["address"] == "{}:{}".format(*client.socket.getsockname())
    pretender = cluster.leader().dial(5)
    pretender.send(b"\x10\x00\x0a10.0.0.7:1" + bytes(32))
    with pytest.raises(ConnectionError):
        pretender.connect("lamp")


def test_a_rule_turns_one_message_into_another(server):
    alarm = {"type": MESSAGE, "data": {"topic": "alarm", "value": {"from": "$.topic", "reading": "$.value"}}}
    rule = {"type": MESSAGE, "pattern": {"path": ["lab", {}], "value": {"$gt": 30}}, "write": [alarm]}
    server.call("write", type="sys.rule", key="hot", data=rule)
    client = server.subscriber("alarm")
    client.publish("lab/1", 20)
    client.publish("lab/2", 35, qos=0)
    assert json.loads(client.message().payload) == {"from": "lab/2", "reading": 35}
    assert client.messages() == []


def test_a_rule_on_expiry_publishes_with_no_program_running(new):
    server = new.tupled("--mqtt-ttl", "200ms").start()
    off = {"type": MESSAGE, "data": {"topic": "lamp", "value": "off"}}
    rule = {"type": MESSAGE, "pattern": {"topic": "motion"}, "on": ["expired"], "write": [off]}
    server.call("write", type="sys.rule", key="dark", data=rule)
    lamp = server.subscriber("lamp")
    server.client().publish("motion", 1)
    assert lamp.message().payload == b"off"


def test_follow_sees_a_client_come_publish_and_go(server):
    cursor = server.call("follow", type="mqtt")["cursor"]
    client = server.client("sensor", will=Will("status"))
    client.publish("t", 1)
    client.close()
    eventually(lambda: "status" in server.topics() and not server.connected())
    events = server.call("follow", type="mqtt", after=cursor)["events"]
    seen = [(each["event"], each["entry"].get("key") or each["entry"]["data"]["topic"]) for each in events]
    assert seen[:2] == [("written", "sensor"), ("written", "t")]
    assert sorted(seen[2:]) == [("deleted", "sensor"), ("written", "status")]


def test_work_runs_a_command_for_each_message(server):
    server.client().publish_many([("print", "a"), ("other", "b"), ("print", "c")])
    server.run("work", MESSAGE, "topic=print", "--until-empty", "--result", "printed", "--", "cat")
    assert [entry["data"]["output"]["value"] for entry in server.entries("printed")] == ["a", "c"]
    assert server.topics() == ["other"]


def test_a_link_forwards_messages_to_the_subscribers_of_another_server(new):
    room, office = new.tupled("--mqtt-ttl", "10m").start(), new.tupled().start()
    forward = [{"type": MESSAGE, "pattern": {"topic": {"$prefix": "up/"}}}]
    room.call("write", type="sys.link", key="office", data={"url": f"tupled://{office.address}", "forward": forward})
    near, far = room.subscriber("+/x"), office.subscriber("+/x")
    sent = [("down/x", b"stays"), ("up/x", b"\xff\0"), ("up/x", b"21.5")]
    room.client().publish_many(sent)
    assert [far.message().payload for _ in range(2)] == [b"\xff\0", b"21.5"]
    assert far.messages() == []
    assert [(message.topic, message.payload) for message in near.messages()] == sent


@pytest.mark.parametrize("qos", range(3))
def test_a_message_that_a_type_refuses_reaches_nobody(server, version, qos):
    server.call("write", type="sys.type", key=MESSAGE, data={"pattern": {"value": {"$ne": "bad"}}})
    subscriber, publisher = server.subscriber("t"), server.client(version=version)
    if version == 4:
        publisher.send(packets.publish(4, "t", "bad", qos=qos, retain=True))
        assert publisher.last_words() == []
    elif qos:
        assert publisher.offer("t", "bad", qos=qos, retain=True) == Reason.BAD_PAYLOAD
        publisher.ping()
    else:
        publisher.send(packets.publish(5, "t", "bad", retain=True) + packets.disconnect(5))
        publisher.last_words()
    assert subscriber.messages() == []
    assert "t" not in server.topics()


def test_a_full_space_refuses_messages_until_it_is_drained(server):
    subscriber, publisher, old = server.subscriber("t"), server.client(), server.client(version=4)
    server.call("write", type="sys.space", key="settings", data={"max_entries": 10})
    codes = [publisher.offer("t", n) for n in range(12)]
    accepted = codes.count(Reason.SUCCESS)
    assert 0 < accepted <= 10
    assert codes[accepted:] == [Reason.QUOTA_EXCEEDED] * (12 - accepted)
    old.send(packets.publish(4, "t", "refused", qos=1))
    assert old.last_words() == []
    server.call("purge", type=MESSAGE)
    assert subscriber.payloads() == [str(n) for n in range(accepted)]


def test_a_message_too_large_for_an_entry_reaches_nobody(new):
    server = new.tupled("--max-entry", "4KiB").start()
    subscriber, publisher = server.subscriber("t"), server.client()
    publisher.send(packets.publish(5, "t", "x" * 5000, qos=1))
    answer = publisher.next()
    assert (answer.kind, answer.code) in [(Kind.PUBACK, Reason.QUOTA_EXCEEDED), (Kind.DISCONNECT, Reason.TOO_LARGE)]
    assert subscriber.messages() == []


def test_metrics_count_clients_and_messages(server):
    subscribers, publisher = [server.subscriber("t", qos) for qos in range(2)], server.client()
    for qos in range(3):
        publisher.publish("t", qos=qos)
        for subscriber in subscribers:
            subscriber.message()
    names = ("clients", "received_total", "sent_total", "dropped_total")
    eventually(lambda: [server.metric(name) for name in names] == [3, 3, 6, 0])
    publisher.close()
    eventually(lambda: server.metric("clients") == 2)
