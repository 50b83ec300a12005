"""Requests in the background that can be dropped at any moment, and that never keep the process alive.

A thread pool offers neither: Python joins its threads on exit, and nothing wakes one that is blocked in a read.
"""

import socket
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import ContextVar
from threading import Event, Lock, Thread
from typing import Any, Generic, TypeVar
from weakref import WeakSet

POLL_SECONDS = 0.1  # How long a caller waits for errands before it gives Stop a chance.
T = TypeVar("T")
_current: ContextVar["Errand[Any] | None"] = ContextVar("errand", default=None)


class Errand(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        self.outcome: Future[T] = Future()
        self.dropped = Event()
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._lock = Lock()
        Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[], T]) -> None:
        _current.set(self)
        try:
            self.outcome.set_result(work())
        except Exception as error:
            self.outcome.set_exception(error)

    def adopt(self, opened: socket.socket) -> None:
        with self._lock:
            self._sockets.add(opened)
        if self.dropped.is_set():
            self.drop()

    def drop(self) -> None:
        """Hang up, which wakes the thread and tells the server to stop working."""
        self.dropped.set()
        with self._lock:
            for opened in self._sockets:
                with suppress(OSError):  # It is closed already.
                    opened.shutdown(socket.SHUT_RDWR)


def watch_sockets(event: str, details: dict[str, Any]) -> None:
    """An httpx trace hook: the only way to a request's socket before the server has answered."""
    if (errand := _current.get()) and event.endswith(("connect_tcp.complete", "start_tls.complete")):
        errand.adopt(details["return_value"].get_extra_info("socket"))


def pause(seconds: float) -> None:
    """Sleep, unless this thread's errand is dropped."""
    if (errand := _current.get()) is None:
        time.sleep(seconds)
    elif errand.dropped.wait(seconds):
        raise CancelledError
