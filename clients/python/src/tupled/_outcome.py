"""Waits for an entry to end."""

import math
from collections.abc import Mapping
from typing import Any

from ._client import Client
from ._clock import monotonic
from ._durations import from_seconds, to_seconds
from ._lookout import direct_wait, lookout


async def outcome(client: Client, id: str, options: Mapping[str, Any], type: str | None = None) -> Any:
    """Gives the record or the dead entry, or None after `wait`. Knowing the `type` can save a round trip."""
    wait = math.inf if options.get("wait") is None else to_seconds(options["wait"], "wait")
    deadline = monotonic() + wait
    with direct_wait(client) as is_direct:
        if is_direct or wait == 0 or options.get("request_id") is not None:
            return await client.run("outcome", {"id": id}, options)
    type = type or (await client.run("show", {"id": id}, {}))["type"]
    watching = lookout(client, f"={type}")
    with watching.bell(id) as bell:
        while await bell.wait(deadline - monotonic()) and not watching.failed:
            bell.clear()
            if ended := await client.run("outcome", {"id": id}, {**options, "wait": 0}):
                return ended
    left = None if math.isinf(wait) else from_seconds(deadline - monotonic())
    return await client.run("outcome", {"id": id}, {**options, "wait": left})
