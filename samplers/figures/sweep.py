"""A sweep as a curve or a heat map."""

from samplers.analysis.survey import ROW_MEASURES
from samplers.experiments.sweep import SweepResult
from samplers.figures.style import Figure, axis, figure, line, numbers
from samplers.parameters import PARAMETERS


def sweep_chart(sweep: SweepResult, colour: str) -> Figure:
    axes, grid, about = sweep.spec.axes, sweep.grid(sweep.spec.measure), ROW_MEASURES[sweep.spec.measure]
    style = about.style
    ticks = ".3~p" if "%" in style else ""
    titles = [PARAMETERS[key].label for key in sweep.spec.keys]
    if len(axes) == 1:
        hover = f"{titles[0]} %{{x}}: %{{y:{style}}}<extra></extra>"
        curve = line(about.label, axes[0].ticks, grid[0], colour, mode="lines+markers", hovertemplate=hover)
        return figure([curve], axis(titles[0]), axis(about.label, tickformat=ticks), legend=False)
    heat = {
        "type": "heatmap",
        "x": axes[0].ticks,
        "y": axes[1].ticks,
        "z": numbers(grid),
        "colorscale": "Viridis",
        "colorbar": {
            "title": {"text": about.label, "side": "right"},
            "tickformat": ticks,
            "thickness": 14,
            "outlinewidth": 0,
        },
        "hovertemplate": f"{titles[0]} %{{x}}, {titles[1]} %{{y}}: %{{z:{style}}}<extra></extra>",
        "hoverongaps": False,
    }
    return figure([heat], axis(titles[0], showgrid=False), axis(titles[1], showgrid=False), legend=False)
