"""The charts behind a recommendation: of a preset, a way out of a loop, or an adaptive-p target."""

from collections.abc import Sequence

from samplers.analysis.families import changes_between
from samplers.experiments.adaptive_worth import TARGETS, WorthResult
from samplers.experiments.recommend import Point, RecommendResult
from samplers.experiments.spec import LETTERS
from samplers.figures.style import CUT, PRESET_COLOURS, Figure, axis, dots, figure, label, line

_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "pentagon", "hourglass")
_MARKED = "#d6336c"


def quality_against_variety(result: RecommendResult, quality: str) -> Figure:
    own = result.own
    assert own

    def placed(points: Sequence[Point]) -> tuple[list[float], list[float]]:
        return [1 - point.sameness for point in points], [point.quality for point in points]

    data = []
    for at, (name, points) in enumerate(result.lines):
        tips = [label(changes_between(own.preset, point.preset) or "your preset") for point in points]
        look = {"mode": "lines+markers", "marker": {"symbol": _SYMBOLS[at], "size": 7}, "text": tips}
        hover = "%{text}<br>quality %{y:.0%}, variety %{x:.0%}<extra></extra>"
        data.append(
            line(name, *placed(points), PRESET_COLOURS[at], "solid" if at < 6 else "dot", hovertemplate=hover, **look)
        )
    chosen = [point for _, points in result.lines for point in points if point.preset == result.preset][:1]
    for name, points, symbol in (("Your preset", [own], "circle-open"), ("Recommended", chosen, "star")):
        data += [dots(name, *placed(points), _MARKED, symbol, 18, hoverinfo="skip")] * bool(points)
    across, up = axis("Variety: 100% minus sameness", tickformat=".0%"), axis(quality, tickformat=".0%")
    chart = figure(data, across, up)
    chart["layout"] |= {"legend": {"x": 1.01, "y": 1}, "margin": {"l": 56, "r": 190, "t": 8, "b": 38}}
    return chart


def leaving_by_cycle(chances: Sequence[Sequence[float]]) -> Figure:
    data = [
        line(LETTERS[at], range(2, len(own) + 2), own, PRESET_COLOURS[at], mode="lines+markers")
        for at, own in enumerate(chances)
    ]
    across = axis("Cycle", dtick=1 + len(chances[0]) // 12)
    return figure(data, across, axis("Chance of leaving", tickformat=".0%", range=[-0.04, 1.04]))


def boldness_by_target(result: WorthResult, colour: str) -> Figure:
    data = [
        line("With adaptive-p", TARGETS, result.surprise_by_target, colour, mode="lines+markers"),
        line("Without", TARGETS[[0, -1]], [result.surprise_without] * 2, CUT, "dash"),
    ]
    return figure(data, axis("Target"), axis("Bits a token"), legend=False)
