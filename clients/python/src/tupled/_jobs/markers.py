"""Jobs among a job's values: each becomes a need, and a marker holds the place of its result."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from .. import _json
from ..errors import Invalid
from .verdicts import Failed


class OneJob:
    __slots__ = ()
    id: str


class ManyJobs:
    ids: list[str]


class Marked(NamedTuple):
    text: str
    needs: list[str]


def mark(value: object, name: str, needs: Iterable[str] = ()) -> Marked:
    """Writes a value as JSON. Its jobs are added to `needs`."""
    places = {id: place for place, id in enumerate(dict.fromkeys(needs))} if needs else {}
    markers = 0

    def marker(id: str) -> str:
        nonlocal markers
        markers += 1
        return f'{{"$input":{places.setdefault(id, len(places))}}}'

    def special(value: object) -> str | None:
        nonlocal markers
        if isinstance(value, OneJob):
            return marker(value.id)
        if isinstance(value, ManyJobs):
            start, count = len(places), len(value.ids)
            each = ",".join(map(marker, value.ids))
            if count == 0 or len(places) != start + count:
                return f"[{each}]"
            markers -= count - 1
            return f'{{"$inputs":[{start},{count}]}}'
        if isinstance(value, Failed):
            return _json.encode(vars(value), name)
        # As a number, it would come back rounded to a float.
        return f'"{value}"' if isinstance(value, Decimal) else None

    text = _json.encode(value, name, special)
    if places and text.count('{"$input":') + text.count('{"$inputs":') != markers:
        raise Invalid(f'{name} has a dict that starts with "$input" or "$inputs", which stand for jobs; rename the key')
    return Marked(text, list(places))


def fill(value: Any, inputs: Sequence[Mapping[str, Any]]) -> Any:
    """Puts results in the place of markers."""
    if isinstance(value, list):
        return [fill(item, inputs) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"$input": int(place)} if len(value) == 1:
            return _results(inputs, place, 1)[0]
        case {"$inputs": [int(start), int(count)]} if len(value) == 1:
            return _results(inputs, start, count)
    return {name: fill(item, inputs) for name, item in value.items()}


def _results(inputs: Sequence[Mapping[str, Any]], start: int, count: int) -> list[Any]:
    if not 0 <= start <= start + count <= len(inputs):
        raise Invalid(f"the data names input {start + count - 1}, but the job has {len(inputs)} needs")
    return [_result(one) for one in inputs[start : start + count]]


def _result(one: Mapping[str, Any]) -> Any:
    if one.get("too_large"):
        raise Invalid(f"the result of {one['id']} takes its inputs past the server's --max-request; pass less")
    if one.get("withheld"):
        raise Invalid(f"the worker's token may not read the result of {one['id']}; give it `read` on that job's type")
    return one.get("result") if one["state"] == "done" else Failed(one["id"], one["state"], one.get("error"))
