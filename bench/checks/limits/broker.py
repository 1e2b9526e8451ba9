"""The limits of the MQTT broker, and how its costs grow."""

from collections.abc import Callable

from checks.mqtt import Device

from .bounds import Bound
from .edges import MIB
from .growth import Job
from .subject import Subject, require

FLAGS = ("--mqtt", "main")


def is_served(subject: Subject, act: Callable[[Device], object]) -> bool:
    """This version of MQTT has a refusal only for a filter. For anything else, the broker hangs up."""
    with Device(subject.server.port, "tried") as device:
        try:
            return act(device) != 0
        except ConnectionError:
            return False


def edge(name: str, limit: int, over: int, act: Callable[[Device, int], object]) -> Bound:
    def check(subject: Subject) -> None:
        require(not is_served(subject, lambda device: act(device, over)), f"{over:,} was served")
        require(is_served(subject, lambda device: act(device, limit)), f"{limit:,} was refused")

    return Bound(name, check, (*FLAGS, "--mqtt-store", "none"))


def subscriptions(subject: Subject) -> None:
    with Device(subject.server.port, "greedy") as device:
        granted = sum(device.subscribe([f"{batch}/{n}" for n in range(10_000)]) for batch in range(11))
    require(granted == 100_000, f"{granted:,} were granted")


def queued(subject: Subject, count: int, kept: int | None = None) -> None:
    """A subscriber that was away gets the first `kept`, and then what is published once it is back."""
    port, kept = subject.server.port, kept or count
    with Device(port, "away", lasting=True) as away:
        away.subscribe(["news"])
        away.leave()
    with Device(port, "writer") as writer:
        writer.publish(("news", str(n)) for n in range(count))
        with Device(port, "away", lasting=True) as away:
            require(all(away.message() == str(n) for n in range(kept)), "a message was lost or out of order")
            away.leave()
        writer.publish([("news", "last")])
    with Device(port, "away", lasting=True) as away:
        require(away.message() == "last", f"over {kept:,} were kept")


def filters(subject: Subject, count: int) -> None:
    with Device(subject.server.port, "reader") as reader, Device(subject.server.port, "writer") as writer:
        reader.subscribe([f"room/{n}/+" for n in range(count)])
        writer.publish((f"room/{n}/lamp", str(n)) for n in range(count))
        require(all(reader.message() == str(n) for n in range(count)), "a message was lost")


def retained(subject: Subject, count: int) -> None:
    with Device(subject.server.port, "device") as device:
        device.publish(((f"room/{n}", str(n)) for n in range(count)), retain=True)
        device.subscribe(["room/#"])
        require(len({device.message() for _ in range(count)}) == count, "a retained message came twice")


def sessions(subject: Subject, count: int) -> None:
    for n in range(count):
        with Device(subject.server.port, f"device-{n}", lasting=True) as device:
            device.subscribe([f"room/{n}", "all"])
    with Device(subject.server.port, "writer") as writer:
        writer.publish([("all", "hello")] * 5)


BOUNDS = [
    edge("an MQTT packet's bytes", MIB + (127 << 10), MIB + (128 << 10), lambda it, n: it.publish([("t", "x" * n)])),
    edge("levels in an MQTT filter", 256, 257, lambda it, n: it.subscribe(["/".join("a" * n)])),
    edge("MQTT filters in a packet", 10_000, 10_001, lambda it, n: it.subscribe(list(map(str, range(n))))),
    Bound("MQTT subscriptions", subscriptions, FLAGS, quick=False),
    Bound("an MQTT queue", lambda subject: queued(subject, 300, kept=100), (*FLAGS, "--mqtt-queue", "100")),
]

JOBS = [
    Job("queued MQTT messages, on disk", 5000, queued, durable=True, flags=FLAGS),
    Job("MQTT filters", 1000, filters, flags=FLAGS),
    Job("retained MQTT messages", 2000, retained, flags=FLAGS),
    Job("MQTT sessions", 500, sessions, flags=FLAGS),
]
