"""Drags and rerolls in four tabs, printing memory as it goes: `python -m benchmarks.soak MINUTES`."""

import os
import random
import sys
import tempfile
import time

from samplers.sources.starter import get_starter
from tests.support.browser import Tab, app, chromium

PAGES = ("Tune", "Tune", "Compare", "Adaptive-p")


def main(minutes: float) -> None:
    model, chooser = get_starter(), random.Random(1)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["SAMPLER_LAB_HOME"] = folder
        with app(model) as (url, process):
            tabs = [Tab(browser, url).go(name) for name in PAGES]
            for minute in range(1, int(minutes) + 1):
                deadline = time.monotonic() + 60
                while time.monotonic() < deadline:
                    page = chooser.choice(tabs).page
                    slider = page.locator("input[type=range]").nth(chooser.randrange(2))
                    for key in [chooser.choice(("ArrowLeft", "ArrowRight"))] * 6:
                        slider.press(key)
                    if (reroll := page.get_by_role("button", name="Reroll", exact=True)).count():
                        reroll.click()
                    page.wait_for_timeout(1200)
                sizes = [member.memory_info().rss >> 20 for member in (process, *process.children())]
                heaps = [tab.page.evaluate("performance.memory.usedJSHeapSize") >> 20 for tab in tabs]
                problems = [
                    text for tab in tabs for text in (*tab.errors, *tab.page.locator(".lab .error").all_inner_texts())
                ]
                print(
                    f"minute {minute}: app and model {sizes} MB, {process.num_threads()} threads, tabs {heaps} MB",
                    *problems,
                    flush=True,
                )


main(float(sys.argv[1]))
