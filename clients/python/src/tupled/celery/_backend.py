"""A Celery result backend: a task's state is a keyed entry, and whoever wants it waits on the server."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from celery import states
from celery.backends.base import KeyValueStoreBackend
from celery.exceptions import TimeoutError as ResultTimeout
from celery.result import GroupResult, ResultSet
from kombu.utils.encoding import bytes_to_str, ensure_bytes

from .._clock import monotonic
from .._durations import from_seconds
from ._chords import Chord
from ._link import OUTAGES, Json, Link, body_of

_RESULT = "celery.result"

_MOST_AWAITED = 500
"""How many keys one call names. A larger group is awaited a part at a time."""
_LEG = 1.0
"""How often a wait calls `on_interval`, by which Celery learns that an earlier task of a chain has failed."""

OnMessage = Callable[[Json], object] | None
OnInterval = Callable[[], object] | None


class Backend(KeyValueStoreBackend):  # type: ignore[misc]
    supports_autoexpire = True
    supports_native_join = True
    supports_result_compression = True
    supports_failure_expires = True
    is_async = True
    """Lets a group's `then` be called once its results are in."""

    def __init__(self, app: Any, url: str | None = None, **options: Any) -> None:
        super().__init__(app=app, url=url, **options)
        self._link = Link(url or app.conf.result_backend, app.conf.result_backend_transport_options or {})
        # Celery would otherwise make a backend, with connections of its own, for each thread and greenlet.
        self.thread_safe = True

    def __reduce__(self, args: tuple[object, ...] = (), kwargs: Json | None = None) -> Any:
        return super().__reduce__(args, {**(kwargs or {}), "url": self.url, "expires": self.expires})

    def as_uri(self, include_password: bool = False) -> str:
        return str(self.url)

    def exception_safe_to_retry(self, exc: Exception) -> bool:
        return isinstance(exc, OUTAGES)

    def get(self, key: bytes | str) -> bytes | None:
        entry = self._link.match("read", _RESULT, key=bytes_to_str(key), wait=0)
        return entry and body_of(entry)

    def mget(self, keys: Iterable[bytes | str]) -> list[bytes | None]:
        return [self.get(key) for key in keys]

    def set(self, key: bytes | str, value: bytes | str) -> None:
        key = bytes_to_str(key)
        self._link.write(_RESULT, {"key": key}, key=key, body=ensure_bytes(value), ttl=self._ttl(None))

    def delete(self, key: bytes | str) -> None:
        self._link.match("purge", _RESULT, key=bytes_to_str(key))

    def _store_result(
        self, task_id: str, result: object, state: str, traceback: object = None, request: Any = None, **_: Any
    ) -> object:
        meta = self._get_result_meta(result=result, state=state, traceback=traceback, request=request)
        meta["task_id"] = bytes_to_str(task_id)
        key = self._key(task_id)
        entry = {"type": _RESULT, "key": key}
        data = {"key": key, "status": state, "ready": state in states.READY_STATES}
        steps = [
            # A success is final, even if the task is delivered again.
            {"op": "absent", **entry, "pattern": {"status": states.SUCCESS}},
            {"op": "write", **entry, "data": data, "body": ensure_bytes(self.encode(meta)), "ttl": self._ttl(state)},
        ]
        self._link.call("atomic", {"steps": steps}, wait=0)
        return result

    def _key(self, task_id: str) -> str:
        return str(bytes_to_str(self.get_key_for_task(task_id)))

    def _ttl(self, state: str | None) -> str:
        expires = self.expires
        if state == states.FAILURE and (special := self.app.conf.get("result_failure_expires")) is not None:
            expires = self.prepare_expires(special)
        return from_seconds(expires) if expires else "forever"

    def wait_for_pending(
        self,
        result: Any,
        timeout: float | None = None,
        on_message: OnMessage = None,
        on_interval: OnInterval = None,
        callback: object = None,
        propagate: bool = True,
        **_: Any,
    ) -> Any:
        for _id, meta in self.get_many([result.id], timeout, on_message=on_message, on_interval=on_interval):
            result._maybe_set_cache(meta)
        return result.maybe_throw(propagate=propagate, callback=callback)

    def wait_for(self, task_id: str, timeout: float | None = None, on_interval: OnInterval = None, **_: Any) -> Json:
        return next(self.get_many([task_id], timeout, on_interval=on_interval))[1]

    def iter_native(self, result: Any, timeout: float | None = None, **options: Any) -> Iterator[tuple[str, Any]]:
        nested = [member for member in result.results if isinstance(member, ResultSet)]
        awaited: dict[str, list[Any]] = {}
        for member in result.results:
            if isinstance(member, ResultSet):
                continue
            if member._cache:
                yield member.id, member._cache
            else:
                awaited.setdefault(member.id, []).append(member)
        began = monotonic()
        for task_id, meta in self.get_many(awaited, timeout, **options):
            for member in awaited[task_id]:
                member._maybe_set_cache(dict(meta))
                yield task_id, member._cache
        for group in nested:
            # Celery gets the members of a nested group with no time-out, so they must be in before it is given them.
            left = None if timeout is None else max(timeout - (monotonic() - began), 0)
            for _ in self.iter_native(group, left, **options):
                pass
            yield group.id, group.results

    def get_many(
        self,
        task_ids: Iterable[str],
        timeout: float | None = None,
        on_message: OnMessage = None,
        on_interval: OnInterval = None,
        max_iterations: int | None = None,
        **_: Any,
    ) -> Iterator[tuple[str, Json]]:
        """Gives each task's final state as it arrives."""
        self._ensure_not_eager()
        awaited = {self._key(task_id): task_id for task_id in task_ids}
        deadline = math.inf if timeout is None else monotonic() + timeout
        look = _Changes(self._link).look if on_message else self._look_for_ready
        idle_legs = 0
        while awaited:
            keys = list(itertools.islice(awaited, _MOST_AWAITED))
            wait = 0 if max_iterations else min(deadline - monotonic(), _LEG)
            before = len(awaited)
            for entry in look(keys, from_seconds(wait)):
                if entry["key"] in awaited:
                    meta = self.decode_result(body_of(entry))
                    if on_message:
                        on_message(meta)
                    if meta["status"] in states.READY_STATES:
                        yield awaited.pop(entry["key"]), meta
            # Also after the last result, so that a chord raises its header's own exception, as it does on Redis.
            if on_interval:
                on_interval()
            if len(awaited) < before:
                continue
            if max_iterations and (idle_legs := idle_legs + 1) >= max_iterations:
                return
            if monotonic() >= deadline:
                raise ResultTimeout("The operation timed out.")
            # The rest of a large group gets its turn, so that a failure there is not hidden by slow tasks here.
            awaited.update({key: awaited.pop(key) for key in keys})

    def _look_for_ready(self, keys: list[str], wait: str) -> list[Json]:
        if len(keys) == 1:
            return self._link.match("read", _RESULT, {"ready": True}, key=keys[0], limit=1, wait=wait) or []
        pattern = {"key": {"$in": keys}, "ready": True}
        return self._link.match("read", _RESULT, pattern, limit=len(keys), wait=wait) or []

    def apply_chord(self, header_result_args: tuple[str, Any], body: object, **_: Any) -> None:
        # Only a header with groups inside needs its shape kept. One that is a generator must not be run ahead.
        members = header_result_args[1]
        if type(members) in (list, tuple) and any(isinstance(member, GroupResult) for member in members):
            self.app.GroupResult(*header_result_args).save(backend=self)

    def set_chord_size(self, group_id: str, chord_size: int) -> None:
        Chord(self, self._link, group_id).set_size(chord_size)

    def add_to_chord(self, group_id: str, result: object) -> None:
        Chord(self, self._link, group_id).grow()

    def on_chord_part_return(self, request: Any, state: str, result: object, **_: Any) -> None:
        if request.group and request.id:
            Chord(self, self._link, request.group).add_part(request, state, result)


class _Changes:
    """Gives the present state of some tasks, and then each new one, for `on_message`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._cursor: str | None = None
        self._keys: frozenset[str] = frozenset()
        self._versions: dict[str, tuple[str, int]] = {}

    def look(self, keys: list[str], wait: str) -> Iterator[Json]:
        if not self._keys.issuperset(keys):
            self._keys, self._cursor = frozenset(keys), None
        pattern = {"key": {"$in": keys}}
        options = {"after": self._cursor, "current": True, "bodies": True, "limit": 2 * _MOST_AWAITED, "wait": wait}
        reply = self._link.match("follow", _RESULT, pattern, **options)
        self._cursor = reply["cursor"]
        for event in reply["events"]:
            if event["event"] in ("current", "written", "updated"):
                entry = event["entry"]
                version = entry["id"], entry["version"]
                if self._versions.get(entry["key"]) != version:
                    self._versions[entry["key"]] = version
                    yield entry
