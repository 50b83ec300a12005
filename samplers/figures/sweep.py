"""A sweep as a curve or a heat map."""

from samplers.experiments.sweep import ROW_MEASURES, Sweep
from samplers.figures.style import Figure, axis, figure, line, numbers
from samplers.parameters import PARAMETERS


def sweep_chart(sweep: Sweep, measure: str, colour: str) -> Figure:
    grid, about = sweep.grid(measure), ROW_MEASURES[measure]
    style = about.style.strip("{:}")
    ticks = ".3~p" if "%" in style else ""
    titles = [PARAMETERS[key].label for key in sweep.keys]
    if len(sweep.keys) == 1:
        hover = f"{titles[0]} %{{x}}: %{{y:{style}}}<extra></extra>"
        curve = line(about.label, sweep.ticks[0], grid[0], colour, mode="lines+markers", hovertemplate=hover)
        return figure([curve], axis(titles[0]), axis(about.label, tickformat=ticks), legend=False)
    heat = {
        "type": "heatmap",
        "x": sweep.ticks[0],
        "y": sweep.ticks[1],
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
