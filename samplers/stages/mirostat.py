"""Mirostat 1 and 2: truncate by a limit on surprise, and move the limit after each draw."""

import math
from collections.abc import Sequence

import numpy as np

from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State

ZIPF_RANKS = 100


class Mirostat(Stage):
    picks = True

    def __init__(self, mirostat: int, mirostat_tau: float, mirostat_eta: float, vocabulary_size: int) -> None:
        self.version, self.tau, self.eta = mirostat, F32(mirostat_tau), F32(mirostat_eta)
        self.vocabulary_size = F32(vocabulary_size)

    def _mu(self, state: State) -> F32:
        return state.memory.get("mirostat", (2 * self.tau,))[0]

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        ranked = candidates.sorted()
        probabilities = ranked.probabilities32()
        with np.errstate(all="ignore"):
            if self.version == 2:
                return ranked.head(max(1, int(np.count_nonzero(-np.log2(probabilities) <= self._mu(state)))))
            k = self._zipf_k(probabilities[:ZIPF_RANKS], self._mu(state))
        # NaN, or more than an int holds, becomes the lowest int on x86, and so keeps one token.
        return ranked.head(int(k) if 1 <= k < 2**31 else 1)

    def _zipf_k(self, head: np.ndarray, mu: F32) -> F32:
        if len(head) < 2:
            return F32(1)
        ranks = np.arange(1, len(head), dtype=F32)
        steps, drops = np.log((ranks + 1) / ranks), np.log(head[:-1] / head[1:])
        exponent = (steps * drops).cumsum()[-1] / (steps * steps).cumsum()[-1]
        excess = exponent - 1
        return (excess * 2**mu / (1 - self.vocabulary_size**-excess)) ** (1 / exponent)

    def learn(self, flow: Sequence[Candidates], token: int, state: State) -> None:
        at = flow[-1].position(token)
        if at >= 0 and (p := flow[-1].probabilities32()[at]) > 0:
            state.memory["mirostat"] = (self._mu(state) - self.eta * (F32(-math.log2(p)) - self.tau),)
