"""Presets against one another on shared seeds: intervals, and a verdict that admits when it cannot tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samplers.data import Floats
from samplers.experiments import measures
from samplers.experiments.measures import MEASURES
from samplers.experiments.setup import LETTERS, Setup
from samplers.runners import Run, tasks_for
from samplers.runners.reroll import Reroll
from samplers.sources.base import Source
from samplers.sources.dumps.dump import STRETCH
from samplers.sources.prompt import Prompt

LEVEL = 0.05
MIN_SEEDS = 4
Grid = Sequence[Sequence[Sequence[Reroll]]]  # By prompt, seed and preset.


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    seeds: int
    estimates: list[dict[str, Estimate]]  # For each preset.
    differences: list[dict[str, bool]]  # The measures that differ from the first preset's: True where higher.
    verdict: str
    phrases: list[list[tuple[str, int]]]
    window: int
    surprise_along: list[Floats]
    repetition_along: list[Floats]


def start(source: Source, setup: Setup, count: int = 0) -> tuple[Run, Grid]:
    seeds, width = range(setup.seed, setup.seed + (count or setup.seeds)), len(setup.presets)
    opening = setup.position_in(source)
    prompts = setup.prompts
    if not source.writes:  # Draws follow the whole recorded stretch.
        prompts = [Prompt(max_tokens=STRETCH)]
    run = Run(
        source,
        [
            task
            for prompt in prompts
            for task in tasks_for(source.encode(prompt, opening), prompt, setup.presets, seeds)
        ],
    )
    rows = [run.rerolls[at : at + width] for at in range(0, len(run.rerolls), width)]
    return run, [rows[at : at + len(seeds)] for at in range(0, len(rows), len(seeds))]


def finished(grid: Grid) -> Grid:
    """The rows that every preset has finished, on the prompts that got as far as the first."""
    done = [[row for row in rows if all(reroll.finish for reroll in row)] for rows in grid]
    return [rows for rows in done if rows and len(rows) == len(done[0])]


def _jackknife(pairs: Floats) -> tuple[float, float]:
    """The mean over pairs of seeds, and its standard error from leaving out each seed in turn."""
    count = len(pairs)
    sums = pairs.sum(axis=1) - pairs.diagonal()
    if count < 3:
        return float(pairs[0, -1]), math.inf
    without = (sums.sum() - 2 * sums) / ((count - 1) * (count - 2))
    return float(sums.sum() / (count * (count - 1))), math.sqrt((count - 1) * without.var())


def _critical(level: float, count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(count - 1, 1), 1 - level / 2))


def _estimate(name: str, pairs: Floats) -> Estimate:
    value, error = _jackknife(pairs)
    margin, ceiling = _critical(LEVEL, len(pairs)) * error, 1.0 if "%" in MEASURES[name].style else math.inf
    return Estimate(value, max(value - margin, 0.0), min(value + margin, ceiling))


def _listing(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def _verdict(differences: list[dict[str, bool]], seeds: int) -> str:
    if seeds < MIN_SEEDS:
        return f"It takes at least {MIN_SEEDS} seeds to tell presets apart; this run finished {seeds}."
    if not any(differences):
        return f"These rerolls cannot tell the presets apart: on {seeds} seeds, no measure differs by more than chance."
    clauses, alike = [], []
    for letter, found in zip(LETTERS[1:], differences[1:], strict=False):
        if ways := [MEASURES[name].more if higher else MEASURES[name].less for name, higher in found.items()]:
            clauses.append(f"{letter} {_listing(ways)}")
        else:
            alike.append(letter)
    clauses += [f"{_listing(alike)} cannot be told apart from it"] if alike else []
    return f"Compared with A, {'; '.join(clauses)}."


def compare(grid: Grid, earlier_turns: Sequence[str], unlikely: float = 0.01) -> Comparison:
    """`grid` is finished. Identical presets are called different in at most 5% of runs, over all tests together."""
    seeds, count = len(grid[0]), len(grid[0][0])
    columns = [[[row[index] for row in rows] for rows in grid] for index in range(count)]
    values = []
    for column in columns:
        by_prompt = [
            measures.pair_values(rerolls, turns, unlikely)
            for rerolls, turns in zip(column, earlier_turns, strict=False)
        ]
        values.append({name: np.mean([found[name] for found in by_prompt], axis=0) for name in MEASURES})
    critical = _critical(LEVEL / (len(MEASURES) * max(count - 1, 1)), seeds)
    differences = []
    for own in values:
        gaps = {name: _jackknife(own[name] - values[0][name]) for name in MEASURES} if seeds >= MIN_SEEDS else {}
        differences.append({name: gap > 0 for name, (gap, error) in gaps.items() if abs(gap) > critical * error + 1e-9})
    pooled = [[reroll for rerolls in column for reroll in rerolls] for column in columns]
    window = max(4, math.ceil(max(len(reroll.picks) for rerolls in pooled for reroll in rerolls) / 12))
    return Comparison(
        seeds,
        [{name: _estimate(name, own[name]) for name in MEASURES} for own in values],
        differences,
        _verdict(differences, seeds),
        [measures.recurring_phrases(rerolls, earlier_turns[0]) for rerolls in pooled],
        window,
        [measures.along_the_reply([measures.surprises(reroll) for reroll in rerolls], window) for rerolls in pooled],
        [measures.along_the_reply([measures.repeats(reroll) for reroll in rerolls], window) for rerolls in pooled],
    )


def earlier_turns(setup: Setup) -> list[str]:
    return [prompt.raw or "\n".join(message.content for message in prompt.messages) for prompt in setup.prompts]
