"""Draws the manual's chart of min-p against top-p, and prints its figures: `python -m docs.min_p`."""

from itertools import product

import samplers
from docs.make import DOCS
from samplers.figures import show
from samplers.figures.style import CUT, PRESET_COLOURS, axis, figure, line, numbers
from samplers.sources.starter import STARTER, get_starter
from tests.support.browser import chromium

TEMPERATURES = (0.7, 1.0, 1.5, 2.0, 3.0)
CUTS = {"Min-p 0.1": "min_p=0.1", "Top-p 0.9": "top_p=0.9", "Temperature alone": ""}


def main() -> None:
    # transformers applies the temperature before the cut.
    presets = [f"engine=transformers top_k=0 temp={heat} {cut}" for cut, heat in product(CUTS.values(), TEMPERATURES)]
    model = get_starter(repository=STARTER.replace("135M", "360M"))
    result = samplers.compare(model, presets, tasks="sums", rerolls=8, max_tokens=32)
    passed, data = iter(own["passed"] for own in result.comparison.estimates), []
    for name, colour in zip(CUTS, (*PRESET_COLOURS[:2], CUT), strict=True):
        own = [next(passed) for _ in TEMPERATURES]
        print(f"| {name} | {' | '.join(f'{one.value:.0%}' for one in own)} |")
        above, below = numbers([one.high - one.value for one in own]), numbers([one.value - one.low for one in own])
        bars = {"array": above, "arrayminus": below, "thickness": 1}
        data.append(line(name, TEMPERATURES, [one.value for one in own], colour, mode="lines+markers", error_y=bars))
    chart = show(figure(data, axis("Temperature"), axis("Sums answered correctly", tickformat=".0%", range=[-0.03, 1])))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 720, "height": 380})
        page.set_content(chart.update_layout(template="plotly_white").to_html(config={"displayModeBar": False}))
        page.screenshot(path=DOCS / "images" / "min-p.png")


if __name__ == "__main__":
    main()
