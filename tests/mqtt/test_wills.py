"""Wills. The file comes last, since its last test waits for a time that starts with the run."""

import packets
import pytest
from packets import Kind, Reason, Will
from sites import eventually


def test_a_will_is_published_when_a_client_vanishes_but_not_when_it_leaves(broker, version):
    watcher = broker.subscriber("status/+", qos=2)
    broker.client("polite", version, will=Will("status/polite")).leave()
    broker.client("lamp", version, will=Will("status/lamp", "dark", qos=2, retain=True)).close()
    will = watcher.message()
    assert (will.topic, will.payload, will.qos) == ("status/lamp", b"dark", 2)
    assert watcher.messages() == []
    assert [(each.topic, each.retain) for each in broker.subscriber("status/+").messages()] == [("status/lamp", True)]


def test_a_silent_client_is_closed_and_its_will_published(broker):
    watcher = broker.subscriber("status")
    silent = broker.client(keep_alive=1, will=Will("status"))
    assert watcher.message().payload == b"gone"
    assert [packet.code for packet in silent.last_words()] in ([], [Reason.KEEP_ALIVE_TIMEOUT])


def test_a_protocol_error_publishes_the_will(broker, version):
    watcher = broker.subscriber("status")
    broker.client("rude", version, will=Will("status")).send(packets.frame(Kind.DISCONNECT, 1))
    assert watcher.message().payload == b"gone"


def test_a_client_can_leave_with_its_will_and_the_will_keeps_its_properties(broker):
    watcher = broker.subscriber("status")
    properties = {"content_type": "text/plain", "response_topic": "r", "correlation": b"\0", "user": [("a", "b")]}
    broker.client(will=Will("status", properties=properties | {"will_delay": 0})).leave(Reason.WITH_WILL)
    assert watcher.message().properties == properties


def test_a_delayed_will_is_published_only_if_its_client_stays_away(broker):
    watcher = broker.subscriber("status/+")
    broker.client("back", persistent=True, will=Will("status/back", properties={"will_delay": 2})).close()
    broker.client("back", persistent=True)
    broker.client("away", persistent=True, will=Will("status/away", properties={"will_delay": 2})).close()
    assert watcher.message().topic == "status/away"
    assert watcher.messages() == []


def test_the_end_of_a_session_cuts_its_wills_delay_short(broker):
    watcher = broker.subscriber("status")
    broker.client("lamp", persistent=True, will=Will("status", properties={"will_delay": 3600})).close()
    broker.client("lamp", clean=True)
    assert watcher.message().payload == b"gone"


@pytest.mark.parametrize("persistent", [False, True])
def test_the_will_of_a_replaced_connection_does_not_overwrite_the_new_presence(broker, version, persistent):
    options = {"will": Will("status", "offline", retain=True), "persistent": persistent}
    watcher, old = broker.subscriber("status"), broker.client("lamp", version, **options)
    for _ in range(10):
        new = broker.dial(version)
        # Both at once, which leaves the will the least time.
        hello = packets.connect(version, "lamp", will=options["will"], clean=not persistent)
        new.send(hello + packets.publish(version, "status", "online", qos=1, retain=True))
        new.expect(Kind.PUBACK)
        old.last_words()
        old.close()
        old = new
        assert watcher.payloads()[-1] == "online"
    assert broker.subscriber("status").payloads() == ["online"]


def test_a_clean_restart_publishes_no_will_of_a_client_that_comes_back(server):
    server.subscriber("status", id="watcher", persistent=True).leave()
    server.client("lamp", will=Will("status"))
    server.process.terminate()
    server.process.wait()
    server.start().client("lamp", will=Will("status"))
    assert server.client("watcher", persistent=True).messages() == []


@pytest.mark.parametrize("name", ["server", "cluster"])
def test_after_a_crash_only_the_wills_of_clients_that_stay_away_are_published(aftermath, name):
    site, watcher, at_first = aftermath[name]
    assert at_first == []
    assert watcher.message().topic == "status/gone"
    assert watcher.messages() == []
    eventually(lambda: site.connected() == ["back", "watcher"])
