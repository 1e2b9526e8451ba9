"""Lets the equal takes or claims of one event loop wait at the server a few at a time."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ._tasks import TaskSignal

_MOST_AT_THE_SERVER = 4


@dataclass
class _Queue:
    at_the_server: int = 0
    behind: OrderedDict[TaskSignal, None] = field(default_factory=OrderedDict)


class EqualWaits:
    def __init__(self) -> None:
        self._queues: dict[tuple[bytes, ...], _Queue] = {}

    @contextmanager
    def turn(self, command: tuple[bytes, ...]) -> Iterator[TaskSignal]:
        """Gives a signal that is set once this caller may wait at the server. The longest wait is first."""
        queue = self._queues.setdefault(command, _Queue())
        turn = TaskSignal()
        if queue.at_the_server < _MOST_AT_THE_SERVER:
            queue.at_the_server += 1
            turn.set()
        else:
            queue.behind[turn] = None
        try:
            yield turn
        finally:
            if turn in queue.behind:
                del queue.behind[turn]
            elif queue.behind:
                queue.behind.popitem(last=False)[0].set()
            else:
                queue.at_the_server -= 1
                if queue.at_the_server == 0:
                    del self._queues[command]
