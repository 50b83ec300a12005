"""The tuner: finds settings that meet a goal, and checks them on real replies that the search has not seen."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from samplers.analysis.row_sequence import MOST_LONG_LISTS, RowSequence, along_replies, needs_long_lists, spread
from samplers.analysis.search import Goal, Search, Trial, bounds_of
from samplers.analysis.statistics import Estimate, over_positions
from samplers.analysis.survey import Survey, along_own_reply
from samplers.analysis.variation import check_variable, varied
from samplers.engines import engine_of
from samplers.engines.exactness import Doubt
from samplers.errors import LabError
from samplers.experiments.spec import AlongRows, Monitor, Result, Status
from samplers.preset import Preset
from samplers.runners import generate
from samplers.runners.reroll import Reroll
from samplers.sources import open_source
from samplers.sources.base import LiveSource, Progress, Source
from samplers.words import counted

ROUNDS = 3
WITHIN = 0.1  # A value is reached when its whole interval lies within this share of it.
CLOSE_ENOUGH = 0.02  # For two presets, in the share of draws that would change.
# What makes a preset feel the same on another model, with the error that is allowed in each.
CHARACTER = {"entropy": 0.05, "top_wins": 0.02, "unlikely": 0.002}
FITTING_REPLIES, FITTING_POSITIONS = 8, 384
TOKENS_A_CHECK, FEWEST_REPLIES, MOST_REPLIES = 4096, 16, 128
MOST_LONG_LISTS_A_CHECK = 2 * MOST_LONG_LISTS


class GoalSpec(AlongRows, frozen=True, kw_only=True):
    keys: tuple[str, ...] = ("temperature",)
    goals: tuple[Goal, ...] = (Goal("entropy", "=", 1.5),)
    like: Preset | None = None  # Instead of goals: draw as nearly as possible as this preset does.
    carry_from: str | None = None  # Instead of goals: behave here as the preset does on that source.
    confirm: bool = True
    unlikely: float = 0.01


class Check(NamedTuple):
    """One candidate, measured along its own replies."""

    preset: Preset
    seeds: range
    predicted: dict[str, float]
    observed: dict[str, Estimate]
    missed: list[Goal]


@dataclass(frozen=True, kw_only=True)
class GoalResult(Result[GoalSpec]):
    goals: Sequence[Goal]
    best: Trial | None  # On the rows of the last search. None if they settle no setting at all.
    tried: int
    checks: Sequence[Check]
    writes: bool  # Whether the source could write replies to check.
    has_unknowns: bool

    @property
    def checked(self) -> Check | None:
        """The check that came nearest to the goals."""
        return min(self.checks[::-1], key=lambda check: shortfall(check.missed, check.observed), default=None)

    @property
    def preset(self) -> Preset | None:
        return self.checked.preset if self.checked else self.best.preset if self.best else None

    @property
    def reached(self) -> bool | None:
        """None where that cannot be known."""
        if self.checked:
            return not self.checked.missed if self.status == "done" else None
        if self.status != "done" or self.writes or self.best is None:
            return None
        return self.best.meets_goals or (None if self.has_unknowns else False)


def allowed(goal: Goal) -> tuple[float, float]:
    """Where a measure's whole interval must lie."""
    slack = max(abs(goal.value) * WITHIN, goal.tolerance, 1e-6)
    ranges = {"=": (goal.value - slack, goal.value + slack), "<": (-math.inf, goal.value), ">": (goal.value, math.inf)}
    return ranges.get(goal.relation, (-math.inf, math.inf))


def shortfall(goals: Sequence[Goal], observed: dict[str, Estimate]) -> float:
    """How far the intervals reach outside what the goals allow, as a share of each goal."""
    return sum(
        max(allowed(goal)[0] - observed[goal.measure].low, observed[goal.measure].high - allowed(goal)[1], 0)
        / max(abs(goal.value), 1e-6)
        for goal in goals
    )


