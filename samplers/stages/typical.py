"""Locally typical sampling: keep the tokens whose surprise is nearest the entropy."""

from functools import lru_cache

import numpy as np

from samplers import kernels
from samplers.data import Ints
from samplers.stages.candidates import F32, Candidates


@lru_cache(maxsize=8)
def _unordered_sort(size: int) -> Ints:
    """The order in which libstdc++'s sort leaves items that all compare equal."""
    order = np.arange(size, dtype=np.int32)
    spans = [(0, size)]
    while spans:
        first, last = spans.pop()
        if last - first > 16:
            middle = (first + last) // 2
            order[[first, middle]] = order[[middle, first]]
            order[first + 1 : last] = order[first + 1 : last][::-1]
            cut = first + 1 + (last - first - 1) // 2
            spans += [(first, cut), (cut, last)]
    return order


def typical(candidates: Candidates, typical_p: float, min_keep: int = 0) -> Candidates:
    """llama.cpp's. Survivors stay in order of typicality, which changes the draw."""
    ranked = candidates.sorted()
    probabilities = ranked.probabilities32()
    if probabilities[-1] == 0:
        # One impossible token makes llama.cpp's entropy NaN, and it then sorts by nothing.
        order = _unordered_sort(len(ranked))
    else:
        distance = np.abs(-np.log(probabilities, dtype=np.float64).astype(F32) - F32(kernels.entropy(probabilities)))
        order = ranked.with_logits(-distance).ranking(len(ranked))
    size = int(np.searchsorted(probabilities[order].cumsum(), F32(typical_p), "right")) + 1
    return ranked.take(order[: max(size, min_keep)], ranked=False)


def typical_with_ties(candidates: Candidates, typical_p: float) -> Candidates:
    """transformers', which keeps every token as typical as the last one needed."""
    probabilities = candidates.probabilities()
    distance = np.abs(-np.log(np.maximum(probabilities, 1e-300)) - candidates.entropy())
    order = np.argsort(distance)
    last = min(int(np.searchsorted(probabilities[order].cumsum(), typical_p)), len(order) - 1)
    return candidates.take(distance <= distance[order[last]])
