"""Several presets along one given text, each in the state that it would have after writing that text."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from samplers import kernels
from samplers.data import Floats, Head, Ints, Row
from samplers.engines.exactness import Doubt
from samplers.engines.trace import Trace
from samplers.preset import Preset
from samplers.runners.follower import Follower, Ready
from samplers.sources.base import LiveSource, Progress
from samplers.sources.prefix import Prefix


class Seen(NamedTuple):
    """What a preset does at one position."""

    logits: Head | Row
    trace: Trace

    def original(self, tokens: Ints) -> Floats:
        """The model's own probabilities. NaN for a token that a server does not list."""
        logits = self.logits
        at = logits.positions(tokens) if isinstance(logits, Row) else kernels.locate(logits.ids, tokens)
        return np.where(at >= 0, np.exp(logits.logits[at].astype(np.float64) - logits.log_total), np.nan)

    def chances(self, token: int) -> tuple[float, float]:
        """The model's own, and the preset's."""
        tokens = np.array([token], np.int32)
        return float(self.original(tokens)[0]), float(self.trace.distribution.of(tokens)[0])


def _ready(follower: Follower, token: int, known: Prefix, progress: Progress) -> Ready:
    while (ready := follower.ready_for(token)) is None:
        follower.source.fetch([follower.demand(known)], progress)
    return ready


def follow(
    source: LiveSource,
    text: Prefix,
    presets: Sequence[Preset],
    wanted: Collection[int],
    progress: Progress,
    seed: int = 1,
) -> Iterator[tuple[int, list[Seen | Doubt]]]:
    """At each wanted position. A preset with memory stays in doubt once a row has not settled it."""
    last = max(wanted, default=-1)
    followers = [Follower(source, text, preset, seed, last + 1) for preset in presets]
    known, lost = text.cut(max(last, 0)), dict[Follower, Doubt]()
    for index, token in enumerate(text.span(0, last + 1)):
        found: list[Seen | Doubt] = []

        def report(_: float = 0, activity: str = "", share: float = index / (last + 1)) -> None:
            progress(share, activity or "Following the text")

        if not index % 16:
            report()
        for follower in followers:
            is_needed = follower not in lost and (index in wanted or follower.remembers)
            ready = _ready(follower, token, known, report) if is_needed else None
            if ready and ready.doubt and follower.remembers:
                lost[follower] = ready.doubt
            if index in wanted:
                doubt = lost.get(follower) or (ready and ready.doubt)
                found.append(doubt or Seen(ready.logits, follower.sampler.trace_from(list(ready.flow))))  # type: ignore[union-attr]
            if ready and follower.remembers and follower not in lost:
                follower.draw(ready, token, wants_odds=False)
            else:
                follower.pass_over(token, ready)
        if index in wanted:
            yield index, found
