"""The worker's lines on standard error."""

import sys
import time
from contextlib import suppress

from .held import Held


def say(*lines: str) -> None:
    stamp = time.strftime("%Y-%m-%d %H:%M:%S")
    # A log that cannot be written is no reason to drop jobs.
    with suppress(OSError):
        sys.stderr.write("".join([f"{stamp} {line}\n" for line in lines]))
        sys.stderr.flush()


def job_line(verdict: str, job: Held, seconds: float | None, error: str | None = None) -> str:
    entry = job.entry
    line = f"{verdict:<8} {entry['type']} {entry['id']}"
    if seconds is not None:
        line += f" in {seconds * 1000:.1f} ms" if seconds < 1 else f" in {seconds:.1f} s"
    if error or entry["attempts"] > 1:
        line += f", attempt {entry['attempts']}" + (f" of {most}" if (most := entry.get("max_attempts")) else "")
    return f"{line}: {first_line(error)}" if error else line


def first_line(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text.partition("\n")[0][:300])
