"""Turns a call's Python values into the words of a command."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from . import _durations, _json
from ._templates import ANYTHING, check_selectors
from .errors import Invalid

REPLY_TIMEOUT = 10.0
SLOW_REPLY_TIMEOUT = 60.0

_JSON = {"data", "pattern", "patch", "steps", "to", "as", "from", "imported", "meta", "result", "progress"}
_DURATIONS = {"ttl", "delay", "lease", "record_ttl", "time_limit"}
_TEXT = {"type", "id", "key", "lane", "claim", "txn", "reader", "request_id", "after", "error", "sparql", "where"}
_ONLY_LOOK = {
    "read",
    "show",
    "outcome",
    "list",
    "count",
    "follow",
    "explain",
    "query",
    "waiters",
    "stats",
    "spaces",
    "transactions",
}
_WAIT_UNLESS_TOLD = {"read", "take", "claim", "atomic", "outcome"}
_MAY_BE_SLOW = {"list", "count", "purge", "retry", "explain", "query", "drop"}


@dataclass(slots=True)
class Request:
    op: str
    words: list[bytes]
    """The whole command but for `wait` and `request_id`, which can differ from one send to the next."""
    wait: float
    request_id: str | None
    """The caller's own, in place of a slot id."""
    changes: bool
    reply_timeout: float
    is_series: bool = False

    @classmethod
    def ping(cls) -> Self:
        """Has the server echo an empty JSON object, to learn whether it is there and accepts the token."""
        return cls("ping", [b"ECHO", b"{}"], wait=0, request_id=None, changes=False, reply_timeout=REPLY_TIMEOUT)

    @property
    def is_droppable(self) -> bool:
        """Whether it does no harm by arriving after its caller has left, so that it needs no `cancel`."""
        return self.op == "renew"

    @property
    def needs_id(self) -> bool:
        return self.op not in ("cancel", "follow") and not self.is_series and (self.changes or self.wait > 0)

    @property
    def can_queue(self) -> bool:
        """Whether it may wait behind its equals in the client, since an entry can serve only one of them."""
        return self.op in ("take", "claim") and self.wait > 0 and self.request_id is None


def build(op: str, space: str, arguments: Mapping[str, object], options: Mapping[str, object]) -> Request:
    """`arguments` are in the command's order. An option that is None is not given."""
    given = {name.rstrip("_"): value for name, value in options.items() if value is not None}
    wait = math.inf if op in _WAIT_UNLESS_TOLD else 0
    if "wait" in given and (op in _WAIT_UNLESS_TOLD or op in ("query", "follow")):
        wait = _durations.to_seconds(given.pop("wait"), "wait")
    request_id = _word("request_id", given.pop("request_id")).decode() if "request_id" in given else None

    words = [op.upper().encode()] if op == "spaces" else [op.upper().encode(), space.encode()]
    for name, value in arguments.items():
        is_rdf = name == "data" and "format" in given and isinstance(value, str)
        words.append(_utf8(name, str(value)) if is_rdf else _word(name, value))
    for name, value in given.items():
        words += _utf8("an option's name", name), _word(name, value)

    changes = op not in _ONLY_LOOK or "reader" in given
    slow = op in _MAY_BE_SLOW or "where" in given or "scope" in given
    return Request(op, words, wait, request_id, changes, SLOW_REPLY_TIMEOUT if slow else REPLY_TIMEOUT)


def _word(name: str, value: object) -> bytes:
    if name == "body":
        return _body(value)
    if name == "pattern" and (value is ANYTHING or value is None):
        return b"{}"
    if name in _TEXT and type(value) is str:
        text = value
    elif name == "steps" and isinstance(value, _json.Encoded):
        text = value.text
    elif name == "steps":
        if not isinstance(value, list | tuple):
            raise Invalid(f'steps must be a list of dicts such as {{"op": "take", "type": "job"}}, not {value!r:.80}')
        text = _json.encode([step_as_json(step) for step in value], name)
    elif name in _JSON:
        text = _json.encode(value, name)
        # No entry's data is anything else, so a wait would never end.
        if name == "pattern" and not text.startswith(("{", "[")):
            raise Invalid(f'pattern must be a dict or a list, such as {{"w": 640}}, not {value!r:.80}')
    elif name in _DURATIONS:
        text = _durations.to_text(value, name)
    elif name in ("needs", "backoff"):
        text = _json.encode(option_as_json(name, value), name)
    elif isinstance(value, datetime):
        text = value.isoformat()
    elif isinstance(value, str):
        text = value
    elif name in _TEXT:
        raise Invalid(f"{name} must be a string, not {value!r:.80}")
    else:
        text = _json.encode(value, name)
    return _utf8(name, text)


def step_as_json(step: object) -> object:
    if not isinstance(step, Mapping):
        return step
    check_selectors(str(step.get("op")).lower(), step)
    return {str(name).rstrip("_"): option_as_json(name, value) for name, value in step.items()}


def option_as_json(name: str, value: object) -> object:
    if isinstance(value, timedelta):
        return _durations.to_text(value, name)
    if name == "body" and value is not None:
        return base64.b64encode(_body(value)).decode()
    if name == "needs" and isinstance(value, list | tuple):
        return [getattr(need, "id", need) for need in value]
    if name == "backoff" and isinstance(value, Mapping):
        return {part: option_as_json(f"backoff[{part!r}]", setting) for part, setting in value.items()}
    return value


def _body(value: object) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise Invalid(f"body must be bytes, not {type(value).__name__}; for text, pass text.encode()")
    return bytes(value)


def _utf8(name: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as fault:
        surrogate = ascii(text[fault.start])
        raise Invalid(f"{name} holds the lone surrogate {surrogate}, which is not Unicode text") from None
