"""Workers whose tokens are not an admin's, and what a deploy leaves behind."""

import os
import subprocess

import pytest

import tupled
from tupled.testing import Server
from waiting import PATIENCE, until
from workers import Workers, stop

RIGHTS = {"admin": "admin", "worker": "take,write --type mine --type worker"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    file = str(tmp_path_factory.mktemp("guarded") / "tokens")
    add = [os.environ["TUPLED_BIN"], "token", "add", "--file", file]
    tokens = {
        name: subprocess.check_output([*add, name, "--allow", *rights.split()], text=True).strip()
        for name, rights in RIGHTS.items()
    }
    with Server("--auth", file) as server:
        yield server.url, tokens


@pytest.fixture
def admin(guarded, tmp_path):
    with tupled.connect(guarded[0], token=guarded[1]["admin"], space=tmp_path.name) as space:
        yield space


@pytest.fixture
def deploy(guarded, tmp_path, monkeypatch):
    """Starts a worker with a token, on an app whose tasks are given as their names and options."""
    url, tokens = guarded
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with Workers(f"{url}/{tmp_path.name}") as workers:

        def deploy(token, *flags, **tasks):
            lines = [f"@app.task({options})\ndef {name}(value=1): return value" for name, options in tasks.items()]
            folder = tmp_path / str(len(workers.started))
            folder.mkdir()
            (folder / "mine.py").write_text("\n".join(["import tupled", "app = tupled.App()", *lines]))
            monkeypatch.setenv("TUPLED_TOKEN", tokens[token])
            return workers.start(*flags, target="mine:app", cwd=folder)

        yield deploy


def test_no_task_runs_without_the_limit_that_it_declares(deploy, admin):
    job = admin.write("mine.work", {}, record_ttl="1h")

    def is_refused(**tasks):
        worker = deploy("worker", "--until-empty", **tasks)
        return worker.wait(PATIENCE) == 5 and "`tupled-worker mine:app --set-up`" in worker.log()

    assert is_refused(work="running=1, rate='5/1s'")
    assert deploy("worker", "--set-up", work="running=1, rate='5/1s'").wait(PATIENCE) == 5
    assert deploy("admin", "--set-up", work="running=1, rate='5/1s'").wait(PATIENCE) == 0
    assert is_refused(work="running=2, rate='5/1s'")
    assert is_refused(work="running=1, rate='5/1s', cron='@daily'")
    assert (admin.show(job.id).attempts, admin.count("worker")) == (0, 0)

    assert deploy("worker", "--until-empty", work="rate='5/1s', running=1").wait(PATIENCE) == 0
    assert admin.show(job.id).state == "done"
    assert deploy("admin", "--set-up", work="").wait(PATIENCE) == 0
    assert is_refused(work="running=1, rate='5/1s'")


def test_a_task_that_is_removed_loses_its_schedule_once_no_worker_runs_it(deploy, admin):
    def keys():
        return sorted(entry.key.removeprefix("task:mine.") for entry in admin.list("sys.limit,sys.schedule"))

    def set_up(**tasks):
        assert deploy("admin", "--set-up", **tasks).wait(PATIENCE) == 0

    old = deploy("admin", stays="", goes="cron='@daily', running=1")
    until(lambda: admin.count("worker", {"pid": old.pid}))
    set_up(stranger="cron='@daily'")
    set_up(stays="")
    assert keys() == ["goes", "goes", "stranger"]
    stop(old)
    for forged in ({"module": "mine", "tasks": ["mine.stays", "mine.stranger"]}, {"module": "mine"}, [1]):
        admin.write("worker.setup", forged)
    set_up(stays="")
    assert keys() == ["stranger"]


def test_a_job_dies_if_its_worker_may_not_read_an_input(deploy, admin):
    need = admin.write("secret", {}, record_ttl="1h")
    admin.claim("secret").ack(result=7)
    job = admin.write("mine.work", {"value": {"$input": 0}}, needs=[need], record_ttl="1h")
    waits_only = admin.write("mine.work", {}, needs=[need], record_ttl="1h")
    assert deploy("worker", "--until-empty", work="").wait(PATIENCE) == 0
    assert (admin.show(job.id).state, admin.show(waits_only.id).result) == ("dead", 1)
    assert f"may not read the result of {need.id}; give it `read`" in admin.show(job.id).error
