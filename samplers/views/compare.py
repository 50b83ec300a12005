"""A comparison: its verdict, measures and texts."""

import math
from typing import Any

from samplers.analysis.statistics import Estimate
from samplers.analysis.survey import ROW_MEASURES, RowMeasure
from samplers.analysis.text_measures import MEASURES, Measure
from samplers.experiments.compare import MIN_SEEDS, CompareResult, Comparison
from samplers.experiments.spec import LETTERS, label
from samplers.figures import comparison as charts
from samplers.views.replies import texts_of
from samplers.views.view import Cell, Chart, Table, View
from samplers.words import counted, listed, styled


def about(name: str, result: CompareResult) -> Measure | RowMeasure:
    return MEASURES[name] if result.replies.recorded is None else ROW_MEASURES[name]


def _ways(differences: dict[str, bool]) -> list[str]:
    return [
        MEASURES[name].more if higher else MEASURES[name].less
        for name, higher in differences.items()
        if name in MEASURES
    ]


def verdict(result: CompareResult) -> str:
    found = result.comparison
    if result.status == "running":
        return "The verdict comes when the run ends."
    if found is None:
        if any(reroll.finish == "context" for reroll in result.replies.all):
            return "No verdict: the context ran out before the replies could end."
        return "No verdict: too few seeds have finished."
    ways = dict(zip(LETTERS[1:], map(_ways, found.differences[1:]), strict=False))
    clauses = [f"{letter} {listed(own)}" for letter, own in ways.items() if own]
    if result.replies.recorded is not None:
        on_rows = f" On the recorded rows, compared with A, {'; '.join(clauses)}." if clauses else ""
        return f"A dump cannot write, so there is no verdict on texts.{on_rows}"
    if found.seeds < MIN_SEEDS:
        return f"It takes at least {MIN_SEEDS} seeds to tell presets apart; this run finished {found.seeds}."
    if not clauses:
        return (
            "These rerolls cannot tell the presets apart: "
            f"on {found.seeds} seeds, no measure differs by more than chance."
        )
    if alike := [letter for letter, own in ways.items() if not own]:
        clauses.append(f"{listed(alike)} cannot be told apart from it")
    return f"Compared with A, {'; '.join(clauses)}."


def estimate_in_words(estimate: Estimate, style: str, higher: bool | None) -> tuple[str, str]:
    """The value with its mark, and its interval where it has one."""
    value, low, high = (styled(number, style) for number in estimate)
    mark = {True: " ▲", False: " ▼", None: ""}[higher]
    return value + mark, "" if math.isnan(estimate.low) or low == high else f"{low} to {high}"


def _charts(found: Comparison) -> list[Chart]:
    if not found.window or any(math.isnan(own["surprise"].value) for own in found.estimates):
        return []
    return [
        Chart(
            "Variety against surprise",
            charts.variety_against_surprise(found),
            "Up and to the left is more variety for less surprise. Bars are 95% intervals.",
        ),
        Chart(
            "Surprise along the reply",
            charts.along_the_reply(found.surprise_along, found.window, "Bits a token"),
            "A late rise can mean that replies wander off.",
        ),
        Chart(
            "Repetition along the reply",
            charts.along_the_reply(found.repetition_along, found.window, "Repeated tokens", ".0%"),
            "A late rise can mean that replies start to loop.",
        ),
    ]


def view(result: CompareResult) -> View:
    found, texts = result.comparison, texts_of(result.replies)
    if found is None:
        return View(verdict(result), texts=texts)
    names = [label(index, preset) for index, preset in enumerate(result.spec.presets)]
    each: list[list[Cell]] = [
        [name, measure, *estimate]
        for name, own in zip(names, found.estimates, strict=True)
        for measure, estimate in own.items()
    ]
    side_by_side: list[list[Cell]] = []
    for measure in found.estimates[0]:
        pairs = (
            estimate_in_words(own[measure], about(measure, result).style, differs.get(measure))
            for own, differs in zip(found.estimates, found.differences, strict=True)
        )
        side_by_side.append(
            [about(measure, result).label, *(f"{value} ({span})" if span else value for value, span in pairs)]
        )
    title = f"Over {counted(found.seeds, 'seed')}, with 95% intervals. ▲ and ▼ differ from A by more than chance"
    tables = [
        Table(title, ["", *names], side_by_side, audience="people"),
        Table("Measures, with 95% intervals", ["preset", "measure", "value", "low", "high"], each, audience="machines"),
    ]
    return View(verdict(result), [], tables, _charts(found), texts)


def as_json(result: CompareResult) -> dict[str, Any]:
    found, presets = result.comparison, result.spec.presets
    measures = [
        dict.fromkeys(MEASURES, Estimate()) | own for own in (found.estimates if found else [{}] * len(presets))
    ]
    replies = [] if result.replies.recorded is not None else texts_of(result.replies)
    return {
        "presets": [
            {"name": preset.name, "measures": {name: estimate._asdict() for name, estimate in own.items()}}
            for preset, own in zip(presets, measures, strict=True)
        ],
        "verdict": verdict(result),
        "different": [list(own) for own in (found.differences if found else [{}] * len(presets))],
        "replies": [
            {"preset": t.preset, "task": t.prompt, "seed": t.seed, "text": t.text, "finish": t.finish} for t in replies
        ],
    }
