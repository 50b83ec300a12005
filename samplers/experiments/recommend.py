"""A sweep on real replies, of quality against variety, and a recommendation that is confirmed on fresh seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from samplers.analysis.comparison import Comparison
from samplers.analysis.families import family_lines
from samplers.analysis.ranking import MARGIN
from samplers.analysis.row_sequence import spread
from samplers.analysis.statistics import LEVEL
from samplers.errors import LabError
from samplers.experiments.spec import Monitor, OfOnePreset, Result
from samplers.experiments.trials import Trials, for_the_source, journal_for, task_prompts
from samplers.preset import Preset
from samplers.sources.base import Progress, Source, live
from samplers.tasks.task import Task
from samplers.words import counted

MOST_TASKS, FINALISTS = 48, 3
SECOND_LOOK = 4  # Times as many seeds, for a finalist that looks better but is not yet shown to be.
SWEPT_REPLIES, CONFIRMING_REPLIES = 16, 48  # For each preset, at least.


class RecommendSpec(OfOnePreset, frozen=True, kw_only=True):
    more_prompts: tuple[str, ...] = ()
    on_tasks: bool = False  # Rather than on the prompts.
    tasks: tuple[Task, ...] = ()
    reply_cap: int = 0
    tired: tuple[str, ...] = ()
    seed: int = 1


class Point(NamedTuple):
    preset: Preset
    quality: float
    looped: float
    sameness: float


@dataclass(frozen=True, kw_only=True)
class RecommendResult(Result[RecommendSpec]):
    quality_measure: str = ""  # `passed`; or `derailed` or `looped`, of which quality is the rest.
    own: Point | None = None
    lines: Sequence[tuple[str, list[Point]]] = ()
    finalists: Sequence[Preset] = ()
    confirmation: Comparison | None = None  # Of the person's preset, and then the finalists.

    @property
    def chosen(self) -> int | None:
        """Its place in `confirmation`."""
        if not (found := self.confirmation):
            return None
        better = [at for at in range(1, len(found.estimates)) if found.gain(at)]
        mends = [at for at in better if found.gain(at) not in ("sameness", "tired")]
        if mends:
            return max(mends, key=lambda at: (_quality(found, at, self.quality_measure), -found.value(at, "looped")))
        return min(better, key=lambda at: found.value(at, "sameness"), default=None)

    @property
    def promising(self) -> int | None:
        """Where none is chosen, the place of a finalist whose quality only looks higher."""
        if not (found := self.confirmation) or self.chosen:
            return None
        quality = [_quality(found, at, self.quality_measure) for at in range(len(found.estimates))]
        ahead = (at for at, own in enumerate(quality) if own > quality[0] + MARGIN and not found.drawback(at))
        return max(ahead, key=quality.__getitem__, default=None)

    @property
    def preset(self) -> Preset | None:
        return self.finalists[self.chosen - 1] if self.chosen else None


def _quality(found: Comparison, index: int, measure: str) -> float:
    return found.value(index, measure) if measure == "passed" else 1 - found.value(index, measure)


def _finalists(own: Point, others: Sequence[Point], measure: str) -> list[Preset]:
    if measure == "passed":
        return [point.preset for point in sorted(others, key=lambda one: (-one.quality, one.looped))[:FINALISTS]]
    floor = max(point.quality for point in (own, *others)) - MARGIN
    sound = [one for one in others if one.quality >= floor and (one.sameness < own.sameness or own.quality < floor)]
    # The most varied may owe their place to luck, so some tamer ones go on too.
    varied = sorted(sound, key=lambda point: point.sameness)[: max(math.ceil(len(sound) * 2 / 3), FINALISTS)]
    return [varied[at].preset for at in spread(len(varied), FINALISTS)]


def _swept(spec: RecommendSpec, trials: Trials, preset: Preset, seeds: range, progress: Progress) -> RecommendResult:
    lines = family_lines(preset)
    presets = list(dict.fromkeys([preset, *(one for line in lines.values() for one in line)]))
    trials.write(presets, seeds, lambda share, _: progress(share, f"Writing with {len(presets)} settings"))
    if trials.lacks_context:
        raise LabError(" ".join(trials.replies.caveats("done")))
    found = trials.comparison()
    has_odds = found.knows_derailments(*range(len(presets)))
    measure = "passed" if "passed" in found.estimates[0] else "derailed" if has_odds else "looped"
    points = {
        one: Point(one, _quality(found, at, measure), found.value(at, "looped"), found.value(at, "sameness"))
        for at, one in enumerate(presets)
    }
    own, *others = points.values()
    where = counted(len(trials.prompts), "task" if spec.tasks else "prompt")
    where += "" if spec.tasks else f", with replies of up to {spec.prompt.max_tokens} tokens"
    where += f" of your {len(spec.tasks):,}, evenly spread" * (len(spec.tasks) > MOST_TASKS)
    return RecommendResult(
        spec=spec,
        quality_measure=measure,
        own=own,
        lines=[(name, [points[one] for one in line]) for name, line in lines.items()],
        finalists=_finalists(own, others, measure),
        basis=f"{where}: {counted(len(seeds), 'seed')} for each point",
    )


def run(source: Source, spec: RecommendSpec, progress: Monitor) -> RecommendResult:
    model = live(source, "A sweep on real replies needs")
    (preset,), notes = for_the_source(model, [spec.preset])
    tasks = [spec.tasks[at] for at in spread(len(spec.tasks), MOST_TASKS)]
    prompts = task_prompts(model, spec.prompt, tasks, spec.reply_cap) if tasks else spec.prompts
    progress.caveats, journal = [*spec.dropped_turns(model, prompts), *notes], journal_for(model, spec, progress)
    trials, result = Trials(model, prompts, tasks, journal, progress), RecommendResult(spec=spec)
    progress.so_far = lambda status: replace(result, status=status)
    seeds = range(spec.seed, spec.seed + max(math.ceil(SWEPT_REPLIES / len(prompts)), 2))
    result = swept = _swept(spec, trials, preset, seeds, progress.between(0, 0.65))
    trials.start_afresh()
    fresh = max(math.ceil(CONFIRMING_REPLIES / len(prompts)), 8)
    for look in (fresh, SECOND_LOOK * fresh) if swept.finalists else ():
        confirming = progress.between(0.65, 1, f"Confirming on {look} fresh seeds")
        trials.write([preset, *swept.finalists], range(seeds.stop + trials.seeds, seeds.stop + look), confirming)
        confirmation = trials.comparison(tired=spec.tired, level=LEVEL / 2)
        result = replace(swept, confirmation=confirmation, basis=f"{swept.basis}, and {look} fresh ones to confirm")
        if result.promising is None:
            break
    if journal:
        journal.close()
    return replace(result, caveats=trials.problems())
