"""Intervals and tests over seeds."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samplers.data import Floats

LEVEL = 0.05


class Estimate(NamedTuple):
    """With its 95% interval. NaN is unknown."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, value: float, error: float, count: int, is_share: bool) -> "Estimate":
        margin = critical(LEVEL, count) * error
        low, high = np.clip([value - margin, value + margin], 0, 1 if is_share else math.inf).tolist()
        return cls(value, low, high)


@lru_cache(maxsize=1024)
def critical(level: float, count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(count - 1, 1), 1 - level / 2))


def over_pairs(pairs: Floats) -> tuple[float, float]:
    """The mean over pairs of seeds, and its standard error from leaving out each seed in turn."""
    count = len(pairs)
    sums = pairs.sum(axis=1) - pairs.diagonal()
    if count < 3:
        return float(pairs[0, -1]), math.nan
    without = (sums.sum() - 2 * sums) / ((count - 1) * (count - 2))
    return float(sums.sum() / (count * (count - 1))), math.sqrt((count - 1) * without.var())


def over_positions(means: Floats, lengths: Floats) -> tuple[float, float]:
    """The mean over all positions of several replies, and its standard error from leaving out each reply in turn."""
    sums = means * lengths
    if len(means) < 2:
        return float(means[0]), math.nan
    without = (sums.sum() - sums) / (lengths.sum() - lengths)
    return float(sums.sum() / lengths.sum()), math.sqrt((len(means) - 1) * without.var())


def sign_test(wins: int, losses: int) -> float:
    """The chance of a tally at least this uneven, were each vote a coin toss."""
    total = wins + losses
    return min(1.0, 2 * sum(math.comb(total, k) for k in range(min(wins, losses) + 1)) / 2**total)
