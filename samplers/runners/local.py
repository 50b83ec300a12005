"""Samples here, from any source's rows, with as many replies in flight as the source works on at once."""

from collections import deque
from collections.abc import Iterator, Sequence

from samplers.runners.writer import Writer
from samplers.sources.base import LiveSource
from samplers.sources.prefix import Demand


def write(source: LiveSource, writers: Sequence[Writer]) -> Iterator[None]:
    """Yields after each step of work."""
    waiting: deque[Writer] = deque()
    for writer in writers:
        if writer.go_on():
            waiting.append(writer)
        yield
    while waiting:
        with source.turns:
            yield from _Turn(source, waiting).steps()


class _Turn:
    """Writes replies until they are done, starting no more once someone else is waiting for the source."""

    def __init__(self, source: LiveSource, waiting: deque[Writer]) -> None:
        self.source, self.waiting = source, waiting
        # Replies that are still identical share one row, and so one place in the batch.
        self.demands: dict[bytes, Demand] = {}
        self.writers: dict[bytes, list[Writer]] = {}

    def _resume(self, writer: Writer) -> None:
        if demand := writer.go_on():
            key = demand.prefix.key
            if other := self.demands.get(key):
                demand = Demand(demand.prefix, min(demand.since, other.since), demand.whole or other.whole)
            self.demands[key] = demand
            self.writers.setdefault(key, []).append(writer)

    def _admit(self) -> None:
        while self.waiting and len(self.demands) < self.source.at_once:
            self._resume(self.waiting.popleft())

    def _begin(self) -> None:
        if self.demands:
            self.source.begin(list(self.demands.values())[: self.source.at_once])

    def steps(self) -> Iterator[None]:
        self._admit()
        self._begin()
        while self.demands:
            served = self.source.finish()
            writers = [writer for key in served for writer in self.writers.pop(key, ())]
            for key in served:
                self.demands.pop(key, None)
            # With a whole batch more to do, the model gets on with it while these are sampled.
            if runs_ahead := len(self.demands) >= self.source.full_step:
                self._begin()
            for writer in writers:
                self._resume(writer)
            if not self.source.turns.contested:
                self._admit()
            if not runs_ahead:
                self._begin()
            for writer in writers:
                writer.write_down()
            yield
