"""Keeps a channel's claims alive, and ends them in batches, away from the worker's event loop."""

import logging
import threading
from collections.abc import Iterable

from .._clock import monotonic
from .._durations import to_seconds
from ..errors import Lost, TupledError
from ._link import OUTAGES, Json, Link

logger = logging.getLogger("tupled.celery")

_BATCH = 500
_PAUSE = 0.5


class Claims:
    def __init__(self, link: Link, lease: str) -> None:
        self.lease = lease
        self._link = link
        self._renew_after = to_seconds(lease, "lease") / 3
        self._changed = threading.Condition()
        self._renewed_at: dict[str, float] = {}
        self._endings: list[Json] = []
        self._closed = False
        self._thread: threading.Thread | None = None

    def __len__(self) -> int:
        return len(self._renewed_at)

    def hold(self, tokens: Iterable[str]) -> None:
        with self._changed:
            self._renewed_at.update(dict.fromkeys(tokens, monotonic()))
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep, name="tupled-claims", daemon=True)
                self._thread.start()

    def ack(self, token: str) -> None:
        self._end({"op": "ack", "claim": token})

    def release(self, token: str) -> None:
        """For a message that no consumer has seen."""
        self._end({"op": "release", "claim": token})

    def requeue(self, token: str) -> None:
        """Counts the attempt, so that the next consumer is told that the message is redelivered."""
        self._end({"op": "fail", "claim": token, "delay": "0", "error": "its consumer put it back"})

    def requeue_all(self) -> None:
        for token in self._renewed_at.copy():
            self.requeue(token)

    def close(self) -> None:
        self.requeue_all()
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _end(self, step: Json) -> None:
        with self._changed:
            if self._renewed_at.pop(step["claim"], None) is not None:
                self._endings.append(step)
                self._changed.notify()

    def _keep(self) -> None:
        next_round = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._endings or self._closed, next_round - monotonic())
                steps = self._endings[:_BATCH]
                if self._closed and not steps:
                    return
            try:
                if steps:
                    self._send(steps)
                    with self._changed:
                        del self._endings[: len(steps)]
                if monotonic() >= next_round:
                    next_round = monotonic() + self._renew_after / 2
                    self._renew()
            except OUTAGES as outage:
                logger.warning("Cannot renew or end claims: %s", outage)
                with self._changed:
                    if self._changed.wait_for(lambda: self._closed, _PAUSE):
                        return
                next_round = 0.0

    def _send(self, steps: list[Json]) -> None:
        try:
            self._link.call("atomic", {"steps": steps}, wait=0)
        except OUTAGES:
            raise
        except TupledError as refusal:
            if len(steps) == 1:
                logger.warning("Cannot %s a message, so it may be delivered again: %s", steps[0]["op"], refusal)
                return
            # One refused step undoes the others.
            for step in steps:
                self._send([step])

    def _renew(self) -> None:
        stale = monotonic() - self._renew_after
        for token in [token for token, renewed_at in self._renewed_at.copy().items() if renewed_at <= stale]:
            renewed_at = monotonic()
            try:
                self._link.call("renew", {"claim": token})
            except OUTAGES:
                raise
            except TupledError as refusal:
                logger.warning("Cannot renew the claim of a message: %s", refusal)
                if isinstance(refusal, Lost):
                    # It takes up room in the prefetch until its consumer is done with it.
                    renewed_at = float("inf")
            with self._changed:
                if token in self._renewed_at:
                    self._renewed_at[token] = renewed_at
