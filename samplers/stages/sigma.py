"""Top-n-sigma: keep the logits within some standard deviations of the best."""

import numpy as np

from samplers import kernels
from samplers.stages.candidates import F32, Candidates


def _floor(candidates: Candidates, n: float, best: F32) -> F32:
    """A floor that keeps exactly the tokens that llama.cpp's would."""

    def floor(deviation: float) -> F32:
        return F32(float(best) - float(F32(n)) * deviation)

    least, most = kernels.deviation_bounds(candidates.logits)
    low, high = floor(most), floor(least)
    # Its exact rounding matters only when some logit lies between the two.
    return (
        high
        if candidates.at_least(low).logits.min(initial=high) >= high
        else floor(kernels.deviation(candidates.logits))
    )


def masking(candidates: Candidates, top_n_sigma: float) -> Candidates:
    """llama.cpp's. Cut tokens stay at −∞, where later stages still count them."""
    kept = kernels.indices_at_least(candidates.logits, _floor(candidates, top_n_sigma, candidates.best_logit))
    logits = np.full_like(candidates.logits, -np.inf)
    logits[kept] = candidates.logits[kept]
    return candidates.with_logits(logits, candidates.ranked)


def removing(candidates: Candidates, top_n_sigma: float) -> Candidates:
    return candidates.at_least(_floor(candidates, top_n_sigma, candidates.best_logit)).sorted()


def removing_from_zero(candidates: Candidates, top_n_sigma: float) -> Candidates:
    """ik_llama.cpp's, which needs four candidates and measures from 0 when every logit is negative."""
    if len(candidates.live()) < 4:
        return candidates
    floor = _floor(candidates, top_n_sigma, max(candidates.best_logit, F32(0)))
    return candidates.at_least(min(floor, candidates.best_logit)).sorted()


def counting_cut_as_zero(candidates: Candidates, top_n_sigma: float, vocabulary_size: int) -> Candidates:
    """textgen's, whose deviation takes every token already cut as a logit of 0."""
    live = candidates.live().logits
    logits = np.pad(live, (0, max(vocabulary_size - len(live), 0)))
    if len(logits) < 2:
        return candidates
    return candidates.at_least(candidates.best_logit - top_n_sigma * logits.std(ddof=1, dtype=np.float64))
