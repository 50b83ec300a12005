"""Work that runs behind the page, so that drawing never waits for it."""

import time
from collections.abc import Callable, Hashable
from threading import Event, Thread
from typing import Any

from samplers.errors import explain


class Stopped(BaseException):
    """Raised inside a job that is no longer wanted. Not an Exception, so that nothing on the way reports it."""


class Job:
    """`work` may put something in `result` early, to be shown while it grows and kept if the job is stopped."""

    def __init__(self, key: Hashable, work: Callable[["Job"], Any], previous: "Job | None" = None) -> None:
        self.key, self.share, self.activity, self.error = key, 0.0, "", ""
        self.result: Any = None
        self.stale: Any = previous.latest if previous else None
        self.stopped, self.started, self.seconds = False, time.monotonic(), 0.0
        self._ended = Event()
        Thread(target=self._run, args=(work, previous._ended if previous else None), daemon=True).start()

    def _run(self, work: Callable[["Job"], Any], turn: Event | None) -> None:
        try:
            if turn:
                turn.wait()  # One at a time, so that a dragged slider cannot pile up threads.
            self.progress(0, "")
            self.result = work(self)
        except Stopped:
            pass
        except Exception as error:
            self.error = explain(error)
        finally:
            self.seconds = time.monotonic() - self.started
            self.stale = self.stale if self.result is None else None
            self._ended.set()

    def progress(self, share: float, activity: str) -> None:
        if self.stopped:
            raise Stopped
        self.share, self.activity = share, activity

    def stop(self) -> None:
        self.stopped = self.stopped or self.running

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    @property
    def latest(self) -> Any:
        """The result or, until there is one, that of the job which this one replaced."""
        return self.stale if self.result is None else self.result

    @property
    def seconds_left(self) -> float | None:
        elapsed = time.monotonic() - self.started
        return elapsed * (1 - self.share) / self.share if self.share > 0.02 and elapsed > 0.5 else None
