"""How adaptive-p's target decides whether two replies start with the same token."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from samplers.analysis.reply_position import ReplyPosition
from samplers.data import Floats
from samplers.engines import engine_of
from samplers.engines.editing import set_value
from samplers.experiments.spec import Monitor, OfOnePreset, Result, locate, place_in_words
from samplers.kernels import adaptive_transform
from samplers.preset import Preset
from samplers.sources.base import Source, Spelling

TARGETS = np.round(np.arange(0, 1.001, 0.02), 2)


class FirstTokenSpec(OfOnePreset, frozen=True, kw_only=True):
    pass


@dataclass(frozen=True, kw_only=True)
class FirstTokenResult(Result[FirstTokenSpec]):
    """Each number is the chance that two rerolls share their first token."""

    targets: Floats
    chances: Floats
    target: float
    now: float
    off: float


def _shared(at: ReplyPosition, preset: Preset) -> float:
    sampler, row, doubt = at.standing(preset, fresh=True)
    return math.nan if doubt else float(np.square(sampler.trace(row).distribution.p).sum())


@lru_cache(maxsize=4)
def _by_target(at: ReplyPosition, preset: Preset) -> tuple[Floats, Floats, float]:
    sampler, row, _ = at.standing(preset, fresh=True)
    inputs = sampler.trace(row).outcomes
    places = np.unique(np.concatenate([outcome.flow[-2].ids for outcome in inputs]), return_inverse=True)[1]
    targets, chances = TARGETS[:: 1 if len(places) < 20_000 else 5], []
    before = [
        (outcome.chance, outcome.flow[-2].probabilities32(), outcome.flow[-1].logits > -np.inf) for outcome in inputs
    ]
    for target in targets:
        weights = [
            (chance, np.exp(adaptive_transform(p, np.float32(target))) * is_live) for chance, p, is_live in before
        ]
        shares = np.bincount(places, np.concatenate([chance * weight / weight.sum() for chance, weight in weights]))
        chances.append(np.square(shares).sum())
    return targets, np.array(chances), _shared(at, set_value(preset, "adaptive_target", -1.0))


def run(source: Source, spec: FirstTokenSpec, progress: Monitor) -> FirstTokenResult:
    at = locate(source, spec.prompt, 0, Spelling(), 1, progress)
    doubt = at.standing(spec.preset, fresh=True).doubt
    # Nothing has been drawn yet, so the decay plays no part, and the curve is the same for every target.
    targets, chances, off = _by_target(at, spec.preset.updated(adaptive_target=0.5, adaptive_decay=None))
    return FirstTokenResult(
        spec=spec,
        targets=targets,
        chances=chances * (math.nan if doubt else 1),
        target=engine_of(spec.preset).given(spec.preset)["adaptive_target"],
        now=_shared(at, spec.preset),
        off=off,
        basis=place_in_words(at),
        caveats=[doubt.about("The chance of a shared first token is")] if doubt else [],
    )
