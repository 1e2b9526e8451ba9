"""Celery's own workers and clients, with tupled as the broker and the result backend."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from celery import chord, group
from celery.exceptions import ChordError, TaskRevokedError
from celery.exceptions import TimeoutError as ResultTimeout
from kombu import Connection, Exchange, Queue
from kombu.exceptions import OperationalError

import tupled
from celery_tasks import make_app
from waiting import PATIENCE, in_thread, until


@contextmanager
def worker(url, *flags):
    command = [sys.executable, "-m", "celery", "-A", "celery_tasks", "worker", "--without-mingle", *flags]
    env = {**os.environ, "TASKS_URL": url}
    process = subprocess.Popen(command, cwd=Path(__file__).parent, env=env, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def app(tupled_server):
    url = f"{tupled_server.url}/celery"
    with worker(url, "-c", "2", "-n", "one@test", "-Q", "celery,other"), make_app(url) as app:
        assert app.tasks["add"].delay(1, 1).get(PATIENCE) == 2
        yield app


@pytest.fixture
def shared(app):
    with tupled.connect(app.conf.broker_url) as space:
        yield space


def test_results_and_failures_come_back_from_any_queue(app):
    assert app.tasks["echo"].apply_async(["é\n☃"], queue="other").get(PATIENCE) == "é\n☃"
    with pytest.raises(ZeroDivisionError):
        app.tasks["divide"].delay(1, 0).get(PATIENCE)
    with pytest.raises(ResultTimeout):
        app.AsyncResult("unknown").get(0.05)


def test_a_success_is_not_overwritten_and_can_be_forgotten(app):
    app.backend.store_result("twice", 1, "SUCCESS")
    app.backend.store_result("twice", None, "STARTED")
    assert app.AsyncResult("twice").get(1) == 1
    app.AsyncResult("twice").forget()
    assert app.AsyncResult("twice").state == "PENDING"


def test_chains_groups_and_chords_keep_their_order_and_leave_nothing(app, shared):
    add, echo, total = (app.tasks[name] for name in ("add", "echo", "total"))
    assert (add.s(1, 2) | add.s(3)).delay().get(PATIENCE) == 6
    assert group(add.s(n, n) for n in range(20)).delay().get(PATIENCE) == list(range(0, 40, 2))
    assert chord([echo.s(n) for n in range(20)], echo.s()).delay().get(PATIENCE) == list(range(20))
    assert chord([chord([add.s(1, 1), add.s(2, 2)], total.s()), add.s(3, 3)], total.s()).delay().get(PATIENCE) == 12
    broken = chord([add.s(1, 1), app.tasks["divide"].s(1, 0)], total.s()).delay()
    with pytest.raises(ZeroDivisionError):
        broken.get(PATIENCE)
    assert isinstance(broken.get(PATIENCE, propagate=False), ChordError)
    until(lambda: shared.count("celery.chord") == 0)


def test_a_run_and_a_countdown_longer_than_the_lease_run_once(app, shared):
    sent = time.time()
    long = app.tasks["noted"].delay("long", seconds=2.5)
    late = app.tasks["noted"].apply_async(["late"], countdown=2.5)
    assert shared.count("celery.message", {"id": late.id}, state="delayed") == 1
    assert late.get(PATIENCE) >= sent + 2.5
    long.get(PATIENCE)
    until(lambda: shared.count("celery.message", {"task": "noted"}) == 0)
    assert [shared.count("run", {"name": name}) for name in ("long", "late")] == [1, 1]


def test_a_result_is_awaited_on_the_server_and_reports_progress(app, shared):
    seen = []
    result = app.tasks["noted"].delay("gated", gate=True)
    waiting = in_thread(result.get, PATIENCE, on_message=lambda meta: seen.append(meta["status"]))
    until(lambda: seen)
    shared.write("gate", {"name": "gated"})
    waiting.result(PATIENCE)
    assert seen == ["PROGRESS", "SUCCESS"]


def test_inspect_and_revoke_reach_the_worker(app, shared):
    inspect = app.control.inspect(["one@test"], timeout=PATIENCE)
    assert inspect.ping() == {"one@test": {"ok": "pong"}}
    running = app.tasks["noted"].delay("revoked", gate=True)
    until(lambda: any(task["id"] == running.id for task in inspect.active()["one@test"]))
    running.revoke(terminate=True)
    with pytest.raises(TaskRevokedError):
        running.get(PATIENCE)
    assert shared.count("celery.binding", {"exchange": "reply.celery.pidbox"}) == 0


def test_a_revoke_that_no_worker_heard_still_holds(tupled_url, tupled_space):
    with make_app(tupled_url) as app:
        noted = app.tasks["noted"]

        def send(name, **options):
            signature = noted.s(name)
            signature.stamp(batch=name)
            return signature.apply_async(**options)

        # These outlast the time for which a worker remembers a revoke: one was held, and then put back.
        held = send("held")
        claim = tupled_space.claim("celery.message")
        revoked = [held, send("waiting"), send("stamped and waiting")]
        app.control.revoke([held.id, revoked[1].id])
        app.control.revoke_by_stamped_headers({"batch": "stamped and waiting"})
        claim.release()
        soon = datetime.now(UTC) + timedelta(days=1)
        for entry in tupled_space.list("celery.revoke"):
            if entry.expires_at < soon:
                tupled_space.delete(entry.id)

        app.control.revoke("sent-later")
        app.control.revoke_by_stamped_headers({"batch": ["stamped later"]})
        app.control.revoke("addressed", destination=["another@test"])
        revoked += [send("later", task_id="sent-later"), send("stamped later")]
        kept = send("kept", task_id="addressed")
        with worker(tupled_url, "-P", "solo"):
            kept.get(PATIENCE)
            for result in revoked:
                with pytest.raises(TaskRevokedError):
                    result.get(PATIENCE)
            # With its broadcast out of the way, nothing but the space can tell the worker.
            tupled_space.write("sys.rule", {"type": "celery.broadcast", "consume": True, "write": []}, key="deaf")
            app.control.revoke("overtaken")
            with pytest.raises(TaskRevokedError):
                send("overtaken", task_id="overtaken").get(PATIENCE)
    assert [run.data["name"] for run in tupled_space.list("run")] == ["kept"]


def test_events_reach_a_monitor(app):
    with app.connection() as connection:
        events = []
        receiver = app.events.Receiver(connection, handlers={"task-succeeded": events.append})
        with receiver.consumer_context(wakeup=False) as (listening, _, _):
            result = app.tasks["add"].delay(20, 22)
            while not any(event["uuid"] == result.id for event in events):
                listening.drain_events(timeout=PATIENCE)
    assert events[-1]["result"] == "42"


def test_a_task_outlives_its_server_and_then_its_worker(durable_server):
    url = durable_server.url
    with make_app(url) as app, tupled.connect(url) as space:
        result = app.tasks["noted"].delay("sturdy", gate=True)
        with worker(url, "-P", "threads"):
            space.read("run", wait="60s")
            durable_server.restart()
            assert app.tasks["add"].delay(1, 2).get(PATIENCE) == 3
            assert space.count("run") == 1
        space.write("gate", {"name": "sturdy"})
        with worker(url, "-P", "solo") as second:
            result.get(PATIENCE)
            second.terminate()
            assert second.wait(PATIENCE) == 0
        assert [run.data["redelivered"] for run in space.read("run", limit=9)] == [False, True]
        assert space.count("celery.message") == 0


def test_priorities_prefetch_and_closing(tupled_url, tupled_space):
    got = []
    with Connection(tupled_url) as connection:
        for priority in (1, 9, 5):
            connection.Producer().publish(bytes([255, priority]), routing_key="q", priority=priority)
        with connection.Consumer([Queue("q")], on_message=got.append, prefetch_count=2):
            while len(got) < 2:
                connection.drain_events(timeout=PATIENCE)
            with pytest.raises(TimeoutError):
                connection.drain_events(timeout=0.1)
            got[0].ack()
            connection.drain_events(timeout=PATIENCE)
    assert [message.body for message in got] == [b"\xff\x09", b"\xff\x05", b"\xff\x01"]
    assert tupled_space.count("celery.message", state="ready") == tupled_space.count("celery.message") == 2


@pytest.mark.parametrize("lasting", [True, False])
def test_a_topic_exchange_routes_between_connections(tupled_url, lasting):
    news = Exchange("news", "topic")
    with Connection(tupled_url) as reader, Connection(tupled_url) as writer:
        queue = Queue("sport", news, "sport.#", auto_delete=not lasting)(reader.default_channel)
        queue.declare()
        for topic in ("sport", "sports", "sport.golf.open", "art"):
            writer.Producer().publish(topic, exchange=news, routing_key=topic, declare=[news])
        assert [message.payload for message in iter(queue.get, None)] == ["sport", "sport.golf.open"]


def test_a_server_that_is_away_is_an_error_at_once(durable_server):
    durable_server.stop()
    with make_app(durable_server.url) as app:
        app.conf.broker_connection_timeout = 0.1
        with pytest.raises(OperationalError, match="cannot reach"):
            app.tasks["add"].apply_async((1, 1), retry=False)
