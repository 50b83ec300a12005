"""Finds the settings that meet a goal on recorded rows, and confirms them with real rerolls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from samplers.data import Floats
from samplers.engines import engine_of
from samplers.errors import LabError
from samplers.experiments.across_engines import distances
from samplers.experiments.setup import Setup
from samplers.experiments.sweep import ROW_MEASURES, Survey, check_variable, varied
from samplers.experiments.track import Track, track_of
from samplers.parameters import PARAMETERS
from samplers.preset import Preset
from samplers.sources import open_source
from samplers.sources.base import Progress, Source, no_progress

TOLERANCE = 0.01  # Of the wanted value.
CLOSE_ENOUGH = 0.02  # For two presets, in the share of draws that would change.
GENERATIONS = 25
# What makes a preset feel the same on another model, with the error that counts as one step for each.
CHARACTER = {"entropy": 0.05, "top_wins": 0.02, "unlikely": 0.002}
FRESH_SEEDS, CONFIRMED, CONFIRMING_REROLLS = 1000, 3, 8


class Goal(NamedTuple):
    measure: str
    relation: str  # One of = < > max min.
    value: float = 0.0
    tolerance: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Goal":
        found = re.fullmatch(
            r"\s*([\w-]+)\s*(?:=\s*(max|min)|([=<>])=?\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*(%?))\s*", text.lower()
        )
        if not found:
            raise LabError(f"A goal looks like entropy=1.5, unlikely<1% or entropy=max, not {text[:60]!r}.")
        measure = found[1].replace("-", "_")
        if measure not in ROW_MEASURES:
            raise LabError(f"There is no measure {measure!r}. Choose from {', '.join(ROW_MEASURES)}.")
        return (
            cls(measure, found[2]) if found[2] else cls(measure, found[3], float(found[4]) / (100 if found[5] else 1))
        )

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
    reached: bool
    values: dict[str, float]


@dataclass
class Search:
    """`run` fills `trials` as it goes, so a stopped search still has its best so far."""

    track: Track
    preset: Preset
    keys: Sequence[str]
    goals: Sequence[Goal] = ()
    like: Preset | None = None  # Instead of goals: draw as nearly as possible as this preset does.
    unlikely: float = 0.01
    trials: dict[Preset, Trial] = field(default_factory=dict)

    def best(self, count: int = 1) -> list[Trial]:
        """The best trials that differ by a visible step in some setting."""
        found: list[Trial] = []
        for trial in sorted(self.trials.copy().values(), key=lambda trial: trial.loss):
            if len(found) < count and all(self._apart(trial.preset, other.preset) for other in found):
                found.append(trial)
        return found

    def _apart(self, first: Preset, second: Preset) -> bool:
        return any(
            abs(first.values[key] - second.values[key]) > (high - low) / 50
            for key, (low, high) in zip(self.keys, self._bounds(), strict=True)
        )

    def _bounds(self) -> list[tuple[float, float]]:
        sliders = [PARAMETERS[key].slider or (0, 1) for key in self.keys]
        return [
            (0.0 if key == "adaptive_target" else slider[0], slider[1])
            for key, slider in zip(self.keys, sliders, strict=True)
        ]

    def _try(self, points: Sequence[Sequence[float]]) -> list[Trial | None]:
        presets = [varied(self.preset, self.keys, point) for point in points]
        fresh = [p for p in dict.fromkeys(presets) if p not in self.trials and not engine_of(p).refused(p)]
        if fresh and self.like:
            for preset, distance in zip(
                fresh, distances(self.track, self.like, fresh).mean(axis=1).tolist(), strict=True
            ):
                self.trials[preset] = Trial(distance, preset, distance <= CLOSE_ENOUGH, {"distance": distance})
        elif fresh:
            survey = Survey(self.track, fresh, self.unlikely).complete()
            values = {name: survey.values(name) for name in ROW_MEASURES}
            misses = np.array([goal.miss(values[goal.measure]) for goal in self.goals])
            gains = sum(
                {"max": 1, "min": -1}.get(goal.relation, 0) * np.log1p(values[goal.measure]) for goal in self.goals
            )
            reached = np.asarray((misses <= 1).all(axis=0))
            losses = np.square(misses).sum(axis=0) - gains + 100 * ~reached
            for index, preset in enumerate(fresh):
                self.trials[preset] = Trial(
                    float(losses[index]),
                    preset,
                    bool(reached[index]),
                    {name: float(column[index]) for name, column in values.items()},
                )
        return [self.trials.get(preset) for preset in presets]

    def run(self, progress: Progress = no_progress) -> "Search":
        check_variable(self.preset, self.keys)
        if not self.keys or not (self.goals or self.like):
            raise LabError("Name at least one parameter to vary, and a goal.")
        if len(self.keys) > 1 or len(self.goals) != 1 or self.goals[0].relation != "=" or not self._solve(progress):
            self._evolve(progress)
        if not self.trials:
            raise LabError(engine_of(self.preset).refused(self.preset)[0].message)
        return self

    def _solve(self, progress: Progress) -> bool:
        """One parameter and one value: bracket it, then find the root. False if that does not meet the goal."""
        from scipy.optimize import brentq

        goal, (low, high) = self.goals[0], self._bounds()[0]
        grid = low + (high - low) * np.linspace(0, 1, 17) ** 2  # Finer near the low end, where most act fastest.

        def gap(value: float) -> float:
            progress(0.5, "Closing in")
            (trial,) = self._try([[value]])
            return trial.values[goal.measure] - goal.value if trial else np.nan

        progress(0, "Bracketing the goal")
        self._try([[value] for value in grid])
        gaps = np.array([gap(value) for value in grid])
        crossings = np.flatnonzero(gaps[:-1] * gaps[1:] <= 0)
        if len(crossings):
            brentq(gap, grid[crossings[0]], grid[crossings[0] + 1], xtol=(high - low) * 1e-6, maxiter=40, disp=False)
        return bool(self.trials) and self.best()[0].reached

    def _evolve(self, progress: Progress) -> None:
        from scipy.optimize import differential_evolution

        generations = iter(range(10 * GENERATIONS))

        def losses(population: Floats) -> Floats:
            progress(min(next(generations) / GENERATIONS, 1), "Searching")
            return np.array([trial.loss if trial else 1e30 for trial in self._try(population.T.tolist())])

        given, bounds = engine_of(self.preset).given(self.preset), self._bounds()
        start = [min(max(given[key], low), high) for key, (low, high) in zip(self.keys, bounds, strict=True)]
        self._try([start, *zip(*bounds, strict=True)])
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

    def settings(self, preset: Preset) -> str:
        return ", ".join(f"{key} {preset.values[key]:.4g}" for key in self.keys)

    def outcome(self) -> str:
        trial = self.best()[0]
        settings = self.settings(trial.preset)
        if self.like:
            result = f"{trial.values['distance']:.2%} of draws still differ"
        else:
            names = dict.fromkeys(goal.measure for goal in self.goals)
            result = ", ".join(f"{name} is {ROW_MEASURES[name].style.format(trial.values[name])}" for name in names)
        return (
            f"Reached: with {settings}, {result}."
            if trial.reached
            else f"The goal cannot be reached within the sliders' ranges. Nearest: with {settings}, {result}."
        )


def character_on(location: str, setup: Setup, progress: Progress = no_progress) -> list[Goal]:
    """Goals that carry the preset in focus from that source's model to another."""
    with open_source(location, progress) as source:
        survey = Survey(track_of(source, setup.but(position=0), progress), [setup.preset], setup.unlikely).complete()
    return [Goal(name, "=", float(survey.values(name)[0]), step) for name, step in CHARACTER.items()]


class Confirmation(NamedTuple):
    preset: Preset
    predicted: dict[str, float]
    observed: dict[str, float]


def confirm(search: Search, source: Source, setup: Setup, progress: Progress = no_progress) -> list[Confirmation]:
    """The best few presets, measured again along their own rerolls, on seeds that the search did not see."""
    if not source.writes:
        raise LabError("Confirming needs real rerolls, so it needs a model or a server.")
    confirmations = []
    for trial in search.best(CONFIRMED):
        fresh = setup.but(presets=(trial.preset,), seed=setup.seed % 2**31 + FRESH_SEEDS, positions=100_000)
        tracks = {search.track: 1, track_of(source, fresh, progress, CONFIRMING_REROLLS): fresh.seed}
        surveys = [Survey(track, [trial.preset], setup.unlikely, seed).complete() for track, seed in tracks.items()]
        confirmations.append(
            Confirmation(trial.preset, *({name: float(s.values(name)[0]) for name in ROW_MEASURES} for s in surveys))
        )
    return confirmations
