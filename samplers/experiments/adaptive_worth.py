"""What adaptive-p does to a preset, whether that is a gain, and which target and decay to give it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from samplers.analysis.comparison import Comparison
from samplers.analysis.odds import OddsGap, odds_on_rows
from samplers.analysis.survey import Survey
from samplers.data import Floats
from samplers.engines.editing import set_value
from samplers.experiments.adaptive import courses_along, require_adaptive
from samplers.experiments.spec import AlongRows, Monitor, Result
from samplers.experiments.trials import Trials
from samplers.sources.base import LiveSource, Source

TARGETS = np.round(np.arange(0.1, 1.01, 0.1), 1)
DECAYS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
CALM = 0.1  # A smaller swing of the adapted target is calm enough.
REPLIES_FOLLOWED, REPLIES_COMPARED = 4, 32


class WorthSpec(AlongRows, frozen=True, kw_only=True):
    pass


class Decay(NamedTuple):
    decay: float
    swing: float  # The standard deviation of the adapted target.

    @property
    def lag(self) -> float:
        """In how many tokens a pick's weight in the average halves."""
        return math.log(0.5) / math.log(self.decay)


@dataclass(frozen=True, kw_only=True)
class WorthResult(Result[WorthSpec]):
    gap: OddsGap  # Against the same preset without adaptive-p.
    surprise_without: float
    surprise_by_target: Floats
    decays: list[Decay]
    comparison: Comparison | None = None  # Of real replies: without it, and with it.

    @property
    def matching_target(self) -> float:
        """The highest at which it is as bold as the preset without it. NaN if there is none."""
        gaps = self.surprise_by_target - self.surprise_without
        if not len(crossings := np.flatnonzero((gaps[:-1] * gaps[1:] <= 0) & (gaps[:-1] != gaps[1:]))):
            return math.nan
        at = crossings[-1]
        return float(TARGETS[at] + (TARGETS[at + 1] - TARGETS[at]) * gaps[at] / (gaps[at] - gaps[at + 1]))

    @property
    def best_decay(self) -> Decay | None:
        """The quickest that is calm, or else the calmest."""
        if any(math.isnan(one.swing) for one in self.decays):
            return None
        return next((one for one in self.decays if one.swing < CALM), min(self.decays, key=lambda one: one.swing))


def run(source: Source, spec: WorthSpec, progress: Monitor) -> WorthResult:
    require_adaptive(preset := spec.preset)
    without, measuring = set_value(preset, "adaptive_target", -1), progress.between(0.1, 0.2)
    rows = spec.rows(source, progress.between(0, 0.1), [without], REPLIES_FOLLOWED, unbroken=True)
    odds = odds_on_rows(rows, [without, preset], spec.seed, measuring)
    targets = [preset.updated(adaptive_target=target) for target in TARGETS]
    surprise = Survey(rows, [without, *targets], seeds=spec.seed).complete(measuring).values()["surprise"]
    courses = courses_along(rows, [preset.updated(adaptive_decay=decay) for decay in DECAYS], spec.seed, measuring)
    swings = [math.nan if course.doubt else float(course.column("wanted").std()) for course in courses]
    result = WorthResult(
        spec=spec,
        gap=odds.gaps[1],
        surprise_without=float(surprise[0]),
        surprise_by_target=surprise[1:],
        decays=list(map(Decay, DECAYS, swings)),
        basis=rows.basis,
        caveats=[odds.why_unknown] * bool(odds.why_unknown),
    )
    if not isinstance(source, LiveSource):
        return result
    progress.so_far = lambda status: replace(result, status=status)
    trials, seeds = Trials(source, [spec.prompt], (), None, progress), range(spec.seed, spec.seed + REPLIES_COMPARED)
    trials.write([without, preset], seeds, progress.between(0.2, 1, "Writing with it and without it"))
    if trials.lacks_context:
        return replace(result, caveats=[*result.caveats, *trials.replies.caveats("done")])
    basis = f"{rows.basis}, and on {len(seeds)} replies of up to {spec.prompt.max_tokens} tokens from each side"
    return replace(result, comparison=trials.comparison(), basis=basis)
