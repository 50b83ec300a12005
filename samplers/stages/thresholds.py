"""Samplers that cut below a probability: min-p, top-a, epsilon and eta."""

import math
from functools import lru_cache

from samplers import kernels
from samplers.stages.candidates import F32, Candidates


@lru_cache(maxsize=256)
def _log32(value: float) -> float:
    return math.log(max(float(F32(value)), 1e-45))


def min_p(candidates: Candidates, min_p: float, min_keep: int = 0) -> Candidates:
    """Keep the tokens at least `min_p` times as likely as the likeliest."""
    # A ratio of probabilities is a difference of logits, so no softmax is needed.
    if candidates.ranked:
        return candidates.head(max(kernels.ranked_count_at_least(candidates.logits, _log32(min_p)), min_keep))
    kept = candidates.at_least(candidates.best_logit + F32(_log32(min_p)))
    return kept if len(kept) >= min_keep else candidates.top(min_keep)


def top_a(candidates: Candidates, top_a: float) -> Candidates:
    probabilities = candidates.probabilities()
    return candidates.take(probabilities >= top_a * probabilities.max() ** 2)


def epsilon(candidates: Candidates, epsilon_cutoff: float) -> Candidates:
    probabilities = candidates.probabilities()
    return candidates.take(probabilities >= min(epsilon_cutoff, probabilities.max()))


def eta(candidates: Candidates, eta_cutoff: float) -> Candidates:
    return epsilon(candidates, min(eta_cutoff, math.sqrt(eta_cutoff) * math.exp(-candidates.entropy())))
