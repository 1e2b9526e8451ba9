"""Runs the cases that every client shares, through the public methods."""

import json
from pathlib import Path

import pytest

import tupled

CASES = json.loads((Path(__file__).parents[2] / "cases.json").read_text())["cases"]
MISSING = object()


def run(space, op, arguments):
    """Calls the operation, and spells its result as the server does."""
    arguments = {name + "_" if name in ("as", "from") else name: value for name, value in arguments.items()}
    result = getattr(space, op)(**arguments)
    match op:
        case "follow":
            return {"events": spelled(result.batch()), "cursor": result.cursor}
        case "list":
            return {"entries": spelled(result), "next": result.next}
        case "count" | "purge" | "retry":
            return {"count": int(result), "groups": result.groups}
        case "begin":
            return {"txn": result.txn}
        case "fail":
            return {"state": result}
        case "renew":
            return {"lease_until": result.isoformat()}
        case "waiters" | "spaces" | "transactions":
            return {op: result}
        case "read" | "take" | "claim" | "atomic" | "query" if result is None:
            return None
    return spelled(result)


def spelled(result):
    if isinstance(result, list):
        return [spelled(item) for item in result]
    return {"ok": True} if result is None else getattr(result, "raw", result)


def filled(value, saved):
    if isinstance(value, dict):
        return {name: filled(item, saved) for name, item in value.items()}
    if isinstance(value, list):
        return [filled(item, saved) for item in value]
    return saved[value[2:-1]] if isinstance(value, str) and value.startswith("${") else value


def at(value, pointer):
    for part in pointer.split("/")[1:]:
        value = value[int(part)] if isinstance(value, list) else value.get(part)
    return value


def fits(value, expected):
    if isinstance(expected, dict):
        return isinstance(value, dict) and all(fits(value.get(name, MISSING), expected[name]) for name in expected)
    if isinstance(expected, list):
        return isinstance(value, list) and len(value) == len(expected) and all(map(fits, value, expected))
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_shared_case_passes(case, space):
    saved = {"space": space.name}
    for step in case["steps"]:
        step = filled(step, saved)
        if "error" in step:
            with pytest.raises(tupled.TupledError) as refusal:
                run(space, step["op"], step["args"])
            assert refusal.value.code == step["error"], step
            assert type(refusal.value).__name__.upper() == step["error"]
            continue
        result = run(space, step["op"], step["args"])
        assert (result is None) == step.get("no_match", False), step
        assert "expect" not in step or fits(result, step["expect"]), (step, result)
        for pointer, expected in step.get("exact", {}).items():
            assert at(result, pointer) == expected, step
        for pointer, expected in step.get("includes", {}).items():
            assert any(fits(item, expected) for item in at(result, pointer)), (step, result)
        for pointer in step.get("lacks", []):
            assert at(result, pointer) is None, step
        saved |= {name: at(result, pointer) for name, pointer in step.get("save", {}).items()}
