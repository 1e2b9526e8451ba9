"""Chords. Each task of the header leaves a part, and the one that finds them all there starts the body."""

import logging
import math
from typing import Any

from celery import maybe_signature, states
from celery.exceptions import ChordError
from celery.result import GroupResult, allow_join_result
from kombu.utils.encoding import ensure_bytes

from .._durations import from_seconds
from ._link import Link, body_of

logger = logging.getLogger("tupled.celery")

_CHORD = "celery.chord"
_SIZE = "celery.chord.size"
_PART = "celery.chord.part"
_ADDITION = "celery.chord.addition"

_SHORTEST_TTL = 7 * 86400
"""A part must outlast the slowest task beside it. A chord that ends removes its parts, so only a broken one waits."""
_FINISHING_LEASE = "15s"
"""Shorter than a message's, so that a task that runs again, because its worker died here, can finish the chord."""


class Chord:
    def __init__(self, backend: Any, link: Link, group_id: str) -> None:
        self._backend = backend
        self._link = link
        self._group_id = group_id
        self._key = backend.get_key_for_chord(group_id).decode()
        self._ours = {"chord": self._key}
        expires = getattr(backend, "chord_expires", backend.expires)
        self._ttl = from_seconds(max(expires, _SHORTEST_TTL)) if expires else "forever"

    def set_size(self, size: int) -> None:
        self._link.write(_SIZE, {**self._ours, "size": size}, key=self._key, ttl=self._ttl)

    def grow(self) -> None:
        self._link.write(_ADDITION, self._ours, ttl=self._ttl)

    def add_part(self, request: Any, state: str, result: object) -> None:
        backend = self._backend
        part = {**self._ours, "id": str(request.id), "state": state, "index": request.group_index}
        body = ensure_bytes(backend.encode([backend.encode_result(result, state)]))
        self._link.write(_PART, part, key=f"{self._key}/{request.id}", body=body, ttl=self._ttl)
        if self._is_full() and self._link.match("claim", _SIZE, key=self._key, wait=0, lease=_FINISHING_LEASE):
            self._finish(maybe_signature(request.chord, app=backend.app))
            self._link.match("purge", _CHORD, self._ours)

    def _is_full(self) -> bool:
        # Celery sets the size before it sends the header's last task.
        size = self._link.match("read", _SIZE, key=self._key, wait=0)
        if size is None:
            return False
        groups = self._link.match("count", _CHORD, self._ours, by="type")["groups"]
        counts = {group["value"]: group["count"] for group in groups}
        return bool(counts.get(_PART, 0) >= size["data"]["size"] + counts.get(_ADDITION, 0))

    def _finish(self, body: Any) -> None:
        stage = "Join"
        try:
            results = self._results()
            stage = "Callback"
            body.delay(results)
        except Exception as fault:
            logger.exception("Chord %r raised: %r", self._group_id, fault)
            error = fault if isinstance(fault, ChordError) else ChordError(f"{stage} error: {fault!r}")
            self._backend.chord_error_from_stack(body, error)

    def _results(self) -> Any:
        backend = self._backend
        if (nested := GroupResult.restore(self._group_id, backend=backend, app=backend.app)) is not None:
            with allow_join_result():
                return nested.get(timeout=backend.app.conf.result_chord_join_timeout)
        parts = list(self._link.entries(_PART, self._ours, bodies=True))
        parts.sort(key=lambda part: math.inf if part["data"]["index"] is None else part["data"]["index"])
        results = []
        for part in parts:
            state, [result] = part["data"]["state"], backend.decode(body_of(part))
            if state in states.EXCEPTION_STATES:
                result = backend.exception_to_python(result)
            if state in states.PROPAGATE_STATES:
                cause = result if isinstance(result, Exception) else None
                raise ChordError(f"Dependency {part['data']['id']} raised {result!r}") from cause
            results.append(result)
        return results
