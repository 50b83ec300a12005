"""What the tuner found, and what real replies made of it."""

from collections.abc import Mapping
from typing import Any

from samplers.analysis.search import Goal
from samplers.engines.summary import summary_of
from samplers.experiments.goal import Check, GoalResult, allowed
from samplers.preset import Preset
from samplers.views.view import Cell, Table, View, preset_as_json
from samplers.words import counted, listed


def goal_in_words(goal: Goal) -> str:
    if goal.relation in ("max", "min"):
        return f"{goal.measure} as {'high' if goal.relation == 'max' else 'low'} as possible"
    relation = {"=": "at", "<": "under", ">": "over"}[goal.relation]
    return f"{goal.measure} {relation} {goal.value:{goal.about.style}}"


def _settings(result: GoalResult, preset: Preset) -> str:
    return ", ".join(f"{key} {preset.values[key]:.4g}" for key in result.spec.keys)


def _measured(result: GoalResult) -> dict[str, str]:
    """The style of each measure that a goal names."""
    return {goal.measure: goal.about.style for goal in result.goals}


def _predicted(result: GoalResult, values: Mapping[str, float]) -> str:
    return listed([f"{name} is {values[name]:{style}}" for name, style in _measured(result).items()])


def _observed(result: GoalResult, check: Check) -> str:
    seen = []
    for name, style in _measured(result).items():
        value, low, high = (format(number, style) for number in check.observed[name])
        seen.append(f"{name} is {value}" + (f" (95% interval {low} to {high})" if low != high else ""))
    return f"with {_settings(result, check.preset)}, {listed(seen)} in {len(check.seeds)} new replies"


def _needed(goal: Goal) -> str:
    low, high = (format(bound, goal.about.style) for bound in allowed(goal))
    where = {"<": f"under {high}", ">": f"over {low}"}.get(goal.relation, f"between {low} and {high}")
    return f"the whole interval of {goal.measure} {where}"


def verdict(result: GoalResult) -> str:
    best, check = result.best, result.checked
    fitted = f"with {_settings(result, best.preset)}, {_predicted(result, best.values)}" if best else ""
    if result.status != "done":
        state = {"running": "Searching.", "stopped": "Stopped before the search ended.", "failed": "The search failed."}
        so_far = (
            f" Nearest so far: {_observed(result, check)}." if check else f" Predicted so far: {fitted}." * bool(best)
        )
        return state[result.status] + so_far
    if check and not check.missed:
        return f"Reached: {_observed(result, check)}."
    if check:
        needs = listed([_needed(goal) for goal in check.missed])
        return (
            f"Not reached in {counted(len(result.checks), 'round')}. Nearest: {_observed(result, check)}. "
            f"The goal needs {needs}."
        )
    if best is None:
        return "Unknown: this source does not settle what any of the settings tried would do."
    if result.writes:
        return f"Not checked on real replies. Predicted: {fitted}."
    if best.meets_goals:
        return f"Reached: {fitted} on the recorded rows. A dump cannot write, so real replies were not checked."
    if result.has_unknowns:
        return f"Unknown: the goal may lie among the settings that this source cannot measure. Nearest known: {fitted}."
    return (
        f"The goal cannot be reached by any of the {result.tried} settings tried within the sliders' ranges. Nearest: "
        f"{fitted}."
    )


def view(result: GoalResult) -> View:
    spec, goals = result.spec, listed([goal_in_words(goal) for goal in result.goals])
    aim = f"draw like “{summary_of(spec.like)}” on {spec.like.engine}, with {goals}" if spec.like else goals
    aim += ", as on the other model" if spec.carry_from else ""
    rows: list[list[Cell]] = [
        [
            str(number),
            _settings(result, check.preset),
            len(check.seeds),
            name,
            *(format(value, style) for value in (check.predicted[name], *check.observed[name])),
        ]
        for number, check in enumerate(result.checks, 1)
        for name, style in _measured(result).items()
    ]
    columns = ["round", "settings", "replies", "measure", "predicted", "observed", "low", "high"]
    tables = [Table("Each round's check on new replies", columns, rows)] if rows else []
    if result.preset:
        found: list[list[Cell]] = [[key, result.preset.values[key]] for key in spec.keys]
        found += [[name, value] for name, value in _measures(result).items()]
        tables.append(Table("The settings found, and their measures", ["name", "value"], found, audience="machines"))
    return View(verdict(result), [f"The goal, by varying {listed(spec.keys)}: {aim}."], tables)


def _measures(result: GoalResult) -> dict[str, float]:
    if result.checked:
        return {name: estimate.value for name, estimate in result.checked.observed.items()}
    return result.best.values if result.best else {}


def as_json(result: GoalResult) -> dict[str, Any]:
    confirmed = [
        {
            "preset": check.preset.to_dict(),
            "seeds": list(check.seeds),
            "predicted": check.predicted,
            **{
                key: {name: getattr(estimate, field) for name, estimate in check.observed.items()}
                for key, field in (("observed", "value"), ("low", "low"), ("high", "high"))
            },
        }
        for check in result.checks
    ]
    return {
        "preset": preset_as_json(result.preset),
        "reached": result.reached,
        "measures": _measures(result) or dict.fromkeys(_measured(result)),
        "message": verdict(result),
        "confirmed": confirmed,
        "caveats": []
        if result.reached is not None or result.caveats
        else ["The settings were not checked on real replies."],
    }
