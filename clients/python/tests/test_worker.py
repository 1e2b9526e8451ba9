"""`tupled-worker` when tasks, processes and servers go wrong."""

import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

import farm
import tupled
from tupled.testing import Server
from waiting import PATIENCE, in_thread, until
from workers import COMMAND, Workers, is_running, stop

WAIT = f"{PATIENCE}s"


def test_a_crash_fails_only_that_attempt_and_says_why(workers):
    before = farm.square.map(range(300))
    crashes = farm.misbehave.map(["segfault", "memory", "exit"], times=1)
    after = farm.square.map(range(300))
    worker = workers.start()

    assert crashes.results(WAIT) == ["recovered"] * 3
    causes = [job.show().errors[0]["error"] for job in crashes]
    assert all(map(re.search, ["SIGSEGV", "SIGKILL.*memory", "SystemExit: 3"], causes)), causes
    assert before.results(WAIT) == after.results(WAIT)
    assert {entry.attempts for entry in farm.app.space.list("farm.square", state="done")} == {1}
    log = stop(worker)
    assert len(re.findall(r"(?m)^[-\d]+ [:\d]+ done +farm\.square e\w+ in [\d.]+ m?s$", log)) == 600
    assert re.search(rf"failed +farm\.misbehave {crashes.ids[0]} in .*, attempt 1 of 3: Crash: .*SIGSEGV\n", log)


def test_a_retry_that_would_outlast_its_job_still_ends_the_attempt(workers):
    job = farm.misbehave.options(ttl="30m").submit("later", times=1)
    workers.start("--lease", "1h")
    assert job.result(WAIT) == "recovered"


def test_a_segfault_is_blamed_on_its_own_thread_with_its_stack(workers, tupled_space):
    workers.start("--threads", "2")
    neighbour = farm.gated.options(max_attempts=1).submit("neighbour")
    tupled_space.take("began")
    with pytest.raises(tupled.JobFailed, match=r"(?s)SIGSEGV.*farm\.py.* in misbehave"):
        farm.misbehave.options(max_attempts=1).submit("segfault").result(WAIT)
    tupled_space.take("began")
    tupled_space.write("go", {})
    assert neighbour.result(WAIT) == "neighbour"


def test_a_job_that_is_replaced_while_it_runs_does_its_steps_afresh(workers, tupled_space):
    workers.start()
    job = farm.remembered.options(key="k").submit("old")
    tupled_space.take("began")
    assert farm.remembered.options(key="k").submit("new") == job
    tupled_space.atomic([{"op": "write", "type": "go", "data": {}}] * 2)
    assert job.result(WAIT) == "new"


def test_a_task_that_holds_the_interpreters_lock_keeps_its_claim(workers):
    workers.start("--lease", "1s")
    assert farm.hog.submit(2).result(WAIT) == 1


def test_a_time_limit_stops_a_task_and_costs_its_neighbour_nothing(workers, tupled_space):
    worker = workers.start("--threads", "2")
    neighbour = farm.gated.submit("neighbour")
    tupled_space.take("began")
    job = farm.hog.options(time_limit="500ms", max_attempts=1).submit(600)
    began = tupled_space.take("began", {"subprocess": {}}).data
    with pytest.raises(tupled.JobFailed, match=r"time.limit"):
        job.result(WAIT)
    until(lambda: not is_running(began["pid"]) and not is_running(began["subprocess"]))
    tupled_space.take("began")
    tupled_space.write("go", {})
    assert (neighbour.result(WAIT), neighbour.show().attempts) == ("neighbour", 1)
    assert re.search(rf"dead +farm\.hog {job.id} .*TimeLimit", stop(worker))


def test_sigterm_lets_a_running_job_finish_and_begins_no_other(workers, tupled_space, monkeypatch):
    monkeypatch.setenv("FARM_NOTES_ITS_END", "1")
    run = farm.gated.map(["first", "second"])
    worker = workers.start()
    child = tupled_space.take("began").data["pid"]
    assert {"pid": worker.pid, "capacity": 1}.items() <= tupled_space.read("worker").data.items()
    # As an init system does.
    os.kill(child, signal.SIGTERM)
    worker.terminate()
    until(lambda: "stopping" in worker.log())
    tupled_space.write("go", {})
    assert worker.wait(PATIENCE) == 0
    assert (run[0].result(0), run[1].show().state, run[1].show().attempts) == ("first", "ready", 0)
    assert (tupled_space.count("stopped"), tupled_space.count("worker")) == (1, 0)


