"""Samplers that keep a prefix of the ranking, by a running sum: top-p, top-h and tail-free."""

import numpy as np

from samplers import kernels
from samplers.stages.candidates import F32, Candidates

HEAD = 256


def top_p(candidates: Candidates, top_p: float, min_keep: int = 0) -> Candidates:
    """Keep the shortest prefix whose mass reaches `top_p`. Most rows never need more than their head ranked."""
    count, total = max(HEAD, min_keep), 0.0
    while True:
        head = candidates if candidates.ranked else candidates.top(count)
        size, total = kernels.nucleus_size(head.logits, candidates.logits, top_p, total)
        if size or len(head.ids) == len(candidates.ids):
            return head.head(max(size, min_keep)) if size else head
        count *= 8


def top_p_from_the_tail(candidates: Candidates, top_p: float) -> Candidates:
    """transformers' top-p: drop the least likely while they add up to no more than 1 − `top_p`."""
    rising = candidates.with_logits(-candidates.logits).ranking(len(candidates))
    dropped = np.count_nonzero(candidates.probabilities()[rising].cumsum().astype(F32) <= F32(1 - top_p))
    return candidates.take(np.sort(rising[min(int(dropped), len(rising) - 1) :]))


def top_p_past_the_mark(candidates: Candidates, top_p: float) -> Candidates:
    """Early vLLM's top-p: keep each token whose betters add up to no more than `top_p`."""
    falling = candidates.ranking(len(candidates))
    probabilities = candidates.probabilities()[falling]
    return candidates.take(np.sort(falling[(probabilities.cumsum() - probabilities).astype(F32) <= F32(top_p)]))


def top_h(candidates: Candidates, top_h: float) -> Candidates:
    """Of the best 100, keep those that account for `top_h` of their entropy."""
    live = candidates.live()
    falling = live.ranking(100)
    probabilities = live.take(falling).probabilities()
    terms = -probabilities * np.log(np.maximum(probabilities, 1e-300))
    entropies = terms.cumsum().astype(F32)
    return live.take(np.sort(falling[: max(1, int(np.count_nonzero(entropies <= entropies[-1] * F32(top_h))))]))


def tail_free(candidates: Candidates, tfs_z: float, min_keep: int = 0) -> Candidates:
    """Cut where the ranked probabilities have spent `tfs_z` of their curvature."""
    if len(candidates) <= 2:
        return candidates
    ranked = candidates.sorted()
    curvature = np.abs(np.diff(ranked.probabilities32(), 2))
    if curvature.sum() <= 1e-6:
        curvature = np.ones_like(curvature)
    size = max(int(np.searchsorted((curvature / curvature.sum()).cumsum(), F32(tfs_z), "right")), min_keep, 1)
    return ranked.head(size) if size < len(curvature) else ranked


def tail_free_padded(candidates: Candidates, tfs_z: float, vocabulary_size: int) -> Candidates:
    """textgen's tail-free, which sees cut tokens as zeros and keeps one token more."""
    falling = candidates.ranking(len(candidates))
    zeros = min(2, max(vocabulary_size - len(candidates), 0))
    curvature = np.abs(np.diff(np.pad(candidates.probabilities()[falling], (0, zeros)), 2))
    kept = 1 + np.count_nonzero(curvature.cumsum() <= tfs_z * curvature.sum())
    return candidates.take(np.sort(falling[:kept]))
