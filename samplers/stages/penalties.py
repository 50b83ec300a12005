"""Penalties on tokens that were used before: repetition, presence, frequency and the n-gram ban."""

import numpy as np

from samplers import kernels
from samplers.data import Vocabulary
from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State


class Penalties(Stage):
    def __init__(
        self,
        penalty_window: int,
        repeat_penalty: float = 1.0,
        presence_penalty: float = 0.0,
        frequency_penalty: float = 0.0,
        rep_pen_slope: float = 1.0,
        repetition_sees_prompt: bool = True,
        counts_see_prompt: bool = True,
        spares_newline: bool = False,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.window, self.idle = penalty_window, penalty_window == 0
        self.repeat, self.presence, self.frequency = F32(repeat_penalty), F32(presence_penalty), F32(frequency_penalty)
        self.older_repeat = F32(1 + (repeat_penalty - 1) * rep_pen_slope) if repeat_penalty > 1 else self.repeat
        self.repetition_sees_prompt, self.counts_see_prompt = repetition_sees_prompt, counts_see_prompt
        self.only_lowers = (
            min(repeat_penalty - 1, float(self.older_repeat) - 1, presence_penalty, frequency_penalty) >= 0
        )
        self.sparing = vocabulary if spares_newline else None

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        logits = candidates.logits.copy()
        if self.repeat != 1:
            recent = state.recent(self.window, self.repetition_sees_prompt)
            divisors = np.full(len(recent), self.older_repeat)
            divisors[-(self.window - self.window // 2) :] = self.repeat
            at = self._locate(candidates, recent)
            at, divisors = at[at >= 0], divisors[at >= 0]
            # A token used twice is assigned twice, and its newest use stands.
            logits[at] = np.where(logits[at] <= 0, logits[at] * divisors, logits[at] / divisors)
        if self.presence or self.frequency:
            at = self._locate(candidates, state.recent(self.window, self.counts_see_prompt))
            at, counts = np.unique(at[at >= 0], return_counts=True)
            logits[at] -= counts.astype(F32) * self.frequency + self.presence
        return candidates.with_logits(logits)

    def _locate(self, candidates: Candidates, tokens: np.ndarray) -> np.ndarray:
        at = candidates.locate(tokens)
        newline = None if self.sparing is None else self.sparing.newline  # A server's may be learnt at any time.
        return at if newline is None else np.where(tokens == newline, -1, at)


# textgen lets each of the three be placed on its own.
class Repetition(Penalties):
    def __init__(self, penalty_window: int, repeat_penalty: float) -> None:
        super().__init__(penalty_window, repeat_penalty=repeat_penalty)


class Presence(Penalties):
    def __init__(self, penalty_window: int, presence_penalty: float) -> None:
        super().__init__(penalty_window, presence_penalty=presence_penalty)


class Frequency(Penalties):
    def __init__(self, penalty_window: int, frequency_penalty: float) -> None:
        super().__init__(penalty_window, frequency_penalty=frequency_penalty)


class NgramBan(Stage):
    only_lowers = True

    def __init__(self, no_repeat_ngram_size: int) -> None:
        self.size = no_repeat_ngram_size

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        history = state.recent(len(state.history))
        banned = history[kernels.suffix_matches(history) >= self.size - 1]
        return candidates.shifted(banned, np.full(len(banned), -np.inf, F32))
