"""Plotly figures from plain data.

Each is a plain dict, which is a hundred times quicker to build than a `go.Figure`. In Jupyter, pass it to `show`.
"""

from typing import Any


def show(figure: dict[str, Any]) -> Any:
    import plotly.graph_objects as go

    return go.Figure(figure).update_layout(template="plotly_white", height=340, margin={"t": 30})
