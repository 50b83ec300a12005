"""Every kind of experiment, once: its Spec, how it runs, how it looks, and the page that shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from samplers.errors import LabError, blaming
from samplers.experiments import (
    adaptive,
    adaptive_worth,
    blind,
    buckets,
    check,
    compare,
    convert,
    engines,
    first_token,
    goal,
    loop_fix,
    openings,
    position,
    recommend,
    replay,
    replies,
    sweep,
    tasks,
    timings,
    verify,
)
from samplers.experiments.spec import Monitor, Result, Spec
from samplers.sources.base import Source
from samplers.views import adaptive as adaptive_view
from samplers.views import adaptive_worth as worth_view
from samplers.views import blind as blind_view
from samplers.views import buckets as buckets_view
from samplers.views import compare as compare_view
from samplers.views import goal as goal_view
from samplers.views import openings as openings_view
from samplers.views import position as position_view
from samplers.views import presets as presets_view
from samplers.views import recommend as recommend_view
from samplers.views import replay as replay_view
from samplers.views import replies as replies_view
from samplers.views import sweep as sweep_view
from samplers.views import tasks as tasks_view
from samplers.views import timings as timings_view
from samplers.views import verify as verify_view
from samplers.views.exports import jupyter_html
from samplers.views.view import View

S = TypeVar("S", bound=Spec)
R = TypeVar("R", bound=Result[Any])


@dataclass(frozen=True)
class Experiment(Generic[S, R]):
    spec: type[S]
    compute: Callable[[Source, S, Monitor], R]
    describe: Callable[[R], View]
    page: str
    tab: str = ""
    json: Callable[[R], dict[str, Any]] | None = None  # For those that have a command.
    rows: Callable[[R], list[dict[str, Any]]] | None = None  # For those with a row for each reply or token.
    repeats: bool = True  # Whether a second run should give the same numbers.

    def run(self, source: Source, spec: S, progress: Monitor | None = None) -> R:
        source.check_unchanged()
        spec, monitor = spec.fitted_to(source), progress or Monitor()
        monitor.caveats = spec.dropped_turns(source)
        return monitor.qualified(self.compute(source, spec, monitor))

    def view(self, result: R) -> View:
        return msgspec.structs.replace(self.describe(result), basis=result.basis, caveats=list(result.caveats))

    def as_json(self, result: R) -> dict[str, Any]:
        own = self.json(result) if self.json else {}
        return own | {"basis": result.basis, "caveats": [*result.caveats, *own.get("caveats", ())]}

    def records(self, result: R) -> list[dict[str, Any]]:
        if self.rows and (rows := self.rows(result)):
            return rows
        tables = [table for table in self.describe(result).tables if table.audience != "people"]
        return [dict(zip(table.columns, row, strict=True)) for table in tables[:1] for row in table.rows]

    def as_html(self, result: R) -> str:
        return jupyter_html(self.view(result))

    def read_spec(self, data: Any) -> S:
        with blaming("These saved settings cannot be read", msgspec.ValidationError):
            return msgspec.convert(data, self.spec)


# fmt: off
EXPERIMENTS: dict[str, Experiment[Any, Any]] = {
    "position": Experiment(position.PositionSpec, position.run, position_view.view, "tune", json=position_view.as_json),
    "replies": Experiment(replies.RepliesSpec, replies.run, replies_view.view, "tune", json=replies_view.as_json,
                          rows=replies_view.records),
    "branch": Experiment(replies.BranchSpec, replies.run_branch, replies_view.view, "tune"),
    "compare": Experiment(compare.CompareSpec, compare.run, compare_view.view, "compare", "Measures",
                          compare_view.as_json, compare_view.records),
    "tasks": Experiment(tasks.TasksSpec, tasks.run, tasks_view.view, "compare", "Tasks", tasks_view.as_json,
                        compare_view.records),
    "openings": Experiment(openings.OpeningsSpec, openings.run, openings_view.view, "compare", "Openings",
                           openings_view.as_json),
    "blind": Experiment(blind.BlindSpec, blind.run, blind_view.view, "compare", "Blind test"),
    "replay": Experiment(replay.ReplaySpec, replay.run, replay_view.view, "compare", "Replay", replay_view.as_json,
                         replay_view.records),
    "loop_fix": Experiment(loop_fix.LoopFixSpec, loop_fix.run, replay_view.fix_view, "compare", "Replay",
                           replay_view.fix_as_json),
    "adaptive_worth": Experiment(adaptive_worth.WorthSpec, adaptive_worth.run, worth_view.view, "adaptive",
                                 "Is it worth it?", worth_view.as_json),
    "adaptive": Experiment(adaptive.CourseSpec, adaptive.run_course, adaptive_view.course, "adaptive",
                           "This step and the first"),
    "first_token": Experiment(first_token.FirstTokenSpec, first_token.run, adaptive_view.first_token, "adaptive",
                              "This step and the first"),
    "decays": Experiment(adaptive.DecaysSpec, adaptive.run_decays, adaptive_view.decays, "adaptive",
                         "Decays and reach"),
    "forks": Experiment(adaptive.ForksSpec, adaptive.run_forks, adaptive_view.forks, "adaptive",
                        "llama.cpp against ik"),
    "picks": Experiment(adaptive.PicksSpec, adaptive.run_picks, adaptive_view.picks, "adaptive",
                        "Beside other samplers"),
    "check": Experiment(check.CheckSpec, check.run, presets_view.check, "presets", "Check"),
    "engines": Experiment(engines.EnginesSpec, engines.run, presets_view.engines, "presets",
                          "The same numbers on every engine"),
    "convert": Experiment(convert.ConvertSpec, convert.run, presets_view.convert, "presets", "Convert"),
    "verify": Experiment(verify.VerifySpec, verify.run, verify_view.view, "presets", "Verify", verify_view.as_json),
    "sweep": Experiment(sweep.SweepSpec, sweep.run, sweep_view.view, "sweep", "Sweep", sweep_view.as_json),
    "recommend": Experiment(recommend.RecommendSpec, recommend.run, recommend_view.view, "sweep", "Find a preset",
                            recommend_view.as_json, recommend_view.records),
    "goal": Experiment(goal.GoalSpec, goal.run, goal_view.view, "sweep", "Tune to a goal", goal_view.as_json),
    "buckets": Experiment(buckets.BucketsSpec, buckets.run, buckets_view.view, "cost", "Buckets", buckets_view.as_json),
    "buckets_along": Experiment(buckets.BucketsAlongSpec, buckets.run_along, buckets_view.along, "cost", "Buckets"),
    "cost": Experiment(timings.TimingsSpec, timings.run, timings_view.view, "cost", "Timings", timings_view.as_json,
                       repeats=False),
}
# fmt: on


def experiment(kind: str) -> Experiment[Any, Any]:
    if kind not in EXPERIMENTS:
        raise LabError(f"This Sampler Lab knows no experiment of the kind {kind!r}. Update it.")
    return EXPERIMENTS[kind]


def tabs_of(page: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.tab for one in EXPERIMENTS.values() if one.page == page))
