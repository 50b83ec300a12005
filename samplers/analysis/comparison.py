"""Presets' replies on shared prompts and seeds: each measure with its interval, and which ones differ."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import or_

import numpy as np

from samplers.analysis import text_measures
from samplers.analysis.grading import Grader
from samplers.analysis.odds import act_alike
from samplers.analysis.ranking import BETTER, MARGIN, Ranking, levels_of, rank
from samplers.analysis.rates import Gap, rate
from samplers.analysis.statistics import LEVEL, Estimate, critical, over_pairs
from samplers.analysis.survey import ROW_MEASURES
from samplers.analysis.text_measures import MEASURES, Habit, PhraseList
from samplers.data import Floats
from samplers.engines.effect import ignores_seed
from samplers.runners.reroll import Grid, Reroll

MIN_SEEDS = 4  # For a test of a measure that is not a rate.
QUALITY = BETTER | {"derailed": -1}


class Outcomes:
    """What is true of each reply, as 0 or 1, by preset, prompt and seed. Every reply in `grid` is whole."""

    def __init__(self, grid: Grid, graders: Sequence[Grader]) -> None:
        self._grid, self._graders = grid, graders
        self.presets = [reroll.request.preset for reroll in grid[0][0]]
        self._fixed = [ignores_seed(preset) for preset in self.presets]
        self.tables: dict[str, Floats] = {}
        self.add("looped", lambda grader, reroll: grader.grade(reroll).looped)
        # Where a task has checks, those judge an empty answer.
        self.add("empty", lambda grader, reroll: grader.grade(reroll).is_empty)
        if all(grader.has_checks for grader in graders) or not self.tables["empty"].any():
            del self.tables["empty"]
        if checked := [at for at, grader in enumerate(graders) if grader.has_checks]:
            self.add("passed", lambda grader, reroll: bool(grader.passed(reroll)))
            self.tables["passed"] = self.tables["passed"][:, checked]

    def add(self, name: str, holds: Callable[[Grader, Reroll], float]) -> None:
        pairs = zip(self._graders, self._grid, strict=True)
        table = [[[holds(grader, reroll) for reroll in row] for row in rows] for grader, rows in pairs]
        self.tables[name] = np.array(table, float).transpose(2, 0, 1)

    def uses_seeds(self, *indices: int) -> bool:
        return not all(self._fixed[at] for at in indices)

    def of(self, name: str, *indices: int) -> Floats:
        """Further seeds are no evidence where no preset uses them."""
        return self.tables[name][list(indices), :, : None if self.uses_seeds(*indices) else 1]

    def gap(self, name: str, first: int, second: int) -> Gap:
        ours, theirs = self.of(name, first, second)
        return Gap.between(ours, theirs, self.uses_seeds(first, second))

    def ranking(self, level: float = LEVEL) -> Ranking:
        vocabulary = self._grid[0][0][0].vocabulary
        rates = {name: self.tables[name].mean(axis=(1, 2)).tolist() for name in BETTER if name in self.tables}
        return rank(rates, self.gap, level, lambda a, b: act_alike(self.presets[a], self.presets[b], vocabulary))


@dataclass(frozen=True)
class Comparison:
    seeds: int
    estimates: list[dict[str, Estimate]]  # For each preset.
    differences: list[dict[str, bool]]  # The measures that differ from the first preset's: True where higher.
    ranking: Ranking | None = None
    outcomes: Outcomes | None = None
    openings: list[Habit | None] = field(default_factory=list)
    phrases: list[list[Habit]] = field(default_factory=list)
    tired: list[list[Habit]] = field(default_factory=list)
    window: int = 0
    surprise_along: list[Floats] = field(default_factory=list)
    repetition_along: list[Floats] = field(default_factory=list)

    def value(self, index: int, name: str) -> float:
        return self.estimates[index].get(name, Estimate()).value

    def knows_derailments(self, *indices: int) -> bool:
        return not any(math.isnan(self.value(at, "derailed")) for at in indices)

    def _signs(self, index: int, against: int) -> dict[str, int]:
        """1 where one preset is shown to be higher than another, and −1 where lower. One of the two is the first."""
        other, sign = (index, 1) if against == 0 else (against, -1)
        return {name: sign if is_higher else -sign for name, is_higher in self.differences[other].items()}

    def drawback(self, index: int, against: int = 0) -> str:
        """A measure of quality on which one preset is worse than another, by a test or by more than the margin."""
        shown = self._signs(index, against)
        for name, better in QUALITY.items():
            is_worse = shown.get(name) == -better
            if is_worse or (self.value(index, name) - self.value(against, name)) * better < -MARGIN:
                return name
        return ""

    def gain(self, index: int, against: int = 0) -> str:
        """The measure on which it is shown to be better, if it has no drawback."""
        return "" if self.drawback(index, against) else self.strength(index, against)

    def strength(self, index: int, against: int = 0) -> str:
        """A measure on which it is shown to be better."""
        # Right answers are meant to be alike. And gibberish is never samey, so derailments must be known.
        wants_variety = "passed" not in self.estimates[0] and self.knows_derailments(index, against)
        wanted = QUALITY | ({"sameness": -1, "tired": -1} if wants_variety else {})
        shown = self._signs(index, against)
        gains = (name for name, better in wanted.items() if shown.get(name) == better)
        return next(gains, "")


def over_seeds(
    values: Sequence[Mapping[str, Floats]], level: float = LEVEL
) -> tuple[list[dict[str, Estimate]], list[dict[str, bool]]]:
    """Identical presets are called different in at most `level` of runs, over all these tests together."""
    names, seeds = list(values[0]), len(next(iter(values[0].values())))
    weights = {name: len(names) - 1 if name == "sameness" else 1 for name in names}  # Advice on prose rests on it.
    tests = sum(weights.values()) * max(len(values) - 1, 1)
    thresholds = {name: critical(level * weight / tests, seeds) for name, weight in weights.items()}
    estimates, differences = [], []
    for own in values:
        shares = {name: "%" in (MEASURES.get(name) or ROW_MEASURES[name]).style for name in names}
        estimates.append({name: Estimate.of(*over_pairs(own[name]), seeds, shares[name]) for name in names})
        gaps = {name: over_pairs(own[name] - values[0][name]) for name in names} if seeds >= MIN_SEEDS else {}
        differences.append(
            {name: gap > 0 for name, (gap, error) in gaps.items() if abs(gap) > thresholds[name] * error + 1e-6}
        )
    return estimates, differences


def _rates(outcomes: Outcomes, level: float) -> tuple[list[dict[str, Estimate]], list[dict[str, bool]]]:
    presets = range(len(outcomes.presets))
    names = [name for name in text_measures.RATES if name in outcomes.tables]
    estimates = [{name: rate(outcomes.of(name, at)[0], outcomes.uses_seeds(at)) for name in names} for at in presets]
    # Those that rank the presets are tested as the ranking tests them, so that the two agree.
    levels = {name: level / len(names) / max(len(presets) - 1, 1) for name in names}
    levels |= levels_of(names, len(presets), level)
    known = [name for name in names if not np.isnan(outcomes.tables[name]).any()]
    signs = [{name: outcomes.gap(name, at, 0).sign(levels[name]) for name in known} for at in presets]
    return estimates, [{name: sign > 0 for name, sign in own.items() if sign} for own in signs]


def _derailed(grader: Grader, reroll: Reroll) -> float:
    is_known = reroll.has_odds or not reroll.picks
    return (grader.grade(reroll).is_broken or text_measures.wanders_off(reroll)) if is_known else math.nan


def compare_replies(
    grid: Grid,
    earlier_turns: Sequence[str],
    unlikely: float = 0.01,
    graders: Sequence[Grader] = (),
    tired: Sequence[str] = (),
    level: float = LEVEL,
) -> Comparison:
    """Every reply in `grid` is whole. `level` is lower for a run that could have stopped at another point."""
    graders, tired_in = graders or [Grader() for _ in grid], cache(PhraseList(tired).found_in)
    outcomes = Outcomes(grid, graders)
    outcomes.add("cut_off", lambda _, reroll: reroll.was_cut)
    outcomes.add("derailed", _derailed)
    if tired:
        outcomes.add("tired", lambda _, reroll: bool(tired_in(reroll.text)))
    columns = [[[row[index] for row in rows] for rows in grid] for index in range(len(grid[0][0]))]
    values = []
    for column in columns:
        totals: Counter[str] = Counter()
        for rerolls, turns in zip(column, earlier_turns, strict=True):
            totals.update(text_measures.pair_values(rerolls, turns, unlikely))
        values.append({name: np.divide(totals[name], len(column)) for name in MEASURES})
    pooled = [[reroll for rerolls in column for reroll in rerolls] for column in columns]
    texts = [[reroll.text for reroll in rerolls] for rerolls in pooled]
    window = max(4, math.ceil(max(len(reroll.picks) for rerolls in pooled for reroll in rerolls) / 12))
    surprise, repetition = (
        [text_measures.along_the_reply(list(map(series, rerolls)), window) for rerolls in pooled]
        for series in (text_measures.surprises, text_measures.repeats)
    )
    rates, spread = _rates(outcomes, level), over_seeds(values, level)
    uses = [Counter(phrase for text in own for phrase in tired_in(text)) for own in texts]
    return Comparison(
        len(grid[0]),
        list(map(or_, rates[0], spread[0])),
        list(map(or_, rates[1], spread[1])),
        outcomes.ranking(level) if len(columns) > 1 else None,
        outcomes,
        [text_measures.common_opening(own) for own in texts],
        [text_measures.stock_phrases(own, earlier_turns) for own in texts],
        [[Habit(phrase, count, len(texts[0])) for phrase, count in own.most_common(4)] for own in uses],
        window,
        surprise,
        repetition,
    )
