"""Presets compared over many rerolls, and their trees of openings."""

from collections.abc import Sequence

import numpy as np

from samplers.analysis.comparison import Comparison
from samplers.analysis.opening_tree import Tree
from samplers.data import Floats
from samplers.experiments.spec import LETTERS
from samplers.figures.style import (
    PRESET_COLOURS,
    Figure,
    axis,
    dots,
    faded,
    figure,
    label,
    line,
    numbers,
    visible,
)
from samplers.words import percent

SMALLEST_DRAWN = 0.004


def along_the_reply(series: Sequence[Floats], window: int, title: str, tickformat: str = "") -> Figure:
    data = [
        line(LETTERS[i], (np.arange(len(values)) + 0.5) * window, values, PRESET_COLOURS[i], mode="lines+markers")
        for i, values in enumerate(series)
    ]
    return figure(data, axis("Token of the reply"), axis(title, rangemode="tozero", tickformat=tickformat))


def sameness_against_surprise(comparison: Comparison) -> Figure:
    data = []
    for index, estimates in enumerate(comparison.estimates):
        across, up = estimates["surprise"], estimates["sameness"]
        errors: Figure = {
            name: {
                "array": numbers([e.high - e.value]),
                "arrayminus": numbers([e.value - e.low]),
                "color": PRESET_COLOURS[index],
                "thickness": 1,
            }
            for name, e in (("error_x", across), ("error_y", up))
        }
        data.append(dots(LETTERS[index], [across.value], [up.value], PRESET_COLOURS[index], size=11, **errors))
    return figure(data, axis("Surprise, in bits a token"), axis("Sameness", tickformat=".0%"))


def openings_tree(tree: Tree, colour: str, depth: int = 6) -> Figure:
    """Left to right along the reply; each box is as tall as that opening is likely."""
    paths = {path: p for path, p in tree.reached.items() if p >= SMALLEST_DRAWN and 0 < len(path) <= depth}
    texts = [tree.vocabulary.texts(path)[-1] for path in paths]
    icicle = {
        "type": "icicle",
        "ids": ["()", *map(str, paths)],
        "parents": ["", *(str(path[:-1]) for path in paths)],
        "labels": [" ", *(label(visible(text, 14)) if text else "…" for text in texts)],
        # Each level a hair smaller, so that rounding never makes children outgrow their parent.
        "values": [1, *(p * (1 - 1e-6 * len(path)) for path, p in paths.items())],
        "hovertext": [
            "",
            *(f"{label(visible(tree.text(path), 60))}<br>{percent(p)} of rerolls" for path, p in paths.items()),
        ],
        "hoverinfo": "text",
        "branchvalues": "total",
        "marker": {
            "colors": [faded(colour, 0.05), *(faded(colour, round(0.18 + 0.6 * p**0.5, 2)) for p in paths.values())],
            "line": {"width": 0},
        },
        "tiling": {"pad": 1},
        "pathbar": {"visible": False},
        "leaf": {"opacity": 1},
        "textposition": "middle left",
    }
    return {
        "data": [icicle],
        "layout": {"margin": {"l": 0, "r": 0, "t": 0, "b": 0}, "uniformtext": {"minsize": 10, "mode": "hide"}},
    }
