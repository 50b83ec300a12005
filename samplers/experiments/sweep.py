"""Measures of many presets over recorded rows, without the model."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from samplers.data import Floats, Ints, Row
from samplers.engines import engine_of
from samplers.engines.editing import set_value
from samplers.errors import LabError
from samplers.experiments.setup import Axis
from samplers.experiments.track import Track, walk
from samplers.parameters import PARAMETERS
from samplers.preset import Preset
from samplers.sources.base import Progress, no_progress
from samplers.stages.kernels import kernel, peak


class RowMeasure(NamedTuple):
    label: str
    style: str
    meaning: str


ROW_MEASURES = {
    "tokens_kept": RowMeasure("Tokens kept", "{:,.1f}", "How many tokens can be drawn."),
    "mass_kept": RowMeasure("Mass kept", "{:.1%}", "The model's own probability for the tokens kept."),
    "entropy": RowMeasure(
        "Entropy, in bits", "{:.2f}", "How open the draw is: each bit doubles the effective choices."
    ),
    "top_wins": RowMeasure("Top token wins", "{:.1%}", "The chance of drawing the model's likeliest token."),
    "unlikely": RowMeasure(
        "Very unlikely pick",
        "{:.2%}",
        "The chance of a token with under 1% (by default) of the top token's raw probability.",
    ),
    "shared_first": RowMeasure(
        "Shared first token", "{:.1%}", "The chance that two rerolls start with the same token."
    ),
}


@kernel
def _add_measures(
    totals: Floats, at: Ints, logits: Floats, raw: Floats, unlikely: float, top: int, first: bool
) -> None:
    """Adds one distribution's measures to `totals`. `at` places each logit in `raw`, the model's probabilities."""
    best = np.float32(peak(logits))
    kept = mass = total = weighted = on_top = rare = squares = 0.0
    for i in range(len(logits)):
        gap = logits[i] - best
        if gap > -700:
            weight = float(math.exp(gap))
            p = raw[at[i]] if at[i] >= 0 else 0.0
            kept, mass, total, weighted, squares = (
                kept + (at[i] >= 0),
                mass + p,
                total + weight,
                weighted + weight * gap,
                squares + weight**2,
            )
            on_top += weight * (at[i] == top)
            rare += weight * (p < unlikely * raw[top])
    totals[0] += kept
    totals[1] += mass
    totals[2] += (math.log(total) - weighted / total) / math.log(2)
    totals[3] += on_top / total
    totals[4] += rare / total
    totals[5] += squares / total**2 * first


class Survey:
    """Measures every preset, a position at a time. A stopped survey has the means so far."""

    def __init__(self, track: Track, presets: Sequence[Preset], unlikely: float = 0.01, seed: int = 1) -> None:
        self.track, self.presets, self.unlikely, self.seed = track, presets, unlikely, seed
        self._accepted = [index for index, preset in enumerate(presets) if not engine_of(preset).refused(preset)]
        if not self._accepted:
            raise LabError(engine_of(presets[0]).refused(presets[0])[0].message)
        self._totals = np.zeros((len(self._accepted), len(ROW_MEASURES)))
        self.done = self._starts = 0

    def complete(self, progress: Progress = no_progress) -> Self:
        cells = list(self._totals)
        for step in walk(self.track, [self.presets[index] for index in self._accepted], self.seed):
            row: Row = step.position.row
            raw, top, first = row.probabilities(), int(row.logits.argmax()), step.position.history is not None
            finals: list[tuple[Any, Any]] = [(flow[-1].ids, flow[-1].logits) for flow in step.flows]
            for index in step.unfinished:
                final = step.distribution(index)
                finals[index] = (final.ids, np.log(final.p).astype(np.float32))
            for totals, (ids, logits) in zip(cells, finals, strict=True):
                at = ids if row.listed_ids is None else row.positions(ids).astype(np.int32)
                _add_measures(totals, at, logits, raw, self.unlikely, top, first)
            self.done, self._starts = self.done + 1, self._starts + first
            progress(self.done / self.track.length, "Sweeping")
        return self

    def values(self, measure: str) -> Floats:
        """One value a preset: NaN where its engine refuses it."""
        if measure not in ROW_MEASURES:
            raise LabError(f"There is no measure {measure!r}. Choose from {', '.join(ROW_MEASURES)}.")
        values = np.full(len(self.presets), np.nan)
        count = self._starts if measure == "shared_first" else self.done
        values[self._accepted] = self._totals[:, list(ROW_MEASURES).index(measure)] / max(count, 1)
        return values


def variable_keys(preset: Preset) -> list[str]:
    return [key for key in engine_of(preset).keys if PARAMETERS[key].slider]


def check_variable(preset: Preset, keys: Sequence[str]) -> None:
    for key in keys:
        if key not in variable_keys(preset):
            raise LabError(
                f"{key} cannot be varied on {preset.engine}. Choose from {', '.join(variable_keys(preset))}."
            )
    if len(set(keys)) < len(keys):
        raise LabError("The same parameter is named twice.")


def rounded(key: str, value: float) -> float:
    return round(value) if isinstance(PARAMETERS[key].neutral, int) else float(f"{value:.6g}")


def varied(preset: Preset, keys: Sequence[str], values: Sequence[float]) -> Preset:
    for key, value in zip(keys, values, strict=True):
        preset = set_value(preset, key, rounded(key, value))
    return preset


class Sweep(Survey):
    """A survey of a grid. The first axis varies fastest."""

    def __init__(
        self, track: Track, preset: Preset, axes: Sequence[Axis], unlikely: float = 0.01, seed: int = 1
    ) -> None:
        self.keys = [axis.key for axis in axes]
        if len(axes) not in (1, 2):
            raise LabError("A sweep varies one parameter or two.")
        check_variable(preset, self.keys)
        self.ticks = [
            sorted({rounded(axis.key, value) for value in np.linspace(axis.low, axis.high, axis.steps)})
            for axis in axes
        ]
        super().__init__(
            track, [varied(preset, self.keys, cell[::-1]) for cell in product(*self.ticks[::-1])], unlikely, seed
        )

    def grid(self, measure: str) -> Floats:
        return self.values(measure).reshape(-1, len(self.ticks[0]))
