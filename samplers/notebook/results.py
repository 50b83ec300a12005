"""Runs each kind of experiment from its setup alone, for keeping, for re-running and for the command line."""

from collections.abc import Callable
from typing import Any

from samplers.engines import engine_of
from samplers.errors import LabError
from samplers.experiments import adaptive, comparison
from samplers.experiments.across_engines import on_every_engine
from samplers.experiments.buckets import NEAR_BEST, occupancy, sort_work
from samplers.experiments.cost import Cost
from samplers.experiments.inspection import exactness, inspect
from samplers.experiments.measures import MEASURES
from samplers.experiments.openings import WORD_COUNTS, Explorer, Tree
from samplers.experiments.place import Place
from samplers.experiments.setup import LETTERS, Setup
from samplers.experiments.sweep import ROW_MEASURES, Sweep
from samplers.experiments.track import track_of
from samplers.figures import adaptive as adaptive_charts
from samplers.figures import comparison as comparison_charts
from samplers.figures import cost as cost_charts
from samplers.figures.distribution import before_and_after, bucket_occupancy, engines_grid
from samplers.figures.style import PRESET_COLOURS
from samplers.figures.sweep import sweep_chart
from samplers.notebook.entry import Chart, Results, Table, Text
from samplers.runners.reroll import Reroll
from samplers.sources.base import Progress, Source, no_progress

OPENINGS_BUDGET = 400


def _colour(setup: Setup) -> str:
    return PRESET_COLOURS[min(setup.focus, len(setup.presets) - 1)]


def _texts(grid: comparison.Grid) -> list[Text]:
    def text(reroll: Reroll, preset: int, prompt: int) -> Text:
        return Text(preset, reroll.task.seed, reroll.tokens, reroll.text, prompt)

    return [
        text(reroll, preset, prompt)
        for prompt, rows in enumerate(grid)
        for row in rows
        for preset, reroll in enumerate(row)
    ]


def of_position(source: Source, setup: Setup, _progress: Progress = no_progress, replay: bool = False) -> Results:
    place, results = Place.of(source, setup), Results()
    rows: list[list[Any]] = []
    for index, preset in enumerate(setup.presets[:2]):
        sampler = place.sampler(preset) if replay else place.fresh_sampler(preset)
        found, label, colour = inspect(sampler, place.row), setup.label(index), PRESET_COLOURS[index]
        rows.append([label, found.kept, found.mass_kept, found.entropy, found.same_token])
        results.sentences.extend(filter(None, [exactness(sampler, place.row, found.trace)]))
        buckets = occupancy(place.row, NEAR_BEST, found.trace.distribution.ids)
        results.charts.append(Chart(f"{label}: original (pale) and after the preset", before_and_after(found, colour)))
        results.charts.append(
            Chart(f"{label}: buckets, by distance from the best logit", bucket_occupancy(buckets, colour))
        )
    results.tables.append(
        Table("At this position", ["preset", "tokens kept", "mass kept", "entropy (bits)", "same token"], rows)
    )
    return results


