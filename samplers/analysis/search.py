"""Finds the settings that meet goals on fixed rows."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from samplers.analysis.row_sequence import RowSequence
from samplers.analysis.survey import DISTANCE, RowMeasure, Survey, row_measure
from samplers.analysis.variation import slider_range, varied
from samplers.analysis.walk import distances
from samplers.data import Floats
from samplers.engines import engine_of
from samplers.engines.exactness import Doubt
from samplers.errors import LabError
from samplers.preset import Preset
from samplers.sources.base import Progress, no_progress

TOLERANCE = 0.01  # Of the wanted value.
GENERATIONS = 25
Relation = Literal["=", "<", ">", "max", "min"]


class Goal(Struct, frozen=True):
    measure: str
    relation: Relation
    value: float = 0.0
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if self.is_share and not 0 <= self.value <= 1:
            raise LabError(f"{self.measure} is a share, so its goal must be between 0% and 100%, such as 60% or 0.6.")

    @classmethod
    def parse(cls, text: str) -> "Goal":
        found = re.fullmatch(
            r"\s*([\w-]+)\s*(?:=\s*(max|min)|([=<>])=?\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*(%?))\s*", text.lower()
        )
        if not found:
            raise LabError(f"A goal looks like entropy=1.5, unlikely<1% or entropy=max, not {text[:60]!r}.")
        row_measure(measure := found[1].replace("-", "_"))
        value = float(found[4] or 0) / (100 if found[5] else 1)
        return cls(measure, found[2] or found[3], value)  # type: ignore[arg-type]

    @property
    def about(self) -> RowMeasure:
        return DISTANCE if self.measure == "distance" else row_measure(self.measure)

    @property
    def is_share(self) -> bool:
        return "%" in self.about.style

    def miss(self, values: Floats) -> Floats:
        """How far off each value is, where 1 or less meets the goal."""
        step = self.tolerance or max(abs(self.value) * TOLERANCE, 1e-4)
        if self.relation == "=":
            return np.abs(values - self.value) / step
        over = {"<": values - self.value, ">": self.value - values}.get(self.relation, values * 0)
        return np.where(over > 0, 1 + over / step, 0.0)


class Trial(NamedTuple):
    loss: float
    preset: Preset
    meets_goals: bool
    values: dict[str, float]


def bounds_of(keys: Sequence[str]) -> list[tuple[float, float]]:
    return [(0.0, 1.0) if key == "adaptive_target" else slider_range(key) for key in keys]


@dataclass
class Search:
    """`run` fills `trials` as it goes, so a stopped search still has its best so far."""

    rows: RowSequence
    preset: Preset
    keys: Sequence[str]
    goals: Sequence[Goal]
    like: Preset | None = None  # What the measure `distance` is taken from.
    unlikely: float = 0.01
    offsets: Mapping[str, float] = field(default_factory=dict)  # By how much these rows understate each measure.
    trials: dict[Preset, Trial] = field(default_factory=dict)
    unknown: dict[Preset, Doubt] = field(default_factory=dict)  # Settings that these rows cannot measure.

    def best(self) -> Trial | None:
        return min(self.trials.copy().values(), key=lambda trial: trial.loss, default=None)

    def measure(self, presets: Sequence[Preset], progress: Progress = no_progress) -> dict[str, Floats]:
        """NaN for a preset that the rows leave unknown."""
        if self.like:
            moved, doubt = distances(self.rows, self.like, presets, progress)
            values = {"distance": moved.mean(axis=1)}
            doubts = dict.fromkeys(np.flatnonzero(np.isnan(values["distance"])).tolist(), doubt) if doubt else {}
        else:
            survey = Survey(self.rows, presets, self.unlikely).complete(progress)
            values, doubts = survey.values(), survey.doubts
        self.unknown |= {presets[index]: doubt for index, doubt in doubts.items()}
        return values

    def _try(self, points: Sequence[Sequence[float]], progress: Progress) -> list[Trial | None]:
        presets = [varied(self.preset, self.keys, point) for point in points]
        untried = (p for p in dict.fromkeys(presets) if p not in self.trials and p not in self.unknown)
        if fresh := [preset for preset in untried if not engine_of(preset).refused(preset)]:
            measured = self.measure(fresh, progress)
            values = {name: (column + self.offsets.get(name, 0)).clip(0) for name, column in measured.items()}
            misses = np.array([goal.miss(values[goal.measure]) for goal in self.goals])
            gains = sum(
                {"max": 1, "min": -1}.get(goal.relation, 0) * np.log1p(values[goal.measure]) for goal in self.goals
            )
            met = np.asarray((misses <= 1).all(axis=0))
            losses = np.square(misses).sum(axis=0) - gains + 100 * ~met
            for index, preset in enumerate(fresh):
                if preset not in self.unknown:
                    own = {name: float(column[index]) for name, column in values.items()}
                    self.trials[preset] = Trial(float(losses[index]), preset, bool(met[index]), own)
        return [self.trials.get(preset) for preset in presets]

    def run(self, progress: Progress = no_progress) -> "Search":
        if len(self.keys) > 1 or len(self.goals) != 1 or self.goals[0].relation != "=" or not self._solve(progress):
            self._evolve(progress)
        if not self.trials and not self.unknown:
            raise LabError(engine_of(self.preset).refused(self.preset)[0].message)
        return self

    def _solve(self, progress: Progress) -> bool:
        """One parameter and one value: bracket it, then find the root. False if that does not meet the goal."""
        from scipy.optimize import brentq

        goal, (low, high) = self.goals[0], bounds_of(self.keys)[0]
        grid = low + (high - low) * np.linspace(0, 1, 17) ** 2  # Finer near the low end, where most act fastest.

        def gap(value: float) -> float:
            (trial,) = self._try([[value]], lambda *_: progress(0.8, "Closing in"))
            return trial.values[goal.measure] - goal.value if trial else 0.0  # A root ends the search.

        tried = self._try([[value] for value in grid], lambda share, _: progress(0.8 * share, "Bracketing the goal"))
        gaps = np.array([trial.values[goal.measure] - goal.value if trial else math.nan for trial in tried])
        if len(crossings := np.flatnonzero(gaps[:-1] * gaps[1:] <= 0)):
            brentq(gap, grid[crossings[-1]], grid[crossings[-1] + 1], xtol=(high - low) * 1e-6, maxiter=40, disp=False)
        return any(trial.meets_goals for trial in self.trials.values())

    def _evolve(self, progress: Progress) -> None:
        from scipy.optimize import differential_evolution

        generations = iter(range(10 * GENERATIONS))

        def losses(population: Floats) -> Floats:
            share = min(next(generations) / GENERATIONS, 1)
            trials = self._try(population.T.tolist(), lambda *_: progress(share, "Searching"))
            return np.array([trial.loss if trial else 1e30 for trial in trials])

        given, bounds = engine_of(self.preset).given(self.preset), bounds_of(self.keys)
        start = [min(max(given[key], low), high) for key, (low, high) in zip(self.keys, bounds, strict=True)]
        losses(np.array([start, *zip(*bounds, strict=True)]).T)
        differential_evolution(
            losses,
            bounds,
            maxiter=GENERATIONS,
            popsize=10,
            tol=0,
            atol=1e-4,
            rng=1,
            polish=False,
            vectorized=True,
            updating="deferred",
            x0=start,
        )
