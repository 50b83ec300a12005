"""Rerolls from a model or a server, as one stream of progress."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from samplers.engines.profile import PLUGIN_STAGES
from samplers.engines.translation import active_stages
from samplers.preset import Preset
from samplers.runners import local
from samplers.runners.reroll import Reroll, Task
from samplers.runners.stored import digest
from samplers.runners.writer import Writer
from samplers.sources.base import LiveSource, Progress, no_progress
from samplers.sources.prefix import Context, Prefix
from samplers.sources.prompt import Prompt

COUNTED_A_STEP = 64  # A larger run's progress is counted less often, or counting would outweigh the work.


class Run:
    """Iterating does the work a step at a time; stop iterating to stop. `rerolls` grow as it goes."""

    def __init__(self, source: LiveSource, tasks: Sequence[Task], reuse: bool = True, keeps_rows: bool = False) -> None:
        """`keeps_rows` has whole rows cached, for a caller who will want them."""
        self.source = source
        known = {task: found for task in tasks if reuse and (found := self._finished_before(task))}
        start = cache(Prefix)
        self._writers = {
            task: Writer(source, task, start(task.context), keeps_rows)
            for task in dict.fromkeys(tasks)
            if task not in known
        }
        self.rerolls: list[Reroll] = [known.get(task) or self._writers[task].reroll for task in tasks]

    def _finished_before(self, task: Task) -> Reroll | None:
        source = self.source
        with source.finished_lock:
            is_missing = task not in source.finished and source.stored_replies
            if is_missing and (stored := source.stored_replies.get(digest(source, task))):
                source.finished[task] = stored.reroll(source, task)
            return source.finished.get(task)

    def __iter__(self) -> Iterator[float]:
        """Yields the share done."""
        writers = list(self._writers.values())
        total = sum(writer.limit for writer in writers)
        try:
            for step, _ in enumerate(self._steps(writers)):
                if not step % (1 + len(writers) // COUNTED_A_STEP):
                    share = sum(writer.limit if writer.reroll.finish else writer.length for writer in writers) / total
                yield share
        finally:
            with self.source.finished_lock:
                self.source.finished.update({w.task: w.reroll for w in writers if w.reroll.whole})

    def _server_can_write(self, task: Task) -> bool:
        """Not a branch, since it starts adaptive-p and mirostat afresh on every request; and not a plugin's stage."""
        if task.preset.engine != self.source.engine or task.forced:
            return False
        return set(PLUGIN_STAGES).isdisjoint(active_stages(task.preset))

    def _steps(self, writers: list[Writer]) -> Iterator[None]:
        if delegated := [writer for writer in writers if self._server_can_write(writer.task)]:
            from samplers.runners import remote

            yield from remote.write(self.source, delegated)
        yield from local.write(self.source, [writer for writer in writers if not writer.reroll.finish])

    def complete(self, progress: Progress = no_progress) -> list[Reroll]:
        if self._writers:
            progress(0, "Writing")
        for share in self:
            progress(share, self.source.activity or "Writing")
        return self.rerolls


def tasks_for(context: Context, prompt: Prompt, presets: Iterable[Preset], seeds: Sequence[int]) -> list[Task]:
    """Seed by seed, so that a stopped run has whole rows."""
    presets = list(presets)
    return [Task(context, preset, seed, prompt.max_tokens, prompt.stop) for seed in seeds for preset in presets]


def generate(
    source: LiveSource, prompt: Prompt, presets: Iterable[Preset], seeds: Sequence[int], keeps_rows: bool = False
) -> Run:
    return Run(source, tasks_for(source.encode(prompt), prompt, presets, seeds), keeps_rows=keeps_rows)
