"""The tasks that the tests' workers run."""

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import tupled

app = tupled.App()
QUICKLY = {"first": "1ms", "factor": 1}


def note(type, **data):
    app.space.write(type, {"pid": os.getpid(), **data})


@app.task
def square(n: int) -> int:
    return n * n


@app.task
async def total(parts: list[int], extra: int = 0) -> int:
    await asyncio.sleep(0)
    return sum(parts) + extra


@app.task
def echo(value):
    return value


@dataclass
class Bill:
    due: date
    amount: Decimal


@app.task
def doubled(bill: Bill) -> Bill:
    return Bill(bill.due.replace(year=2031), bill.amount * 2)


@app.task
def pid() -> int:
    return os.getpid()


@app.task
def gated(name: str = "") -> str:
    note("began", name=name)
    app.space.take("go")
    return name


@app.task
def remembered(name: str) -> str:
    return tupled.current().step("wait", gated, name)


@app.task(backoff=QUICKLY, retry_on=(OSError, SystemExit))
def misbehave(how: str, times: int = 99):
    if tupled.current().attempt > times:
        return "recovered"
    match how:
        case "segfault":
            ctypes.string_at(0)
        case "memory":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            sys.exit(3)
        case "oserror":
            raise OSError("the disk is \udcff full")
        case "valueerror":
            raise ValueError(threading.Lock())
        case "permanent":
            raise tupled.Permanent("no such customer")
        case "later":
            raise tupled.Retry(after="1h")
        case "unwritable":
            return {"lock": threading.Lock()}
        case "surrogate":
            return "\udcff"
        case "huge":
            return "x" * (2 << 20)
    return "x" * (70 << 20)


@app.task
def hog(seconds: int) -> int:
    """Holds the interpreter's lock throughout, with a subprocess running."""
    note("began", subprocess=subprocess.Popen(["sleep", str(seconds)]).pid)
    ctypes.PyDLL(None).sleep(seconds)
    return tupled.current().attempt


@app.task
def until_cancelled():
    note("began")
    while not tupled.current().cancelled:
        time.sleep(0.01)
    note("noticed")


@app.task
async def for_ever():
    await app.aio_space.write("began", {})
    try:
        await asyncio.Event().wait()
    finally:
        await app.aio_space.write("noticed", {})


@app.task
def failures(parts: list[int | tupled.Failed]) -> list[str]:
    return [part.error.splitlines()[0] if isinstance(part, tupled.Failed) else str(part) for part in parts]


@app.task
def sum_of_squares(count: int) -> int:
    note("split")
    return total.submit(square.map(range(count)))


@app.task
def stamp(runs: int) -> int:
    if runs:
        return -1
    job = tupled.current()
    app.space.update(job.id, {"runs": 1}, claim=job.entry.claim)
    return square.submit(3)


@app.task
def delegate_twice(n: int) -> list:
    return [square.submit(n), square.options(delay="1h").submit(n)]


@app.task
def delegate(n: int, name: str = "") -> int:
    tupled.current().step("charge", note, "charged")
    return square.options(delay="1h").submit(n)


@app.task(backoff=QUICKLY)
def checkout() -> list:
    def charge() -> date:
        note("charged")
        return date(2030, 1, 2)

    job = tupled.current()
    earlier = job.last_progress
    charged = job.step("charge", charge)
    job.progress(f"attempt {job.attempt}")
    if job.attempt == 1:
        os._exit(9)
    return [charged.year, earlier]


@app.task(max_attempts=20, backoff=QUICKLY)
def stepped(n: int, folder: str) -> int:
    """Writes in a file that its step runs, and that the server has stored it."""

    def tell(what):
        with open(os.path.join(folder, "steps"), "a") as file:
            file.write(f"{n} {what}\n")
        return n * n

    result = tupled.current().step("square", tell, "runs")
    tell("stored")
    return result


@app.task
def context() -> dict:
    job = tupled.current()
    return {"meta": job.meta, "started": STARTED, "body": job.entry.body and job.entry.body.hex()}


STARTED = []


@app.on_start
async def start():
    STARTED.append(os.getpid())


@app.on_stop
def stop():
    if os.environ.get("FARM_NOTES_ITS_END"):
        note("stopped")
