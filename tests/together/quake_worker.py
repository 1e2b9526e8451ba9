"""A worker process for the flow over earthquakes. TUPLED_URL, TUPLED_TOKEN and TUPLED_CA say where it works."""

import os
import sys
import time
from contextlib import suppress
from threading import Thread

import tupled

THREADS = 4


def measure(job):
    time.sleep(0.01)
    return {"id": job.data["id"], "mag": job.data["mag"]}


def summarise(job):
    quakes = [each.result for each in job.inputs]
    strongest = max(quakes, key=lambda quake: (quake["mag"], quake["id"]))
    total = sum(quake["mag"] for quake in quakes)
    return {"net": job.data["net"], "count": len(quakes), "total": total, "strongest": strongest["id"]}


def report(job):
    return [each.result for each in job.inputs]


STAGES = {"job.quake": measure, "job.summary": summarise, "job.report": report}


def work(space):
    while True:
        # A claim may lapse while the server is away, and its job is then another's.
        with suppress(tupled.Lost), space.claim("job", lease="2s") as job:
            job.ack(result=STAGES[job.type](job))


def hang(space):
    """Holds a job until the process is killed."""
    with space.claim("job.quake", lease="2s") as job:
        print(job.id, flush=True)
        time.sleep(3600)


if __name__ == "__main__":
    with tupled.connect(os.environ["TUPLED_URL"], timeout="90s") as space:
        if sys.argv[1:] == ["hang"]:
            hang(space)
        for _ in range(THREADS - 1):
            Thread(target=work, args=[space], daemon=True).start()
        work(space)
