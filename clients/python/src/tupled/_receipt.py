"""Closes the gap between the arrival of a reply and its caller having it, in which Ctrl-C could lose an entry."""

from collections.abc import Callable, Coroutine
from typing import Any

from ._exchange import RECEIPT, Receipt
from ._threads import finish


def receive(
    method: Callable[..., Coroutine[Any, Any, Any]],
    arguments: tuple[object, ...],
    options: dict[str, Any],
    view: Callable[[Any], Any] = lambda result: result,
) -> Any:
    """Runs a fetch on this thread. Either it returns the result, or what it took is put back.

    CPython runs a signal's handler on entering a function, on going round a loop, and after a call that is not a plain
    one of a Python function. So call this with no `*` or `**`, and return its result at once.
    """
    receipt = Receipt()
    try:
        result = view(finish(method(*arguments, **options, **{RECEIPT: receipt})))
        if receipt.exchange:
            receipt.exchange.free_slot()
        return result
    except BaseException:
        if receipt.exchange:
            finish(receipt.exchange.withdraw())
        raise
