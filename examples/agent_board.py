"""A planner, three workers and a reviewer finish a board through MCP, though one worker is killed in mid-task.

Scripts stand in for the models. The reviewer connects over HTTP, and the others start `tupled mcp` as a host does.
"""

import itertools
import json
import os
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tupled
from tupled.testing import Server

Json = dict[str, Any]

PROGRAM = os.environ.get("TUPLED_BIN") or "tupled"
VERSION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}

WORKERS = ["ada", "bo", "cy"]
STEPS = ["read", "edit", "test"]
# Each task's files, and the tasks that block it.
PLAN: dict[str, tuple[list[str], list[str]]] = {
    "schema": (["db.py"], []),
    "indexes": (["db.py"], []),
    "readme": (["README.md"], []),
    "api": (["api.py", "db.py"], ["schema"]),
    "help": (["api.py", "README.md"], ["schema"]),
    "client": (["client.py"], ["api"]),
}
FATAL_TASK = "api"


class RefusedError(Exception):
    pass


class Agent:
    """The least of an MCP client."""

    ids = itertools.count(1)

    def call(self, tool: str, **arguments: object) -> Json:
        params = {"name": tool, "arguments": arguments, "_meta": META}
        request = {"jsonrpc": "2.0", "id": next(self.ids), "method": "tools/call", "params": params}
        result = json.loads(self.send(tool, json.dumps(request).encode()))["result"]
        if result.get("isError"):
            raise RefusedError(result["content"][0]["text"])
        reply: Json = json.loads(result["content"][0]["text"])
        return reply

    def wait_for(self, tool: str, **arguments: object) -> Json:
        while "no_match" in (reply := self.call(tool, wait="30s", **arguments)):
            pass
        return reply

    def send(self, tool: str, request: bytes) -> bytes:
        raise NotImplementedError


class LocalAgent(Agent):
    def __init__(self, url: str, name: str) -> None:
        command = [PROGRAM, "mcp", "--url", url, "--name", name]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, tool: str, request: bytes) -> bytes:
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write(request + b"\n")
        self.process.stdin.flush()
        return self.process.stdout.readline()


class HttpAgent(Agent):
    def __init__(self, url: str) -> None:
        self.url = url

    def send(self, tool: str, request: bytes) -> bytes:
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        headers |= {"MCP-Protocol-Version": VERSION, "Mcp-Method": "tools/call", "Mcp-Name": tool}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(self.url, request, headers)) as response:
            return bytes(response.read())


class Project:
    """What the workers change, which notices if two of them have a file open or a step is done twice."""

    def __init__(self) -> None:
        self.files = {file: threading.Lock() for files, _ in PLAN.values() for file in files}
        self.steps_done: list[tuple[str, str]] = []
        self.taken_over = threading.Event()

    def open(self, files: list[str]) -> None:
        for file in files:
            assert self.files[file].acquire(blocking=False), f"two workers have {file} open"

    def close(self, files: list[str]) -> None:
        for file in files:
            self.files[file].release()


def say(name: str, text: str) -> None:
    print(f"{name:9}{text}\n", end="")


def plan(url: str) -> None:
    planner = LocalAgent(url, "planner")
    with planner.process:
        ids: dict[str, str] = {}
        for key, (files, blockers) in PLAN.items():
            needs = [ids[blocker] for blocker in blockers]
            ids[key] = planner.call("write", type="task", key=key, data={"files": files}, needs=needs)["id"]
        planner.call("write", type="review", data={}, needs=list(ids.values()), to={"app": "reviewer"})
        say("planner", f"wrote {len(ids)} tasks, and a review that needs them all")

        verdict = planner.wait_for("inbox")
        say("planner", f"heard from {verdict['from']['instance']}: {verdict['data']['text']}")
        planner.call("write", type="message", data={"text": "we are finished"})


def work(url: str, name: str, project: Project) -> None:
    worker = LocalAgent(url, name)
    with worker.process:
        while "no_match" in worker.call("inbox"):
            task = worker.call("claim", type="task", wait="200ms")
            if "no_match" not in task and not carry_out(worker, name, task, project):
                come_back(url, name, task, project)
                break


def carry_out(worker: LocalAgent, name: str, task: Json, project: Project) -> bool:
    """Says whether the worker has lived through it."""
    done: list[str] = task.get("progress", {}).get("done", [])
    if done:
        say(name, f"carries on with {task['key']}, whose notes say that {' and '.join(done)} are done")
        project.taken_over.set()
    project.open(task["data"]["files"])
    for step in STEPS[len(done) :]:
        project.steps_done.append((task["key"], step))
        done.append(step)
        worker.call("renew", claim=task["claim"], progress={"done": done})
        if (task["key"], step) == (FATAL_TASK, "edit"):
            project.close(task["data"]["files"])
            # The lease is 10 minutes otherwise, which is a long time to watch.
            worker.call("renew", claim=task["claim"], lease="1s")
            worker.process.kill()
            say(name, f"is killed in the middle of {task['key']}")
            return False
    project.close(task["data"]["files"])
    say(name, f"finishes {task['key']}")
    worker.call("ack", claim=task["claim"], result={"by": name})
    return True


def come_back(url: str, name: str, task: Json, project: Project) -> None:
    assert project.taken_over.wait(120), "nobody took over"
    worker = LocalAgent(url, name)
    with worker.process:
        assert worker.call("whoami")["claims"] == []
        try:
            worker.call("ack", claim=task["claim"], result={"by": name, "late": True})
        except RefusedError as refusal:
            say(name, f"is back too late, and its result is refused: {refusal}")
        else:
            raise AssertionError("a late result was accepted")


def review(port: int) -> list[Json]:
    reviewer = HttpAgent(f"http://127.0.0.1:{port}/mcp?name=rae&app=reviewer")
    task = reviewer.wait_for("claim", type="review")
    results = [need["result"] for need in task["inputs"]]
    verdict = {"type": "message", "to": task["from"], "data": {"text": f"all {len(results)} results are good"}}
    reviewer.call("ack", claim=task["claim"], write=[verdict])
    return results


def main(server: Server) -> None:
    project = Project()
    with tupled.connect(server.url) as space, ThreadPoolExecutor(len(WORKERS) + 2) as pool:
        # As `tupled limit add files task --by data.files --running 1` does: a task gets all its files or none.
        space.write("sys.limit", {"type": "task", "by": "data.files", "running": 1}, key="files")
        reviewed = pool.submit(review, server.port)
        for agent in [
            *(pool.submit(work, server.url, name, project) for name in WORKERS),
            pool.submit(plan, server.url),
        ]:
            agent.result()
        assert space.count("task,review") == 0

    assert sorted(project.steps_done) == sorted(itertools.product(PLAN, STEPS)), "a step was missed or repeated"
    for key, (_, blockers) in PLAN.items():
        began = project.steps_done.index((key, STEPS[0]))
        assert all((blocker, STEPS[-1]) in project.steps_done[:began] for blocker in blockers)
    assert not any("late" in result for result in reviewed.result())
    print(f"OK: {len(PLAN)} tasks were done in order, each step once, and no file had two workers")


if __name__ == "__main__":
    with Server() as throwaway:
        main(throwaway)
