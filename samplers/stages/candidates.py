"""The tokens still in the running, and the few operations that every stage is made of."""

import numpy as np

from samplers import kernels
from samplers.data import Floats, Ints, all_ids

F32 = np.float32
HEAP_LIMIT = 128  # Up to here llama.cpp selects with a heap; above, it sorts buckets.


class Candidates:
    """Never changed in place. Order matters, because the draw walks along it; masked tokens stay, at −∞."""

    __slots__ = ("best", "ids", "logits", "ranked")

    def __init__(self, ids: Ints, logits: Floats, ranked: bool = False, best: float | None = None) -> None:
        self.best = best  # The largest logit, where it is known already.
        self.ids = ids
        self.logits = logits
        self.ranked = ranked

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def best_logit(self) -> F32:
        if self.best is None:
            self.best = self.logits[0] if self.ranked else kernels.peak(self.logits)
        return F32(self.best)

    def probabilities(self) -> Floats:
        """Accurate probabilities, for results and for the engines built on PyTorch."""
        weights = np.exp(self.logits - self.best_logit, dtype=np.float64)
        return weights / weights.sum()

    def probabilities32(self) -> Floats:
        """Probabilities with llama.cpp's rounding."""
        return kernels.softmax(self.logits)

    def exp_sum(self, best: F32, tail: float) -> float:
        """The sum of exp(logit − best) over the logits within `tail` of `best`."""
        return kernels.vector_exp_sum(self.logits, best, F32(min(tail, 80)))

    def entropy(self) -> float:
        probabilities = self.probabilities()
        probabilities = probabilities[probabilities > 0]
        return float(-(probabilities * np.log(probabilities)).sum())

    def with_logits(self, logits: Floats, ranked: bool = False) -> "Candidates":
        return Candidates(self.ids, logits, ranked)

    def head(self, count: int) -> "Candidates":
        return self if count >= len(self.ids) else Candidates(self.ids[:count], self.logits[:count], self.ranked)

    def take(self, selection: np.ndarray | slice, ranked: bool | None = None) -> "Candidates":
        return Candidates(self.ids[selection], self.logits[selection], self.ranked if ranked is None else ranked)

    def at_least(self, floor: float | F32) -> "Candidates":
        ids, logits = kernels.those_at_least(self.ids, self.logits, float(floor))
        return Candidates(ids, logits, self.ranked)

    def live(self) -> "Candidates":
        return self.at_least(np.finfo(F32).min)

    def ranking(self, k: int) -> Ints:
        """Where the k best stand, best first; among equals, the earliest first."""
        if len(self) > 16 * k:
            maxima = kernels.lane_maxima(self.logits, 4 * k)
            maxima.partition(3 * k)
            indices = kernels.indices_at_least(self.logits, maxima[3 * k])
        else:
            indices = all_ids(len(self))
        keys = kernels.sort_keys(self.logits, indices)
        keys.sort()
        return keys[:k].astype(np.int32)

    def top(self, k: int) -> "Candidates":
        """The k best, ranked as llama.cpp ranks them."""
        if self.ranked:
            return self.head(k)
        k = min(k, len(self.ids))
        if k <= HEAP_LIMIT:
            ids, logits = kernels.heap_top(self.ids, self.logits, k)
            return Candidates(ids, logits, True)
        return self.take(self.ranking(k), ranked=True)

    def sorted(self) -> "Candidates":
        return self.top(len(self.ids))

    def locate(self, tokens: Ints) -> Ints:
        return kernels.locate(self.ids, tokens)

    def position(self, token: int) -> int:
        return kernels.position(self.ids, token)

    def shifted(self, tokens: Ints, amounts: Floats) -> "Candidates":
        """Add to the logits of the tokens that are here. A token named twice gets both."""
        return self.with_logits(kernels.shifted(self.ids, self.logits, tokens, amounts))
