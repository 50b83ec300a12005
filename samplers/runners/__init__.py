"""Rerolls from a model or a server, as one stream of progress."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from samplers.engines.profile import PLUGIN_STAGES
from samplers.engines.translation import active_stages
from samplers.preset import Preset
from samplers.runners import local
from samplers.runners.reroll import ReplyRequest, Reroll
from samplers.runners.stored import digest
from samplers.runners.writer import Writer
from samplers.sources.base import LiveSource, Progress, no_progress
from samplers.sources.prefix import Context, Prefix
from samplers.sources.prompt import Prompt

COUNTED_A_STEP = 64  # A larger run's progress is counted less often, or counting would outweigh the work.


class Run:
    """Iterating does the work a step at a time; stop iterating to stop. `rerolls` grow as it goes."""

    def __init__(
        self, source: LiveSource, requests: Sequence[ReplyRequest], reuse: bool = True, keeps_rows: bool = False
    ) -> None:
        """`keeps_rows` has whole rows cached, for a caller who will want them."""
        self.source = source
        known = {request: found for request in requests if reuse and (found := self._finished_before(request))}
        start = cache(Prefix)
        self._writers = {
            request: Writer(source, request, start(request.context), keeps_rows)
            for request in dict.fromkeys(requests)
            if request not in known
        }
        self.rerolls: list[Reroll] = [known.get(request) or self._writers[request].reroll for request in requests]

    def _finished_before(self, request: ReplyRequest) -> Reroll | None:
        source = self.source
        with source.finished_lock:
            is_missing = request not in source.finished and source.stored_replies
            if is_missing and (stored := source.stored_replies.get(digest(source, request))):
                source.finished[request] = stored.reroll(source, request)
            return source.finished.get(request)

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
                self.source.finished.update({w.request: w.reroll for w in writers if w.reroll.whole})

    def _server_can_write(self, request: ReplyRequest) -> bool:
        """Not a branch, since it starts adaptive-p and mirostat afresh on every request; and not a plugin's stage."""
        if request.preset.engine != self.source.engine or request.forced:
            return False
        return set(PLUGIN_STAGES).isdisjoint(active_stages(request.preset))

    def _steps(self, writers: list[Writer]) -> Iterator[None]:
        if delegated := [writer for writer in writers if self._server_can_write(writer.request)]:
            from samplers.runners import remote

            yield from remote.write(self.source, delegated)
        yield from local.write(self.source, [writer for writer in writers if not writer.reroll.finish])

    def complete(self, progress: Progress = no_progress) -> list[Reroll]:
        if self._writers:
            progress(0, "Writing")
        for share in self:
            progress(share, self.source.activity or "Writing")
        return self.rerolls


def requests_for(
    context: Context, prompt: Prompt, presets: Iterable[Preset], seeds: Sequence[int]
) -> list[ReplyRequest]:
    """Seed by seed, so that a stopped run has whole rows."""
    presets = list(presets)
    return [ReplyRequest(context, preset, seed, prompt.max_tokens, prompt.stop) for seed in seeds for preset in presets]


def generate(
    source: LiveSource, prompt: Prompt, presets: Iterable[Preset], seeds: Sequence[int], keeps_rows: bool = False
) -> Run:
    return Run(source, requests_for(source.encode(prompt), prompt, presets, seeds), keeps_rows=keeps_rows)
