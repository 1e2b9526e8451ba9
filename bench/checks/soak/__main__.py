"""Runs the actors, samples the server, and gives the verdict."""

import argparse
import asyncio
import sys
import time

from harness import Figures, Tupled

from checks.setting import cap_memory, setting, workers

from . import gauges
from .bank import Bank
from .crowd import Crowd
from .errands import Errands
from .farm import Farm
from .news import News
from .run import Run, check

SHORTEST_VERDICT = 15
"""In minutes. The first third must outlast the history, the request ids and two rounds of the server's tidying."""

MOST_WORKERS = 8
"""`--query-workers` for queries, and as many for documents."""

SPARE_DESCRIPTORS = 3 * MOST_WORKERS


async def watch(run: Run, server: Tupled) -> list[Figures]:
    samples = []
    async for turn in run.every(min(run.seconds / 60, 5)):
        samples.append(gauges.sample(server))
        if turn % 12 == 0:
            shown = "; ".join(f"{gauge}: {value:,.0f}" for gauge, value in samples[-1].items())
            print(f"{run.elapsed:5.0f} s  {shown}", file=sys.stderr, flush=True)
    return samples


async def soak(server: Tupled, minutes: float, connections: int) -> list[Figures]:
    cap_memory(server)
    at_rest = gauges.descriptors(server)
    run = Run(server.port, minutes * 60)
    actors: list[Farm | Bank | News | Errands | Crowd]
    actors = [Farm(run), Bank(run), News(run), Errands(run), Crowd(run, connections)]
    samples, _ = await asyncio.gather(watch(run, server), asyncio.gather(*(actor.work() for actor in actors)))
    most = max(each[gauges.DESCRIPTORS] for each in samples)
    check(most > connections, f"the server never held the whole crowd, but at most {most:.0f} descriptors")
    for actor in actors:
        await actor.audit()
    check(len(workers(server)) <= MOST_WORKERS, f"there are {len(workers(server))} RDF workers")
    deadline = time.monotonic() + 60
    while (held := gauges.descriptors(server)) > at_rest + SPARE_DESCRIPTORS:
        check(time.monotonic() < deadline, f"every client has left, and the server holds {held} descriptors")
        await asyncio.sleep(0.1)
    cores = [seconds / run.elapsed for seconds in (server.cpu(), time.process_time())]

    server.stop()
    server.start()
    for actor in actors:
        await actor.audit()
    print(", ".join(f"{count:,} {name}" for name, count in sorted(run.tally.items())) + ".")
    print("The counts add up, also after kill -9 and a restart.")
    print(f"The server used {cores[0]:.0%} of a core, and its clients {cores[1]:.0%}.\n")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/soak", description="Keep one durable server under mixed work.")
    parser.add_argument("--minutes", type=float, default=30, help="how long; 30 unless given")
    parser.add_argument("--connections", type=int, default=10_000, help="the crowd that churns; 10,000 unless given")
    arguments = parser.parse_args()

    with setting() as bench, Tupled(bench, "--history", "8MiB", durable=True) as server:
        try:
            samples = asyncio.run(soak(server, arguments.minutes, arguments.connections))
        finally:
            print((server.folder / "log").read_text()[-4000:], file=sys.stderr)
    if arguments.minutes < SHORTEST_VERDICT:
        print(f"It takes {SHORTEST_VERDICT} minutes to tell whether the server levels off.")
        return
    print(gauges.table(samples, arguments.minutes))
    if growing := gauges.still_growing(samples):
        sys.exit(f"Still growing: {'; '.join(growing)}")
    print("All have levelled off.")


main()
