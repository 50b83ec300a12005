"""Which preset to use: by checks passed first, and then by loops."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from samplers.analysis.rates import Gap
from samplers.data import Floats

MARGIN = 0.05  # Rates closer than this tie.
LOOKS = (4, 8, 16, 32)  # The numbers of seeds at which a run may stop. They share the level equally.
BETTER = {"passed": 1, "looped": -1}  # In the order in which they decide.
Gaps = Mapping[str, Gap]


class Ranking(NamedTuple):
    leader: int
    beaten: dict[int, str]  # The presets that the leader beats, each with the measure that decided it.
    level_with: list[int]  # The others.
    ties: bool  # Whether those are all shown to lie within the margin of the leader.
    is_final: bool  # Whether more trials are unlikely to change the answer.
    more: float  # If there is no answer, how many times as many trials should give one.

    @property
    def best(self) -> int | None:
        return None if self.level_with else self.leader


def level_of(measure: str, measures: int, presets: int, level: float) -> float:
    """For one pair of presets. Checks get most of the level, since they decide first."""
    share = 1 if measures == 1 else 0.8 if measure == "passed" else 0.2
    return level * share / (presets * (presets - 1) / 2)


def rank(
    rates: Mapping[str, list[float]],
    gap: Callable[[str, int, int], Gap],
    level: float,
    same: Callable[[int, int], bool],
) -> Ranking:
    """A false winner, or a false claim that a preset is worse, has a chance of at most `level`."""
    measures = [name for name in BETTER if name in rates]
    presets = range(len(rates["looped"]))
    levels = {name: level_of(name, len(measures), len(presets), level) for name in measures}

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
        return reason(own) == measures[0] or own["passed"].bounds(level)[0] >= -MARGIN

    def more(first: int, second: int) -> float:
        for factor in (1.2**step for step in range(1, 60)):
            grown = {name: one._replace(trials=one.trials * factor) for name, one in gaps(first, second).items()}
            if ties(grown) or any(one.sign(levels[name]) for name, one in grown.items()):
                break
        return factor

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
        more=max((more(leader, at) for at in open_), default=1),
    )


def tasks_won(first: Floats, second: Floats) -> tuple[int, int]:
    """On how many tasks the first had the outcome more often, and on how many less."""
    gaps = (first - second).sum(axis=1)
    return int((gaps > 0).sum()), int((gaps < 0).sum())