def _with_margin(goal: Goal, last: Check | None, rounds_done: int) -> Goal:
    """A limit is aimed at from its safe side, further with each miss, so that its whole interval can hold."""
    if goal.relation not in ("<", ">"):
        return goal
    room = min(goal.value, 1 - goal.value) if goal.is_share else abs(goal.value)
    spread_seen = last.observed[goal.measure].high - last.observed[goal.measure].value if last else 0.0
    margin = min(max(0.15 * (rounds_done + 1) * room, 1.5 * spread_seen), 0.8 * room)
    return replace(goal, value=goal.value + (margin if goal.relation == ">" else -margin))


def _character(spec: GoalSpec, progress: Progress) -> list[Goal]:
    with open_source(spec.carry_from or "", progress) as source:
        there = spec.but(first_row=0, positions=100_000).fitted_to(source)
        rows = there.rows(source, progress, replies=FEWEST_REPLIES)
        survey = Survey(rows, [spec.preset], spec.unlikely).complete(progress)
    if survey.doubts:
        raise LabError(survey.doubts[0].about(f"What the preset does on {source.name} is"))
    return [Goal(name, "=", float(survey.values()[name][0]), step) for name, step in CHARACTER.items()]


class _Tuning:
    def __init__(self, source: Source, spec: GoalSpec, goals: Sequence[Goal]) -> None:
        self.source, self.spec, self.goals = source, spec, goals
        self.search: Search | None = None
        self.checks: list[Check] = []
        self.doubt: Doubt | None = None
        self.cut_by_context = 0

    def result(self, status: Status) -> GoalResult:
        search, checks = self.search, self.checks.copy()
        best, unknown = (search.best(), search.unknown.copy()) if search else (None, {})
        caveats = [self.doubt.about("What real replies come to is")] if self.doubt else []
        if search and unknown:
            tried = len(search.trials) + len(unknown)
            caveats.append(next(iter(unknown.values())).about(f"{len(unknown)} of the {tried} settings tried are"))
        if self.cut_by_context:
            caveats.append(
                f"The context ran out in {counted(self.cut_by_context, 'reply', 'replies')}, which are measured up to "
                "there."
            )
        return GoalResult(
            spec=self.spec,
            goals=self.goals,
            best=best,
            tried=len(search.trials) if search else 0,
            checks=checks,
            writes=isinstance(self.source, LiveSource),
            has_unknowns=bool(unknown),
            basis="new replies, which no search had seen" if checks else search.rows.basis if search else "",
            caveats=caveats,
            status=status,
        )

    def fit(self, rows: RowSequence, goals: Sequence[Goal], progress: Progress) -> Trial | None:
        spec = self.spec
        search = Search(rows, spec.preset, spec.keys, goals, spec.like, spec.unlikely)
        if self.checks:  # These rows are a sample of the last replies, all of whose positions were measured.
            last = self.checks[-1]
            on_sample = search.measure([last.preset], progress)
            search.offsets = {name: np.nan_to_num(last.observed[name].value - on_sample[name][0]) for name in on_sample}
        self.search = search
        return search.run(progress).best()

    def check(self, model: LiveSource, trial: Trial, seeds: range, progress: Progress) -> list[Reroll]:
        """A batch at a time, so that each reply's rows are still in memory when it is measured."""
        spec, rerolls, means = self.spec, list[Reroll](), []
        is_slow = needs_long_lists(model, model.encode(spec.prompt), [trial.preset, *filter(None, [spec.like])])
        for at in range(0, len(seeds), model.width):

            def report(*_: object, share: float = at / len(seeds)) -> None:
                progress(share, "")

            run = generate(model, spec.prompt, [trial.preset], seeds[at : at + model.width], keeps_rows=True)
            for reroll in run.complete(report):
                if reroll.whole and (length := len(reroll.picks)):
                    report()
                    count = min(max(MOST_LONG_LISTS_A_CHECK // len(seeds), 1), length) if is_slow else length
                    # Each reply's sample starts at a place of its own, so that together they favour none.
                    offset = random.Random(reroll.request.seed).randrange(length)
                    measured = {(offset + index) % length for index in spread(length + 1, count + 1)[:-1]}
                    own, self.doubt = along_own_reply(model, reroll, measured, spec.unlikely, spec.like)
                    if self.doubt:
                        return []
                    rerolls.append(reroll)
                    means.append(own)
        if len(rerolls) < 3:
            raise LabError("Too few replies came back with any text, so the settings cannot be checked.")
        lengths = np.array([len(reroll.picks) for reroll in rerolls])
        observed = {
            name: Estimate.of(
                *over_positions(np.array([own[name] for own in means]), lengths), len(means), Goal(name, "max").is_share
            )
            for name in means[0]
        }
        missed = [goal for goal in self.goals if shortfall([goal], observed)]
        self.cut_by_context = sum(reroll.finish == "context" for reroll in rerolls)
        self.checks.append(Check(trial.preset, seeds, trial.values, observed, missed))
        return rerolls

    def on_real_replies(self, model: LiveSource, rows: RowSequence, progress: Monitor) -> None:
        spec = self.spec
        count = min(max(TOKENS_A_CHECK // spec.prompt.max_tokens, FEWEST_REPLIES), MOST_REPLIES)
        seed = (spec.seed + FITTING_REPLIES) % 2**31
        for done in range(ROUNDS):
            last, share = self.checks[-1] if self.checks else None, done / ROUNDS
            aims = [_with_margin(goal, last, done) for goal in self.goals]
            trial = self.fit(rows, aims, progress.between(share, share + 0.1, f"Round {done + 1}: searching"))
            if trial is None or (last and trial.preset == last.preset and not _could_hold(last)):
                return
            count = min(2 * count, MOST_REPLIES) if last and _is_too_wide(last) else count
            seeds, seed = range(seed, seed + count), seed + count
            checking = progress.between(share + 0.1, share + 1 / ROUNDS, f"Round {done + 1}: checking {count} replies")
            rerolls = self.check(model, trial, seeds, checking)
            if not rerolls or not self.checks[-1].missed:
                return
            if done + 1 < ROUNDS:
                rows = along_replies(
                    model, rerolls, len(rows), progress.between(share + 1 / ROUNDS, share + 1 / ROUNDS)
                )


def _could_hold(check: Check) -> bool:
    return all(allowed(goal)[0] <= check.observed[goal.measure].value <= allowed(goal)[1] for goal in check.missed)


def _is_too_wide(check: Check) -> bool:
    """Whether an interval leaves the next fit little room to be off."""
    widths = ((check.observed[goal.measure], allowed(goal)) for goal in check.missed)
    return any(seen.high - seen.low > 0.6 * (high - low) for seen, (low, high) in widths)


def run(source: Source, spec: GoalSpec, progress: Monitor) -> GoalResult:
    check_variable(spec.preset, spec.keys)
    if not spec.keys or not (spec.goals or spec.like or spec.carry_from is not None):
        raise LabError("Name at least one parameter to vary, and a goal.")
    goals: Sequence[Goal] = spec.goals
    if spec.like:
        goals = [Goal("distance", "<", CLOSE_ENOUGH), Goal("distance", "min")]
    elif spec.carry_from is not None:
        goals = _character(spec, progress.between(0, 0))
    tuning = _Tuning(source, spec, goals)
    progress.so_far = tuning.result
    if not isinstance(source, LiveSource):
        tuning.fit(spec.rows(source, progress), goals, progress)
        return tuning.result("done")
    ends = (varied(spec.preset, spec.keys, end) for end in zip(*bounds_of(spec.keys), strict=True))
    others = [preset for preset in (*ends, spec.like) if preset and not engine_of(preset).refused(preset)]
    fitting = spec.but(positions=min(spec.positions, FITTING_POSITIONS))
    rows = fitting.rows(source, progress.between(0, 0), others, FITTING_REPLIES)
    tuning.on_real_replies(source, rows, progress) if spec.confirm else tuning.fit(rows, goals, progress)
    return tuning.result("done")
