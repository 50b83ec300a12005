"""Where two rerolls on one seed first differ, and whether the settings or the random numbers did it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from samplers import kernels
from samplers.analysis.reply_position import ReplyPosition
from samplers.engines.trace import SAME
from samplers.parameters import STAGES
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Progress, Source
from samplers.sources.prefix import Prefix
from samplers.words import percent


class Divergence(NamedTuple):
    index: int  # type: ignore[assignment]
    by_settings: bool
    reason: str


def _shift(old: float, new: float) -> str:
    return f"stays near {percent(old)}" if percent(old) == percent(new) else f"from {percent(old)} to {percent(new)}"


def _parting(first: Reroll, other: Reroll) -> int | None:
    pairs = enumerate(zip(first.picks, other.picks, strict=False))
    return next((index for index, (ours, theirs) in pairs if ours.token != theirs.token), None)


def divergences(
    source: LiveSource, pairs: Sequence[tuple[Reroll, Reroll]], progress: Progress
) -> Iterator[tuple[Reroll, Divergence | None]]:
    """For the second of each pair. The rows where they part are fetched a batch at a time."""
    for start in range(0, len(pairs), source.at_once):
        batch = pairs[start : start + source.at_once]
        partings = [(first, index) for first, other in batch if (index := _parting(first, other)) is not None]
        progress(start / len(pairs), "")
        source.rows_at([Prefix(first.request.context, first.tokens[:index]) for first, index in partings])
        yield from ((other, divergence(source, first, other)) for first, other in batch)


def divergence(source: Source, first: Reroll, other: Reroll) -> Divergence | None:
    if (index := _parting(first, other)) is None:
        return None
    at = ReplyPosition.at(source, first.request.context, first.tokens[:index], first.request.seed)
    standings = [at.standing(reroll.request.preset) for reroll in (first, other)]
    if doubt := standings[0].doubt or standings[1].doubt:
        return Divergence(index, False, f"Why they part is unknown: {doubt.reason}.")
    traces = [sampler.trace(row) for sampler, row, _ in standings]
    draws = [sampler.draw(row) for sampler, row, _ in standings]
    ours, theirs = first.tokens[index], other.tokens[index]
    names = [repr(source.vocabulary.text(token)) for token in (ours, theirs)]
    moved = traces[0].distribution.distance(traces[1].distribution)
    if [draw.token for draw in draws] != [ours, theirs]:
        return Divergence(
            index,
            False,
            "The server's draw cannot be repeated here. "
            f"The settings move {percent(moved if moved > SAME else 0)} of draws at this token.",
        )

    # Forced tokens use up no random number under adaptive-p and mirostat, which puts two presets out of step.
    out_of_step = None not in (draws[0].u, draws[1].u) and draws[0].u != draws[1].u
    step_reason = "Chance, not the settings: a forced token earlier left the two on different random numbers"
    if moved < SAME:
        if out_of_step:
            return Divergence(index, False, f"{step_reason}, and the odds here are identical.")
        return Divergence(
            index, False, "Chance, not the settings: the odds here are identical, and only the draw differs."
        )
    for trace, token, name, owner in ((traces[1], ours, names[0], "This preset"), (traces[0], theirs, names[1], "A")):
        if cause := trace.cut_by(np.array([token], np.int32))[0]:
            return Divergence(index, True, f"{owner}'s {STAGES[cause].word} cuts {name}.")
    final = draws[1].flow[-1]
    if out_of_step and kernels.pick(final.ids, final.logits, draws[0].u) == ours:
        return Divergence(index, False, f"{step_reason}. With A's number, this preset picks {names[0]} too.")
    before, after = (trace.distribution.of(np.array([ours, theirs])) for trace in traces)
    shifts = ", and ".join(f"{name} {_shift(old, new)}" for name, old, new in zip(names, before, after, strict=True))
    also = " They are on different random numbers as well, so chance has a part." if out_of_step else ""
    return Divergence(index, True, f"The settings move the odds: {shifts}.{also}")
