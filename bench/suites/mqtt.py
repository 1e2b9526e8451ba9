"""The MQTT broker beside Mosquitto. Rates count deliveries, and a run fails if one is lost, repeated or out of order.

tupled is always durable, and Mosquitto never is.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from harness import Bench, Figures, Result, Row, Server, Tupled
from harness.servers import process_cpu

from ._mosquitto import Mosquitto, Setup, setups

PER_CPU = "for each CPU second"


@dataclass(frozen=True)
class Traffic:
    """Each message goes to every subscriber in its publisher's room."""

    publishers: int
    subscribers: int
    rooms: int
    each: int
    """Messages from each publisher."""
    in_flight: int = 16
    options: tuple[str, ...] = ()

    @property
    def messages(self) -> int:
        return self.publishers * self.each


def run(bench: Bench) -> Iterator[Result]:
    def row(name: str, traffic: Traffic, by: str, *, stored: bool) -> Row:
        work = f"{name}, {'stored' if stored else '`--mqtt-store none`'}"
        return Row(work, "Mosquitto", partial(ours, bench, traffic, stored), partial(theirs, bench, traffic, by), by)

    size = bench.size
    # 16,000 deliveries are in flight in each, so that Mosquitto is kept busy while Nagle's algorithm holds some back.
    for name, traffic in {
        "QoS 0, 50 to 50 in pairs": Traffic(50, 50, 50, size(10_000, 10), in_flight=320),
        "QoS 0, 50 to 50 in 10 rooms": Traffic(50, 50, 10, size(2500, 4), in_flight=64),
        "QoS 0, one to 1,000": Traffic(1, size(1000, 20), 1, size(600, 20)),
    }.items():
        yield replace(row(f"{name}, deliveries {PER_CPU}", traffic, PER_CPU, stored=False), at_least=2)
        yield replace(row(name, traffic, "rate", stored=True), at_least=1)

    name = "QoS 1, 50 to 10 persistent sessions"
    acknowledged = Traffic(50, 10, 10, size(3000, 4), options=("--qos=1",))
    yield replace(row(f"{name}, 16 in flight from each", acknowledged, "rate", stored=True), at_least=1)
    one_by_one = replace(acknowledged, each=size(600, 2), in_flight=1)
    yield row(f"{name}, one in flight from each", one_by_one, "rate", stored=True)

    devices = size(1000, 20)
    paced = Traffic(devices, devices, devices, size(20, 10), options=("--rate=10000",))
    for stored in (False, True):
        yield replace(row("p99 of 1,000 devices at 10,000 a second", paced, "p99", stored=stored), at_most=1)

    yield Row(
        "resident memory with 10,000 idle clients",
        "Mosquitto",
        lambda: idle(bench, Tupled(bench, "--mqtt", "main", durable=True)),
        lambda: idle(bench, Mosquitto(bench, bench.shared(best, None, "megabytes"))),
        "megabytes",
        at_most=3,
    )


def ours(bench: Bench, traffic: Traffic, stored: bool) -> Figures:
    flags = ["--mqtt-ttl", "1h"] if stored else ["--mqtt-store", "none"]
    with Tupled(bench, "--mqtt", "main", *flags, durable=True) as server:
        figures = busy(bench, server, traffic)
        server.expect(traffic.messages if stored else 0, "mqtt.message")
        return figures


def theirs(bench: Bench, traffic: Traffic, by: str) -> Figures:
    with Mosquitto(bench, bench.shared(best, traffic, by)) as server:
        return busy(bench, server, traffic)


@contextmanager
def best(bench: Bench, traffic: Traffic | None, by: str) -> Iterator[Setup]:
    """The setup of Mosquitto that does best on a figure, in a short trial of each."""

    def trial(setup: Setup) -> float:
        if not traffic:
            return idle(bench, Mosquitto(bench, setup))[by]
        with Mosquitto(bench, setup) as server:
            return busy(bench, server, replace(traffic, each=traffic.each // 4 + 1))[by]

    setup = (max if by in ("rate", PER_CPU) else min)(setups(), key=trial)
    print(f"The next row is beside {setup}.", file=sys.stderr)
    yield setup


def busy(bench: Bench, server: Server, traffic: Traffic) -> Figures:
    words = [f"--connections={traffic.publishers}", f"--count={traffic.messages}", f"--pipeline={traffic.in_flight}"]
    words += ["mqtt", f"--subscribers={traffic.subscribers}", f"--rooms={traffic.rooms}", *traffic.options]
    figures, before, after = drive(bench, server, words, lambda id: {"cpu": server.cpu(), "generator": process_cpu(id)})
    deliveries = traffic.messages * traffic.subscribers // traffic.rooms
    figures |= {name: (after[name] - before[name]) * 1e6 / deliveries for name in before}
    return figures | {PER_CPU: 1e6 / figures["cpu"]}


def idle(bench: Bench, server: Server) -> Figures:
    words = [f"--connections={bench.size(10_000, 50)}", "--count=0", "mqtt-idle"]
    with server:
        return drive(bench, server, words, lambda _: {"megabytes": server.megabytes()})[2]


def drive(bench: Bench, server: Server, words: list[str], look: Callable[[int], Figures]) -> list[Figures]:
    """The generator's figures, and what `look` sees once it has connected and once it is done. It pauses at both."""
    command = [str(bench.programs / "tupled-load"), f"--port={server.port}", *words]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as generator:
        assert generator.stdout
        assert generator.stdin
        seen = []
        for stage in ("connected\n", "done\n"):
            if generator.stdout.readline() != stage:
                raise RuntimeError(f"{' '.join(command)} failed")
            seen.append(look(generator.pid))
            print(file=generator.stdin, flush=True)
        return [json.loads(generator.stdout.read()), *seen]
