"""A writer and a worker that carry on through an upgrade: `farm.py WRITER_URL WORKER_URL`.

It writes numbered jobs until its input closes, waits until they are done, and prints how many there were.
"""

import select
import sys
import threading

import tupled


def work(url: str) -> None:
    space = tupled.connect(url, timeout="90s")
    while True:
        job = space.claim("job", lease="10m")
        space.atomic([{"op": "ack", "claim": job.claim}, {"op": "write", "type": "done", "data": job.data}])


def main(writer_url: str, worker_url: str) -> None:
    threading.Thread(target=work, args=[worker_url], daemon=True).start()
    writer, written = tupled.connect(writer_url, timeout="90s"), 0
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        writer.write("job", {"n": written})
        written += 1
    assert tupled.connect(worker_url).read("done", {"n": written - 1}, wait="60s")
    print(written)


main(*sys.argv[1:])
