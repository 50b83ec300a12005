"""An entry as a page that opens offline and can be imported again; and its measures as CSV."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any

import htpy as h
import msgspec
from markupsafe import Markup

from samplers.engines.summary import summary_of
from samplers.errors import LabError
from samplers.experiments.blind import tally
from samplers.experiments.setup import Setup
from samplers.figures.style import PRESET_COLOURS
from samplers.notebook.entry import Chart, Entry, Table
from samplers.text_files import MEGABYTE, decoded, within

MAX_BYTES = 100 * MEGABYTE
MAX_ROWS_SHOWN = 40
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; margin: .5rem 0 1rem }
th, td { padding: .2rem .8rem; text-align: left; border-bottom: 1px solid #ddd; vertical-align: top }
.prose { white-space: pre-wrap; overflow-wrap: anywhere } .muted { color: #666 } .chart { height: 280px }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(26rem, 1fr)); gap: 1rem } figure { margin: 0 }
"""
_DRAW = """
const entry = JSON.parse(document.getElementById("sampler-lab-entry").textContent);
document.querySelectorAll(".chart").forEach((element, index) => {
  const { data, layout } = entry.results.charts[index].figure;
  Plotly.newPlot(element, data, layout, { responsive: true, displayModeBar: false });
});
"""
_CHART_TYPES = ("bar", "scatter", "heatmap", "icicle")


def _cell(value: Any) -> str:
    return (
        ""
        if value is None
        else f"{value:.4g}"
        if isinstance(value, float) and abs(value) < 1e4
        else f"{value:,.0f}"
        if isinstance(value, float)
        else str(value)
    )


def _table(table: Table) -> h.Node:
    drawn = h.table[
        h.thead[h.tr[(h.th[name] for name in table.columns)]],
        h.tbody[(h.tr[(h.td[_cell(v)] for v in row)] for row in table.rows)],
    ]
    return (
        [h.h3[table.title], drawn]
        if len(table.rows) <= MAX_ROWS_SHOWN
        else h.details[h.summary[f"{table.title}: {len(table.rows):,} rows"], drawn]
    )


def entry_body(entry: Entry, chart: Callable[[int, Chart], h.Node]) -> h.Node:
    """The entry as HTML, for the report and the Notebook page alike."""
    setup, results = entry.setup, entry.results
    prompt = setup.prompt
    turns = prompt.raw if prompt.raw is not None else "\n".join(f"{m.role}: {m.content}" for m in prompt.messages)
    facts = ", ".join(f"{key} {value}" for key, value in (entry.source | entry.versions).items() if key != "name")
    rows: dict[tuple[int, int], list[h.Node]] = {}
    for text in results.texts:
        rows.setdefault((text.prompt, text.seed), []).append(h.td(".prose", dir="auto")[text.text])
    headings = [
        h.th(style=f"border-bottom: 3px solid {PRESET_COLOURS[i]}")[setup.label(i)]
        for i in sorted({t.preset for t in results.texts})
    ]
    return [
        h.h2[entry.name],
        h.p(".muted")[
            f"{entry.kind}, {entry.created[:16].replace('T', ' ')} UTC, on {entry.source.get('name', '')} ({facts})"
        ],
        h.p(".prose")[entry.note] if entry.note else None,
        [h.p[h.strong[sentence]] for sentence in (*results.sentences, *tally(entry.votes))],
        h.table[
            (
                h.tr[h.th[setup.label(i)], h.td[preset.engine], h.td[summary_of(preset)]]
                for i, preset in enumerate(setup.presets)
            )
        ],
        h.details[h.summary["Prompt"], h.p(".prose", dir="auto")["\n\n".join((turns, *setup.more_prompts))]]
        if turns
        else None,
        h.div(".charts")[
            (h.figure[h.figcaption[found.title], chart(index, found)] for index, found in enumerate(results.charts))
        ],
        [_table(table) for table in results.tables],
        h.table[
            h.thead[h.tr[h.th["seed"], headings]],
            h.tbody[(h.tr[h.td[seed], cells] for (_, seed), cells in rows.items())],
        ]
        if rows
        else None,
    ]


def _for_sharing(entry: Entry) -> Entry:
    """Without the folders and server addresses of this machine."""
    setup: Setup = entry.setup
    location = "a server" if setup.source.is_server else PureWindowsPath(setup.source.location).name
    source = msgspec.structs.replace(
        setup.source, location=location, vocabulary=PureWindowsPath(setup.source.vocabulary).name
    )
    return msgspec.structs.replace(entry, setup_data=setup.but(source=source).to_data())


def html_report(entry: Entry) -> str:
    from plotly.offline import get_plotlyjs

    entry, scripts = _for_sharing(entry), (get_plotlyjs(), _DRAW)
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
    entry = _for_sharing(Entry.from_json(found[1]))  # Re-running it must not reach for a path or host of its choosing.
    for chart in entry.results.charts:
        traces = chart.figure.get("data")
        if not isinstance(traces, list) or not all(
            isinstance(t, dict) and t.get("type") in _CHART_TYPES for t in traces
        ):
            raise LabError("This report holds a chart that Sampler Lab did not draw.")
    charts = [Chart(chart.title, _only_charts(chart.figure)) for chart in entry.results.charts]
    return msgspec.structs.replace(entry, results=msgspec.structs.replace(entry.results, charts=charts))


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def measures_csv(entry: Entry) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    for table in entry.results.tables:
        writer.writerow(map(_as_text, table.columns))
        writer.writerows(map(_as_text, row) for row in table.rows)
    return output.getvalue()