@pytest.mark.parametrize("how", ["a second signal", "--stop-timeout"])
def test_a_worker_in_a_hurry_releases_its_jobs(workers, tupled_space, how):
    job = farm.hog.submit(600)
    worker = workers.start(*([how, "100ms"] if how == "--stop-timeout" else []))
    began = tupled_space.take("began").data
    if how == "a second signal":
        worker.terminate()
        until(lambda: "stopping" in worker.log())
    stop(worker)
    assert (job.show().state, job.show().attempts) == ("ready", 0)
    until(lambda: not is_running(began["pid"]) and not is_running(began["subprocess"]))


def test_no_process_outlives_a_worker_that_is_killed(workers, tupled_space):
    farm.hog.submit(600)
    worker = workers.start()
    began = tupled_space.take("began").data
    worker.kill()
    until(lambda: not is_running(began["pid"]) and not is_running(began["subprocess"]))


def test_no_job_waits_inside_a_busy_worker(workers, tupled_space):
    before, slow, after = farm.square.map(range(1000)), farm.gated.submit(), farm.square.map(range(1000))
    events = tupled_space.follow("farm.square", wait=0)
    workers.start()
    tupled_space.take("began")
    assert len(before.results(WAIT)) == 1000
    until(lambda: after.counts() == {"ready": 1000})
    assert any(event.event == "released" for event in events), "the worker never claimed ahead"
    workers.start()
    assert len(after.results(WAIT)) == 1000
    assert slow.show().state == "claimed"


def test_slow_jobs_are_claimed_only_as_threads_come_free(workers, tupled_space):
    run = farm.gated.map("abcde")
    events = tupled_space.follow("farm.gated", wait=0)
    workers.start("--threads", "2", processes=2)
    tupled_space.take("began", limit=4, min=4)
    assert run.counts() == {"claimed": 4, "ready": 1}
    assert len({event.entry.id for event in events if event.event == "claimed"}) == 4


def test_a_process_is_replaced_after_its_share_of_jobs(workers):
    jobs = [farm.pid.submit() for _ in range(6)]
    assert workers.start("--max-jobs", "2", "--until-empty").wait(PATIENCE) == 0
    pids = [job.result(0) for job in jobs]
    assert [pids.count(pid) for pid in set(pids)] == [2, 2, 2]


def test_a_worker_runs_only_the_tasks_and_arguments_that_it_is_told(workers):
    run, other = farm.square.map(range(4)), farm.echo.submit(1)
    worker = workers.start("--task", "farm.square", "--pattern", '{"n":{"$gte":2}}', "--until-empty", "--quiet")
    assert worker.wait(PATIENCE) == 0
    assert [job.show().state for job in (*run, other)] == ["ready", "ready", "done", "done", "ready"]
    assert len(worker.log().splitlines()) == 2


def test_a_result_is_kept_until_the_server_is_back(durable_server):
    farm.app.url = durable_server.url
    with Workers(durable_server.url) as workers:
        workers.start()
        job = farm.hog.submit(1)
        child = farm.app.space.take("began").data
        durable_server.stop()
        until(lambda: not is_running(child["subprocess"]))
        durable_server.start()
        assert job.result(WAIT) == 1
    farm.app.close()


APP = "import tupled\napp = tupled.App(timeout='100ms')\n"
TASK = "@app.task\ndef work(): pass\n"


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("", ["missing:app"], "there is no module missing; start the worker in the folder"),
        (APP + TASK, ["mine:application"], "no tupled.App named 'application'; write mine:app"),
        ("import nowhere", ["mine:app"], r"raised ModuleNotFoundError: .*'nowhere' at .*mine\.py:1"),
        (APP + TASK + TASK, ["mine:app"], r"two tasks are named mine\.work, at .*mine\.py:3 and .*mine\.py:5; rename"),
        (APP, ["mine.py"], "has no tasks; add one"),
        (APP + TASK, ["mine", "--task", "play"], r"no task play; the tasks are mine\.work"),
        (APP + TASK, ["mine", "--pattern", '{"n":{"$big":1}}'], r"\$big"),
        (APP + TASK, ["mine", "--processes", "0"], "above 0"),
        (APP + "@app.task(cron='0 0 31 2 *')\ndef work(): pass", ["mine"], r"schedule of task:mine\.work is refused"),
        ("", [], "name the app"),
    ],
)
def test_a_worker_that_cannot_start_says_why_in_one_line(tmp_path, tupled_url, source, arguments, message):
    (tmp_path / "mine.py").write_text(source)
    command = [*COMMAND, *arguments, "--url", tupled_url]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 2
    assert re.fullmatch(f"tupled-worker: .*{message}.*\n", ended.stderr)


