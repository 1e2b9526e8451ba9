"""Python task queues, from submit to result, with tasks that do nothing. All are durable, and have two processes."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Figures, Redis, Result, Row, Tupled
from harness.servers import children

from ._crews import PROCESSES, WARM_UP
from ._programs import PYTHON_ENV

WORKERS = {
    "tupled": "tupled.worker {app}:app --processes {processes} --quiet",
    "celery": "celery -A {app} worker --concurrency {processes} --without-mingle --without-gossip --without-heartbeat",
    # The default worker forks for each job, and is several times slower.
    "rq": "rq.cli worker-pool --url {url} -n {processes} -w rq.worker.SimpleWorker --logging-level WARNING",
    "dramatiq": "dramatiq {app} --processes {processes}",
}


def run(bench: Bench) -> Iterator[Result]:
    count = bench.size(2000, 20)
    submitted, mapped, celery_here, celery, rq, dramatiq = (
        partial(crew, bench, Tupled, "tupled", count),
        partial(crew, bench, Tupled, "tupled", count * 5, "map"),
        partial(crew, bench, Tupled, "celery", count),
        partial(crew, bench, Redis, "celery", count),
        partial(crew, bench, Redis, "rq", count // 2),
        partial(crew, bench, Redis, "dramatiq", count),
    )
    for work, ours in (("`tupled-worker`, `map`", mapped), ("`tupled-worker`, a `submit` for each", submitted)):
        for name, theirs in (("Celery", celery), ("RQ", rq), ("Dramatiq", dramatiq)):
            yield Row(work, f"{name} on Redis", ours, theirs, at_least=3)
    yield Row("Celery on tupled", "Celery on Redis", celery_here, celery, at_least=1)


def crew(bench: Bench, store: type[Tupled | Redis], queue: str, count: int, *words: str) -> Figures:
    with store(bench, durable=True) as server, (server.folder / "workers").open("w+") as log:
        app, url = f"suites._crews.on_{queue}", f"{store.__name__.lower()}://127.0.0.1:{server.port}"
        env = {**PYTHON_ENV, "BENCH_URL": url}
        python = [sys.executable, "-m"]
        command = WORKERS[queue].format(app=app, url=url, processes=PROCESSES).split()
        workers = subprocess.Popen([*python, *command], env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            output, used = bench.timed(server, WARM_UP + count, *python, app, count, *words, env=env)
            return {**json.loads(output), "cpu": used["cpu"]}
        except RuntimeError as fault:
            raise RuntimeError(f"{queue} failed, and its workers said: {Path(log.name).read_text()}") from fault
        finally:
            end_family(workers.pid)
            workers.wait()


def end_family(process: int) -> None:
    """Some workers put their children in process groups of their own, so the children are found through Linux."""
    try:
        os.kill(process, signal.SIGSTOP)
        family = children(process)
        os.kill(process, signal.SIGKILL)
    except ProcessLookupError:
        return
    for child in family:
        end_family(child)
