"""Logit bias and bans."""

import math

import numpy as np

from samplers.data import UNSEEN, Vocabulary
from samplers.errors import LabError
from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State


class LogitBias(Stage):
    def __init__(
        self,
        logit_bias: tuple[tuple[int | str, float], ...],
        ignore_eos: bool,
        vocabulary: Vocabulary,
        bias_limit: float = math.inf,
        obeys_suppress_list: bool = False,
    ) -> None:
        pairs = []
        for target, bias in logit_bias:
            if isinstance(target, str) and not vocabulary.has_texts:
                raise LabError(f"logit_bias names the text {target!r}, which needs a vocabulary; give a token id.")
            tokens = vocabulary.tokenize(target) if isinstance(target, str) else (target,)
            pairs += [(token, max(-bias_limit, min(bias, bias_limit))) for token in tokens if 0 <= token < UNSEEN]
        banned = [
            *(vocabulary.end_tokens if ignore_eos else ()),
            *(vocabulary.suppressed if obeys_suppress_list else ()),
        ]
        pairs += [(token, -math.inf) for token in banned]
        self.idle, self.only_lowers = not pairs, all(bias <= 0 for _, bias in pairs)
        self.tokens = np.array([token for token, _ in pairs], np.int32)
        self.amounts = np.array([bias for _, bias in pairs], F32)

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        biased = candidates.shifted(self.tokens, self.amounts)
        if biased.best_logit == -math.inf:
            raise LabError("logit_bias bans every token, so there is nothing to draw.")
        return biased
