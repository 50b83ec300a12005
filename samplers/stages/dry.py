"""DRY, "don't repeat yourself": penalise the token that would extend a repeat, the more the longer it is."""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

from samplers import kernels
from samplers.data import Tokens, Vocabulary
from samplers.errors import LabError
from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State

Breakers = dict[int, set[Tokens]]  # From a breaker's first token to the tokens that may finish it.
MAX_BREAKERS, MAX_BREAKER_BYTES, MAX_TAIL_TOKENS = 64, 40, 20
LOG_FLOAT_MAX = 88.7228391


@lru_cache(maxsize=4)
def _overlapping_breakers(vocabulary: Vocabulary, texts: tuple[str, ...], _size: int) -> Breakers:
    """Every token that holds a breaker, or ends in the start of one. A server's vocabulary grows: hence the size."""
    breakers: Breakers = {}
    pieces = vocabulary.pieces.copy()  # Other threads add to it. A copy is atomic; `list(pieces.items())` is not.
    for breaker in list(dict.fromkeys(text.encode()[:MAX_BREAKER_BYTES] for text in texts if text))[:MAX_BREAKERS]:
        tails = {
            breaker[:cut]: vocabulary.tokenize(breaker[cut:].decode(errors="ignore"))[:MAX_TAIL_TOKENS]
            for cut in range(1, len(breaker))
        }
        starts = tuple(tails)
        for token, piece in pieces.items():
            if breaker in piece:
                breakers.setdefault(token, set()).add(())
            elif starts and piece.endswith(starts):
                breakers.setdefault(token, set()).update(tails[start] for start in starts if piece.endswith(start))
    return breakers


class Dry(Stage):
    longest_match = 2**31 - 1

    def __init__(
        self,
        dry_multiplier: float,
        dry_base: float,
        dry_allowed_length: int,
        dry_window: int,
        dry_sequence_breakers: tuple[str, ...],
        vocabulary: Vocabulary,
    ) -> None:
        self.multiplier, self.base = float(F32(dry_multiplier)), float(F32(dry_base))
        self.allowed, self.window = dry_allowed_length, dry_window
        self.idle, self.only_lowers = dry_window == 0 or dry_base < 1, dry_multiplier >= 0
        if any(dry_sequence_breakers) and not vocabulary.has_texts and not self.idle:
            raise LabError("DRY needs token texts to find its breakers: give a vocabulary, or no breakers.")
        self.vocabulary, self.texts = vocabulary, dry_sequence_breakers
        self._found: tuple[int, Breakers] = (-1, {})  # With the vocabulary's size, as one value: threads share it.
        self.max_exponent = int(LOG_FLOAT_MAX / math.log(self.base)) if self.base > 1.000001 else 0

    def find_breakers(self, vocabulary: Vocabulary, texts: tuple[str, ...]) -> Breakers:
        return _overlapping_breakers(vocabulary, texts, len(vocabulary))

    def _breakers(self) -> Breakers:
        # The size is read first, so that a token added during the search brings on another.
        size, (searched, breakers) = len(self.vocabulary), self._found
        if size != searched:
            breakers = self.find_breakers(self.vocabulary, self.texts)
            self._found = (size, breakers)
        return breakers

    @staticmethod
    def _since_breaker(recent: np.ndarray, breakers: Breakers) -> int:
        for back in range(len(recent) if breakers else 0):
            start = len(recent) - back
            if tails := breakers.get(recent.item(start - 1)):
                finished = [len(tail) for tail in tails if tuple(recent[start : start + len(tail)].tolist()) == tail]
                if finished:
                    return back - max(finished)
        return len(recent)

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        breakers, recent = self._breakers(), state.recent(self.window)
        limit = min(self._since_breaker(recent, breakers), self.longest_match)
        if len(recent) <= self.allowed or limit < self.allowed:
            return candidates
        lengths = np.minimum(kernels.suffix_matches(recent), limit)
        repeats = np.flatnonzero(lengths[1:] >= self.allowed) + 1
        longest: dict[int, int] = {}
        for token, length in zip(recent[repeats].tolist(), lengths[repeats].tolist(), strict=True):
            if () not in breakers.get(token, ()):
                longest[token] = max(length, longest.get(token, 0))
        if not longest:
            return candidates.with_logits(candidates.logits)
        exponents = np.minimum(np.array(list(longest.values())) - self.allowed, self.max_exponent)
        with np.errstate(over="ignore"):
            amounts = (-self.multiplier * self.base**exponents).astype(F32)
        return candidates.shifted(np.array(list(longest), np.int32), amounts)


class SingleTokenDry(Dry):
    """textgen's, where a breaker is only the last token of its text."""

    longest_match = 50

    def find_breakers(self, vocabulary: Vocabulary, texts: tuple[str, ...]) -> Breakers:
        breakers: Breakers = {}
        for text in filter(None, texts):
            with suppress(LabError):  # A dump that lists few tokens may have none for it.
                breakers[vocabulary.ids.get(text.encode()) or vocabulary.tokenize(f"a{text}")[-1]] = {()}
        return breakers
