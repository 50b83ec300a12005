"""Presets against one another on shared seeds: how their odds differ, and what their replies come to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from samplers.analysis.comparison import Comparison, compare_replies, over_seeds
from samplers.analysis.divergence import Divergence, divergences
from samplers.analysis.grading import Grader
from samplers.analysis.judging import Judgement, judge, open_judge
from samplers.analysis.odds import Odds, compare_odds, odds_on_rows
from samplers.analysis.row_sequence import along_dump
from samplers.analysis.survey import ROW_MEASURES, Survey
from samplers.analysis.text_measures import MEASURES, RATES
from samplers.errors import LabError
from samplers.experiments.replies import Replies, start_replies
from samplers.experiments.spec import Monitor, OfPresets, Result, Status, label
from samplers.experiments.trials import text_of
from samplers.runners.reroll import Grid, Reroll
from samplers.sources.base import Progress, Source, live
from samplers.sources.dumps.dump import Dump
from samplers.sources.prompt import Prompt
from samplers.sources.servers.server import Server
from samplers.words import counted, listed

OF_TEXTS_ONLY = [name for name in (*RATES, *MEASURES) if name not in (*ROW_MEASURES, "passed", "tired")]


class OfComparison(OfPresets, frozen=True, kw_only=True):
    seed: int = 1
    unlikely: float = 0.01  # A pick below this share of the top token's probability is very unlikely.
    tired: tuple[str, ...] = ()  # Phrases that the person is tired of.
    judge: str = ""  # The address of a server whose model says which replies are better.
    judge_model: str = ""

    def judge_server(self) -> Server | None:
        if len(self.presets) < 2:
            raise LabError("Comparing needs at least two presets.")
        return open_judge(self.judge, self.judge_model) if self.judge else None


class CompareSpec(OfComparison, frozen=True, kw_only=True):
    more_prompts: tuple[str, ...] = ()
    start: int | None = None
    seeds: int = 8


@dataclass(frozen=True, kw_only=True)
class CompareResult(Result[OfComparison]):
    replies: Replies
    graders: Sequence[Grader] = ()  # For each prompt.
    comparison: Comparison | None = None  # None until the run ends, and where its replies cannot be measured.
    odds: Odds | None = None
    judge_name: str = ""
    judgements: Sequence[Judgement] = ()
    divergences: Mapping[Reroll, Divergence | None] = field(default_factory=dict)

    @property
    def best(self) -> int | None:
        return self.comparison.ranking.best if self.comparison and self.comparison.ranking else None


R = TypeVar("R", bound=CompareResult)


def unknown_measures(comparison: Comparison, replies: Sequence[Reroll]) -> list[str]:
    unknown = [
        name for name in comparison.estimates[0] if any(math.isnan(own[name].value) for own in comparison.estimates)
    ]
    empty = sum(not reroll.picks for reroll in replies)
    causes = {
        "a run of one seed has no pairs of replies": comparison.seeds < 2,
        f"{empty} of the replies are empty": empty,
        "the server gave no probability for some picks": any(
            math.isnan(p.p_original) for r in replies for p in r.picks
        ),
    }
    return (
        [f"Unknown, because {listed([why for why, holds in causes.items() if holds])}: {listed(unknown)}."]
        if unknown
        else []
    )


def with_judgements(result: R, server: Server | None, grid: Grid, prompts: Sequence[Prompt], progress: Progress) -> R:
    """A judge that fails costs only its own opinion."""
    if server is None:
        return result
    try:
        with server:
            return replace(
                result, judge_name=server.name, judgements=judge(server, grid, list(map(text_of, prompts)), progress)
            )
    except LabError as error:
        return replace(result, caveats=[*result.caveats, f"The judge gave no opinion. {error}"])


def with_odds(result: R, odds: Odds) -> R:
    return replace(result, odds=odds, caveats=[*result.caveats, *filter(None, [odds.why_unknown])])


def _counted_rows(grid: Grid) -> tuple[list[int], list[int]]:
    """The prompts and the seeds that can be compared: the seeds that the furthest prompt finished, wherever all are."""
    done = [{at for at, row in enumerate(rows) if all(reroll.whole for reroll in row)} for rows in grid]
    seeds = max(done, key=len)
    return [number for number, own in enumerate(done) if own >= seeds], sorted(seeds)


def _of_replies(spec: CompareSpec, replies: Replies, graders: Sequence[Grader], status: Status) -> CompareResult:
    caveats, comparison, basis = replies.caveats(status), None, ""
    prompts, seeds = _counted_rows(replies.grid)
    grid = [[replies.grid[number][at] for at in seeds] for number in prompts]
    used = [reroll for rows in grid for row in rows for reroll in row]
    # Peeking at a growing run would call equal presets different too often.
    if status != "running" and len(seeds) > 1 and not any(reroll.finish == "context" for reroll in used):
        turns, own_graders = [text_of(spec.prompts[n]) for n in prompts], [graders[n] for n in prompts]
        comparison, basis = (
            compare_replies(grid, turns, spec.unlikely, own_graders, spec.tired),
            counted(len(seeds), "seed"),
        )
        if len(replies.grid) > 1:
            basis += f" of prompt{'s' * (len(prompts) > 1)} {listed([str(number + 1) for number in prompts])}"
        if left_out := sum(reroll.whole for reroll in replies.all) - len(used):
            caveats.append(
                f"The measures count {basis}. The other finished replies ({left_out}) are kept, but not counted."
            )
        caveats += unknown_measures(comparison, used)
    return CompareResult(
        spec=spec, replies=replies, graders=graders, comparison=comparison, basis=basis, caveats=caveats, status=status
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
    return CompareResult(
        spec=spec,
        replies=replies,
        comparison=Comparison(len(seeds), *over_seeds(values)),
        odds=odds_on_rows(rows, spec.presets, spec.seed, progress),
        basis=rows.basis,
        caveats=caveats,
    )


def run(source: Source, spec: CompareSpec, progress: Monitor) -> CompareResult:
    judge_server = spec.judge_server()
    replies, write = start_replies(source, spec, spec.presets, range(spec.seed, spec.seed + spec.seeds), spec.start)
    if isinstance(source, Dump):
        return _of_rows(source, spec, replies, progress)
    model, graders = live(source, "Comparing needs"), [Grader() for _ in replies.grid]
    found: dict[Reroll, Divergence | None] = {}
    progress.so_far = lambda status: replace(_of_replies(spec, replies, graders, status), divergences=found.copy())
    write(progress.between(0, 0.9))
    rows = [row for rows in replies.grid for row in rows if row[0].whole]
    odds = compare_odds(model, [row[0] for row in rows], spec.presets, progress.between(0.9, 0.95))
    pairs = [(first, other) for first, *others in rows for other in others if other.whole and first.has_odds]
    found.update(divergences(model, pairs, progress.between(0.95, 1, "Finding where the texts part")))
    result = with_odds(replace(_of_replies(spec, replies, graders, "done"), divergences=found), odds)
    whole = [[row for row in rows if all(reroll.whole for reroll in row)] for rows in replies.grid]
    return with_judgements(result, judge_server if all(whole) else None, whole, spec.prompts, progress)
