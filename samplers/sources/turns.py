"""Sharing a source between callers."""

from collections import deque
from threading import Condition


class Turns:
    """A first-come lock. Its holder can see that others wait, and make way between replies."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._changed = Condition()

    def __enter__(self) -> None:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket)

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()

    @property
    def contested(self) -> bool:
        return len(self._queue) > 1
