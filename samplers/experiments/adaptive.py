"""Adaptive-p's hidden state along a text, and what it does beside other samplers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samplers.data import Floats, Ints, Row
from samplers.engines import engine_of
from samplers.engines.chain import picker_of
from samplers.engines.editing import on_engine, set_value
from samplers.engines.sampler import Sampler, candidates_of
from samplers.engines.starters import STARTERS
from samplers.engines.translation import active_stages, translate
from samplers.experiments.inspection import original_mass
from samplers.experiments.track import Track, walk
from samplers.preset import Preset
from samplers.stages.adaptive import AdaptiveP, transform
from samplers.stages.candidates import Candidates

DECAYS = (0.5, 0.8, 0.95)
THRESHOLDS = (11.5, 16.6, 30.0)
TARGETS = np.round(np.arange(0, 1.001, 0.02), 2)
PROBABILITY_EDGES = np.array([0, 0.001, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0001])


class Moment(NamedTuple):
    """Adaptive-p at one token. `average` and the targets are as the token found them."""

    token: int
    fed: float  # The probability that the average was fed.
    average: float
    wanted: float  # The adapted target before it is clamped to 0–1.
    candidates: int
    given: Candidates


@dataclass
class Course:
    preset: Preset
    moments: list[Moment] = field(default_factory=list)

    def column(self, name: str) -> Floats:
        return np.array([getattr(moment, name) for moment in self.moments], float)

    @property
    def target(self) -> float:
        return engine_of(self.preset).settings(self.preset)["adaptive_target"]

    @property
    def reached(self) -> float:
        return float(self.column("fed").mean())


def is_adaptive(preset: Preset) -> bool:
    return "adaptive_p" in active_stages(preset)


def courses(track: Track, presets: Sequence[Preset], seed: int) -> list[Course]:
    found = [Course(preset) for preset in presets]
    for step in walk(track, presets, seed):
        for index, (course, sampler) in enumerate(zip(found, step.samplers, strict=True)):
            stage = picker_of(sampler.chain(len(step.flows[index][0])))
            assert isinstance(stage, AdaptiveP)
            average, wanted = float(stage.average(sampler.state)), float(stage.wanted_target(sampler.state))
            draw = step.draw(index)
            given = draw.flow[-2]
            live = len(given) if given.logits.min() > -np.inf else len(given.live())
            fed = sampler.state.memory.get("adaptive_p_fed", (0.0,))[0]
            course.moments.append(
                Moment(
                    draw.token,
                    float(fed),
                    average,
                    wanted,
                    live,
                    given if index == 0 and live < 4096 else given.head(0),
                )
            )
    return found


class Transform(NamedTuple):
    grid: Floats
    curve: Floats
    ids: Ints
    before: Floats
    logits: Floats
    after: Floats
    target: float


def transform_at(moment: Moment, shown: int = 40) -> Transform:
    target, grid = min(max(moment.wanted, 0.0), 1.0), np.linspace(0, 1, 101)
    given = moment.given.live().sorted() if len(moment.given) else moment.given
    before = given.probabilities() if len(given) else np.empty(0)
    logits = transform(before, target)
    after = np.exp(logits) / np.exp(logits).sum()
    return Transform(
        grid, transform(grid, target), given.ids[:shown], before[:shown], logits[:shown], after[:shown], target
    )


class Cliff(NamedTuple):
    """The chance that two rerolls share their first token, for each target and with adaptive-p off."""

    targets: Floats
    chances: Floats
    off: float

    def at(self, target: float) -> float:
        return float(np.interp(target, self.targets, self.chances))


def first_token_cliff(sampler: Sampler, row: Row) -> Cliff:
    """`sampler` has drawn nothing yet, so the adapted target is the set one."""
    off = sampler.with_preset(set_value(sampler.preset, "adaptive_target", -1.0)).trace(row)
    inputs = [(outcome.chance, outcome.flow[-1].live()) for outcome in off.outcomes]
    places = np.unique(np.concatenate([given.ids for _, given in inputs]), return_inverse=True)[1]
    before = [(chance, given.probabilities32()) for chance, given in inputs]
    targets = TARGETS[:: 1 if len(places) < 20_000 else 5]
    chances = []
    for target in targets:
        weights = [(chance, np.exp(transform(p, np.float32(target)))) for chance, p in before]
        chances.append(
            np.square(np.bincount(places, np.concatenate([chance * w / w.sum() for chance, w in weights]))).sum()
        )
    return Cliff(targets, np.array(chances), float(np.square(off.distribution.p).sum()))


def with_decays(preset: Preset) -> list[Preset]:
    own = engine_of(preset).given(preset)["adaptive_decay"]
    return [preset, *(preset.updated(adaptive_decay=decay) for decay in DECAYS if abs(decay - own) > 0.02)]


def reach(track: Track, preset: Preset, seed: int) -> tuple[Floats, Floats]:
    """For each target, the average that the picks really come to."""
    targets = TARGETS[1::4]
    return targets, np.array(
        [course.reached for course in courses(track, [preset.updated(adaptive_target=t) for t in targets], seed)]
    )


def on_both_forks(preset: Preset) -> list[Preset]:
    names = ("llama.cpp", "ik_llama.cpp")
    return [on_engine(preset, name) if preset.engine in names else translate(preset, name).preset for name in names]


def cut_mass(track: Track, course: Course) -> float:
    """The model's probability that the stages before adaptive-p remove, on average."""
    kept = [
        original_mass(track.at(i).row, moment.given.live().ids)
        for i, moment in enumerate(course.moments)
        if len(moment.given)
    ]
    return 1 - float(np.mean(kept)) if kept else 0.0


class TailError(NamedTuple):
    threshold: float
    tokens: float  # Above the threshold, on average.
    mean: float  # The share by which the probability fed to the average is too high.
    worst: float


def tail_errors(track: Track) -> list[TailError]:
    counts, errors = [], []
    for index in range(track.length):
        row = candidates_of(track.at(index).row)
        gaps = (row.logits - row.best_logit).astype(np.float64)
        weights = np.exp(gaps)
        counts.append([np.count_nonzero(gaps >= -threshold) for threshold in THRESHOLDS])
        errors.append([weights.sum(where=gaps < -t) / weights.sum(where=gaps >= -t) for t in THRESHOLDS])
    columns = zip(THRESHOLDS, np.mean(counts, axis=0), np.mean(errors, axis=0), np.max(errors, axis=0), strict=True)
    return [TailError(*map(float, column)) for column in columns]


@lru_cache(maxsize=3)
def pick_histogram(track: Track, preset: Preset, seed: int) -> Floats:
    """How often tokens of each raw probability are picked: computed at each position, not sampled."""
    shares = np.zeros(len(PROBABILITY_EDGES) - 1)
    for step in walk(track, [preset], seed):
        final = step.distribution(0)
        shares += np.histogram(step.position.row.probabilities_of(final.ids), PROBABILITY_EDGES, weights=final.p)[0]
    return shares / track.length


def beside_others(track: Track, preset: Preset, seed: int) -> dict[str, Floats]:
    plain = STARTERS["Untouched"][0]
    rivals = {"This preset": preset, "Top-n-sigma 1": plain.updated(top_n_sigma=1.0), "Temperature 1 alone": plain}
    return {name: pick_histogram(track, rival, seed if rival is preset else 1) for name, rival in rivals.items()}
