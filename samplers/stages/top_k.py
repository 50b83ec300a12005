"""Top-k. The engines differ only on ties with the k-th token."""

import numpy as np

from samplers.stages.candidates import Candidates


def exactly(candidates: Candidates, top_k: int) -> Candidates:
    return candidates.top(top_k)


def exactly_lowest_ids(candidates: Candidates, top_k: int) -> Candidates:
    return candidates.take(np.sort(candidates.ranking(top_k)))


def with_ties(candidates: Candidates, top_k: int) -> Candidates:
    return candidates.at_least(candidates.logits[candidates.ranking(top_k)[-1]])


def top_3000(candidates: Candidates) -> Candidates:
    return candidates.top(3000)


def greedy(candidates: Candidates) -> Candidates:
    return candidates.take(candidates.logits.argmax(axis=0, keepdims=True), ranked=True)


def exactly_or_min_keep(candidates: Candidates, top_k: int, min_keep: int) -> Candidates:
    return candidates.top(max(top_k, min_keep))
