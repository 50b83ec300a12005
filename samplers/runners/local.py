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

    def _fill(self, count: int, admits: bool = False) -> None:
        """Keeps the oldest demands. Taking turns instead would have the source drop texts and decode them again."""
        while admits and self.waiting and len(self.demands) < count:
            self._resume(self.waiting.popleft())
        while len(self.demands) > max(count, 0):
            self.waiting.extendleft(reversed(self.writers.pop(self.demands.popitem()[0])))

    def _begin(self) -> None:
        if self.demands:
            self.source.begin(list(self.demands.values()))

    def steps(self) -> Iterator[None]:
        source = self.source
        self._fill(source.at_once, admits=True)
        self._begin()
        while self.demands:
            groups = [self.writers.pop(key) for key in source.finish() if self.demands.pop(key, None)]
            self._fill(source.at_once - len(groups))
            # With a whole batch more to do, the model gets on with it while these are sampled.
            if runs_ahead := len(self.demands) >= source.full_step:
                self._begin()
            # When replies part, the first of each keeps its place.
            writers = [group[0] for group in groups] + [writer for group in groups for writer in group[1:]]
            for writer in writers:
                self._resume(writer)
            self._fill(source.at_once, admits=not source.turns.contested)
            if not runs_ahead:
                self._begin()
            for writer in writers:
                writer.write_down()
            yield
