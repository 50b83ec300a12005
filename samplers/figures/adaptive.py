"""Adaptive-p's state and effects."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from samplers.data import Floats
from samplers.experiments.adaptive import PROBABILITY_EDGES, Course, Reshaping
from samplers.experiments.first_token import FirstTokenResult
from samplers.figures.style import (
    CUT,
    PRESET_COLOURS,
    Figure,
    axis,
    bars,
    dots,
    faded,
    figure,
    label,
    line,
    rule,
    visible,
)
from samplers.kernels import adaptive_transform
from samplers.words import percent

_UNIT: Figure = {"range": [-0.04, 1.04], "tickformat": ".0%", "nticks": 6}


def _others(colour: str) -> list[str]:
    return [other for other in PRESET_COLOURS[2:] if other != colour]


def along_the_text(course: Course, colour: str, selected: int | None = None) -> Figure:
    steps, fed, wanted = np.arange(len(course.moments)), course.column("fed"), course.column("wanted")
    forced, clamped = course.column("candidates") == 1, (wanted < 0) | (wanted > 1)
    texts = np.array([label(visible(moment.text, 24)) for moment in course.moments])
    hover = "%{text}: %{y:.1%}<extra></extra>"
    data = [
        dots(
            "chosen token",
            steps[~forced],
            fed[~forced],
            faded(colour, 0.55),
            size=6,
            text=texts[~forced].tolist(),
            hovertemplate=hover,
        ),
        dots(
            "forced: one candidate",
            steps[forced],
            fed[forced],
            CUT,
            "x-thin-open",
            7,
            text=texts[forced].tolist(),
            hovertemplate=hover,
        ),
        line("moving average", steps, course.column("average"), colour),
        line("adapted target", steps, wanted.clip(0, 1), _others(colour)[0]),
        line("set target", steps[[0, -1]], [course.setting("adaptive_target")] * 2, CUT, "dash"),
        dots("clamped", steps[clamped], wanted.clip(0, 1)[clamped], PRESET_COLOURS[5], "square", 5),
    ]
    return figure(
        data,
        axis("Token of the text", range=[-1, len(steps)]),
        axis("Probability", **_UNIT),
        shapes=[] if selected is None else [rule(x=selected)],
    )


def transform_curve(found: Reshaping, colour: str) -> Figure:
    notes = [
        f"{label(visible(text, 24))}: {percent(before)} → {percent(after)}"
        for text, before, after in zip(found.texts, found.before, found.after, strict=True)
    ]
    names = [label(visible(text, 12)) if rank < 3 else "" for rank, text in enumerate(found.texts)]
    grid = np.linspace(0, 1, 101)
    data = [
        line("transform", grid, adaptive_transform(grid, found.target), CUT, hoverinfo="skip"),
        dots(
            "candidates",
            found.before,
            found.logits,
            colour,
            size=9,
            hovertext=notes,
            hoverinfo="text",
            text=names,
            mode="markers+text",
            textposition="bottom right",
            cliponaxis=False,
        ),
    ]
    return figure(
        data,
        axis("Probability before adaptive-p", **_UNIT),
        axis("New logit"),
        legend=False,
        shapes=[rule(_others(colour)[0], x=found.target)],
    )


def first_token_cliff(cliff: FirstTokenResult, colour: str, compact: bool = False) -> Figure:
    data = [
        line("adaptive-p", cliff.targets, cliff.chances, colour, hovertemplate="target %{x}: %{y:.0%}<extra></extra>"),
        line("off", [0, 1], [cliff.off] * 2, CUT, "dash", hovertemplate="off: %{y:.0%}<extra></extra>"),
    ]
    if compact:  # No marker for the target, so that dragging it does not redraw one more chart.
        return figure(
            data,
            axis(range=[0, 1]),
            axis("", **_UNIT | {"nticks": 3}),
            legend=False,
            margin={"l": 38, "r": 8, "t": 6, "b": 18},
        )
    return figure(
        data,
        axis("Adaptive-p target", range=[0, 1]),
        axis("Shared first token", **_UNIT),
        shapes=[rule(colour, x=cliff.target)],
    )


def averages(named: Mapping[str, Course], colour: str) -> Figure:
    """The first course in the preset's colour, and the others beside it."""
    data = [
        line(name, np.arange(len(course.moments)), course.column("average"), shade)
        for (name, course), shade in zip(named.items(), (colour, *_others(colour)), strict=False)
    ]
    target = next(iter(named.values())).setting("adaptive_target")
    return figure(data, axis("Token of the text"), axis("Moving average", **_UNIT), shapes=[rule(y=target)])


def reach(targets: Floats, reached: Floats, target: float, colour: str) -> Figure:
    data = [
        line("average reached", targets, reached, colour, mode="lines+markers"),
        line("on target", [0, 1], [0, 1], CUT, "dash"),
    ]
    return figure(
        data, axis("Target set", range=[0, 1]), axis("Average reached", **_UNIT), shapes=[rule(colour, x=target)]
    )


def pick_histograms(named: Mapping[str, Floats], colour: str) -> Figure:
    edges: Sequence[float] = (PROBABILITY_EDGES * 100).round(1).tolist()
    names = [f"{low:g}–{high:g}%" for low, high in pairwise(edges)]
    data = [
        bars(name, names, shares, shade)
        for (name, shares), shade in zip(named.items(), (colour, _others(colour)[0], CUT), strict=False)
    ]
    return figure(
        data,
        axis("The model's own probability for the pick", type="category"),
        axis("Share of picks", tickformat=".0%"),
    )
