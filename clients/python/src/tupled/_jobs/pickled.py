"""The task that runs whatever function a job brings, and how its calls and results travel."""

import base64
import importlib
import pickle
import sys
from collections.abc import Callable
from typing import Any

from .._failures import error_text
from ..errors import Invalid
from .current import current
from .verdicts import Permanent

TYPE = "python.call"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class WorkerTraceback(Exception):
    """The cause of an exception that was raised on a worker. Its message is the traceback there."""


def pickler() -> Callable[[object], bytes]:
    try:
        dumps: Callable[[object], bytes] = importlib.import_module("cloudpickle").dumps
    except ImportError:
        raise Invalid("sending functions needs cloudpickle; run pip install 'tupled[executor]'") from None
    return dumps


def run_pickled(function: str, python: str) -> dict[str, str | None]:
    """An exception is the call's result, as with any Executor. Only a crash leads to another attempt."""
    if python != PYTHON:
        raise Permanent(f"{function} was pickled by Python {python}, and this worker has {PYTHON}; use one version")
    try:
        call, arguments, keywords = pickle.loads(current().entry.body or b"")
    except Exception as fault:
        raise Permanent(f"this worker cannot load {function}: {fault!r}; install what it imports") from fault
    try:
        value = call(*arguments, **keywords)
    except BaseException as error:
        try:
            return {"raised": _packed(error), "error": error_text(error, None)}
        except Exception:
            raise Permanent(f"{function} raised {error!r}, which cannot be pickled") from error
    try:
        return {"value": _packed(value)}
    except Exception as fault:
        raise Permanent(f"{function} ran, but its result cannot be pickled: {fault}") from None


def unpack(result: dict[str, str]) -> tuple[Any, BaseException | None]:
    """Gives what the call returned, and what it raised."""
    if "value" in result:
        return pickle.loads(base64.b64decode(result["value"])), None
    there = WorkerTraceback(result["error"])
    try:
        error: BaseException = pickle.loads(base64.b64decode(result["raised"]))
    except Exception:
        return None, there
    error.__cause__ = there
    return None, error


def _packed(value: object) -> str:
    return base64.b64encode(pickler()(value)).decode()
