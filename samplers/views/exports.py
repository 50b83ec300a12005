"""A view as HTML, and records as CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import htpy as h
from markupsafe import Markup

from samplers.views.view import Chart, Table, View

MAX_ROWS_SHOWN = 40


def _table(table: Table) -> h.Node:
    drawn = h.table[
        h.thead[h.tr[(h.th[name] if name else h.td for name in table.columns)]],
        h.tbody[(h.tr[(h.td[cell] for cell in row)] for row in table.shown_rows())],
    ]
    if len(table.rows) > MAX_ROWS_SHOWN or len(table.columns) > 10 or table.audience == "machines":
        return h.details[h.summary[table.title], drawn]
    return [h.h3[table.title], drawn]


def view_html(view: View, chart: Callable[[Chart], h.Node]) -> h.Node:
    """Without its texts."""
    return [
        h.p[h.strong[view.verdict]] if view.verdict else None,
        [h.p[sentence] for sentence in (*view.sentences, *view.caveats)],
        h.p(".muted")[view.footnote] if view.footnote else None,
        h.div(".charts")[[h.figure[h.h3[one.title], chart(one), h.figcaption[one.caption]] for one in view.charts]],
        [_table(table) for table in view.tables],
    ]


def jupyter_html(view: View) -> str:
    """Plotly's script goes inside it, so that nothing is fetched. The classes keep MathJax off dollar signs."""
    from samplers.figures import show

    def drawn(chart: Chart) -> h.Node:
        options = {"include_plotlyjs": chart is view.charts[0], "full_html": False, "default_height": 320}
        return Markup(show(chart.figure).to_html(**options))

    texts = [h.p(style="white-space: pre-wrap")[text.marked or text.text] for text in view.texts if not view.verdict]
    return str(h.div(".tex2jax_ignore.mathjax_ignore")[view_html(view, drawn), texts])


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula."""
    if isinstance(value, str):
        return f"'{value}" if re.match(r"\s*[=+\-@]|[\t\r]", value) else value
    return None if value != value else value


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Every text is quoted, or a spreadsheet that splits on semicolons could find a formula inside one."""
    output = io.StringIO()
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in rows)
    return output.getvalue()


def records_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    return "\ufeff" + as_csv([list(records[0]), *(record.values() for record in records)]) if records else ""
