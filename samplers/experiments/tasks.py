"""Presets on the person's tasks, until it is settled which to use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import NamedTuple

from samplers.analysis.blame import Blame, blame
from samplers.analysis.comparison import Outcomes
from samplers.analysis.grading import Grader, Sign
from samplers.analysis.odds import compare_odds
from samplers.analysis.ranking import LOOKS
from samplers.analysis.statistics import LEVEL
from samplers.engines.effect import ignores_seed
from samplers.errors import LabError
from samplers.experiments.compare import CompareResult, OfComparison, unknown_measures, with_judgements, with_odds
from samplers.experiments.spec import Monitor, Status
from samplers.experiments.trials import Trials, for_the_source, journal_for, task_prompts
from samplers.runners.reroll import Grid, Reroll
from samplers.sources.base import LiveSource, Progress, Source, live
from samplers.tasks.task import Task
from samplers.words import counted

TRACED_FAILURES = 24  # For each preset. The page traces any other when it is opened.


class TasksSpec(OfComparison, frozen=True, kw_only=True):
    tasks: tuple[Task, ...] = ()
    task_seeds: int = 0  # 0 runs until it is settled.
    reply_cap: int = 0  # 0 leaves it to each task.


class Fault(NamedTuple):
    """Where one reply went wrong."""

    task: int
    reroll: Reroll
    token: int
    sign: Sign
    blame: Blame


@dataclass(frozen=True, kw_only=True)
class TasksResult(CompareResult):
    spec: TasksSpec
    faults: Sequence[Sequence[Fault]] = ()  # A sample, for each preset.


def _faults(
    source: LiveSource, grid: Grid, graders: Sequence[Grader], preset: int, progress: Progress
) -> Iterator[Fault]:
    """Seed by seed, so that a sample of them covers the tasks."""
    for seed, (task, grader) in product(range(len(grid[0])), enumerate(graders)):
        reroll = grid[task][seed][preset]
        if wrong := reroll.has_odds and grader.went_wrong(reroll) and grader.wrong_token(reroll):
            if not (found := blame(source, reroll, wrong[0], grader.right_tokens(reroll, wrong[0]), progress)):
                return
            yield Fault(task, reroll, *wrong, found)


def _looks(spec: TasksSpec) -> Sequence[int]:
    return [spec.task_seeds] if spec.task_seeds else [1] if all(map(ignores_seed, spec.presets)) else LOOKS


def run(source: Source, spec: TasksSpec, progress: Monitor) -> TasksResult:
    model, judge_server = live(source, "Tasks need"), spec.judge_server()
    if not spec.tasks:
        raise LabError("There are no tasks yet.")
    (presets, notes), looks = for_the_source(model, spec.presets), _looks(spec)
    prompts, level = task_prompts(model, spec.prompt, spec.tasks, spec.reply_cap), LEVEL / len(looks)
    progress.caveats = spec.dropped_turns(model, prompts)
    journal = journal_for(model, spec, progress)
    trials = Trials(model, prompts, spec.tasks, journal, progress)

    def so_far(status: Status) -> TasksResult:
        """A run that ends early is measured at its last look. Later replies would favour those that end soonest."""
        replies, is_measured = trials.replies, trials.seeds and status != "running" and not trials.lacks_context
        comparison = trials.comparison(spec.unlikely, spec.tired, level) if is_measured else None
        caveats = [*notes, *trials.problems(), *replies.caveats(status)]
        if comparison:
            caveats += unknown_measures(comparison, [one for rows in trials.finished for row in rows for one in row])
        return TasksResult(
            spec=spec,
            replies=replies,
            graders=trials.graders,
            comparison=comparison,
            basis=f"{counted(len(prompts), 'task')} and {counted(trials.seeds, 'seed')}" if comparison else "",
            caveats=caveats,
            status=status,
        )

    progress.so_far = so_far
    for look in looks:
        seeds = range(spec.seed + trials.seeds, spec.seed + look)
        activity = f"Seeds {trials.seeds + 1} to {look}" + f", of {looks[-1]} at most" * (len(looks) > 1)
        trials.write(presets, seeds, progress.between(trials.seeds / looks[-1], look / looks[-1], activity))
        if trials.lacks_context or Outcomes(trials.finished, trials.graders).ranking(level).is_final:
            break
    grid, tracing = trials.finished, progress.between(1, 1, "Tracing the failures")
    odds = compare_odds(model, [row[0] for rows in grid for row in rows], presets, progress.between(1, 1))
    faults = [
        list(islice(_faults(model, grid, trials.graders, at, tracing), TRACED_FAILURES)) for at in range(len(presets))
    ]
    measured = with_odds(replace(so_far("done"), faults=faults), odds)
    result = with_judgements(measured, judge_server, grid, prompts, progress)
    if journal:
        journal.close()
    return result
