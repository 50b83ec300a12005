"""Measures of rows: what a preset's odds come to, averaged over positions."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from samplers.analysis.row_sequence import RowSequence
from samplers.analysis.walk import walk
from samplers.data import Floats, Ints, Row
from samplers.engines import engine_of
from samplers.engines.exactness import Doubt, has_memory, settled
from samplers.engines.sampler import Sampler
from samplers.engines.trace import VANISHING, Distribution
from samplers.errors import LabError
from samplers.kernels import kernel, peak
from samplers.preset import Preset
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Progress, no_progress
from samplers.sources.prefix import Prefix


class RowMeasure(NamedTuple):
    label: str
    style: str
    meaning: str


ROW_MEASURES = {
    "tokens_kept": RowMeasure("Tokens kept", ",.1f", "How many tokens can be drawn."),
    "mass_kept": RowMeasure("Mass kept", ".1%", "The model's own probability for the tokens kept."),
    "entropy": RowMeasure("Entropy, in bits", ".2f", "How open the draw is: each bit doubles the effective choices."),
    "top_wins": RowMeasure("Top token wins", ".1%", "The chance of drawing the model's likeliest token."),
    "unlikely": RowMeasure(
        "Very unlikely pick",
        ".2%",
        "The chance of a token with under 1% (by default) of the top token's raw probability.",
    ),
    "shared_first": RowMeasure("Shared first token", ".1%", "The chance that two rerolls start with the same token."),
    "surprise": RowMeasure("Surprise, in bits", ".2f", "How surprised the model is by the pick, on average."),
}
DISTANCE = RowMeasure("Draws that differ", ".2%", "The share of draws that must change to match another preset.")
SHARED_FIRST = list(ROW_MEASURES).index("shared_first")


def row_measure(name: str) -> RowMeasure:
    if name not in ROW_MEASURES:
        raise LabError(f"There is no measure {name!r}. Choose from {', '.join(ROW_MEASURES)}.")
    return ROW_MEASURES[name]


@kernel
def _add_measures(
    totals: Floats, at: Ints, logits: Floats, raw: Floats, log_total: float, rare_below: float, top: int, first: bool
) -> None:
    """Adds one distribution's measures to `totals`. `at` places each logit among `raw`, the model's own."""
    best = np.float32(peak(logits))
    kept = mass = total = weighted = on_top = rare = squares = raw_sum = 0.0
    for i in range(len(logits)):
        gap = logits[i] - best
        if gap >= -VANISHING and at[i] >= 0:
            weight, log_p = float(math.exp(gap)), raw[at[i]] - log_total
            kept, mass, total = kept + 1, mass + math.exp(np.float32(log_p)), total + weight
            weighted, squares, raw_sum = (
                weighted + weight * gap,
                squares + weight**2,
                raw_sum + weight * max(log_p, -1e4),
            )
            on_top += weight * (at[i] == top)
            rare += weight * (raw[at[i]] < rare_below)
    totals[0] += kept
    totals[1] += mass
    totals[2] += (math.log(total) - weighted / total) / math.log(2)
    totals[3] += on_top / total
    totals[4] += rare / total
    totals[5] += squares / total**2 * first
    totals[6] -= raw_sum / total / math.log(2)


class _RowScorer:
    def __init__(self, row: Row, unlikely: float, begins: bool) -> None:
        rare_below = row.best + math.log(unlikely) if unlikely else -math.inf
        self.row, self._facts = row, (row.logits, row.log_total, rare_below, int(row.logits.argmax()), begins)

    def add(self, totals: Floats, ids: Ints, logits: Floats) -> None:
        at = ids if self.row.listed_ids is None else self.row.positions(ids).astype(np.int32)
        _add_measures(totals, at, logits, *self._facts)

    def add_mixture(self, totals: Floats, final: Distribution) -> None:
        self.add(totals, final.ids, np.log(final.p).clip(-VANISHING).astype(np.float32))


class Survey:
    """Measures every preset, a position at a time. A stopped survey has the means so far."""

    def __init__(
        self, rows: RowSequence, presets: Sequence[Preset], unlikely: float = 0.01, seeds: int | Sequence[int] = 1
    ) -> None:
        self.rows, self.presets, self.unlikely = rows, presets, unlikely
        self.accepted = [index for index, preset in enumerate(presets) if not engine_of(preset).refused(preset)]
        if not self.accepted:
            raise LabError(engine_of(presets[0]).refused(presets[0])[0].message)
        self._seeds = seeds if isinstance(seeds, int) else [seeds[index] for index in self.accepted]
        self.doubts: dict[int, Doubt] = {}  # By preset.
        self._so_far = (np.zeros((len(self.accepted), len(ROW_MEASURES))), 0, 0)  # Totals, positions, starts.

    def complete(self, progress: Progress = no_progress) -> Self:
        totals, starts = self._so_far[0].copy(), 0
        cells = list(totals)
        for step in walk(self.rows, [self.presets[index] for index in self.accepted], self._seeds, progress):
            scorer, unfinished = _RowScorer(step.row, self.unlikely, step.begins), set(step.shared.unfinished)
            for index, (cell, flow) in enumerate(zip(cells, step.flows(), strict=True)):
                if index in step.doubts:
                    cell[:] = np.nan
                    self.doubts[self.accepted[index]] = step.doubts[index]
                elif index in unfinished:
                    scorer.add_mixture(cell, step.trace(index).distribution)
                else:
                    scorer.add(cell, flow[-1].ids, flow[-1].logits)
            starts += step.begins
            self._so_far = (totals.copy(), step.number + 1, starts)
        return self

    @property
    def done(self) -> int:
        return self._so_far[1]

    def values(self) -> dict[str, Floats]:
        """Each measure, for each preset: NaN where its engine refuses it, or the rows leave it unknown."""
        totals, done, starts = self._so_far
        means = np.full((len(self.presets), len(ROW_MEASURES)), np.nan)
        means[self.accepted] = totals / [
            (starts if name == "shared_first" else done) or np.nan for name in ROW_MEASURES
        ]
        return dict(zip(ROW_MEASURES, means.T, strict=True))


def along_own_reply(
    source: LiveSource, reroll: Reroll, measured: Collection[int], unlikely: float, like: Preset | None = None
) -> tuple[dict[str, float], Doubt | None]:
    """Each measure's mean over the `measured` positions of a reply, with the sampler in the state that it had."""
    request, tokens = reroll.request, reroll.tokens
    samplers = [
        Sampler(preset, request.seed, vocabulary=source.vocabulary, history=request.context.tokens)
        for preset in (request.preset, *([like] if like else ()))
    ]
    remembering = [sampler for sampler in samplers if has_memory(sampler, source.row(request.context))]
    totals, first, distance = np.zeros(len(ROW_MEASURES)), np.zeros(len(ROW_MEASURES)), 0.0
    needs_all = remembering or len(measured) == len(tokens)
    every_row = source.rows_along(Prefix(request.context, tokens[:-1]))
    for index, token in enumerate(tokens):

        def deeper(short: Row, length: int = index) -> Row | None:
            return source.deeper(request.context, tokens[:length], short)

        if needing := samplers if index in measured or not index else remembering:
            row = next(every_row) if needs_all else source.row(request.context, tokens[:index])
            for sampler in needing:
                row, doubt = settled(sampler, row, deeper)
                if doubt:
                    return {}, doubt
        if needing is samplers:
            finals = [sampler.trace(row).distribution for sampler in samplers]
            if not index:
                _RowScorer(row, unlikely, True).add_mixture(first, finals[0])
            if index in measured:
                _RowScorer(row, unlikely, False).add_mixture(totals, finals[0])
                distance += finals[0].distance(finals[-1])
        for sampler in samplers:
            sampler.accept(sampler.draw(row, token).token if sampler in remembering else token)
    means = dict(zip(ROW_MEASURES, (totals / len(measured)).tolist(), strict=True))
    means["shared_first"] = float(first[SHARED_FIRST])
    return means | ({"distance": distance / len(measured)} if like else {}), None
