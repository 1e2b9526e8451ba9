"""Runs the actors, samples the server, and gives the verdict."""

import argparse
import asyncio
import sys
import time

from harness import Figures, Tupled

from checks.setting import leader_first, servers, setting, workers

from . import gauges, room
from .bank import Bank
from .branch import Branch
from .crowd import Crowd
from .errands import Errands
from .farm import Farm
from .news import News
from .projects import Projects
from .run import Run, check

SHORTEST_VERDICT = 15
"""In minutes. The first third must outlast the history, the request ids and two rounds of the server's tidying."""

MOST_WORKERS = 8
"""`--query-workers` for queries, and as many for documents."""

SPARE_DESCRIPTORS = 3 * MOST_WORKERS


async def watch(run: Run, nodes: list[Tupled]) -> list[Figures]:
    samples = []
    async for turn in run.every(min(run.seconds / 60, 5)):
        samples.append(gauges.sample(nodes))
        if turn % 12 == 0:
            shown = "; ".join(f"{gauge}: {value:,.0f}" for gauge, value in samples[-1].items())
            print(f"{run.elapsed:5.0f} s  {shown}", file=sys.stderr, flush=True)
    return samples


async def soak(nodes: list[Tupled], branch: Tupled, minutes: float, connections: int) -> list[Figures]:
    server = nodes[0]
    at_rest = gauges.descriptors(server)
    run = Run(server.port, minutes * 60)
    actors: list[Farm | Bank | News | Errands | Crowd | Projects | room.Room | Branch]
    actors = [Farm(run), Bank(run), News(run), Errands(run), Crowd(run, connections)]
    actors += [Projects(run), room.Room(run), Branch(run, branch)]
    samples, _ = await asyncio.gather(watch(run, nodes), asyncio.gather(*(actor.work() for actor in actors)))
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

    for node in nodes:
        node.stop()
    for node in nodes:
        node.start()
    run.port = leader_first(nodes)[0].port
    for actor in actors:
        await actor.audit()
    print(", ".join(f"{count:,} {name}" for name, count in sorted(run.tally.items())) + ".")
    print("The counts add up, also after kill -9 and a restart.")
    print(f"The server used {cores[0]:.0%} of a core, and its clients {cores[1]:.0%}.\n")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/soak", description="Keep a server or a cluster under mixed work.")
    parser.add_argument("--minutes", type=float, default=30, help="how long; 30 unless given")
    parser.add_argument("--connections", type=int, default=10_000, help="the crowd that churns; 10,000 unless given")
    parser.add_argument("--cluster", action="store_true", help="work on the leader of three nodes")
    arguments = parser.parse_args()

    flags = ["--history", "8MiB", "--mqtt", room.SPACE]
    with (
        setting() as bench,
        servers(bench, flags, True, arguments.cluster) as nodes,
        Tupled(bench, durable=True) as branch,
    ):
        try:
            samples = asyncio.run(soak(nodes, branch, arguments.minutes, arguments.connections))
        finally:
            for node in nodes:
                print((node.folder / "log").read_text()[-4000:], file=sys.stderr)
    if arguments.minutes < SHORTEST_VERDICT:
        print(f"It takes {SHORTEST_VERDICT} minutes to tell whether the server levels off.")
        return
    print(gauges.table(samples, arguments.minutes))
    if growing := gauges.still_growing(samples):
        sys.exit(f"Still growing: {'; '.join(growing)}")
    print("All have levelled off.")


main()
