"""Timings, and buckets along a text."""

from collections.abc import Sequence

import numpy as np

from samplers.analysis.occupancy import Occupancy
from samplers.experiments.timings import TimingsResult
from samplers.figures.style import CUT, PRESET_COLOURS, Figure, axis, bars, dots, faded, figure, line, numbers, rule
from samplers.parameters import STAGES

_MICROSECONDS = "Microseconds a token"
_COUNT_TICKS = {"tickvals": [0, 1, 2, 3, 4, 5], "ticktext": ["1", "10", "100", "1k", "10k", "100k"]}


def stage_name(stage: str) -> str:
    return {"fill": "Reading the row", "draw": "The draw"}.get(stage) or STAGES[stage].label


def _logit_axis(found: Occupancy) -> str:
    return "Logit, from the best" if found.buckets.relative else "Logit"


def stage_times(cost: TimingsResult, colour: str) -> Figure:
    names, times = [stage_name(stage) for stage in cost.stages], np.array(list(cost.stages.values())) * 1e6
    data = [bars("llama.cpp (C++)", names, times[:, 0], CUT), bars("Sampler Lab", names, times[:, 1], colour)]
    return figure(data, axis(type="category", automargin=True), axis(_MICROSECONDS))


def selection_times(cost: TimingsResult) -> Figure:
    colours = (CUT, *PRESET_COLOURS[2:5])
    data = [
        line(name, cost.ks, np.array(times) * 1e6, colour)
        for (name, times), colour in zip(cost.selection.items(), colours, strict=True)
    ]
    return figure(
        data,
        axis("k", type="log", dtick=1),
        axis(_MICROSECONDS, type="log", dtick=1),
        shapes=[rule(x=cost.crossover)] if cost.crossover else [],
    )


def growth(cost: TimingsResult, colour: str) -> Figure:
    sizes, times = list(cost.growth), np.array(list(cost.growth.values())) * 1e6
    data = [
        line("llama.cpp, synthetic rows", sizes, times[:, 0], CUT, "dot"),
        line("Sampler Lab, synthetic rows", sizes, times[:, 1], colour, "dot"),
        dots("real rows", [cost.size] * 2, times[sizes.index(cost.size)], PRESET_COLOURS[2], size=9),
    ]
    return figure(data, axis("Vocabulary size"), axis(_MICROSECONDS, rangemode="tozero"))


def occupancy_along(rows: Sequence[Occupancy]) -> Figure:
    counts = np.array([found.counts for found in rows], float).T
    counts[counts == 0] = np.nan
    heat = {
        "type": "heatmap",
        "y": numbers(rows[0].centres),
        "z": numbers(np.log10(counts).round(2)),
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": "Tokens", "side": "right"}, "thickness": 12, "outlinewidth": 0, **_COUNT_TICKS},
        "hoverinfo": "x+y",
    }
    return figure(
        [heat], axis("Position in the text", showgrid=False), axis(_logit_axis(rows[0]), showgrid=False), legend=False
    )


def clamp_effect(before: Occupancy, after: Occupancy, colour: str) -> Figure:
    centres = numbers(before.centres)
    data = [
        bars("the row as it is", centres, before.counts, faded(CUT, 0.7)),
        bars("after the clamp", centres, after.counts, faded(colour, 0.7)),
    ]
    return figure(data, axis(_logit_axis(before)), axis("Tokens", type="log", dtick=1), barmode="overlay", bargap=0)
