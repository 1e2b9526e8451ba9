"""Tasks, handles and flows, run by a real worker."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
import zlib
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import farm
import tupled
from waiting import PATIENCE, in_thread, until
from workers import Workers, stop

WAIT = f"{PATIENCE}s"


@pytest.fixture(scope="module")
def shared_worker(tupled_server):
    with Workers(f"{tupled_server.url}/tasks") as workers:
        workers.start("--threads", "2")
        yield workers.url


@pytest.fixture
def served(shared_worker):
    """The space of a worker that the tests of this file share."""
    farm.app.url = shared_worker
    farm.app.space.purge("began,noticed,charged,split")
    yield farm.app.space
    farm.app.close()


def test_a_job_is_an_entry_of_its_arguments(workers, tupled_space):
    job = farm.total.submit([1, 2], extra=3)
    entry = tupled_space.read("farm.total", {"extra": 3}, wait=0)
    assert (entry.id, entry.data, entry.max_attempts) == (job.id, {"parts": [1, 2], "extra": 3}, 3)
    with pytest.raises(TimeoutError, match="check that a worker runs"):
        job.result(wait="10ms")


def test_arguments_and_results_follow_their_annotations(served):
    bill = farm.Bill(date(2030, 1, 2), Decimal("12345678901234567890.10"))
    assert farm.doubled.submit(bill).result(WAIT) == farm.Bill(date(2031, 1, 2), Decimal("24691357802469135780.20"))


@pytest.mark.parametrize("value", [None, 0, "é\n", {"$input": 0}, "x" * 300_000], ids=lambda value: repr(value)[:15])
def test_a_value_comes_back_as_it_went(served, value):
    assert farm.echo.submit(value).result(WAIT) == value


def test_jobs_and_runs_among_the_arguments_arrive_as_their_results(served):
    three, run = farm.square.submit(3), farm.square.map(range(5))
    assert farm.total.submit(run, extra=three).result(WAIT) == 39
    assert farm.echo.submit({"a": [three, three], "b": run[2], "c": run}).result(WAIT) == {
        "a": [9, 9],
        "b": 4,
        "c": [0, 1, 4, 9, 16],
    }
    assert farm.square.map(run).results(WAIT) == [0, 1, 16, 81, 256]
    assert farm.total.submit(farm.square.map([])).result(WAIT) == 0
    assert farm.echo.options(needs=[run]).submit(three).result(WAIT) == 9


def test_a_task_that_returns_a_job_gets_that_jobs_result_and_runs_once(served):
    assert farm.sum_of_squares.submit(10).result(WAIT) == 285
    assert served.count("split") == 1


def has_delegated(job):
    until(lambda: (entry := job.show()).state == "blocked" and "$returns" in entry.raw.get("progress", {}))
    return job.show().raw["progress"]["$returns"]


def finish_delegating(space, job):
    """Runs the delayed jobs that it returns, until it has ended."""

    def has_ended():
        space.retry("farm.square", state="delayed")
        return space.outcome(job.id, wait=0)

    until(has_ended)
    return job.result(WAIT)


def test_an_edit_makes_a_task_that_has_returned_a_job_run_again_but_for_its_steps(served):
    job = farm.delegate.submit(1, "é")
    assert has_delegated(job)["digest"] == zlib.crc32('{"n":1,"name":"é"}'.encode())
    served.update(job.id, {"n": 2})
    assert (finish_delegating(served, job), served.count("charged")) == (4, 1)


def test_a_new_priority_does_not_make_a_task_that_has_returned_a_job_run_again(served):
    job = farm.delegate.submit(3)
    returned = has_delegated(job)
    served.update(job.id, {}, priority=5)
    assert (finish_delegating(served, job), job.show().raw["progress"]["$returns"]) == (9, returned)


def test_a_task_that_has_returned_a_job_runs_again_if_it_is_replaced_with_other_inputs(served):
    keyed = farm.delegate.options(key="k")
    has_delegated(keyed.submit(farm.echo.submit(2)))
    assert finish_delegating(served, keyed.submit(farm.echo.submit(3))) == 9


@pytest.mark.parametrize("needs", [None, []])
def test_an_edited_task_never_takes_the_result_of_the_job_that_it_returned_for_its_input(served, needs):
    job = farm.delegate.submit(farm.echo.submit(2))
    has_delegated(job)
    served.update(job.id, {"name": "edited"}, needs=needs)
    with pytest.raises(tupled.JobFailed, match="its own inputs are gone"):
        finish_delegating(served, job)
    served.update(job.id, {"n": 5})
    served.retry("farm.delegate", id=job.id)
    assert finish_delegating(served, job) == 25


def test_a_task_that_is_left_with_some_of_the_jobs_that_it_returned_does_not_take_those_for_its_input(served):
    job = farm.delegate_twice.submit(farm.echo.submit(2))
    served.update(job.id, {}, needs=has_delegated(job)["needs"][:1])
    with pytest.raises(tupled.JobFailed, match="its own inputs are gone"):
        finish_delegating(served, job)


def test_a_task_that_edits_its_own_job_and_returns_another_runs_once(served):
    assert farm.stamp.submit(0).result(WAIT) == 9


def imported(space, url, entries):
    """Gives the job that the first of them becomes."""
    lines = "".join(json.dumps(entry) + "\n" for entry in entries)
    subprocess.run([os.environ["TUPLED_BIN"], "import", "-", "--url", url], input=lines.encode(), check=True)
    (copy,) = space.list("farm.delegate", key=entries[0]["key"])
    return farm.delegate.job(copy.id)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_task_that_has_returned_a_job_goes_on_after_an_export_and_an_import(served, shared_worker, is_replaced):
    job = farm.delegate.options(key="exported").submit(farm.echo.submit(3))
    entries = [served.show(id).raw for id in [job.id, *has_delegated(job)["needs"]]]
    if not is_replaced:
        served.delete(job.id)
    assert finish_delegating(served, imported(served, shared_worker, entries)) == 9


def test_a_task_that_was_exported_just_before_it_would_have_waited_runs_again(served, shared_worker):
    returns = {"needs": ["e1"], "value": {"$input": 0}, "version": 1, "digest": zlib.crc32(b'{"n":4}')}
    entry = {"type": "farm.delegate", "data": {"n": 4}, "key": "caught", "record_ttl": "1h"}
    entry |= {"version": 1, "progress": {"$steps": {}, "$returns": returns}}

    assert finish_delegating(served, imported(served, shared_worker, [entry])) == 16


def test_a_failed_input_kills_its_dependant_or_arrives_as_failed(served):
    parts = [farm.square.submit(2), farm.misbehave.submit("permanent")]
    with pytest.raises(tupled.JobFailed, match=parts[1].id):
        farm.failures.submit(parts).result(WAIT)
    texts = farm.failures.options(on_failure="run").submit(parts).result(WAIT)
    assert texts[0] == "4"
    assert "no such customer" in texts[1]


def test_a_run_has_results_and_counts(served):
    run = farm.square.map([*range(2500), "x"])
    *results, failed = run.results(WAIT, failures="keep")
    assert results == [n * n for n in range(2500)]
    assert (failed.id, failed.state) == (run.ids[-1], "dead")
    assert farm.square.run(run.ids).counts() == {"done": 2500, "dead": 1}
    with pytest.raises(tupled.JobFailed, match="n is 'x', which does not fit int"):
        run.results()


def test_cancelling_a_run_spares_what_is_done(workers, tupled_space):
    run = farm.square.map(range(5))
    tupled_space.claim("farm.square").ack(result=0)
    began = time.monotonic()
    with pytest.raises(TimeoutError, match="4 of 5 jobs"):
        run.results("100ms")
    assert time.monotonic() - began < 9
    assert run.cancel() == 4
    assert (run[0].cancel(), run[0].result(0)) == (False, 0)
    assert run.counts() == {"done": 1, "deleted": 4}
    with pytest.raises(tupled.JobFailed, match="was cancelled"):
        run[1].result()


def test_results_outlast_a_restart(durable_server):
    farm.app.url = durable_server.url
    run = farm.square.map(range(3))
    farm.app.space.claim("farm.square").ack(result=0)
    results = in_thread(run.results)
    durable_server.restart()
    for job in farm.app.space.claim("farm.square", limit=2):
        job.ack(result=job.data["n"] ** 2)
    assert results.result(PATIENCE) == [0, 1, 4]
    farm.app.close()


@pytest.mark.parametrize(
    ("how", "attempts", "error"),
    [
        ("oserror", 3, r"(?s)OSError: the disk is \\udcff full.*farm\.py.*in misbehave"),
        ("exit", 3, "SystemExit: 3"),
        ("valueerror", 1, "ValueError: <unlocked"),
        ("permanent", 1, "no such customer"),
        ("unwritable", 1, r"result cannot be stored: result\['lock'\] has the type lock"),
        ("surrogate", 1, "result cannot be stored"),
        ("huge", 1, "result cannot be stored"),
        ("over the limit on a request", 1, "result cannot be stored"),
    ],
)
def test_a_failure_reaches_the_caller_with_its_reason(served, how, attempts, error):
    with pytest.raises(tupled.JobFailed, match=error) as failure:
        farm.misbehave.submit(how).result(WAIT)
    assert failure.value.entry.attempts == attempts


def test_a_task_can_name_its_pause(served):
    job = farm.misbehave.submit("later")
    entry = until(lambda: (entry := job.show()).state == "delayed" and entry)
    assert (entry.ready_at - entry.written_at).total_seconds() >= 3599


@pytest.mark.parametrize(("data", "why"), [({}, "has no 'n'"), ({"n": 1, "m": 2}, "has 'm'"), ([1, 2], "too many")])
def test_a_job_from_before_a_change_of_arguments_dies_and_says_why(served, data, why):
    with pytest.raises(tupled.JobFailed, match=rf"does not fit farm\.square\(n\): .*{why}") as failure:
        farm.app.job(served.write("farm.square", data, record_ttl="1h").id).result(WAIT)
    assert failure.value.entry.attempts == 1


def test_a_worker_leaves_alone_the_types_that_it_has_no_code_for(served):
    others = [served.write(type, {"n": 1}).id for type in ("farm.cube", "farm.square.big", "python.call")]
    assert farm.square.submit(2).result(WAIT) == 4
    assert [(served.show(id).state, served.show(id).attempts) for id in others] == [("ready", 0)] * 3


@pytest.mark.parametrize("task", [farm.until_cancelled, farm.for_ever], ids=["plain", "async"])
def test_a_running_task_hears_that_it_was_cancelled(served, task):
    job = task.submit()
    assert served.take("began", wait=WAIT)
    assert job.cancel()
    assert served.take("noticed", wait=WAIT)


def test_a_stored_step_and_progress_outlast_a_crash(served):
    job = farm.checkout.submit()
    assert job.result(WAIT) == [2030, "attempt 1"]
    assert (served.count("charged"), job.progress()) == (1, "attempt 2")


def test_a_job_brings_its_meta_and_body_to_a_process_that_has_run_its_hooks(served):
    seen = farm.context.options(meta={"trace": "t"}, body=b"\x00\xff").submit().result(WAIT)
    assert (seen["meta"], seen["body"], len(seen["started"])) == ({"trace": "t"}, "00ff", 1)


def test_every_call_has_an_awaitable_form(served):
    async def main():
        jobs = await asyncio.gather(*[farm.square.submit_async(n) for n in range(50)])
        assert await asyncio.gather(*[job.result_async(WAIT) for job in jobs]) == [n * n for n in range(50)]
        run = await farm.total.map_async([[1], [2]], extra=1)
        assert await run.results_async(WAIT) == [2, 3]
        assert (await run.counts_async(), await run.cancel_async()) == ({"done": 2}, 0)
        later = await farm.square.options(delay="1h").submit_async(1)
        assert ((await later.show_async()).state, await later.progress_async()) == ("delayed", None)
        assert await later.cancel_async()
        await farm.app.close_async()

    asyncio.run(main())


def test_an_argument_that_is_not_json_is_refused_with_nothing_written(workers, tupled_space):
    with pytest.raises(tupled.Invalid, match=r"farm\.echo: the argument \['value'\]\[0\] has the type object.*convert"):
        farm.echo.map([*[[1]] * 2000, [object()]])
    with pytest.raises(TypeError, match=r"farm\.square\(n: int\).*missing a required argument"):
        farm.square.submit(m=1)
    with pytest.raises(tupled.Invalid, match="share the key"):
        farm.square.options(key="k").map([1, 2])
    assert tupled_space.count() == 0
    with pytest.raises(tupled.Invalid, match="rename the key"):
        farm.echo.submit([farm.square.submit(1), {"$input": 0}])


def test_submitting_to_a_server_that_is_away_says_so(durable_server):
    durable_server.stop()
    task = tupled.App(durable_server.url, timeout="100ms").task(print, name="say")
    with pytest.raises(tupled.TryAgain, match="the server is running"):
        task.submit()


def test_limits_and_schedules_follow_the_code(workers, tupled_space, tmp_path):
    def deploy(options, more=""):
        source = f"import tupled\napp = tupled.App()\n@app.task({options})\ndef tick(who='all'): return who\n{more}"
        (tmp_path / f"clock{len(workers.started)}.py").write_text(source)
        return workers.start(target=f"clock{len(workers.started)}", cwd=tmp_path)

    first = deploy("name='tick', running=2, by='who', every='200ms'", "tick.schedule('x', {'who': 'x'}, every='200ms')")
    until(lambda: {entry.result for entry in tupled_space.list("tick", state="done")} == {"all", "x"})
    assert tupled_space.read("sys.limit").data == {"type": "=tick", "running": 2, "by": "data.who"}
    stop(first)

    tupled_space.update(tupled_space.read("sys.schedule", key="task:tick").id, {"paused": True})
    deploy("name='tick', cron='0 2 * * *'")
    tupled_space.read("worker")
    [schedule] = tupled_space.list("sys.schedule,sys.limit")
    assert (schedule.key, schedule.data["cron"], schedule.data["paused"]) == ("task:tick", "0 2 * * *", True)


NIGHTLY = Path(__file__).parents[3] / "docs/workers.md"


def test_the_manuals_nightly_report_is_short_and_keeps_its_limit(workers, tupled_space, tmp_path):
    source = NIGHTLY.read_text().partition("## A nightly pipeline")[2].split("```")[1].removeprefix("py\n")
    assert len(source.splitlines()) <= 20
    (tmp_path / "billing.py").write_text(source)
    (tmp_path / "ledger.py").write_text(
        textwrap.dedent("""
            import time
            def split(path):
                rows = [line.split() for line in open(path)]
                for customer in "ab":
                    amounts = [int(amount) for name, amount in rows if name == customer]
                    yield from ((customer, amounts[at : at + 10]) for at in range(0, len(amounts), 10))
            def add_up(rows):
                time.sleep(0.05)
                return sum(rows)
            def write_report(totals):
                return f"{len(totals)} chunks, {sum(totals)} in all"
        """)
    )
    (tmp_path / "sales.txt").write_text("".join(f"{'ab'[n % 2]} {n}\n" for n in range(200)))
    events = tupled_space.follow("billing.add_chunk", wait=0)
    workers.start("--threads", "8", target="billing:app", cwd=tmp_path)

    schedule = tupled_space.read("sys.schedule", wait=WAIT).data
    assert schedule["cron"] == "0 2 * * *"
    [tick] = tupled_space.atomic([{"op": "write", **write} for write in schedule["write"]])
    assert farm.app.job(tick.id).result(WAIT) == "20 chunks, 19900 in all"
    running, most = {"a": set(), "b": set()}, 0
    for event in events:
        held = running[event.entry.data["customer"]]
        (held.add if event.event == "claimed" else held.discard)(event.entry.id)
        most = max(most, len(held))
    assert most == 2


def test_a_type_checker_holds_submit_to_the_signature(tmp_path):
    source = """
        import tupled
        app = tupled.App()
        @app.task
        def resize(path: str, width: int = 640) -> str: return path
        @app.task(max_attempts=5)
        async def collect(paths: list[str]) -> int: return 0

        fine: int = collect.submit([resize.submit("a", width=1).output]).result()
        also: list[str] = resize.options(delay="1h").map(["a"]).results()
        collect.submit(resize.map(["a"]).output)
        resize.submit("a", width="wide")  # wrong
        resize.options(key="k").submit()  # wrong
        resize.options(dealy="1h")  # wrong
        text: str = collect.submit([]).result()  # wrong
    """
    lines = textwrap.dedent(source).splitlines()
    (tmp_path / "theirs.py").write_text("\n".join(lines))
    cache = Path(sys.prefix, "mypy-cache")
    command = [shutil.which("mypy", path=Path(sys.executable).parent), "--strict", "--cache-dir", cache, "theirs.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    refused = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    assert refused == {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}, said
