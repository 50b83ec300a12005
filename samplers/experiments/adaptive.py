"""Adaptive-p's hidden state along a text, and what it does beside other samplers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from samplers.analysis.row_sequence import RowSequence
from samplers.analysis.walk import walk
from samplers.data import Floats, Ints, Row
from samplers.engines import engine_of
from samplers.engines.chain import picker_of
from samplers.engines.editing import on_engine
from samplers.engines.exactness import Doubt
from samplers.engines.starters import STARTERS
from samplers.engines.trace import drawable
from samplers.engines.translation import active_stages, translate
from samplers.errors import LabError
from samplers.experiments.inspection import original_mass
from samplers.experiments.spec import AlongRows, Monitor, Result
from samplers.kernels import adaptive_transform
from samplers.preset import Preset
from samplers.sources.base import Progress, Source
from samplers.stages.adaptive import AdaptiveP
from samplers.stages.candidates import Candidates

DECAYS = (0.5, 0.8, 0.95)
THRESHOLDS = (11.5, 16.6, 30.0)
REACH_TARGETS = np.round(np.arange(0.02, 1, 0.08), 2)
PROBABILITY_EDGES = np.array([0, 0.001, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0001])
SHOWN_CANDIDATES = 40


class Moment(NamedTuple):
    """Adaptive-p at one token. `average` and the target are as the token found them."""

    token: int
    text: str
    fed: float  # The probability that the average was fed.
    average: float
    wanted: float  # The adapted target before it is clamped to 0–1.
    candidates: int


class Reshaping(NamedTuple):
    """The likeliest candidates at one step, before and after adaptive-p."""

    texts: list[str]
    before: Floats
    logits: Floats
    after: Floats
    target: float


@dataclass
class Course:
    preset: Preset
    moments: list[Moment] = field(default_factory=list)
    doubt: Doubt | None = None

    def column(self, name: str) -> Floats:
        return np.array([getattr(moment, name) for moment in self.moments], float)

    def setting(self, key: str) -> float:
        return engine_of(self.preset).settings(self.preset)[key]

    @property
    def reached(self) -> float:
        return math.nan if self.doubt else float(self.column("fed").mean())


def is_adaptive(preset: Preset) -> bool:
    return "adaptive_p" in active_stages(preset)


def require_adaptive(preset: Preset) -> None:
    if not is_adaptive(preset):
        raise LabError("Adaptive-p is not running in this preset. Give it an adaptive_target, such as 0.45.")


class _Input(NamedTuple):
    """What adaptive-p was given at one step."""

    ids: Ints
    before: Floats
    after: Floats
    cut_mass: float

    @classmethod
    def of(cls, row: Row, given: Candidates, reshaped: Candidates) -> "_Input":
        at = given.ranking(SHOWN_CANDIDATES)
        at = at[np.isfinite(reshaped.logits[at])]
        cut = 1 - original_mass(row, given.live().ids)
        return cls(given.ids[at], given.probabilities()[at], reshaped.probabilities()[at], cut)


def courses_along(
    rows: RowSequence, presets: Sequence[Preset], seed: int, progress: Progress, inputs: list[_Input] | None = None
) -> list[Course]:
    """Each course ends where the rows stop settling it. `inputs` collects the first preset's."""
    found, text = [Course(preset) for preset in presets], rows.source.vocabulary.text
    for step in walk(rows, presets, seed, progress):
        for index, (course, sampler) in enumerate(zip(found, step.samplers, strict=True)):
            course.doubt = step.doubts.get(index)
            if not course.doubt:
                stage = picker_of(step.shared.chains[index])
                assert isinstance(stage, AdaptiveP)
                average, wanted = float(stage.average(sampler.state)), float(stage.wanted_target(sampler.state))
                token, flow, _, _ = step.draw(index)
                fed = float(sampler.state.memory["adaptive_p_fed"][0])
                course.moments.append(Moment(token, text(token), fed, average, wanted, len(drawable(flow[-1]))))
                if inputs is not None and not index:
                    inputs.append(_Input.of(step.row, flow[-2], flow[-1]))
    return found


def _rows(source: Source, spec: AlongRows, progress: Progress, others: Sequence[Preset] = ()) -> RowSequence:
    require_adaptive(spec.preset)
    return spec.rows(source, progress, others, unbroken=True)


def _caveats(courses: Sequence[Course]) -> list[str]:
    cut = min((course for course in courses if course.doubt), key=lambda course: len(course.moments), default=None)
    return [cut.doubt.about(f"From token {len(cut.moments)} on, adaptive-p's state is")] if cut and cut.doubt else []


class CourseSpec(AlongRows, frozen=True, kw_only=True):
    step: int | None = None  # None picks an early one with many candidates.


@dataclass(frozen=True, kw_only=True)
class CourseResult(Result[CourseSpec]):
    course: Course
    step: int
    reshaping: Reshaping | None


