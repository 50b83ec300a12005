"""A sweep on real replies, and what it recommends."""

from typing import Any

from samplers.analysis.comparison import Comparison
from samplers.analysis.families import changes_between
from samplers.engines.summary import summary_of
from samplers.experiments.recommend import RecommendResult
from samplers.figures.recommending import quality_against_variety
from samplers.preset import Preset
from samplers.views.verdicts import ABOUT, cost_in_words, gain_in_words, nothing_worked
from samplers.views.view import Cell, Chart, Table, View, preset_as_json

QUALITY = {"passed": "Checks passed", "derailed": "Replies that do not derail", "looped": "Replies that do not loop"}


def verdict(result: RecommendResult) -> str:
    if result.status != "done" or not result.own:
        is_running = result.status == "running"
        return "The recommendation comes when the run ends." if is_running else "No recommendation: it ended early."
    found, chosen = result.confirmation, result.chosen
    if found and chosen and result.preset:
        gain = found.gain(chosen)
        return (
            f"Set {changes_between(result.own.preset, result.preset)}. On fresh seeds, beside your preset, that "
            f"{gain_in_words(found, chosen, 0, gain)}.{cost_in_words(found, chosen, 0, gain)}"
        )
    if found and (warning := nothing_worked(found)):
        return f"No recommendation.{warning}"
    if found and (at := result.promising):
        seems = gain_in_words(found, at, 0, result.quality_measure)
        settings = changes_between(result.own.preset, result.finalists[at - 1])
        return f"It is not settled. It looks as if {settings} {seems}, but that could be chance. Add more tasks."
    if found and (at := next((at for at in range(1, len(found.estimates)) if found.strength(at)), None)):
        gain, cost = (gain_in_words(found, at, 0, name) for name in (found.strength(at), found.drawback(at)))
        settings = changes_between(result.own.preset, result.finalists[at - 1])
        return f"No setting is a clear gain: {settings} {gain}, but {cost}."
    if result.quality_measure == "looped":
        return (
            "No recommendation. No setting was shown to loop less, and without probabilities a varied reply cannot be "
            "told from a derailed one. Pick a point from the chart and take a blind test, or use tasks with checks."
        )
    aim = "pass more checks or loop less" if result.quality_measure == "passed" else "be less samey or derail less"
    tried = (
        f"On fresh seeds, none of the {len(result.finalists)} most promising settings was shown to"
        if found
        else "No setting tried seemed to"
    )
    return f"Keep your preset. {tried} {aim}."


def _confirmation(own: Preset, result: RecommendResult, found: Comparison) -> Table:
    names = [
        name for name in ("passed", "empty", "looped", "derailed", "sameness", "tired") if name in found.estimates[0]
    ]
    settings = ["your preset", *(changes_between(own, preset) for preset in result.finalists)]
    rows: list[list[Cell]] = [[text, *(found.value(at, name) for name in names)] for at, text in enumerate(settings)]
    columns = ["settings", *(ABOUT[name].label.lower() for name in names)]
    return Table(f"On {found.seeds} fresh seeds", columns, rows, ["", *"%" * len(names)])


def records(result: RecommendResult) -> list[dict[str, Any]]:
    return [
        {
            "family": name,
            "settings": summary_of(point.preset),
            "quality": point.quality,
            "sameness": point.sameness,
            "looped": point.looped,
        }
        for name, line in result.lines
        for point in line
    ]


def view(result: RecommendResult) -> View:
    if not (own := result.own):
        return View(verdict(result))
    rows, quality = records(result), QUALITY[result.quality_measure]
    proxy = (
        "" if result.quality_measure == "passed" else " That is only a proxy for quality: a blind test lets you judge."
    )
    chart = Chart(
        "Quality against variety",
        quality_against_variety(result, quality),
        f"Up and to the right is better. Each point rests on few replies. Quality here is: {quality.lower()}.{proxy}",
    )
    tables = [_confirmation(own.preset, result, result.confirmation)] if result.confirmation else []
    points = Table("Each point", list(rows[0]), [list(row.values()) for row in rows], audience="machines")
    sentences = [f"The whole preset: {summary_of(result.preset)}."] if result.preset else []
    return View(verdict(result), sentences, [*tables, points], [chart])


def as_json(result: RecommendResult) -> dict[str, Any]:
    found = result.confirmation
    confirmed = [
        {"preset": preset.to_dict(), "measures": {name: estimate._asdict() for name, estimate in own.items()}}
        for preset, own in (
            zip([result.own.preset, *result.finalists], found.estimates, strict=True) if found and result.own else ()
        )
    ]
    return {
        "preset": preset_as_json(result.preset),
        "verdict": verdict(result),
        "quality": result.quality_measure,
        "points": records(result),
        "confirmed": confirmed,
    }
