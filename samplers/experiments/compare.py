"""Presets against one another on shared seeds: intervals, and a verdict that admits when it cannot tell."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from samplers.analysis import text_measures
from samplers.analysis.divergence import Divergence, divergences
from samplers.analysis.row_sequence import along_dump
from samplers.analysis.statistics import LEVEL, Estimate, critical, over_pairs
from samplers.analysis.survey import ROW_MEASURES, Survey
from samplers.analysis.text_measures import MEASURES
from samplers.data import Floats
from samplers.errors import LabError
from samplers.experiments.replies import Grid, Replies, start_replies
from samplers.experiments.spec import Monitor, OfPresets, Result, Status, label
from samplers.runners.reroll import Reroll
from samplers.sources.base import Source, live
from samplers.sources.dumps.dump import Dump
from samplers.words import counted, listed

MIN_SEEDS = 4
OF_TEXTS_ONLY = [name for name in MEASURES if name not in ROW_MEASURES]


class CompareSpec(OfPresets, frozen=True, kw_only=True):
    more_prompts: tuple[str, ...] = ()
    start: int | None = None
    seed: int = 1
    seeds: int = 8
    unlikely: float = 0.01  # A pick below this share of the top token's probability is very unlikely.


@dataclass(frozen=True)
class Comparison:
    seeds: int
    estimates: list[dict[str, Estimate]]  # For each preset.
    differences: list[dict[str, bool]]  # The measures that differ from the first preset's: True where higher.
    phrases: list[list[tuple[str, int]]] = field(default_factory=list)
    window: int = 0
    surprise_along: list[Floats] = field(default_factory=list)
    repetition_along: list[Floats] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CompareResult(Result[CompareSpec]):
    replies: Replies
    comparison: Comparison | None = None  # None until the run ends, and where its replies cannot be measured.
    divergences: Mapping[Reroll, Divergence | None] = field(default_factory=dict)


def _tested(values: Sequence[Mapping[str, Floats]]) -> tuple[list[dict[str, Estimate]], list[dict[str, bool]]]:
    """Identical presets are called different in at most 5% of runs, over all tests together."""
    names, seeds = list(values[0]), len(next(iter(values[0].values())))
    threshold = critical(LEVEL / (len(names) * max(len(values) - 1, 1)), seeds)
    estimates, differences = [], []
    for own in values:
        shares = {name: "%" in (MEASURES.get(name) or ROW_MEASURES[name]).style for name in names}
        estimates.append({name: Estimate.of(*over_pairs(own[name]), seeds, shares[name]) for name in names})
        gaps = {name: over_pairs(own[name] - values[0][name]) for name in names} if seeds >= MIN_SEEDS else {}
        differences.append(
            {name: gap > 0 for name, (gap, error) in gaps.items() if abs(gap) > threshold * error + 1e-6}
        )
    return estimates, differences


def compare_replies(grid: Grid, earlier_turns: Sequence[str], unlikely: float = 0.01) -> Comparison:
    """Every reply in `grid` is whole."""
    columns = [[[row[index] for row in rows] for rows in grid] for index in range(len(grid[0][0]))]
    values = []
    for column in columns:
        by_prompt = [
            text_measures.pair_values(rerolls, turns, unlikely)
            for rerolls, turns in zip(column, earlier_turns, strict=True)
        ]
        values.append({name: np.mean([found[name] for found in by_prompt], axis=0) for name in MEASURES})
    pooled = [[reroll for rerolls in column for reroll in rerolls] for column in columns]
    window = max(4, math.ceil(max(len(reroll.picks) for rerolls in pooled for reroll in rerolls) / 12))
    surprise, repetition = (
        [text_measures.along_the_reply(list(map(series, rerolls)), window) for rerolls in pooled]
        for series in (text_measures.surprises, text_measures.repeats)
    )
    phrases = [text_measures.recurring_phrases(rerolls, earlier_turns[0]) for rerolls in pooled]
    return Comparison(len(grid[0]), *_tested(values), phrases, window, surprise, repetition)


def _counted_rows(grid: Grid) -> tuple[list[int], list[int]]:
    """The prompts and the seeds that can be compared: the seeds that the furthest prompt finished, wherever all are."""
    done = [{at for at, row in enumerate(rows) if all(reroll.whole for reroll in row)} for rows in grid]
    seeds = max(done, key=len)
    return [number for number, own in enumerate(done) if own >= seeds], sorted(seeds)


def _of_replies(
    spec: CompareSpec, replies: Replies, status: Status, partings: Mapping[Reroll, Divergence | None]
) -> CompareResult:
    caveats, comparison, basis = replies.caveats(status), None, ""
    prompts, seeds = _counted_rows(replies.grid)
    grid = [[replies.grid[number][at] for at in seeds] for number in prompts]
    used = [reroll for rows in grid for row in rows for reroll in row]
    # Peeking at a growing run would call equal presets different too often.
    if status != "running" and len(seeds) > 1 and not any(reroll.finish == "context" for reroll in used):
        turns = [spec.prompts[n].raw or "\n".join(m.content for m in spec.prompts[n].messages) for n in prompts]
        comparison, basis = compare_replies(grid, turns, spec.unlikely), counted(len(seeds), "seed")
        if len(replies.grid) > 1:
            basis += f" of prompt{'s' * (len(prompts) > 1)} {listed([str(number + 1) for number in prompts])}"
        if left_out := sum(reroll.whole for reroll in replies.all) - len(used):
            caveats.append(
                f"The measures count {basis}. The other finished replies ({left_out}) are kept, but not counted."
            )
        if unknown := [name for name in MEASURES if any(math.isnan(own[name].value) for own in comparison.estimates)]:
            empty = sum(not reroll.picks for reroll in used)
            why = f"{empty} of the replies are empty" if empty else "the server gave no probability for some picks"
            caveats.append(f"Unknown, because {why}: {listed(unknown)}.")
    return CompareResult(
        spec=spec,
        replies=replies,
        comparison=comparison,
        divergences=partings,
        basis=basis,
        caveats=caveats,
        status=status,
    )


def _of_rows(dump: Dump, spec: CompareSpec, replies: Replies, progress: Monitor) -> CompareResult:
    """Each preset's odds on the recorded rows. Seeds matter only to a sampler with memory."""
    rows = along_dump(dump, spec.start or 0, len(replies.all[0].picks), unbroken=True)
    seeds = range(spec.seed, spec.seed + spec.seeds)
    presets = [preset for preset in spec.presets for _ in seeds]
    survey = Survey(rows, presets, spec.unlikely, [*seeds] * len(spec.presets)).complete(progress)
    by_preset = {name: column.reshape(-1, len(seeds)) for name, column in survey.values().items()}
    values = [
        {name: np.add.outer(table[index], table[index]) / 2 for name, table in by_preset.items()}
        for index in range(len(spec.presets))
    ]
    doubts = {at // len(seeds): doubt for at, doubt in survey.doubts.items()}
    caveats = [
        f"A dump cannot write, so the measures of texts ({listed(OF_TEXTS_ONLY)}) are unknown. Load a model, or "
        "connect to a server, for those.",
        *(doubt.about(f"The measures of {label(index, spec.presets[index])} are") for index, doubt in doubts.items()),
    ]
    comparison = Comparison(len(seeds), *_tested(values))
    return CompareResult(spec=spec, replies=replies, comparison=comparison, basis=rows.basis, caveats=caveats)


def run(source: Source, spec: CompareSpec, progress: Monitor) -> CompareResult:
    if len(spec.presets) < 2:
        raise LabError("Comparing needs two to six presets.")
    replies, write = start_replies(source, spec, spec.presets, range(spec.seed, spec.seed + spec.seeds), spec.start)
    if isinstance(source, Dump):
        return _of_rows(source, spec, replies, progress)
    found: dict[Reroll, Divergence | None] = {}
    progress.so_far = lambda status: _of_replies(spec, replies, status, found.copy())
    write(progress.between(0, 0.95))
    rows = [row for rows in replies.grid for row in rows if row[0].whole]
    pairs = [(first, other) for first, *others in rows for other in others if other.whole]
    finding = progress.between(0.95, 1, "Finding where the texts part")
    found.update(divergences(live(source, "Comparing needs"), pairs, finding))
    return _of_replies(spec, replies, "done", found)
