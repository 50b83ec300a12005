"""Every kind of experiment, once: its Spec, how it runs, how it looks, and the page that shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from samplers.errors import LabError, blaming
from samplers.experiments import (
    adaptive,
    blind,
    buckets,
    check,
    compare,
    convert,
    engines,
    first_token,
    goal,
    openings,
    position,
    replies,
    sweep,
    timings,
    verify,
)
from samplers.experiments.spec import Monitor, Result, Spec
from samplers.sources.base import Source
from samplers.views import adaptive as adaptive_view
from samplers.views import blind as blind_view
from samplers.views import buckets as buckets_view
from samplers.views import compare as compare_view
from samplers.views import goal as goal_view
from samplers.views import openings as openings_view
from samplers.views import position as position_view
from samplers.views import presets as presets_view
from samplers.views import replies as replies_view
from samplers.views import sweep as sweep_view
from samplers.views import timings as timings_view
from samplers.views import verify as verify_view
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

    def read_spec(self, data: Any) -> S:
        with blaming("These saved settings cannot be read", msgspec.ValidationError):
            return msgspec.convert(data, self.spec)


# fmt: off
EXPERIMENTS: dict[str, Experiment[Any, Any]] = {
    "position": Experiment(position.PositionSpec, position.run, position_view.view, "tune", json=position_view.as_json),
    "replies": Experiment(replies.RepliesSpec, replies.run, replies_view.view, "tune", json=replies_view.as_json),
    "branch": Experiment(replies.BranchSpec, replies.run_branch, replies_view.view, "tune"),
    "compare": Experiment(compare.CompareSpec, compare.run, compare_view.view, "compare", "Measures",
                          compare_view.as_json),
    "openings": Experiment(openings.OpeningsSpec, openings.run, openings_view.view, "compare", "Openings",
                           openings_view.as_json),
    "blind": Experiment(blind.BlindSpec, blind.run, blind_view.view, "compare", "Blind test"),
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
