"""Work that runs behind the page, so that drawing never waits for it."""

import time
from collections.abc import Callable
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

from samplers.errors import explain
from samplers.experiments.spec import Monitor, Result, Spec, Status
from samplers.registry import experiment
from samplers.runners.reroll import Reroll
from samplers.runners.stored import StoredReply, digest
from samplers.sources.base import LiveSource, Source
from samplers.views.view import View


class Stopped(BaseException):
    """Raised inside a job that is no longer wanted. Not an Exception, so that nothing on the way reports it."""


class Job(Monitor):
    def __init__(self, work: Callable[["Job"], Any], after: "Job | None" = None, stopped: bool = False) -> None:
        """It starts when `after` has ended, so that a dragged slider cannot pile up threads."""
        super().__init__()
        self.share, self.activity, self.error, self.reports = 0.0, "", "", 0
        self.result: Any = None
        self.stopped, self.started, self.seconds = stopped, time.monotonic(), 0.0
        self._ended, self._replaced = Event(), False
        Thread(target=self._run, args=(work, after._ended if after else None), daemon=True).start()

    def _run(self, work: Callable[["Job"], Any], turn: Event | None) -> None:
        try:
            if turn:
                turn.wait()
            if not self._replaced:
                self.result = work(self)
                self.stopped = False
        except Stopped:
            pass
        except Exception as error:
            self.error = explain(error)
        finally:
            try:
                self._finish()
            except Exception as error:
                self.error = self.error or explain(error)
            self.seconds = time.monotonic() - self.started
            self._ended.set()

    def _finish(self) -> None:
        """Runs last in the job's thread, however the work ended."""

    def __call__(self, share: float, activity: str) -> None:
        if self.stopped:
            raise Stopped
        self.share, self.activity, self.reports = share, activity, self.reports + 1

    def stop(self) -> None:
        self.stopped = self.stopped or self.running

    def discard(self) -> None:
        """Nobody will look at what it has."""
        self._replaced = True
        self.stop()

    def wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    @property
    def seconds_left(self) -> float | None:
        elapsed = time.monotonic() - self.started
        return elapsed * (1 - self.share) / self.share if self.share > 0.02 and elapsed > 0.5 else None


class Outcome(NamedTuple):
    result: Any
    view: View
    spec: Spec  # As it was asked for.


class ExperimentJob(Job):
    """Shows the outcome of the job that it replaced until it has one of its own, whole or growing."""

    def __init__(self, kind: str, source: Source, spec: Spec, previous: "ExperimentJob | None", stopped: bool) -> None:
        self.kind, self.spec = kind, spec
        self.replies: dict[str, StoredReply] = {}  # The finished ones, ready to be saved.
        self._source: Source | None = source
        self._outcome: Outcome | None = previous._outcome if previous else None
        self._next_look, self._stored, self._lock = 0.0, set[Reroll](), Lock()

        def work(job: Job) -> Any:
            job.resumes = kind == "recommend"  # The other kinds' replies are saved with the tab.
            return experiment(kind).run(source, spec, job)

        super().__init__(work, previous, stopped)

    def _take(self, result: Result[Any]) -> Outcome:
        source, replies = self._source, getattr(result, "replies", None)
        if replies and isinstance(source, LiveSource):
            fresh = [reroll for reroll in replies.all if reroll.whole and reroll not in self._stored]
            if fresh:
                self.replies = self.replies | {digest(source, one.request): StoredReply.of(one) for one in fresh}
                self._stored.update(fresh)
        return Outcome(result, experiment(self.kind).view(result), self.spec)

    def _finish(self) -> None:
        status: Status = "failed" if self.error else "stopped"
        with self._lock:
            try:
                if not self._replaced:
                    result = self.result or self.unfinished(status)
                    self._outcome = self._take(result) if result else None if self.error else self._outcome
            finally:
                self._source = self.so_far = None

    @property
    def outcome(self) -> Outcome | None:
        with self._lock:
            started = time.monotonic()
            if self.reports > 2 and started > self._next_look and (result := self.unfinished("running")):
                self._outcome = self._take(result)
                self._next_look = started + 5 * (time.monotonic() - started)  # Looking must not crowd out the work.
            return self._outcome
