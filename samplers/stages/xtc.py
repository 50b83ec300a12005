"""XTC, "exclude top choices": on a coin, remove every token above a threshold but the least likely of them."""

import numpy as np

from samplers.data import Vocabulary
from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State


class Xtc(Stage):
    def __init__(self, xtc_probability: float, xtc_threshold: float, min_keep: int) -> None:
        self.chance = xtc_probability
        self.threshold = F32(xtc_threshold)
        self.min_keep = min_keep

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        ranked = candidates.sorted()
        excluded = int(np.count_nonzero(ranked.probabilities32() >= self.threshold)) - 1
        return self.exclude(ranked, excluded) if excluded > 0 and len(ranked) - excluded >= self.min_keep else ranked

    def exclude(self, ranked: Candidates, count: int) -> Candidates:
        return ranked.take(slice(count, None))


class SinkingXtc(Xtc):
    """KoboldCpp's lowers the top choices instead of removing them, so adaptive-p can bring them back."""

    def exclude(self, ranked: Candidates, count: int) -> Candidates:
        return ranked.shifted(ranked.ids[:count], np.full(count, -999, F32))


class SparingXtc(Xtc):
    """textgen's does nothing when it would remove a newline or the end token."""

    def __init__(self, xtc_probability: float, xtc_threshold: float, vocabulary: Vocabulary) -> None:
        super().__init__(xtc_probability, xtc_threshold, 0)
        self.vocabulary = vocabulary

    def exclude(self, ranked: Candidates, count: int) -> Candidates:
        spared = {self.vocabulary.newline, *self.vocabulary.end_tokens}  # A server's may be learnt at any time.
        return super().exclude(ranked, count) if spared.isdisjoint(ranked.ids[:count].tolist()) else ranked
