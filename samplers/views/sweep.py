"""A sweep."""

from typing import Any

import numpy as np

from samplers.analysis.survey import ROW_MEASURES
from samplers.experiments.sweep import SweepResult
from samplers.figures.sweep import sweep_chart
from samplers.views.view import Cell, Chart, Table, View, colour_of


def _cells(result: SweepResult) -> Table:
    measures = np.column_stack(list(result.values.values())).tolist()
    rows: list[list[Cell]] = [[*cell, *own] for cell, own in zip(result.cells, measures, strict=True)]
    columns = [*result.spec.keys, *result.values]
    return Table(f"Means over {result.positions} positions", columns, rows, audience="machines")


def view(result: SweepResult) -> View:
    spec = result.spec
    grid, about = result.grid(spec.measure), ROW_MEASURES[spec.measure]
    known = grid[~np.isnan(grid)]
    span = f" It runs from {known.min():{about.style}} to {known.max():{about.style}} here." if len(known) else ""
    caption = f"{about.meaning} Each cell is a mean over positions.{span}"
    headings = [f"{value:g}" for value in spec.axes[1].ticks] if len(spec.axes) > 1 else [spec.measure]
    rows: list[list[Cell]] = [[x, *column] for x, column in zip(spec.axes[0].ticks, grid.T.tolist(), strict=True)]
    table = Table(
        about.label, [" \\ ".join(spec.keys), *headings], rows, ["g", *[about.style] * len(headings)], "people"
    )
    return View(
        tables=[table, _cells(result)], charts=[Chart(about.label, sweep_chart(result, colour_of(spec)), caption)]
    )


def as_json(result: SweepResult) -> dict[str, Any]:
    table = _cells(result)
    return {"cells": [dict(zip(table.columns, row, strict=True)) for row in table.rows], "positions": result.positions}
