"""The app that the Celery tests' workers run. Each run of a task leaves an entry, so that runs can be counted."""

import os
import time

from celery import Celery

import tupled
import tupled.celery


def make_app(url):
    app = Celery("tasks", broker=url, backend=url, set_as_current=False)
    app.conf.update(broker_transport_options={"lease": "1s"}, task_acks_late=True, worker_send_task_events=True)

    @app.task(name="add", shared=False)
    def add(a, b):
        return a + b

    @app.task(name="total", shared=False)
    def total(numbers):
        return sum(numbers)

    @app.task(name="echo", shared=False)
    def echo(value):
        return value

    @app.task(name="divide", shared=False)
    def divide(a, b):
        return a / b

    @app.task(name="noted", shared=False, bind=True)
    def noted(self, name, seconds=0, gate=False):
        with tupled.connect(url) as space:
            space.write("run", {"name": name, "redelivered": self.request.delivery_info["redelivered"]})
            self.update_state(state="PROGRESS", meta=name)
            if gate:
                space.read("gate", {"name": name})
        time.sleep(seconds)
        return time.time()

    return app


if url := os.environ.get("TASKS_URL"):
    app = make_app(url)
