"""Which preset to use: by checks passed first, and then by loops. A preset cannot win on loops by writing nothing."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import NamedTuple

from samplers.analysis.rates import Gap
from samplers.data import Floats

MARGIN = 0.05  # Rates closer than this tie.
LOOKS = (4, 8, 16, 32)  # The numbers of seeds at which a run may stop. They share the level equally.
BETTER = {"passed": 1, "empty": -1, "looped": -1}  # In the order in which they decide.
Gaps = Mapping[str, Gap]


class Ranking(NamedTuple):
    leader: int
    beaten: dict[int, str]  # The presets that the leader beats, each with the measure that decided it.
    level_with: list[int]  # The others.
    ties: bool  # Whether those are all shown to lie within the margin of the leader.
    is_final: bool  # Whether more trials are unlikely to change the answer.
    # If there is no answer, how many times as many of either should give one. Infinite if that alone would not.
    more_seeds: float
    more_tasks: float

    @property
    def best(self) -> int | None:
        return None if self.level_with else self.leader


def levels_of(measured: Collection[str], presets: int, level: float) -> dict[str, float]:
    """For each measure that decides, and one pair of presets. Checks get most of the level, since they come first."""
    weights = {name: 4 if name == "passed" else 1 for name in BETTER if name in measured}
    return {
        name: level * weight / sum(weights.values()) / math.comb(max(presets, 2), 2) for name, weight in weights.items()
    }


def rank(
    rates: Mapping[str, list[float]],
    gap: Callable[[str, int, int], Gap],
    level: float,
    same: Callable[[int, int], bool],
) -> Ranking:
    """A false winner, or a false claim that a preset is worse, has a chance of at most `level`."""
    presets = range(len(rates["looped"]))
    measures = list(levels := levels_of(rates, len(presets), level))

    @cache
    def gaps(first: int, second: int) -> Gaps:
        return {name: gap(name, first, second) for name in measures}

    def reason(own: Gaps) -> str:
        for name in measures:
            sign = own[name].sign(levels[name]) * BETTER[name]
            if sign or own[name].value * BETTER[name] < -MARGIN:
                return name if sign > 0 else ""
        return ""

    def ties(own: Gaps) -> bool:
        return all(max(map(abs, one.bounds(level))) <= MARGIN for one in own.values())

    def is_final(own: Gaps) -> bool:
        """A lead on loops waits until the checks are known not to outweigh it."""
        earlier = measures[: measures.index(reason(own))]
        return all(min(bound * BETTER[name] for bound in own[name].bounds(level)) >= -MARGIN for name in earlier)

    def more(what: str, first: int, second: int) -> float:
        for factor in (1.2**step for step in range(1, 40)):
            grown = {name: one.with_more(what, factor) for name, one in gaps(first, second).items()}
            if ties(grown) or any(one.sign(levels[name]) for name, one in grown.items()):
                return factor
        return math.inf

    in_order = sorted(presets, key=lambda at: [-BETTER[name] * rates[name][at] for name in measures])
    unbeaten = (at for at in in_order if not any(reason(gaps(other, at)) for other in presets if other != at))
    leader = next(unbeaten, in_order[0])
    others = [at for at in presets if at != leader]
    beaten = {at: why for at in others if not same(leader, at) and (why := reason(gaps(leader, at)))}
    level_with = [at for at in others if at not in beaten]
    open_ = [at for at in level_with if not same(leader, at) and not ties(gaps(leader, at))]
    return Ranking(
        leader,
        beaten,
        level_with,
        ties=bool(level_with) and not open_,
        is_final=not open_ and all(is_final(gaps(leader, at)) for at in beaten),
        more_seeds=max((more("seeds", leader, at) for at in open_), default=1),
        more_tasks=max((more("tasks", leader, at) for at in open_), default=1),
    )


def tasks_won(first: Floats, second: Floats) -> tuple[int, int]:
    """On how many tasks the first had the outcome more often, and on how many less."""
    gaps = (first - second).sum(axis=1)
    return int((gaps > 0).sum()), int((gaps < 0).sum())
