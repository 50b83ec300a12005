"""A preset's check, its numbers on every engine, and its conversion."""

import math

from samplers.engines.summary import chain_of, summary_of
from samplers.engines.trace import SAME
from samplers.experiments.check import CheckResult
from samplers.experiments.convert import ConvertResult
from samplers.experiments.engines import EnginesResult
from samplers.experiments.spec import LETTERS
from samplers.figures.distribution import engines_grid
from samplers.views.view import Cell, Chart, Table, View, colour_of
from samplers.words import percent

NO_FINDINGS = "No findings: the check knows of nothing wrong with these settings."


def check(result: CheckResult) -> View:
    preset = result.spec.preset
    sentences = [f"On {preset.engine}, preset {LETTERS[result.spec.focus]} runs: {chain_of(preset)}."]
    if result.defaults:
        settings = ", ".join(f"{key} {value:g}" for key, value in result.defaults.items())
        sentences.append(f"Left out, so the engine sets: {settings}.")
    rows: list[list[Cell]] = [[finding.key, finding.message, finding.remedy] for finding in result.findings]
    return View(
        "" if rows else NO_FINDINGS, sentences, [Table("Findings", ["key", "finding", "fix"], rows)] if rows else []
    )


def engines(result: EnginesResult) -> View:
    rows: list[list[Cell]] = [
        [one.engine, "", "", "refused", one.remark]
        if one.refused
        else [one.engine, one.kept, one.entropy, one.distance, one.remark]
        for one in result.engines
    ]
    title = f"The same numbers on every engine, against {result.reference}"
    table = Table(
        title, ["engine", "tokens kept", "entropy", "draws changed", "cause"], rows, ["", ",.0f", ".2f", "%", ""]
    )
    if all(one.chances is None for one in result.engines):
        return View(tables=[table])
    caption = "Each cell is a token's chance in percent; an empty cell is a token that the engine cuts."
    chart = Chart("What survives on each engine", engines_grid(result, colour_of(result.spec)), caption)
    return View(tables=[table], charts=[chart])


def _draws_changed(result: ConvertResult) -> str:
    return f"{percent(result.mean)} of draws change on average, and {percent(result.worst)} at worst."


def distance_sentence(result: ConvertResult) -> str:
    if math.isnan(result.mean):
        return result.caveats[0]
    if result.worst < SAME:
        return f"Measured on {result.basis}: the distributions are the same."
    return f"Measured on {result.basis}: {_draws_changed(result)}"


def convert(result: ConvertResult) -> View:
    moved, changed, lost = result.translation
    sentences = [*(f"Changed: {text}" for text in changed), *(f"Lost: {text}" for text in lost)]
    settings: list[list[Cell]] = [[preset.engine, summary_of(preset)] for preset in (result.spec.preset, moved)]
    tables = [
        Table("Before and after", ["engine", "settings, in order"], settings),
        Table("Draws changed", ["on average", "at worst"], [[result.mean, result.worst]], ["%", "%"], "machines"),
    ]
    if math.isnan(result.mean):
        return View("", sentences, tables)
    same = "The distributions are the same." if lost else "Nothing is lost: the distributions are the same."
    return View(same if result.worst < SAME else _draws_changed(result), sentences, tables)
