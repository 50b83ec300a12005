"""What each stage did to one row. Every chart and number is a view of this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samplers.data import Floats, Ints
from samplers.engines.chain import Link
from samplers.errors import LabError
from samplers.stages.candidates import Candidates
from samplers.stages.state import State

NOTHING_LEFT = "These settings leave no token to draw."
VANISHING = 700  # A token this many logits below the best can never be drawn.
SAME = 1e-5  # Distributions closer than this differ only by rounding.


class Outcome(NamedTuple):
    """One way the chain's coins can fall."""

    chance: float
    flow: list[Candidates]  # The row, then each stage's output.
    coins: tuple[bool, ...] = ()


def advance(outcomes: Sequence[Outcome], link: Link, state: State) -> list[Outcome]:
    """The outcomes after one more stage. A stage with a coin splits each in two."""
    following = []
    for chance, flow, coins in outcomes:
        if link.chance is None:
            following.append(Outcome(chance, [*flow, link.apply(flow[-1], state)], coins))
        elif len(flow[-1]) < 2:
            following.append(Outcome(chance, [*flow, flow[-1]], coins))
        else:
            if link.chance < 1:
                following.append(Outcome(chance * (1 - link.chance), [*flow, flow[-1]], (*coins, False)))
            following.append(Outcome(chance * link.chance, [*flow, link.apply(flow[-1], state)], (*coins, True)))
    return following


class Distribution(NamedTuple):
    """The tokens that can be drawn, and their probabilities."""

    ids: Ints
    p: Floats

    def of(self, tokens: Ints) -> Floats:
        at = Candidates(self.ids, self.p).locate(tokens.astype(np.int32))
        return np.where(at >= 0, self.p[at], 0.0)

    def likeliest(self, count: int | None = None) -> "Distribution":
        if count is None:
            order = np.argsort(-self.p, kind="stable")
        else:
            order = Candidates(self.ids, self.p.astype(np.float32)).ranking(count)
        return Distribution(self.ids[order], self.p[order])

    def distance(self, other: "Distribution") -> float:
        """Total variation: the share of draws that would have to change."""
        return max(0.0, float(1 - np.minimum(self.p, other.of(self.ids)).sum()))


def drawable(candidates: Candidates) -> Candidates:
    floor = candidates.best_logit - VANISHING
    return candidates if candidates.logits.min() >= floor else candidates.at_least(floor)


def mixture(outcomes: Sequence[Outcome]) -> Distribution:
    if not all(np.isfinite(outcome.flow[-1].best_logit) for outcome in outcomes):
        raise LabError(NOTHING_LEFT)
    finals = [drawable(outcome.flow[-1]) for outcome in outcomes]
    if len(finals) == 1:
        return Distribution(finals[0].ids, finals[0].probabilities())
    ids, places = np.unique(np.concatenate([final.ids for final in finals]), return_inverse=True)
    shares = [outcome.chance * final.probabilities() for outcome, final in zip(outcomes, finals, strict=True)]
    return Distribution(ids, np.bincount(places, np.concatenate(shares)))


@dataclass(frozen=True)
class Trace:
    stages: tuple[str, ...]
    outcomes: list[Outcome]

    @cached_property
    def distribution(self) -> Distribution:
        """The final distribution, averaged over any coin."""
        return mixture(self.outcomes)

    def cut_by(self, tokens: Ints) -> list[str | None]:
        """The stage that cut each token, or None for a token that can still be drawn."""
        causes: list[str | None] = [None] * len(tokens)
        lost = self.distribution.of(tokens) == 0
        for step, stage in enumerate(self.stages, 1):
            gone = lost.copy()
            for outcome in self.outcomes:
                after = outcome.flow[step]
                at = after.locate(tokens)
                gone &= (at < 0) | (after.logits[at] < after.best_logit - VANISHING)
            for index in np.flatnonzero(gone):
                causes[index] = stage
            lost &= ~gone
        return causes

    def left_after(self, step: int) -> Ints:
        """The tokens still in the running after that many stages, whichever way the coins fall."""
        ids = [drawable(outcome.flow[step]).ids for outcome in self.outcomes]
        return (
            ids[0]
            if all(outcome.flow[step] is self.outcomes[0].flow[step] for outcome in self.outcomes)
            else np.unique(np.concatenate(ids))
        )
