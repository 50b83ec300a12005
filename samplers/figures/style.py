"""The colours, words and chart frame that every page shares."""

import html
import math
import unicodedata
from typing import Any

import numpy as np

Figure = dict[str, Any]

# Okabe and Ito's colour-blind-safe palette, with the blue lightened to read on dark backgrounds too.
PRESET_COLOURS = ("#2b83c6", "#e08a00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00") * 11  # Six, in turn.
CUT = "#8e939c"
_VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥", "\r": "␍"}


def faded(colour: str, opacity: float) -> str:
    return f"rgba({', '.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))}, {opacity})"


def _shown(character: str) -> str:
    return (
        f"\\u{ord(character):04x}" if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") else character
    )


def visible(text: str, limit: int = 0) -> str:
    """A token with its whitespace and control characters made visible."""
    text = "".join(_VISIBLE.get(character) or _shown(character) for character in text) or "∅"
    return text[: limit - 1] + "…" if limit and len(text) > limit else text


def label(text: str) -> str:
    """Text for a chart, where Plotly would read tags and MathJax dollar signs."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def numbers(values: Any) -> Any:
    """Lists of short numbers, with None where JSON has no value."""
    array = np.asarray(values, float)
    if array.ndim > 1:
        return [numbers(row) for row in array]
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in array.tolist()]


def axis(title: str = "", **options: Any) -> dict[str, Any]:
    return {"title": {"text": title, "standoff": 4}, "fixedrange": True, "zeroline": False, **options}


def line(name: str, x: Any, y: Any, colour: str, dash: str = "solid", **options: Any) -> dict[str, Any]:
    style = {"color": colour, "dash": dash, "width": 2}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": label(name),
        "x": numbers(x),
        "y": numbers(y),
        "line": style,
        **options,
    }


def dots(
    name: str, x: Any, y: Any, colour: str, symbol: str = "circle", size: int = 7, **options: Any
) -> dict[str, Any]:
    marker = {"color": colour, "symbol": symbol, "size": size}
    return {
        "type": "scatter",
        "mode": "markers",
        "name": label(name),
        "x": numbers(x),
        "y": numbers(y),
        "marker": marker,
        **options,
    }


def bars(name: str, x: Any, y: Any, colour: Any, **options: Any) -> dict[str, Any]:
    return {"type": "bar", "name": label(name), "x": x, "y": numbers(y), "marker": {"color": colour}, **options}


def rule(colour: str = CUT, x: float | None = None, y: float | None = None) -> dict[str, Any]:
    """A dotted line across the whole chart."""
    across = (
        {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
        if y is None
        else {"xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
    )
    return {"type": "line", "line": {"color": colour, "width": 1, "dash": "dot"}, **across}


def figure(
    data: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], legend: bool = True, **layout: Any
) -> Figure:
    frame = {
        "xaxis": x,
        "yaxis": y,
        "showlegend": legend,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "margin": {"l": 56, "r": 12, "t": 26 if legend else 8, "b": 38},
        "hovermode": "closest",
    }
    return {"data": data, "layout": frame | layout}
