"""One row: each token before and after, the buckets, and the engines side by side."""

import math
from itertools import groupby

import numpy as np

from samplers.analysis.occupancy import Occupancy
from samplers.experiments.engines import EnginesResult
from samplers.experiments.inspection import Inspection
from samplers.figures.style import (
    CUT,
    PRESET_COLOURS,
    Figure,
    axis,
    bars,
    faded,
    figure,
    label,
    numbers,
    visible,
)
from samplers.parameters import STAGES
from samplers.words import percent


def _cut_marks(inspection: Inspection) -> list[dict]:
    """The stage's name over each run of tokens that it cut."""
    marks, start = [], 0
    for cause, run in groupby(token.cut_by for token in inspection.tokens):
        count = len(list(run))
        if cause:
            name = STAGES[cause].word
            text, angle = (f"cut by {name}", 0) if count >= 5 else (name, 0 if count >= 3 else -90)
            marks.append(
                {
                    "x": start + (count - 1) / 2,
                    "y": 0.62,
                    "yref": "paper",
                    "text": text,
                    "textangle": angle,
                    "showarrow": False,
                }
            )
        start += count
    return marks


def before_and_after(inspection: Inspection, colour: str = PRESET_COLOURS[0], log: bool = False) -> Figure:
    tokens = inspection.tokens
    places = list(range(len(tokens) + 1))
    names = [*(label(visible(token.text, 11)) for token in tokens), "<i>the rest</i>"]
    before, after = (
        [*(t.p_original for t in tokens), inspection.rest_original],
        [*(t.p for t in tokens), inspection.rest],
    )
    notes = [f"{label(visible(t.text, 40))}<br>{percent(t.p_original)} → {t.outcome}" for t in tokens] + [
        f"All other tokens<br>{percent(inspection.rest_original)} → {percent(inspection.rest)}"
    ]
    hover = {"hovertext": notes, "hoverinfo": "text"}
    cut = [at for at, p in enumerate(after) if p == 0]
    data = [
        bars("original", places, before, [CUT if p == 0 else faded(colour, 0.35) for p in after], width=0.84, **hover),
        bars("after the preset", places, after, colour, width=0.44, **hover),
    ]
    shading = [
        {
            "type": "rect",
            "x0": run[0] - 0.5,
            "x1": run[-1] + 0.5,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "fillcolor": faded(CUT, 0.13),
            "line": {"width": 0},
            "layer": "below",
        }
        for run in ([at for _, at in group] for _, group in groupby(enumerate(cut), lambda pair: pair[1] - pair[0]))
    ]
    least = min((p for p in (*before, *after) if p > 0), default=1)
    scale = (
        {
            "type": "log",
            "range": [max(math.log10(least) - 0.3, -9), 0],
            "dtick": 1 if least > 1e-5 else 2,
            "tickformat": ".1~p",
        }
        if log
        else {"type": "linear", "tickformat": ".2~p", "nticks": 5}
    )
    return figure(
        data,
        axis(tickvals=places, ticktext=names, tickangle=-50, showgrid=False, range=[-0.6, len(tokens) + 0.6]),
        axis(**scale),
        legend=False,
        barmode="overlay",
        shapes=shading,
        annotations=_cut_marks(inspection),
        margin={"l": 58 if log else 38, "r": 4, "t": 6, "b": 58},
    )


def _outline(
    centres: np.ndarray, values: np.ndarray, colour: str, name: str, style: str, right: bool, floor: float
) -> dict:
    """A histogram as one filled line, which redraws several times faster than its bars would."""
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": numbers([centres[0] - half, *centres, centres[-1] + half]),
        "y": numbers(np.maximum([values[0], *values, values[-1]], floor)),
        "customdata": numbers([values[0], *values, values[-1]]),
        "line": {"shape": "hvh", "width": 0, "simplify": False},
        "fill": "tozeroy",
        "fillcolor": colour,
        "hovertemplate": f"%{{customdata:{style}}} {name}<extra></extra>",
        **({"xaxis": "x2", "yaxis": "y2"} if right else {}),
    }


def bucket_occupancy(found: Occupancy, colour: str = PRESET_COLOURS[0], sorted_buckets: int = 0) -> Figure:
    """Tokens on the left, on a log scale, and their probability on the right: all in grey, those kept in colour."""
    centres, grey = found.centres, faded(CUT, 0.6)
    data = [
        _outline(centres, found.counts, grey, "tokens in all", ",", False, 0.5),
        _outline(centres, found.kept_counts, colour, "kept", ",", False, 0.5),
        _outline(centres, found.mass, grey, "of the mass", ".2%", True, 0),
        _outline(centres, found.kept_mass, colour, "kept", ".2%", True, 0),
    ]
    buckets, decades = found.buckets, math.log10(np.nanmax([*found.counts, 10]))
    span: Figure = {"range": [buckets.low, buckets.high], "showgrid": False, "nticks": 6}
    edge = buckets.high - sorted_buckets * (buckets.high - buckets.low) / buckets.count
    shapes = [
        {
            "type": "rect",
            "x0": edge,
            "x1": buckets.high,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": {"color": colour, "width": 1, "dash": "dot"},
        }
    ]
    titles = [
        {
            "text": text,
            "xref": "paper",
            "yref": "paper",
            "x": x,
            "y": 1,
            "xanchor": "left",
            "yanchor": "bottom",
            "showarrow": False,
            "yshift": -2,
        }
        for text, x in (("Tokens in each bucket", 0), ("Their probability", 0.56))
    ]
    if found.floored:
        titles.append(
            {
                "text": "clamped",
                "x": float(centres[found.floor_bucket]),
                "y": decades,
                "xanchor": "right",
                "showarrow": False,
            }
        )
    return figure(
        data,
        axis(domain=[0, 0.45], **span),
        axis(
            type="log",
            range=[-0.3, decades + 0.2],
            tickvals=[1, 100, 10_000, 1_000_000],
            ticktext=["1", "100", "10k", "1M"],
        ),
        legend=False,
        xaxis2=axis(domain=[0.56, 1], anchor="y2", **span),
        yaxis2=axis(anchor="x2", tickformat=".0%", nticks=3, rangemode="tozero"),
        annotations=titles,
        shapes=shapes if sorted_buckets else [],
        hovermode="x",
        margin={"l": 38, "r": 8, "t": 18, "b": 18},
    )


def engines_grid(found: EnginesResult, colour: str) -> Figure:
    """Each engine's probability for the likeliest tokens. An empty cell is a token that the engine cuts."""
    results = [result for result in found.engines if result.chances is not None]
    grid = np.array([result.chances for result in results])
    grid[grid == 0] = np.nan
    names = [*(label(visible(text, 11)) for text in found.tokens), "<i>the rest</i>"]
    heat = {
        "type": "heatmap",
        "z": numbers(grid),
        "y": [result.engine for result in results],
        "colorscale": [[0, faded(colour, 0.18)], [1, faded(colour, 0.85)]],
        "text": [
            ["" if np.isnan(p) else f"{p * 100:.0f}" if p >= 0.005 else "<1".replace("<", "&lt;") for p in shares]
            for shares in grid
        ],
        "texttemplate": "%{text}",
        "hovertemplate": "%{y}: %{z:.2%}<extra></extra>",
        "showscale": False,
        "hoverongaps": False,
        "xgap": 2,
        "ygap": 2,
    }
    x = axis(tickvals=list(range(len(names))), ticktext=names, tickangle=-40, showgrid=False)
    return figure(
        [heat], x, axis(autorange="reversed", showgrid=False), legend=False, margin={"l": 108, "r": 4, "t": 4, "b": 52}
    )
