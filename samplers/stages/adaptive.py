"""Adaptive-p: favour tokens near a target probability, and move the target against a moving average of picks."""

import math
from collections.abc import Sequence

from samplers.kernels import adaptive_logits
from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State

ZERO, ONE = F32(0), F32(1)


def share_of(candidates: Candidates, token: int, tail: float = math.inf) -> float:
    """A token's probability when everything more than `tail` logits below the best counts as zero."""
    at, best = candidates.position(token), candidates.best_logit
    if at < 0 or candidates.logits[at] < best - tail:
        return 0.0
    return math.exp(candidates.logits[at] - best) / candidates.exp_sum(best, tail)


class AdaptiveP(Stage):
    """llama.cpp's and textgen's: the average is fed the pick's probability among this stage's input."""

    picks = learns_from_input = True
    revives_masked = False

    def __init__(self, adaptive_target: float, adaptive_decay: float) -> None:
        self.target, self.decay = F32(adaptive_target), F32(adaptive_decay)
        self.start = (self.target / (1 - self.decay), 1 / (1 - self.decay))

    def average(self, state: State) -> F32:
        weighted_sum, weight = state.memory.get("adaptive_p", self.start)
        return weighted_sum / weight

    def wanted_target(self, state: State) -> F32:
        return 2 * self.target - self.average(state)

    def adapted_target(self, state: State) -> F32:
        return min(max(self.wanted_target(state), ZERO), ONE)

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        if self.target < 0:
            return candidates
        return candidates.with_logits(
            adaptive_logits(candidates.logits, self.adapted_target(state), self.revives_masked)
        )

    def feedback(self, flow: Sequence[Candidates], token: int) -> float | None:
        """What the average is fed for this pick; None leaves it alone."""
        at = flow[-2].position(token)
        return float(flow[-2].probabilities32()[at]) if at >= 0 else None

    def learn(self, flow: Sequence[Candidates], token: int, state: State) -> None:
        fed = self.feedback(flow, token) if self.target >= 0 else None
        if fed is not None:
            weighted_sum, weight = state.memory.get("adaptive_p", self.start)
            decay = float(self.decay)
            state.memory["adaptive_p"] = (F32(fed + decay * float(weighted_sum)), F32(1 + decay * float(weight)))
        state.memory["adaptive_p_fed"] = (F32(fed or 0),)  # For charts.


class FullVocabularyAdaptiveP(AdaptiveP):
    """ik_llama.cpp's: fed the probability over the whole vocabulary, after bias and penalties."""

    revives_masked = True

    def __init__(
        self,
        adaptive_target: float,
        adaptive_decay: float,
        adaptive_tail: float,
        adaptive_updt_w_cur: bool,
        earlier_stages: tuple[str, ...],
    ) -> None:
        super().__init__(adaptive_target, adaptive_decay)
        self.tail, self.after_cuts = adaptive_tail, adaptive_updt_w_cur
        self.reads_whole_row = not adaptive_updt_w_cur
        self.reference = sum(name in ("logit_bias", "penalties") for name in earlier_stages)

    def feedback(self, flow: Sequence[Candidates], token: int) -> float | None:
        fed = super().feedback(flow, token) if self.after_cuts else share_of(flow[self.reference], token, self.tail)
        return fed or None


class RawAdaptiveP(AdaptiveP):
    """KoboldCpp's: fed the model's own probability."""

    revives_masked = reads_whole_row = True

    def feedback(self, flow: Sequence[Candidates], token: int) -> float | None:
        return share_of(flow[0], token)
