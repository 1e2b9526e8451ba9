"""Sessions: what they keep, for how long, and who has them."""

import packets
import pytest
from packets import Kind, Reason
from sites import eventually, run


def wait_out(broker, seconds):
    """Lets that much of the broker's own time pass, as told by a will with a delay."""
    watcher = broker.subscriber("alarm")
    broker.client("clock", persistent=True, will=packets.Will("alarm", properties={"will_delay": seconds})).close()
    watcher.message()


def test_a_persistent_session_keeps_its_subscriptions_until_a_clean_start(broker, version):
    first = broker.subscriber("t", id="lamp", version=version, persistent=True)
    assert not first.connack.session_present
    first.leave()
    broker.client().publish("t", "queued")
    second = broker.client("lamp", version, persistent=True)
    assert second.connack.session_present
    assert second.payloads() == ["queued"]
    second.leave()
    broker.client().publish("t", "discarded")
    third = broker.client("lamp", version)
    third.publish("t", "not subscribed")
    assert (third.connack.session_present, third.messages()) == (False, [])
    third.leave()
    broker.crash()
    assert not broker.client("lamp", version, persistent=True).connack.session_present


def test_unacknowledged_messages_are_sent_again_in_order_with_their_ids(broker, version):
    client = broker.subscriber("t", id="lamp", version=version, persistent=True)
    broker.client().publish_many(("t", n) for n in range(4))
    sent = [client.expect(Kind.PUBLISH) for _ in range(4)]
    client.send(packets.acknowledge(Kind.PUBACK, sent.pop(0).id))
    client.leave()
    again = broker.client("lamp", version, persistent=True).messages()
    assert [(each.id, each.payload, each.dup) for each in again] == [(each.id, each.payload, True) for each in sent]


def test_a_repeated_qos_2_publish_is_delivered_once(broker, version):
    subscriber, publisher = broker.subscriber("t", 2), broker.client(version=version)
    for dup in (False, True):
        publisher.send(packets.publish(version, "t", "once", qos=2, id=7, dup=dup))
        assert publisher.expect(Kind.PUBREC).code == Reason.SUCCESS
    for _ in range(2):
        publisher.send(packets.acknowledge(Kind.PUBREL, 7))
        assert publisher.expect(Kind.PUBCOMP).id == 7
    assert subscriber.payloads() == ["once"]


def test_a_message_that_its_subscriber_refuses_is_not_sent_again(broker):
    client = broker.subscriber("t", 2, id="lamp", persistent=True, receive_maximum=1)
    publisher = broker.client()
    for payload in ("refused", "next"):
        publisher.publish("t", payload, qos=2)
    client.send(packets.acknowledge(Kind.PUBREC, client.expect(Kind.PUBLISH).id, 0x80))
    following = client.next()
    assert (following.kind, following.payload) == (Kind.PUBLISH, b"next")
    client.leave()
    assert broker.client("lamp", persistent=True).payloads() == ["next"]


def test_a_second_connection_takes_the_session_over(broker):
    old = broker.subscriber("t", id="lamp", persistent=True)
    new = broker.client("lamp", persistent=True)
    assert [(packet.kind, packet.code) for packet in old.last_words()] == [(Kind.DISCONNECT, Reason.TAKEN_OVER)]
    new.publish("t", "still subscribed")
    assert new.payloads() == ["still subscribed"]


def test_clients_with_no_id_are_each_given_their_own(broker):
    clients = [broker.subscriber("t", session_expiry=60) for _ in range(2)]
    ids = [client.connack.properties["assigned_id"] for client in clients]
    assert ids[0] != ids[1]
    broker.crash()
    assert broker.client().connack.properties["assigned_id"] not in ids
    assert broker.client(ids[0], clean=False).connack.session_present


def test_sessions_and_messages_expire_even_across_a_restart(broker):
    broker.subscriber("t/+", id="brief", session_expiry=1).leave()
    broker.subscriber("t/+", id="shortened", session_expiry=3600).leave(session_expiry=0)
    broker.subscriber("t/+", id="lengthened", session_expiry=1).leave(session_expiry=3600)
    publisher = broker.client()
    publisher.publish("t/brief", "x", retain=True, message_expiry=1)
    publisher.publish("t/long", "x", retain=True, message_expiry=3600)
    broker.crash()
    wait_out(broker, 2)
    for id in ("brief", "shortened"):
        assert not broker.client(id, clean=False).connack.session_present, id
    for client in (broker.client("lengthened", clean=False), broker.subscriber("t/+")):
        (message,) = client.messages()
        assert message.topic == "t/long"
        assert 3000 < message.properties["message_expiry"] < 3600


@pytest.mark.parametrize("persistent", [False, True])
def test_another_member_gets_what_a_dead_member_of_a_shared_subscription_held(server, persistent):
    doomed = server.subscriber("$share/crew/jobs", id="doomed", persistent=persistent, receive_maximum=3)
    server.client().publish_many(("jobs", n) for n in range(6))
    for _ in range(3):
        doomed.expect(Kind.PUBLISH)
    heir = server.subscriber("$share/crew/jobs", id="heir")
    doomed.close()
    eventually(lambda: "doomed" not in server.connected())
    assert sorted(heir.message().payload.decode() for _ in range(6)) == list("012345")
    assert heir.messages() == []


def test_a_shared_subscription_keeps_messages_while_all_its_members_are_away(broker):
    broker.subscriber("$share/crew/jobs", id="worker", persistent=True).leave()
    broker.client().publish("jobs", "waiting")
    assert broker.client("worker", persistent=True).payloads() == ["waiting"]


def test_a_server_that_is_stopped_tells_its_clients_and_keeps_their_sessions(server):
    client = server.subscriber("t", id="lamp", persistent=True)
    server.process.terminate()
    assert [packet.code for packet in client.last_words()] == [Reason.SHUTTING_DOWN]
    assert server.process.wait() == 0
    assert server.start().client("lamp", persistent=True).connack.session_present


def test_dropping_the_space_ends_its_sessions_and_the_broker_carries_on(server):
    client = server.subscriber("t", id="lamp", persistent=True)
    client.publish("t", "x", retain=True)
    server.call("drop")
    assert client.last_words()[-1].kind == Kind.DISCONNECT
    again = server.subscriber("t", id="lamp", persistent=True)
    server.call("write", type="mqtt.message", data={"topic": "t", "value": "new"})
    assert (again.connack.session_present, again.payloads()) == (False, ["new"])


def test_a_backup_holds_sessions_and_their_queues(new, server):
    server.subscriber("t", id="lamp", persistent=True).leave()
    server.client().publish("t", "queued")
    server.run("backup", server.folder / "backup")
    restored = new.tupled()
    run("restore", server.folder / "backup", "--data", restored.folder / "data")
    assert restored.start().client("lamp", persistent=True).payloads() == ["queued"]
