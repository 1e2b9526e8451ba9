"""Slow subscribers, full queues and crowds cost bounded memory, and hold up nobody else."""

import os
import resource

import packets
from packets import Kind
from sites import eventually

CROWD = int(os.environ.get("TUPLED_MQTT_CROWD", "200"))


def test_a_subscriber_that_stops_reading_costs_bounded_memory_and_holds_up_nobody(new):
    server = new.tupled("--mqtt-store", "none", "--mqtt-queue", "100").start()
    server.subscriber("t", 0, id="stuck")
    healthy, publisher = server.subscriber("t", 0), server.client()

    def send(megabytes):
        for _ in range(megabytes * 3):
            publisher.send(packets.publish(5, "t", b"\xff" * 33_333) * 10)
            assert all(len(healthy.message().payload) == 33_333 for _ in range(10))

    send(40)
    before = server.megabytes()
    send(100)
    assert server.megabytes() - before < 30
    assert server.metric("dropped_total") > 0


def test_a_full_queue_keeps_its_size_and_order_and_its_drops_are_counted_and_logged(new):
    server = new.tupled("--mqtt-queue", "50").start()
    server.subscriber("t", id="wanderer", persistent=True).leave()
    healthy, publisher = server.subscriber("t"), server.client()
    for batch in range(0, 200, 20):
        publisher.publish_many(("t", n) for n in range(batch, batch + 20))
        assert [int(healthy.message().payload) for _ in range(20)] == list(range(batch, batch + 20))
    assert server.metric("dropped_total") == 150
    eventually(lambda: "wanderer" in server.log.read_text())
    assert server.log.read_text().count("wanderer") < 20
    server.crash()
    wanderer = server.client("wanderer", persistent=True)
    assert [int(wanderer.message().payload) for _ in range(50)] in (list(range(50)), list(range(150, 200)))
    assert wanderer.messages() == []


def test_a_new_subscriber_gets_every_retained_message_even_beyond_its_queue(new):
    server = new.tupled("--mqtt-queue", "50").start()
    server.client().publish_many(((f"t/{n}", n) for n in range(300)), retain=True)
    subscriber = server.subscriber("t/+", id="lamp", persistent=True, receive_maximum=10)
    assert sorted(int(subscriber.message().payload) for _ in range(300)) == list(range(300))


def test_a_crowd_that_subscribes_to_everything_at_once_is_served_and_so_are_others(new):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    broker = new.any().start()
    retained = [(f"sensor/{n:04}", n % 10) for n in range(1000)]
    bystander = broker.subscriber("$app/echo")
    bystander.publish_many(retained, retain=True)
    crowd = [broker.dial(4) for _ in range(CROWD)]
    for n, device in enumerate(crowd):
        device.send(packets.connect(4, f"device{n}") + packets.subscribe(4, "#"))

    bystander.publish("$app/echo", "while nobody in the crowd reads")
    bystander.message()

    expected = sorted(packets.publish(4, *message, retain=True) for message in retained)
    size = len(expected[0])
    for device in crowd:
        assert [device.next().kind for _ in range(2)] == [Kind.CONNACK, Kind.SUBACK]
        with device.socket.makefile("rb") as rest:
            data = bytes(device.buffer) + rest.read(size * len(expected) - len(device.buffer))
        assert sorted(data[at : at + size] for at in range(0, len(data), size)) == expected


def test_a_subscriber_that_keeps_up_misses_nothing_of_a_burst_larger_than_its_queue(new):
    broker = new.any("--mqtt-store", "none", "--mqtt-queue", "100").start()
    subscriber, publisher = broker.subscriber("t", 0), broker.client()
    publisher.send(b"".join(packets.publish(5, "t", n) for n in range(1000)))
    publisher.ping()
    assert subscriber.payloads() == [str(n) for n in range(1000)]
