"""An entry as a page that opens offline and can be imported again; and its measures as CSV."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import htpy as h
import msgspec
from markupsafe import Markup

from samplers.engines.summary import summary_of
from samplers.errors import LabError
from samplers.experiments.spec import LETTERS, NO_PROMPT, label
from samplers.figures.style import PRESET_COLOURS
from samplers.notebook.entry import Entry, Part
from samplers.notebook.sharing import for_sharing
from samplers.text_files import MEGABYTE, decoded, within
from samplers.views.exports import as_csv, view_html
from samplers.views.replies import ON_A_DUMP
from samplers.views.view import Chart

MAX_BYTES = 100 * MEGABYTE
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; margin: .5rem 0 1rem }
th, td { padding: .2rem .8rem; text-align: left; border-bottom: 1px solid #ddd; vertical-align: top }
.prose { white-space: pre-wrap; overflow-wrap: anywhere } .muted { color: #666 } .chart { height: 280px }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(26rem, 1fr)); gap: 1rem } figure { margin: 0 }
"""
_DRAW = """
const entry = JSON.parse(document.getElementById("sampler-lab-entry").textContent);
const charts = entry.parts.flatMap((part) => part.view.charts);
document.querySelectorAll(".chart").forEach((element, index) => {
  const { data, layout } = charts[index].figure;
  Plotly.newPlot(element, data, layout, { responsive: true, displayModeBar: false });
});
"""
_CHART_TYPES = ("bar", "scatter", "heatmap", "icicle")


def _texts(part: Part) -> h.Node:
    presets, rows = part.spec.lettered, dict[tuple[int, int], dict[int, str]]()
    for text in part.view.texts:
        rows.setdefault((text.prompt, text.seed), {})[text.preset] = text.marked or text.text
    several = any(prompt for prompt, _ in rows)
    headings = [h.th(style=f"border-bottom: 3px solid {PRESET_COLOURS[i]}")[label(i, p)] for i, p in presets.items()]
    body = (
        h.tr[
            h.td[f"{seed}, prompt {prompt + 1}" if several else seed],
            [h.td(".prose", dir="auto")[texts.get(index, h.i["not finished"])] for index in presets],
        ]
        for (prompt, seed), texts in rows.items()
    )
    legend = (
        h.p(".muted")[ON_A_DUMP]
        if any(text.marked for text in part.view.texts) and ON_A_DUMP not in part.view.sentences
        else None
    )
    return [legend, h.table[h.thead[h.tr[h.th["seed"], headings]], h.tbody[body]]] if rows else None


def _part(part: Part, chart: Callable[[int, Chart], h.Node], numbers: Iterator[int]) -> h.Node:
    early = {"stopped": "This run was stopped before its end.", "failed": "This run failed before its end."}
    return [
        h.p[h.strong[early[part.status]]] if part.status in early else None,
        view_html(part.view, lambda one: chart(next(numbers), one)),
        _texts(part),
    ]


def _prompts(entry: Entry) -> h.Node:
    spec = max(entry.specs, key=lambda spec: len(spec.prompts))
    prompt, *others = spec.prompts
    if prompt == NO_PROMPT:
        return None
    turns = prompt.raw if prompt.raw is not None else "\n".join(f"{m.role}: {m.content}" for m in prompt.messages)
    turns += f"\nassistant: {prompt.reply_start}" if prompt.raw is None and prompt.reply_start else ""
    more = (f"Prompt {number}: {other.last_text}" for number, other in enumerate(others, 2))
    return h.details[h.summary["Prompt"], h.p(".prose", dir="auto")["\n\n".join((turns, *more))]]


def entry_body(entry: Entry, chart: Callable[[int, Chart], h.Node]) -> h.Node:
    """The entry as HTML, for the report and the Notebook page alike."""
    facts = ", ".join(f"{key} {value}" for key, value in (entry.source | entry.versions).items() if key != "name")
    numbers = count()
    return [
        h.h2[entry.name],
        h.p(".muted")[
            f"{entry.kind}, {entry.created[:16].replace('T', ' ')} UTC, on {entry.source.get('name', '')} ({facts})"
        ],
        h.p(".prose")[entry.note] if entry.note else None,
        h.table[
            [
                h.tr[h.th[label(index, preset)], h.td[preset.engine], h.td[summary_of(preset)]]
                for index, preset in entry.lettered.items()
            ]
        ],
        _prompts(entry),
        [_part(part, chart, numbers) for part in entry.parts],
    ]


def html_report(entry: Entry) -> str:
    from plotly.offline import get_plotlyjs

    entry, scripts = for_sharing(entry), (get_plotlyjs(), _DRAW)
    hashes = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" for script in scripts
    )
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src {hashes}"
    data = entry.to_json().decode().replace("<", "\\u003c")
    return str(
        h.html(lang="en")[
            h.head[
                h.meta(charset="utf-8"),
                h.meta({"http-equiv": "Content-Security-Policy"}, content=policy),
                h.title[entry.name],
                h.style[Markup(_STYLE)],
            ],
            h.body[
                h.h1["Sampler Lab report"],
                entry_body(entry, lambda _index, _chart: h.div(".chart")),
                h.script("#sampler-lab-entry", type="application/json")[Markup(data)],
                (h.script[Markup(script)] for script in scripts),
            ],
        ]
    )


def _only_charts(value: Any) -> Any:
    """Another person's figure, without anything that Plotly would fetch or turn into a link."""
    if isinstance(value, dict):
        return {
            key: _only_charts(item)
            for key, item in value.items()
            if key not in ("images", "source", "template", "geo", "map")
        }
    if isinstance(value, list):
        return [_only_charts(item) for item in value]
    return re.sub(r"<(?!/?(i|br|extra)>)", "&lt;", value) if isinstance(value, str) else value


def import_report(data: bytes) -> Entry:
    within(len(data), MAX_BYTES, "This report")
    found = re.search(r'<script id="sampler-lab-entry" type="application/json">([^<]*)</script>', decoded(data))
    if not found:
        raise LabError("This is not a Sampler Lab report, or it is cut short.")
    entry = for_sharing(Entry.from_json(found[1]))  # Re-running it must not reach for a path or host of its choosing.
    for view in (part.view for part in entry.parts):
        for at, chart in enumerate(view.charts):
            traces = chart.figure.get("data")
            if not isinstance(traces, list) or not all(
                isinstance(t, dict) and t.get("type") in _CHART_TYPES for t in traces
            ):
                raise LabError("This report holds a chart that Sampler Lab did not draw.")
            view.charts[at] = msgspec.structs.replace(chart, figure=_only_charts(chart.figure))
    return entry


def measures_csv(entry: Entry) -> str:
    tables = [table for part in entry.parts for table in part.view.tables if table.audience != "people"]
    if tables:
        return as_csv(row for table in tables for row in [list[Any](table.columns), *table.rows])
    texts = (text for part in entry.parts for text in part.view.texts)  # Replies alone have no measures.
    rows = ([LETTERS[t.preset], t.prompt + 1, t.seed, t.marked or t.text] for t in texts)
    return as_csv([["preset", "prompt", "seed", "text"], *rows])
