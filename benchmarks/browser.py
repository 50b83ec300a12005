"""Key press to redraw, redraws while dragging, and launch, in headless Chromium, against stock Streamlit."""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import Bench, alternating, report, report_alone, shown
from samplers import Row
from samplers.experiments.inspection import raw_entropy
from samplers.experiments.timings import stretched
from samplers.notebook.workspace import Workspace
from samplers.runners import generate
from samplers.sources import open_live
from tests.support.browser import Tab, app, chromium
from tests.support.outside import free_port, serving

# Both apps are timed alike: from the key event to the frame after the last change to the page's charts or panel.
WATCH = """(selector) => {
  window.marks = [];
  document.addEventListener("keydown", (event) => { window.pressed = event.timeStamp; window.marks = []; }, true);
  new MutationObserver((changes) => {
    const inside = ({ target }) => (target.closest ? target : target.parentElement)?.closest(selector);
    if (changes.some(inside)) requestAnimationFrame(() => setTimeout(() => window.marks.push(performance.now())));
  }).observe(document.body, { subtree: true, attributes: true, childList: true, characterData: true });
}"""
CHARTS = ".js-plotly-plot"
# The page, its view, the slider, and what must change.
VIEWS = [
    ("Compare", None, "Temperature A", "aside"),
    ("Presets", "The same numbers on every engine", "Temperature A", CHARTS),
    ("Sweep", "Tune to a goal", "Temperature A", "aside"),
    ("Cost", None, "Top-k A", CHARTS),
    ("Adaptive-p", None, "Adaptive-p target B", CHARTS),
]


def _stock(*frames: Path) -> Any:
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "streamlit",
        "run",
        Path(__file__).with_name("stock_app.py"),
        "--server.port",
        port,
    ]
    flags = ["--server.address", "127.0.0.1", "--server.headless", "true", "--browser.gatherUsageStats", "false"]
    return serving([*command, *flags, "--", *frames], port, "/_stcore/health", cwd=Path(__file__).parent)


def _key_delay(page: Any, slider: Any, selector: str, within: int = 280) -> float:
    """Changes later than `within` ms are results that follow a settled slider, not the redraw."""
    page.evaluate(WATCH, selector)
    slider.focus()
    delays = []
    for press in range(14):
        page.keyboard.press("ArrowRight" if press < 7 else "ArrowLeft")
        page.wait_for_timeout(700)
        delays += page.evaluate(
            "(within) => marks.map((mark) => mark - pressed).filter((d) => d < within).slice(-1)", within
        )
    assert len(delays) > 7, "the page did not redraw"
    return statistics.median(delays) / 1000


def _redraws_a_second(tab: Any, label: str) -> float:
    return tab.field(label).evaluate(
        """async (slider) => {
          let redraws = 0;
          const [start, first] = [performance.now(), slider.value];
          document.querySelector('[data-region="distribution A"]').addEventListener("redrawn", () => redraws++);
          while (performance.now() - start < 3000) {
            slider.value = 0.5 + (performance.now() - start) / 1500;
            slider.dispatchEvent(new Event("input", { bubbles: true }));
            await new Promise(requestAnimationFrame);
          }
          slider.value = first;
          slider.dispatchEvent(new Event("input", { bubbles: true }));
          return redraws / 3;
        }"""
    )


def _launch(browser: Any, serve: Any) -> float:
    page, started = browser.new_page(), time.perf_counter()
    with serve() as (url, _):
        page.goto(url, wait_until="commit")
        page.wait_for_selector(f"{CHARTS} .barlayer .point", state="attached")
        seconds = time.perf_counter() - started
    page.close()
    return seconds


def _against_stock(tab: Any, bench: Bench, name: str, slider: str, selector: str = CHARTS) -> None:
    """The stock app shows the very figures that our page does, and does no sampling at all."""
    ours, frames = _key_delay(tab.page, tab.field(slider), selector), []
    tab.page.evaluate("document.querySelector('[data-action=stop]')?.click()")
    for _ in range(8):
        frames.append(
            tab.page.evaluate("[...document.querySelector('.lab').live.regions.values()].flatMap(r => r.figure ?? [])")
        )
        tab.field(slider).press("ArrowRight")
        tab.page.wait_for_timeout(150)
    tab.press("Undo")
    (bench.folder / "frames.json").write_text(json.dumps(frames))
    with _stock(bench.folder / "frames.json") as (url, _):
        page = tab.page.context.browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(url)
        page.wait_for_selector(watched := CHARTS if selector == CHARTS else ".st-key-echo")
        page.wait_for_timeout(1500)
        report(f"key press to redraw: {name}", _key_delay(page, page.get_by_role("slider"), watched, 700), ours, 3)
        page.close()


def _tune(tab: Any, bench: Bench, name: str) -> None:
    report_alone(
        f"redraws while dragging: Tune, {name}", f"{_redraws_a_second(tab, 'Temperature A'):.0f} a second", "10"
    )
    _against_stock(tab, bench, f"Tune, {name}", "Temperature A")


def _rerolls(browser: Any, bench: Bench) -> None:
    """Tune's two presets with eight seeds each, against the same work from Python."""
    workspace = Workspace()
    with app(bench.model) as (url, _), open_live(str(bench.model)) as source:
        tab = Tab(browser, url).type("Rerolls", 8)

        def in_python(n: int) -> None:
            generate(source, workspace.prompt, workspace.presets, range(8 * n + 9, 8 * n + 17)).complete()

        def in_the_page(n: int) -> None:
            tab.page.get_by_role("button", name="Reroll", exact=True).click()
            done = "seed => document.querySelector('.lab[data-busy=false]')?.textContent.includes(`seed ${seed}`)"
            tab.page.wait_for_function(done, arg=8 * n + 16, polling=100)

        report(
            "Reroll, 2 presets × 8 seeds, against the same from Python", *alternating(in_python, in_the_page, 5), 0.8
        )
        tab.page.close()


def run(bench: Bench) -> None:
    flat_first = sorted(bench.recorded[0][:64], key=lambda logits: -raw_entropy(Row(logits)))
    np.save(bench.folder / "large.npy", np.array([stretched(row, 262_144) for row in flat_first]))
    with chromium() as browser:
        with app("story") as (url, _):
            _tune(tab := Tab(browser, url), bench, "49k tokens")
            for name, view, slider, selector in VIEWS:
                (tab.go(name).press(view) if view else tab.go(name)).settle()
                if name == "Cost":  # So that each step of top-k changes the chart.
                    tab.choose("Load a preset into A", "starter:Untouched").choose("Buckets", "Below the best logit")
                _against_stock(tab, bench, name if selector == CHARTS else f"{name}, controls only", slider, selector)
            tab.page.close()
        with app(bench.folder / "large.npy") as (url, _):
            _tune(tab := Tab(browser, url), bench, "262k tokens")
            tab.page.close()
        with app(bench.model) as (url, _):
            tab = Tab(browser, url)
            tab.field("Rerolls").fill("16")
            tab.field("Rerolls").press("Enter")
            delay = _key_delay(tab.page, tab.field("Temperature A"), CHARTS)
            report_alone("key press to redraw: Tune, while the model writes", shown(delay), "100 ms")
            tab.page.close()
        _rerolls(browser, bench)
        launches = [(_launch(browser, _stock), _launch(browser, lambda: app("story"))) for _ in range(5)]
        empty, ours = (statistics.median(times) for times in zip(*launches, strict=True))
        report("launch to first chart, against an empty app", empty, ours, round(1 / 1.3, 2))