def test_an_app_may_have_more_tasks_than_one_template_can_name(workers, tupled_space, tmp_path):
    (tmp_path / "mine.py").write_text(f"{APP}for n in range(600): app.task(lambda n=n: n, name=f'task{{n}}')")
    workers.start(target="mine", cwd=tmp_path)
    for n in 599, 0, 300:
        until(lambda: len(tupled_space.waiters()) == 3)
        assert farm.app.job(tupled_space.write(f"task{n}", {}, record_ttl="1h").id).result(WAIT) == n


def test_a_worker_whose_server_is_away_says_so_at_its_start(tmp_path):
    (tmp_path / "mine.py").write_text(APP + TASK)
    with Server() as server, Workers(server.url) as workers:
        server.stop()
        worker = workers.start(target="mine", cwd=tmp_path)
        assert worker.wait(PATIENCE) == 4
        assert re.fullmatch("tupled-worker: cannot reach .* the server is running\n", worker.log())


def test_a_start_hook_that_fails_stops_the_worker_with_no_job_claimed(workers, tupled_space, tmp_path):
    (tmp_path / "mine.py").write_text(f"{APP}{TASK}app.on_start(lambda: 1 / 0)")
    job = tupled_space.write("mine.work", {})
    worker = workers.start(target="mine", cwd=tmp_path)
    assert worker.wait(PATIENCE) == 2
    assert "could not start: ZeroDivisionError" in worker.log().splitlines()[-1]
    assert tupled_space.show(job.id).attempts == 0


def children_of(worker):
    listing = subprocess.run(["ps", "-Aww", "-o", "ppid=,pid=,args="], capture_output=True, text=True).stdout
    rows = [line.split(None, 2) for line in listing.splitlines()]
    return [int(pid) for parent, pid, command in rows if int(parent) == worker.pid and "_worker.child" in command]


@pytest.mark.timeout(900)
def test_every_task_gives_its_result_through_kills_and_no_stored_step_runs_again(durable_server, tmp_path):
    """Set TASKS_THROUGH_KILLS=10000 for the full size."""
    count = int(os.environ.get("TASKS_THROUGH_KILLS", 600))
    steps = Path(tmp_path, "steps")
    steps.touch()
    dice = random.Random(1)
    farm.app.url = durable_server.url
    run = farm.stepped.map(range(count), folder=str(tmp_path))
    results = in_thread(run.results)
    with Workers(durable_server.url) as workers:
        options = ["--threads", "4", "--lease", "1s", "--quiet"]
        alive = [workers.start(*options, processes=2) for _ in range(2)]
        victims = ["child", "worker", "server", "child", "worker"] * max(count // 2000, 1)
        for number, victim in enumerate(victims, 1):
            until(lambda number=number: steps.read_text().count("stored") >= count * number // (len(victims) + 2))
            if victim == "child":
                os.kill(dice.choice(until(lambda: children_of(alive[0]))), signal.SIGKILL)
            elif victim == "worker":
                alive.pop(0).kill()
                alive.append(workers.start(*options, processes=2))
            else:
                durable_server.restart()
        assert results.result(10 * PATIENCE) == [n * n for n in range(count)]
    assert any(entry.attempts > 1 for entry in farm.app.space.list("farm.stepped", state="done"))
    farm.app.close()

    stored = set()
    for n, what in map(str.split, steps.read_text().splitlines()):
        assert what == "stored" or n not in stored, f"the step of {n} ran again"
        stored |= {n} if what == "stored" else set()
    assert len(stored) == count
