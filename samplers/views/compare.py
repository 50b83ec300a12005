"""A comparison: its measures and texts."""

import math
from typing import Any

from samplers.analysis.comparison import Comparison
from samplers.analysis.statistics import Estimate
from samplers.analysis.survey import ROW_MEASURES, RowMeasure
from samplers.analysis.text_measures import Measure
from samplers.experiments.compare import CompareResult
from samplers.experiments.spec import label
from samplers.figures import comparison as charts
from samplers.views import verdicts
from samplers.views.replies import texts_of
from samplers.views.verdicts import ABOUT, habit_in_words
from samplers.views.view import Cell, Chart, Table, View
from samplers.words import counted, styled

DRAWS_CHANGED = RowMeasure(
    "Draws changed", "%", "Along A's replies, the share of draws that would have to change to give this preset's odds."
)


def about(name: str, result: CompareResult) -> Measure | RowMeasure:
    if name == "draws_changed":
        return DRAWS_CHANGED
    return ABOUT[name] if result.replies.recorded is None else ROW_MEASURES[name]


def measured(result: CompareResult, found: Comparison) -> list[dict[str, tuple[Estimate, bool | None]]]:
    """For each preset: each measure, and whether it is higher than the first preset's, where it differs."""
    presets = [
        {name: (estimate, differs.get(name)) for name, estimate in own.items()}
        for own, differs in zip(found.estimates, found.differences, strict=True)
    ]
    if not result.odds:
        return presets
    pairs = zip(presets, result.odds.gaps, strict=True)
    return [{"draws_changed": (gap.changed, gap.changed.value > 0 or None)} | own for own, gap in pairs]


def estimate_in_words(estimate: Estimate, higher: bool | None, style: str) -> tuple[str, str]:
    """The value with its mark, and its interval where it has one."""
    value, low, high = (styled(number, style) for number in estimate)
    mark = {True: " ▲", False: " ▼", None: ""}[higher]
    return value + mark, "" if math.isnan(estimate.low) or low == high else f"{low} to {high}"


def habits(found: Comparison) -> dict[str, list[list[str]]]:
    """What each preset's replies keep saying."""
    rows = {
        "Commonest opening": [[habit_in_words(habit)] for habit in found.openings],
        "Stock phrases": [[*map(habit_in_words, own[:3])] or ["none"] for own in found.phrases],
        "Your tired phrases": [[*map(habit_in_words, own[:3])] or ["none"] for own in found.tired if any(found.tired)],
    }
    return {name: row for name, row in rows.items() if row}


def _charts(found: Comparison) -> list[Chart]:
    if not found.window or any(math.isnan(own["surprise"].value) for own in found.estimates):
        return []
    return [
        Chart(
            "Sameness against surprise",
            charts.sameness_against_surprise(found),
            "Down and to the left is less sameness for less surprise. Bars are 95% intervals.",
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


def names_of(result: CompareResult) -> list[str]:
    return [label(index, preset) for index, preset in enumerate(result.spec.presets)]


def measure_tables(result: CompareResult, found: Comparison, only: tuple[str, ...] = ()) -> list[Table]:
    """For people, and for machines. With `only`, people get a row for each preset."""
    names, values = names_of(result), measured(result, found)

    def cell(own: dict[str, tuple[Estimate, bool | None]], measure: str) -> Cell:
        value, span = estimate_in_words(*own[measure], about(measure, result).style)
        return f"{value} ({span})" if span else value

    shown = [measure for measure in only or values[0] if measure in values[0]]
    cells: list[list[Cell]] = [
        ["", *names],
        *([about(one, result).label, *(cell(own, one) for own in values)] for one in shown),
    ]
    heading, *rows = map(list, zip(*cells, strict=True)) if only else cells
    each: list[list[Cell]] = [
        [name, measure, *estimate]
        for name, own in zip(names, values, strict=True)
        for measure, (estimate, _) in own.items()
    ]
    title = f"Over {counted(found.seeds, 'seed')}, with 95% intervals. ▲ and ▼ differ from A by more than chance"
    return [
        Table(title, list(map(str, heading)), rows, audience="people"),
        Table("Measures, with 95% intervals", ["preset", "measure", "value", "low", "high"], each, audience="machines"),
    ]


def habits_table(result: CompareResult, found: Comparison) -> list[Table]:
    kinds = habits(found)
    rows: list[list[Cell]] = [
        [name, *("; ".join(kind[at]) for kind in kinds.values())] for at, name in enumerate(names_of(result))
    ]
    return [Table("What the replies share", ["", *kinds], rows, audience="people")] if kinds else []


def view(result: CompareResult) -> View:
    found, texts, verdict = result.comparison, texts_of(result.replies), verdicts.without_tasks(result)
    if found is None:
        return View(verdict, texts=texts)
    advice = verdicts.prose_advice(found) if result.replies.recorded is None and result.best is None else []
    tables = [*measure_tables(result, found), *habits_table(result, found)]
    return View(
        verdict, [*advice, *verdicts.judged(result.judge_name, result.judgements)], tables, _charts(found), texts
    )


def records(result: CompareResult) -> list[dict[str, Any]]:
    """One for each finished reply. A dump has none."""
    prompts, grid = result.spec.prompts, result.replies.grid if result.replies.recorded is None else ()
    return [
        {
            "preset": preset,
            "name": result.spec.presets[preset].name,
            "task": task,
            "prompt": prompts[task].last_text,
            "seed": reroll.request.seed,
            "text": reroll.text,
            "finish": reroll.finish,
            "passed": grader.passed(reroll),
            "failed_check": failed.name if grader.has_checks and (failed := grader.grade(reroll).failed) else None,
            "looped": grader.grade(reroll).looped,
        }
        for task, (rows, grader) in enumerate(zip(grid, result.graders, strict=True))
        for row in rows
        for preset, reroll in enumerate(row)
        if reroll.whole
    ]


def as_json(result: CompareResult, shown: View | None = None) -> dict[str, Any]:
    found, presets, shown = result.comparison, result.spec.presets, shown or view(result)
    values = measured(result, found) if found else [{}] * len(presets)
    unknown = dict.fromkeys(("draws_changed", *ABOUT), (Estimate(), None))

    def of_preset(index: int) -> dict[str, Any]:
        gap, has_texts = result.odds and result.odds.gaps[index], found and found.phrases
        return {
            "name": presets[index].name,
            "measures": {name: estimate._asdict() for name, (estimate, _) in (unknown | values[index]).items()},
            "odds": gap
            and {
                "bolder_by": gap.bolder_by,
                "entropy_gap": gap.entropy_gap,
                "direction": gap.direction,
                "same": gap.is_same,
            },
            "opening": opening._asdict() if found and has_texts and (opening := found.openings[index]) else None,
            "phrases": [habit._asdict() for habit in found.phrases[index]] if found and has_texts else [],
            "judged": result.judgements[index - 1]._asdict() if index and result.judgements else None,
        }

    return {
        "presets": [of_preset(index) for index in range(len(presets))],
        "best": result.best,
        "verdict": shown.verdict,
        "sentences": shown.sentences,
        "different": [[name for name, (_, higher) in own.items() if higher is not None] for own in values],
        "replies": [
            {key: value for key, value in record.items() if key not in ("name", "prompt")} for record in records(result)
        ],
    }
