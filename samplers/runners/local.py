"""Samples here, from any source's rows, with as many replies in flight as the source decodes at once."""

from collections import deque
from collections.abc import Iterator, Sequence

from samplers.runners.writer import Writer
from samplers.sources.base import LiveSource


def _follow_cache(source: LiveSource, writer: Writer) -> None:
    while not writer.reroll.finish and (row := source.cached(writer.task.context, writer.reply)) is not None:
        writer.step(row)


def write(source: LiveSource, writers: Sequence[Writer]) -> Iterator[None]:
    """Yields after each step of work."""
    waiting: deque[Writer] = deque()
    for writer in writers:
        _follow_cache(source, writer)
        if not writer.reroll.finish:
            waiting.append(writer)
        yield
    while waiting:
        with source.turns:
            yield from _take_turn(source, waiting)


def _take_turn(source: LiveSource, waiting: deque[Writer]) -> Iterator[None]:
    """Write replies to one prompt until they are done, starting no more once someone else is waiting."""
    context = waiting[0].task.context
    active: list[Writer] = []
    first = True
    while True:
        # Replies that are still identical share one row, and so one place in the batch.
        while waiting and waiting[0].task.context == context and (first or not source.turns.contested):
            _follow_cache(source, waiting[0])
            if waiting[0].reroll.finish:
                waiting.popleft()
            elif len(active) < source.width or any(waiting[0].reply == writer.reply for writer in active):
                active.append(waiting.popleft())
            else:
                break
        first = False
        if not active:
            return
        wanted = list(dict.fromkeys(writer.reply for writer in active))[: source.width]
        rows = source.advance(context, wanted)
        for writer in active:
            if (row := rows.get(writer.reply)) is not None:
                writer.step(row)
                _follow_cache(source, writer)
        active = [writer for writer in active if not writer.reroll.finish]
        yield
