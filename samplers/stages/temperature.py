"""Stages that reshape the logits and cut nothing: temperature, dynamic temperature and smoothing."""

import math

import numpy as np

from samplers import kernels
from samplers.stages.candidates import F32, Candidates

TOO_COLD = 1e-30  # Dividing by less overflows float32.


def fixed(candidates: Candidates, temperature: float) -> Candidates:
    if temperature > TOO_COLD:
        return Candidates(candidates.ids, candidates.logits / temperature, candidates.ranked)
    first_best = candidates.logits.argmax()
    logits = np.full_like(candidates.logits, -np.inf)
    logits[first_best] = candidates.logits[first_best]
    return candidates.with_logits(logits, candidates.ranked)


def scale(candidates: Candidates, temperature: float, dynatemp_range: float, dynatemp_exponent: float) -> Candidates:
    if dynatemp_range > 0:
        return dynamic(candidates, temperature, dynatemp_range, dynatemp_exponent)
    return fixed(candidates, temperature)


def scale_or_keep_one(
    candidates: Candidates, temperature: float, dynatemp_range: float, dynatemp_exponent: float
) -> Candidates:
    """KoboldCpp's, where 0 removes the losers, so that adaptive-p cannot bring them back."""
    if temperature <= 0 and dynatemp_range <= 0:
        return candidates.top(1)
    return scale(candidates, temperature, dynatemp_range, dynatemp_exponent)


def before_dynamic(
    candidates: Candidates, temperature: float, dynatemp_range: float, dynatemp_prescale: float
) -> Candidates:
    """textgen's plain temperature, a stage of its own beside the dynamic one."""
    return fixed(candidates, dynatemp_prescale if dynatemp_range > 0 else temperature)


def dynamic(candidates: Candidates, temperature: float, dynatemp_range: float, dynatemp_exponent: float) -> Candidates:
    """The temperature rises from `temperature − range` to `temperature + range` with the entropy."""
    if len(candidates) <= 1:
        return candidates
    ranked = candidates.sorted()
    low, high = max(F32(0), F32(temperature) - F32(dynatemp_range)), F32(temperature) + F32(dynatemp_range)
    share = F32(kernels.entropy(ranked.probabilities32())) / F32(math.log(len(ranked)))
    return fixed(ranked, float(low + (high - low) * share ** F32(dynatemp_exponent)))


def dynamic_over_live(
    candidates: Candidates, temperature: float, dynatemp_range: float, dynatemp_exponent: float
) -> Candidates:
    """textgen's, which does not count masked tokens."""
    live = candidates.live()
    share = live.entropy() / math.log(len(live)) if len(live) > 1 else 1.0
    low = max(0.0, temperature - dynatemp_range)
    return fixed(live, low + (temperature + dynatemp_range - low) * share**dynatemp_exponent)


def smooth(candidates: Candidates, smoothing_factor: float, smoothing_curve: float) -> Candidates:
    live = candidates.live()
    gap = live.logits - live.best_logit
    square, cube = (3 - smoothing_curve) / 2, (smoothing_curve - 1) / 2
    return live.with_logits(smoothing_factor * gap**2 * (cube * gap - square) + live.best_logit)
