"""A compute farm with no scheduler: each worker claims the jobs that it is able to run."""

import asyncio
from dataclasses import dataclass

import tupled
from tupled.aio import Space
from tupled.testing import Server


@dataclass
class Machine:
    name: str
    tools: list[str]
    gpu_gb: int = 0


@dataclass
class Job:
    name: str
    tools: list[str]
    gpu_gb: int = 0
    steps: int = 3
    flaky: bool = False


MACHINES = [Machine("laptop", []), Machine("studio", ["ffmpeg"]), Machine("rig", ["cuda", "ffmpeg"], gpu_gb=24)]
JOBS = [
    Job("index the archive", []),
    Job("fetch the subtitles", [], flaky=True),
    Job("cut the trailer", ["ffmpeg"]),
    Job("encode the film", ["ffmpeg"]),
    Job("upscale the film", ["cuda", "ffmpeg"], gpu_gb=16),
    Job("train the captioner", ["cuda"], gpu_gb=24),
]


async def work(space: Space, machine: Machine) -> None:
    what_i_can_run = {"tools": {"$subset": machine.tools}, "gpu_gb": {"$lte": machine.gpu_gb}}
    while True:
        try:
            async with space.claim("job", what_i_can_run, lease="6s", as_={"device": machine.name}) as claim:
                job = claim.data_as(Job)
                if job.flaky and claim.attempts == 1:
                    raise ConnectionError("the mirror is down")
                for _ in range(job.steps):
                    if claim.lost:
                        break  # The block then ends by raising Lost.
                    await asyncio.sleep(0.02)
                else:
                    await claim.ack(result=machine.name)
        except ConnectionError as error:
            print(f"{machine.name}: {job.name!r} failed ({error}); it will be tried again")
        except tupled.Lost:
            await space.write("stopped", {"name": job.name, "by": machine.name})


async def cancel_a_runaway(space: Space) -> None:
    """Cancel is just `delete`. The worker finds that its claim is lost, and stops."""
    events = await space.follow("job", {"name": "count to infinity"})
    runaway = await space.write("job", Job("count to infinity", [], steps=10**9))
    async for event in events:
        if event.event == "claimed":
            break
    await space.delete(runaway.id)
    stopped = await space.take("stopped", {"name": "count to infinity"})
    print(f"{stopped.data['by']}: 'count to infinity' was cancelled")


async def main(url: str) -> None:
    async with tupled.aio.connect(url) as space, asyncio.TaskGroup() as tasks:
        workers = [tasks.create_task(work(space, machine)) for machine in MACHINES]
        jobs = [await space.write("job", job, record_ttl="1h") for job in JOBS]
        await space.write("report", {}, needs=jobs)
        await cancel_a_runaway(space)

        # Fan-in: the report is blocked until every job is done, and then has their results.
        report = await space.take("report")
        for worker in workers:
            worker.cancel()

    machines = {machine.name: machine for machine in MACHINES}
    for job, outcome in zip(JOBS, report.inputs, strict=True):
        machine = machines[outcome.result]
        print(f"{machine.name}: finished {job.name!r}")
        assert set(job.tools) <= set(machine.tools)
        assert job.gpu_gb <= machine.gpu_gb
    print(f"OK: {len(JOBS)} jobs were done, on machines that could run them")


if __name__ == "__main__":
    with Server() as server:
        asyncio.run(main(server.url))
