"""Files that version 0.1.0 wrote open whole. The report is as it was written, less its copy of Plotly."""

import json
import shutil
import sqlite3
import zlib

import pytest

from samplers import load_preset
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.notebook.differences import rerun
from samplers.notebook.report import html_report, import_report, measures_csv
from samplers.notebook.store import Notebook
from samplers.sources import open_source
from tests.support.outside import ROOT
from tests.support.pages import Visitor, restart

RELEASED = ROOT / "tests" / "released" / "0.1.0"
THIRD = DEFAULTS.updated(temperature=1.2, logit_bias=[[13, False]])


@pytest.fixture
def notebook(home):
    home.mkdir()
    shutil.copy(RELEASED / "notebook.sqlite", home)
    yield Notebook()
    restart()


def as_written(number):
    with sqlite3.connect(f"file:{RELEASED / 'notebook.sqlite'}?immutable=1", uri=True) as database:
        return json.loads(
            zlib.decompress(database.execute("SELECT body FROM bodies WHERE id = ?", (number,)).fetchone()[0])
        )


@pytest.mark.parametrize("number", range(1, 13))
def test_an_entry_opens_whole(notebook, number):
    old, entry = as_written(number), notebook.entry(number)
    views, results = [part.view for part in entry.parts], old["results"]
    assert [getattr(entry, key) for key in ("name", "kind", "note", "created")] == [
        old[key] for key in ("name", "kind", "note", "created")
    ]
    assert [table.rows for view in views for table in view.tables] == [table["rows"] for table in results["tables"]]
    assert [chart.figure for view in views for chart in view.charts] == [chart["figure"] for chart in results["charts"]]
    assert [text.text for view in views for text in view.texts] == [text["text"] for text in results["texts"]]
    assert set(results["sentences"]) <= set(views[0].sentences)
    assert import_report(html_report(entry).encode()).name == entry.name and measures_csv(entry)


@pytest.mark.parametrize("number", range(2, 10))
def test_an_entry_restores_every_setting(notebook, number):
    visitor = Visitor(page="notebook").change(presets=(ADAPTIVE, ADAPTIVE), seeds=9).do("choose", number).do("restore")
    restored = visitor.workspace
    assert (restored.presets, restored.focus, restored.seeds) == ((DEFAULTS, ADAPTIVE, THIRD), 1, 4)
    assert visitor.session.source.spec.location == "fact" and "card error" not in visitor.html


def test_reruns_reproduce_except_where_the_old_figures_were_wrong(notebook):
    outcomes = {entry.kind: rerun(entry, open_source("fact")) for entry in map(notebook.entry, range(1, 9))}
    assert [kind for kind, outcome in outcomes.items() if not outcome.reproduced] == ["compare", "engines"]
    assert "sampler-lab version" in outcomes["compare"].sentence
    assert all(change.what.endswith(("cause", "version")) for change in outcomes["engines"].changes)


def test_the_workspace_and_the_named_things_open(notebook):
    saved = notebook.saved_tab("0a1b2c3d").workspace
    assert (saved.presets, saved.prompt.raw, saved.more_prompts) == (
        (DEFAULTS, ADAPTIVE, THIRD),
        "The sea",
        ("The sky",),
    )
    assert (saved.seed, saved.path.tokens, saved.source.context, len(saved.axes[0].ticks)) == (5, (314,), 1024, 3)
    assert notebook.named_presets() == {"Third": THIRD} and notebook.named("prompts") == {"Two": ["The sea", "The sky"]}
    assert (len(notebook.entries()), len(notebook.entries(deleted=True))) == (11, 1)


def test_a_report_opens_with_its_votes():
    entry = import_report((RELEASED / "report.html").read_bytes())
    assert len(entry.parts[0].view.texts) == 24 and "B won 2 and A won 1" in entry.parts[0].view.sentences[-1]


def test_a_preset_opens():
    preset = load_preset(RELEASED / "preset.json")
    assert preset.name == "Third" and THIRD.values.items() <= preset.values.items()