def of_tune(source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    run, grid = comparison.start(source, setup.but(presets=setup.presets[:2], more_prompts=()), setup.rerolls)
    run.complete(progress)
    results = of_position(source, setup, replay=True)
    results.texts.extend(_texts(grid))
    return results


def from_comparison(setup: Setup, grid: comparison.Grid) -> Results:
    found = comparison.compare(grid, comparison.earlier_turns(setup), setup.unlikely)
    rows: list[list[Any]] = [
        [setup.label(index), name, *estimates[name]]
        for index, estimates in enumerate(found.estimates)
        for name in MEASURES
    ]
    charts = [
        Chart("Variety against surprise", comparison_charts.variety_against_surprise(found)),
        Chart(
            "Surprise along the reply",
            comparison_charts.along_the_reply(found.surprise_along, found.window, "Surprise, in bits"),
        ),
        Chart(
            "Repetition along the reply",
            comparison_charts.along_the_reply(found.repetition_along, found.window, "Repetition", ".0%"),
        ),
    ]
    return Results(
        [found.verdict],
        [Table("Measures, with 95% intervals", ["preset", "measure", "value", "low", "high"], rows)],
        charts,
        _texts(grid),
    )


def of_compare(source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    run, grid = comparison.start(source, setup)
    run.complete(progress)
    return from_comparison(setup, grid)


def from_openings(setup: Setup, trees: list[Tree]) -> Results:
    rows: list[list[Any]] = [
        [setup.label(index), words, *tree.shared_words(words)]
        for index, tree in enumerate(trees)
        for words in WORD_COUNTS
    ]
    charts = [
        Chart(f"Openings of {LETTERS[index]}", comparison_charts.openings_tree(tree, PRESET_COLOURS[index]))
        for index, tree in enumerate(trees)
    ]
    return Results(
        tables=[
            Table("Chance that two rerolls share their first words", ["preset", "words", "at least", "at most"], rows)
        ],
        charts=charts,
    )


def of_openings(source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    explorers = [
        Explorer(source, setup.prompt, preset, OPENINGS_BUDGET, None if source.writes else 1)
        for preset in setup.presets
    ]
    for explorer in explorers:
        explorer.complete(progress)
    return from_openings(setup, [explorer.tree for explorer in explorers])


def of_adaptive(source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    if not adaptive.is_adaptive(setup.preset):
        raise LabError("Adaptive-p is off in this preset, so it has no state to keep.")
    track, colour = track_of(source, setup, progress), _colour(setup)
    courses = adaptive.courses(track, adaptive.with_decays(setup.preset), setup.seed)
    named = {f"decay {engine_of(course.preset).given(course.preset)['adaptive_decay']:g}": course for course in courses}
    rows: list[list[Any]] = [[name, course.target, course.reached] for name, course in named.items()]
    charts = [
        Chart("Along the text", adaptive_charts.along_the_text(courses[0], source.vocabulary, colour)),
        Chart("Decays", adaptive_charts.averages(named, colour)),
    ]
    return Results(
        tables=[Table("Average probability of the picks", ["preset", "target", "reached"], rows)], charts=charts
    )


def of_engines(source: Source, setup: Setup, _progress: Progress = no_progress) -> Results:
    place = Place.of(source, setup)
    found = on_every_engine(place.sampler, setup.preset, place.row)
    rows: list[list[Any]] = [[r.engine, len(r.final.ids) if r.final else None, r.distance, r.cause] for r in found]
    chart = Chart("Each engine's odds, in percent", engines_grid(found, place.row, source.vocabulary, _colour(setup)))
    return Results(
        tables=[Table("The same numbers on every engine", ["engine", "tokens kept", "draws changed", "cause"], rows)],
        charts=[chart],
    )


def from_sweep(setup: Setup, sweep: Sweep) -> Results:
    columns = [sweep.values(name).tolist() for name in ROW_MEASURES]
    rows = [
        [*(preset.values[key] for key in sweep.keys), *values]
        for preset, *values in zip(sweep.presets, *columns, strict=True)
    ]
    chart = Chart(ROW_MEASURES[setup.measure].label, sweep_chart(sweep, setup.measure, _colour(setup)))
    return Results(
        tables=[Table(f"Means over {sweep.done} positions", [*sweep.keys, *ROW_MEASURES], rows)], charts=[chart]
    )


def of_sweep(source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    sweep = Sweep(track_of(source, setup, progress), setup.preset, setup.axes, setup.unlikely, setup.seed)
    sweep.complete(progress)
    return from_sweep(setup, sweep)


def of_buckets(source: Source, setup: Setup, _progress: Progress = no_progress) -> Results:
    place, settings = Place.of(source, setup), engine_of(setup.preset).settings(setup.preset)
    trace = place.fresh_sampler(setup.preset).trace(place.row)
    found = occupancy(place.row, setup.buckets, trace.distribution.ids)
    work = sort_work(place.row, setup.buckets, trace, settings["top_k"], settings["top_p"])
    rows: list[list[Any]] = [
        list(row) for row in zip(found.centres.tolist(), found.counts.tolist(), found.mass.tolist(), strict=True)
    ]
    chart = Chart("Bucket occupancy", bucket_occupancy(found, _colour(setup), work.buckets))
    return Results(work.sentences, [Table("Buckets", ["logit", "tokens", "mass"], rows)], [chart])


def from_cost(setup: Setup, cost: Cost, tokens_per_second: float = 30) -> Results:
    rows: list[list[Any]] = [
        [cost_charts.stage_name(stage), *(t * 1e6 for t in times)] for stage, times in cost.stages.items()
    ]
    table = Table(
        TIMINGS, ["stage", "llama.cpp", "Sampler Lab"], [*rows, ["Whole step", *(t * 1e6 for t in cost.total)]]
    )
    charts = [
        Chart("Time for each stage", cost_charts.stage_times(cost, _colour(setup))),
        Chart("Ways to find the top k", cost_charts.selection_times(cost)),
        Chart("Growth with the vocabulary", cost_charts.growth(cost, _colour(setup))),
    ]
    return Results([cost.summary(tokens_per_second)], [table], charts)


def of_cost(source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    return from_cost(setup, Cost(track_of(source, setup, progress), setup.preset).measure(progress))


TIMINGS = "Microseconds a token"
KINDS: dict[str, tuple[str, Callable[[Source, Setup, Progress], Results]]] = {
    # Each kind's page, and how to run it.
    "position": ("tune", of_position),
    "tune": ("tune", of_tune),
    "compare": ("compare", of_compare),
    "openings": ("compare", of_openings),
    "adaptive": ("adaptive", of_adaptive),
    "engines": ("presets", of_engines),
    "sweep": ("sweep", of_sweep),
    "buckets": ("cost", of_buckets),
    "cost": ("cost", of_cost),
}


def results_of(kind: str, source: Source, setup: Setup, progress: Progress = no_progress) -> Results:
    if kind not in KINDS:
        raise LabError(f"This Sampler Lab cannot run an experiment of the kind {kind!r}.")
    return KINDS[kind][1](source, setup, progress)
