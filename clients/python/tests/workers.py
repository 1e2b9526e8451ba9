"""Real worker processes, for tests."""

import subprocess
import sys
import tempfile
from pathlib import Path

from waiting import PATIENCE

COMMAND = [sys.executable, "-m", "tupled.worker"]


class Workers:
    def __init__(self, url):
        self.url = url
        self.started = []

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        return self

    def __exit__(self, *exception):
        for worker in self.started:
            worker.kill()
            worker.wait()
            print(worker.log()[-3000:])
        self.folder.cleanup()

    def start(self, *arguments, target="farm:app", processes=1, cwd=Path(__file__).parent):
        log = Path(self.folder.name, str(len(self.started)))
        command = [
            *COMMAND,
            *([target] if target else []),
            "--url",
            self.url,
            "--processes",
            str(processes),
            *arguments,
        ]
        with log.open("w") as file:
            worker = subprocess.Popen(command, cwd=cwd, stderr=file)
        worker.log = log.read_text
        self.started.append(worker)
        return worker


def stop(worker):
    worker.terminate()
    assert worker.wait(PATIENCE) == 0
    return worker.log()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
