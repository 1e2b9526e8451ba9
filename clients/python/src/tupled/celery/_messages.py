"""How a kombu message is kept as an entry."""

import time
from datetime import datetime
from typing import Any

from kombu.utils import json
from kombu.utils.encoding import ensure_bytes
from kombu.utils.functional import maybe_list

from .._durations import from_seconds
from ._link import Json, body_of

MESSAGE = "celery.message"
BROADCAST = "celery.broadcast"
BINDING = "celery.binding"


def pack(message: Json) -> bytes:
    """One line of JSON for the headers and properties, and then the payload as it is."""
    envelope = {name: value for name, value in message.items() if name != "body"}
    packed: bytes = json.dumps(envelope).encode() + b"\n" + ensure_bytes(message["body"])
    return packed


def unpack(entry: Json) -> Json:
    envelope, _, payload = body_of(entry).partition(b"\n")
    message: Json = json.loads(envelope)
    message["body"] = payload
    properties = message["properties"]
    properties["delivery_tag"] = entry.get("claim") or entry["id"]
    properties["delivery_info"]["redelivered"] = entry.get("attempts", 1) > 1
    return message


def summary(queue: str, message: Json) -> Json:
    """What patterns, limits and the dashboard see."""
    headers = message["headers"]
    if isinstance(headers.get("task"), str):
        data: Json = {"queue": queue, "task": headers["task"], "id": str(headers.get("id"))}
        stamps = headers.get("stamps")
        return data | {"stamps": stamp_names(stamps)} if stamps and isinstance(stamps, dict) else data
    return {"queue": queue}


def stamp_names(stamps: Json) -> list[str]:
    """One text for each header and value, since a header may have one value or a list of them."""
    return [f"{header}={json.dumps(value)}" for header, values in stamps.items() for value in maybe_list(values) or []]


def write_options(message: Json, queue_ttl: float | None) -> dict[str, Any]:
    headers, properties = message["headers"], message["properties"]
    # Celery decides when to give up, and it expects a broker to deliver a message for as long as it is put back.
    options: dict[str, Any] = {"max_attempts": 0, "priority": int(properties.get("priority") or 0) or None}
    if "task" in headers:
        # An expired task must still reach a worker, which marks it as revoked for whoever awaits its result.
        options["delay"] = _delay(headers.get("eta"))
        return options
    expiration = properties.get("expiration")
    if (ttl := queue_ttl if expiration is None else float(expiration) / 1000) is not None:
        options["ttl"] = from_seconds(max(ttl, 0.001))
    return options


def _delay(eta: object) -> str | None:
    """A time that is unclear here is left to the worker, which reads the header too and holds the claim meanwhile."""
    if not isinstance(eta, str):
        return None
    try:
        due = datetime.fromisoformat(eta)
    except ValueError:
        return None
    return from_seconds(due.timestamp() - time.time()) if due.tzinfo else None
