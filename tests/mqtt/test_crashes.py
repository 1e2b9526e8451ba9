"""Nothing acknowledged is lost, and nothing at QoS 2 is repeated, through kill -9 of a server or a cluster's leader."""

from contextlib import suppress

import packets
import pytest
from packets import Kind
from sites import eventually

WINDOW = 10


class Device:
    """The client's half of a persistent session, which outlives its connections."""

    def __init__(self, site, id, version, qos):
        self.site, self.id, self.version, self.qos = site, id, version, qos
        self.unfinished = {}
        """By packet id, in order: what to send again after reconnecting."""
        self.unreleased, self.received, self.outbox = set(), [], b""
        self.client = site.client(id, version, persistent=True)

    def subscribe(self, topic):
        assert self.client.subscribe(topic, qos=self.qos) == [self.qos]
        return self

    def reconnect(self):
        def is_accepted():
            self.client.close()
            with suppress(ConnectionError):
                self.client = self.site.dial(self.version)
                return self.client.connect(self.id, persistent=True) == 0

        eventually(is_accepted)
        assert self.client.connack.session_present
        self.outbox = b"".join(self.unfinished.values())

    def publish(self, topic, payload, id):
        first, again = (packets.publish(self.version, topic, payload, qos=self.qos, id=id, dup=d) for d in (0, 1))
        self.outbox += first
        self.unfinished[id] = again

    def speak(self):
        self.client.send(self.outbox)
        self.outbox = b""

    def miss(self):
        """The packet is lost on its way here."""
        self.client.next()

    def hear(self):
        packet = self.client.next()
        match packet.kind:
            case Kind.PUBLISH:
                assert packet.qos == self.qos
                if packet.id not in self.unreleased:
                    self.received.append(packet.payload.decode())
                if packet.qos == 2:
                    self.unreleased.add(packet.id)
                self.outbox += packets.acknowledge(Kind.PUBACK if packet.qos == 1 else Kind.PUBREC, packet.id)
            case Kind.PUBREL:
                self.unreleased.discard(packet.id)
                self.outbox += packets.acknowledge(Kind.PUBCOMP, packet.id)
            case Kind.PUBREC:
                assert packet.code < 0x80
                self.unfinished[packet.id] = packets.acknowledge(Kind.PUBREL, packet.id)
                self.outbox += self.unfinished[packet.id]
            case Kind.PUBACK | Kind.PUBCOMP:
                assert packet.code < 0x80 or packet.code == packets.Reason.ID_NOT_FOUND
                del self.unfinished[packet.id]

    def carry_on(self, is_done):
        while not is_done():
            try:
                self.speak()
                self.hear()
            except ConnectionError:
                self.reconnect()

    def finish_with(self, topic, id):
        self.carry_on(lambda: not self.unfinished)
        self.publish(topic, "last", id)
        self.carry_on(lambda: not self.unfinished)

    def all_received(self):
        self.carry_on(lambda: "last" in self.received)
        return self.received[: self.received.index("last")]


@pytest.fixture(params=["server", "cluster"])
def site(request, new):
    return (new.any if request.param == "server" else new.cluster)("--mqtt-queue", "10000").start()


def test_a_crash_at_any_step_of_qos_2_delivers_once(site):
    """Each pair of devices stops at a step of its own, and one crash falls on all of them."""
    steps = [("sender", "speak"), ("sender", "hear")] * 2 + [("receiver", "hear"), ("receiver", "speak")] * 2
    stories = [steps[:n] for n in range(1, len(steps) + 1)]
    stories += [[*story[:-1], (story[-1][0], "miss")] for story in stories if story[-1][1] == "hear"]
    pairs = []
    for n, (story, version) in enumerate((story, version) for story in stories for version in (4, 5)):
        pair = {role: Device(site, f"{role}{n}", version, qos=2) for role in ("sender", "receiver")}
        pair["receiver"].subscribe(f"t/{n}")
        pair["sender"].publish(f"t/{n}", "once", id=1)
        for role, step in story:
            getattr(pair[role], step)()
        pairs.append((story, pair["sender"], pair["receiver"]))
    site.crash()
    for n, (story, sender, receiver) in enumerate(pairs):
        sender.reconnect()
        receiver.reconnect()
        # The same id again, which the broker must have let go of.
        sender.finish_with(f"t/{n}", id=1)
        assert receiver.all_received() == ["once"], story


def test_every_acknowledged_message_arrives_in_order_through_crashes(site):
    count, crashes = 300, (100, 200)
    streams = []
    for qos, version in [(1, 4), (1, 5), (2, 4), (2, 5)]:
        topic = f"t/{qos}/{version}"
        sender, live, away = (Device(site, f"{role} {topic}", version, qos) for role in ("sender", "live", "away"))
        away.subscribe(topic).client.leave()
        streams.append((topic, sender, live.subscribe(topic), away))

    for n in range(count):
        for topic, sender, live, _ in streams:
            sender.publish(topic, n, id=n + 1)
            sender.carry_on(lambda sender=sender: len(sender.unfinished) < WINDOW)
            live.carry_on(lambda live=live: not live.client.has_input())
        if n in crashes:
            site.crash()

    expected = [str(n) for n in range(count)]
    for topic, sender, live, away in streams:
        sender.finish_with(topic, id=count + 1)
        away.reconnect()
        for device in (live, away):
            received = device.all_received()
            assert (received if device.qos == 2 else list(dict.fromkeys(received))) == expected, device.id


def test_a_message_that_was_delivered_and_acknowledged_does_not_come_back(site):
    client = site.subscriber("t", id="lamp", persistent=True)
    client.publish("t", "done with")
    assert client.payloads() == ["done with"]
    client.publish("elsewhere", "acknowledged once all before it is durable")
    site.crash()
    assert site.client("lamp", persistent=True).messages() == []


def test_clients_of_any_nodes_hear_each_other_and_a_failover_closes_them_all(new):
    cluster = new.cluster().start()
    clients = [node.subscriber("t", id=f"on{n}") for n, node in enumerate(cluster.nodes)]
    for n, client in enumerate(clients):
        client.publish("t", n, retain=True)
    cluster.call("write", type="mqtt.message", data={"topic": "t", "value": 3})
    assert [client.payloads() for client in clients] == [list("0123")] * 3
    assert cluster.connected() == ["on0", "on1", "on2"]
    cluster.crash()
    for client in clients:
        client.last_words()
    eventually(lambda: cluster.connected() == [])
    assert cluster.subscriber("t").payloads() == ["2"]


def test_a_leader_with_no_majority_acknowledges_and_delivers_nothing(new):
    cluster = new.cluster().start()
    leader = cluster.leader()
    publisher, *subscribers = leader.client(), leader.subscriber("t", 0), leader.subscriber("t", 1)
    for node in cluster.nodes:
        if node is not leader:
            node.kill()
    with suppress(ConnectionError):
        publisher.send(packets.publish(5, "t", "not durable", qos=1))
    for client in (publisher, *subscribers):
        assert [packet for packet in client.last_words() if packet.code < 0x80] == []