def run_course(source: Source, spec: CourseSpec, progress: Monitor) -> CourseResult:
    rows, inputs = _rows(source, spec, progress), list[_Input]()
    (course,) = courses_along(rows, [spec.preset], spec.seed, progress, inputs)
    step, reshaping = 0, None
    if inputs:
        step = int(course.column("candidates")[:24].argmax()) if spec.step is None else min(spec.step, len(inputs) - 1)
        ids, before, after, _ = inputs[step]
        target = min(max(course.moments[step].wanted, 0.0), 1.0)
        texts = [source.vocabulary.text(token) for token in ids.tolist()]
        reshaping = Reshaping(texts, before, adaptive_transform(before, target), after, target)
    return CourseResult(
        spec=spec, course=course, step=step, reshaping=reshaping, basis=rows.basis, caveats=_caveats([course])
    )


class DecaysSpec(AlongRows, frozen=True, kw_only=True):
    pass


@dataclass(frozen=True, kw_only=True)
class DecaysResult(Result[DecaysSpec]):
    courses: list[Course]  # The preset's own decay first.
    reached: Floats  # The average of the picks, for each of REACH_TARGETS.


def run_decays(source: Source, spec: DecaysSpec, progress: Monitor) -> DecaysResult:
    preset, rows = spec.preset, _rows(source, spec, progress)
    own = engine_of(preset).given(preset)["adaptive_decay"]
    decays = [preset, *(preset.updated(adaptive_decay=decay) for decay in DECAYS if abs(decay - own) > 0.02)]
    found = courses_along(
        rows, [*decays, *(preset.updated(adaptive_target=t) for t in REACH_TARGETS)], spec.seed, progress
    )
    reached = np.array([course.reached for course in found[len(decays) :]])
    return DecaysResult(
        spec=spec, courses=found[: len(decays)], reached=reached, basis=rows.basis, caveats=_caveats(found)
    )


class ForksSpec(AlongRows, frozen=True, kw_only=True):
    pass


class TailError(NamedTuple):
    threshold: float
    tokens: float  # Above the threshold, on average.
    mean: float  # The share by which the probability fed to the average is too high.
    worst: float


@dataclass(frozen=True, kw_only=True)
class ForksResult(Result[ForksSpec]):
    mainline: Course
    ik: Course
    cut_mass: float  # The model's probability that the stages before adaptive-p remove, on average.
    tail_errors: list[TailError]


def _tail_error(rows: RowSequence, threshold: float) -> TailError:
    counts, errors = [], []
    for row in map(rows.row, range(len(rows))):
        if row.unseen_mass and row.unseen_ceiling >= row.best - threshold:
            return TailError(threshold, math.nan, math.nan, math.nan)
        counted, weights = row.logits >= row.best - threshold, np.exp(row.logits - row.log_total, dtype=np.float64)
        counts.append(np.count_nonzero(counted))
        errors.append((weights.sum(where=~counted) + row.unseen_mass) / weights.sum(where=counted))
    return TailError(threshold, float(np.mean(counts)), float(np.mean(errors)), float(np.max(errors)))


def run_forks(source: Source, spec: ForksSpec, progress: Monitor) -> ForksResult:
    names, preset, inputs = ("llama.cpp", "ik_llama.cpp"), spec.preset, list[_Input]()
    forks = [on_engine(preset, name) if preset.engine in names else translate(preset, name).preset for name in names]
    rows = _rows(source, spec, progress, forks)
    if lacking := [fork.engine for fork in forks if not is_adaptive(fork)]:
        raise LabError(f"With these settings {lacking[0]} does not run adaptive-p, so there is nothing to compare.")
    mainline, ik = courses_along(rows, forks, spec.seed, progress, inputs)
    errors, caveats = [_tail_error(rows, threshold) for threshold in THRESHOLDS], _caveats([mainline, ik])
    if any(math.isnan(error.mean) for error in errors):
        caveats.append(Doubt("the rows do not reach that far below the best").about("Some thresholds' errors are"))
    cut_mass = math.nan if mainline.doubt else float(np.mean([given.cut_mass for given in inputs]))
    return ForksResult(
        spec=spec, mainline=mainline, ik=ik, cut_mass=cut_mass, tail_errors=errors, basis=rows.basis, caveats=caveats
    )


class PicksSpec(AlongRows, frozen=True, kw_only=True):
    pass


@dataclass(frozen=True, kw_only=True)
class PicksResult(Result[PicksSpec]):
    shares: dict[str, Floats]  # For each sampler that is known: how often it picks tokens of each raw probability.


def run_picks(source: Source, spec: PicksSpec, progress: Monitor) -> PicksResult:
    plain = STARTERS["Untouched"][0]
    named = {"This preset": spec.preset, "Top-n-sigma 1": plain.updated(top_n_sigma=1.0), "Temperature 1 alone": plain}
    rows = _rows(source, spec, progress, list(named.values()))
    shares, doubts = np.zeros((len(named), len(PROBABILITY_EDGES) - 1)), dict[int, Doubt]()
    for step in walk(rows, list(named.values()), spec.seed, progress):
        doubts = step.doubts
        for index in range(len(named)):
            final = step.trace(index).distribution
            shares[index] += np.histogram(step.row.probabilities_of(final.ids), PROBABILITY_EDGES, weights=final.p)[0]
    return PicksResult(
        spec=spec,
        shares={name: shares[index] / len(rows) for index, name in enumerate(named) if index not in doubts},
        basis=rows.basis,
        caveats=[doubt.about(f"The picks of “{list(named)[index]}” are") for index, doubt in doubts.items()],
    )
