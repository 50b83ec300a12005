"""Rates of a yes-or-no outcome over tasks and seeds, and the gap between two presets' rates.

Each pair of a task and a seed is one trial. But a seed gives every task the same random numbers, so its trials can be
lucky together. Where the seeds differ by more than independent trials would, the trials count for less.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from samplers.analysis.statistics import LEVEL, Estimate, critical
from samplers.data import Floats

UNSEEN_LUCK = 0.12  # How alike a seed's trials are taken to be. It fades as more seeds come to show the truth.
EXCESS_LEVEL = 0.01  # About the strictest level that a test here uses.


def _inflation(values: Floats, independent: float) -> float:
    """How many trials are worth one, if `independent` is the variance of one. `values` is by task and seed."""
    tasks, seeds = values.shape
    assumed = UNSEEN_LUCK * (tasks - 1) / max(seeds * (seeds - 1), 1)
    excess = float(values.mean(axis=0).var(ddof=1)) * tasks / independent - 1 if seeds > 1 and independent else 0
    # The excess is known only from the seeds, so it gets Student's allowance. A seed is always worth one trial.
    allowance = (critical(EXCESS_LEVEL, seeds) / critical(EXCESS_LEVEL, 10**6)) ** 2
    return min(1 + max(excess * allowance, assumed), tasks)


def _bounds(hits: float, count: float, level: float) -> tuple[float, float]:
    """Clopper and Pearson's. Each is wrong at most `level` of the time."""
    from scipy.special import betaincinv

    low = betaincinv(hits, count - hits + 1, level) if hits > 0 else 0
    return float(low), float(betaincinv(hits + 1, count - hits, 1 - level) if hits < count else 1)


def rate(outcomes: Floats, uses_seeds: bool = True) -> Estimate:
    if not outcomes.size or math.isnan(share := float(outcomes.mean())):
        return Estimate()
    count = outcomes.size / (_inflation(outcomes, share * (1 - share)) if uses_seeds else 1)
    return Estimate(share, *_bounds(share * count, count, LEVEL / 2))


class Gap(NamedTuple):
    """One preset's outcomes against another's, on the same tasks and seeds."""

    wins: float  # The share of trials in which only the first had the outcome.
    losses: float
    trials: float  # What they are worth, as independent ones.

    @classmethod
    def between(cls, first: Floats, second: Floats, uses_seeds: bool = True) -> Self:
        gaps = first - second
        wins, losses = float((gaps > 0).mean()), float((gaps < 0).mean())
        return cls(wins, losses, gaps.size / (_inflation(gaps, wins + losses) if uses_seeds else 1))

    @property
    def value(self) -> float:
        return self.wins - self.losses

    def sign(self, level: float) -> int:
        """1 or −1 if a two-sided sign test on the trials where they differ (McNemar's) finds a gap, and else 0."""
        from scipy.special import betainc

        fewer, more = sorted((self.wins * self.trials, self.losses * self.trials))
        return int(np.sign(self.value)) if more and 2 * betainc(more, fewer + 1, 0.5) < level else 0

    def bounds(self, level: float) -> tuple[float, float]:
        """From those of the wins and the losses, added in quadrature. Each is wrong at most `level` of the time."""
        (least_wins, most_wins), (least_losses, most_losses) = (
            _bounds(share * self.trials, self.trials, level) for share in (self.wins, self.losses)
        )
        below = math.hypot(self.wins - least_wins, most_losses - self.losses)
        return self.value - below, self.value + math.hypot(most_wins - self.wins, self.losses - least_losses)
