"""Rewrites the manual's generated tables; with --screenshots, its images too: `python -m docs.make`."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from samplers.analysis.survey import ROW_MEASURES
from samplers.analysis.text_measures import MEASURES, RATES
from samplers.engines import ENGINES
from samplers.parameters import PARAMETERS, STAGES
from samplers.sources.starter import get_starter

DOCS = Path(__file__).parent


def _table(headings: str, rows: Iterable[Iterable[str]]) -> str:
    names = headings.split(", ")
    return "\n".join(f"| {' | '.join(row)} |" for row in (names, ["---"] * len(names), *rows))


def _parameters() -> str:
    def where(key: str) -> str:
        lacking = [name for name, engine in ENGINES.items() if key not in engine.keys]
        having = [name for name in ENGINES if name not in lacking]
        return (
            ", ".join(having) if len(having) < len(lacking) else f"all but {', '.join(lacking)}" if lacking else "all"
        )

    rows = (
        (f"`{key}`", p.help.replace("[[", "`[[").replace("]]", "]]`"), where(key), f"`{json.dumps(p.neutral)}`")
        for key, p in PARAMETERS.items()
    )
    return _table("Key, Meaning, Engines, Off", rows)


def _engines() -> str:
    sections = []
    for engine in ENGINES.values():
        defaults = ", ".join(f"`{key}` {json.dumps(value)}" for key, value in engine.defaults.items()) or "none"
        order = ", ".join(STAGES[stage].word for stage in dict.fromkeys((*engine.order, *engine.opt_in)))
        carries = "Seeds carry over" if engine.seeds_carry else "Only distributions carry over"
        sections.append(
            f"## {engine.name}\n\n- Version: {engine.version}. {engine.evidence}. {carries}.\n"
            f"- Order ({'can be changed' if engine.movable else 'fixed'}): {order}.\n"
            f"- Defaults for omitted keys: {defaults}.\n- {engine.ties} {engine.notes}".strip()
        )
    return "\n\n".join(sections)


def _measures() -> str:
    of_rerolls = _table(
        "Of rerolls, Meaning", ((f"`{name}`", about.meaning) for name, about in (RATES | MEASURES).items())
    )
    return (
        of_rerolls
        + "\n\n"
        + _table("Of rows, Meaning", ((f"`{name}`", about.meaning) for name, about in ROW_MEASURES.items()))
    )


def with_tables() -> dict[Path, str]:
    pages = {}
    for name, table in {"presets": _parameters(), "engines": _engines(), "measures": _measures()}.items():
        before, _, after = re.split("<!-- (?:table|end) -->", (DOCS / f"{name}.md").read_text("utf-8"))
        pages[DOCS / f"{name}.md"] = f"{before}<!-- table -->\n{table}\n<!-- end -->{after}"
    return pages


def screenshots() -> None:
    from tests.support.browser import Tab, app, chromium

    model = get_starter()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["SAMPLER_LAB_HOME"] = folder
        with app(model) as (url, _):
            tab = Tab(browser, url)

            def shoot(name: str) -> None:
                tab.page.mouse.move(700, 30)
                tab.settle().page.screenshot(path=DOCS / "images" / f"{name}.png")

            shoot("tune")
            tab.go("Presets").type("Temperature A, exact value", 1.5).press("The same numbers on every engine")
            shoot("presets")
            tab.press("Undo")
            tab.go("Compare").press("Tasks").press("Find out on built-in tasks").choose("Tasks", "copy")
            tab.page.locator("button.score").nth(1).click()
            shoot("tasks")
            tab.press("Texts")
            for name in ("Compare", "Sweep", "Cost", "Adaptive-p"):
                tab.go(name)
                shoot(name.lower().removesuffix("-p"))


if __name__ == "__main__":
    for path, text in with_tables().items():
        path.write_text(text, "utf-8")
    if "--screenshots" in sys.argv:
        screenshots()
