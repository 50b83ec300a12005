"""Rates of a yes-or-no outcome over tasks and seeds, and the gap between two presets' rates.

Each pair of a task and a seed is one trial. But a seed gives every task the same random numbers, so its trials can be
lucky together, and then they count for less.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from samplers.analysis.statistics import LEVEL, Estimate, critical
from samplers.data import Floats

UNSEEN_LUCK = 0.12  # How alike a seed's trials are taken to be. It fades as more seeds come to show the truth.
LUCK_LEVEL = 0.01  # About the strictest level that a test here uses.


class Evidence(NamedTuple):
    tasks: float
    seeds: float
    luck: float  # How alike one seed's trials were seen to be: their correlation.
    uses_seeds: bool

    @classmethod
    def of(cls, values: Floats, variance: float, uses_seeds: bool = True) -> Self:
        """`values` is by task and seed, and `variance` is that of one trial."""
        tasks, seeds = values.shape
        is_seen = min(tasks, seeds) > 1 and variance
        luck = (float(values.mean(axis=0).var(ddof=1)) * tasks / variance - 1) / (tasks - 1) if is_seen else 0
        return cls(tasks, seeds, luck, uses_seeds)

    @property
    def trials(self) -> float:
        """What they are worth, as independent ones. A seed is always worth one."""
        if not self.uses_seeds:
            return self.tasks
        # The luck is known only from the seeds, so it gets Student's allowance.
        allowance = (critical(LUCK_LEVEL, round(self.seeds)) / critical(LUCK_LEVEL, 10**6)) ** 2
        luck = min(max(self.luck * allowance, UNSEEN_LUCK / max(self.seeds * (self.seeds - 1), 1)), 1)
        return self.tasks * self.seeds / (1 + luck * (self.tasks - 1))


def _bounds(share: float, count: float, level: float) -> tuple[float, float]:
    """Clopper and Pearson's. Each is wrong at most `level` of the time."""
    from scipy.special import betaincinv

    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, level) if hits else 0
    return float(low), float(betaincinv(hits + 1, misses, 1 - level) if misses else 1)


def rate(outcomes: Floats, uses_seeds: bool = True) -> Estimate:
    """On these tasks. That of a preset which does not use its seed is exact."""
    if not outcomes.size or math.isnan(share := float(outcomes.mean())):
        return Estimate()
    trials = Evidence.of(outcomes, share * (1 - share)).trials
    return Estimate(share, *(_bounds(share, trials, LEVEL / 2) if uses_seeds else (share, share)))


class Gap(NamedTuple):
    """One preset's outcomes against another's, on the same tasks and seeds."""

    wins: float  # The share of trials in which only the first had the outcome.
    losses: float
    evidence: Evidence

    @classmethod
    def between(cls, first: Floats, second: Floats, uses_seeds: bool = True) -> Self:
        gaps = first - second
        wins, losses = float((gaps > 0).mean()), float((gaps < 0).mean())
        return cls(wins, losses, Evidence.of(gaps, wins + losses, uses_seeds))

    @property
    def value(self) -> float:
        return self.wins - self.losses

    def with_more(self, what: str, factor: float) -> Self:
        """As it would stand with that many times the `tasks`, or the `seeds`."""
        return self._replace(evidence=self.evidence._replace(**{what: getattr(self.evidence, what) * factor}))

    def sign(self, level: float) -> int:
        """1 or −1 if a two-sided sign test on the trials where they differ (McNemar's) finds a gap, and else 0."""
        from scipy.special import betainc

        fewer, more = sorted(share * self.evidence.trials for share in (self.wins, self.losses))
        return int(np.sign(self.value)) if more and 2 * betainc(more, fewer + 1, 0.5) < level else 0

    def bounds(self, level: float) -> tuple[float, float]:
        """From those of the wins and the losses, added in quadrature. Each is wrong at most `level` of the time."""
        (least_wins, most_wins), (least_losses, most_losses) = (
            _bounds(share, self.evidence.trials, level) for share in (self.wins, self.losses)
        )
        below = math.hypot(self.wins - least_wins, most_losses - self.losses)
        return self.value - below, self.value + math.hypot(most_wins - self.wins, self.losses - least_losses)
