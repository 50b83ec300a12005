"""The notebook loses nothing, and its entries travel safely."""

import csv
import io
import sqlite3
import subprocess
import sys
import time

import plotly.graph_objects as go
import pytest
from msgspec.structs import replace

from samplers import LabError
from samplers.experiments.setup import Setup
from samplers.notebook import store
from samplers.notebook.differences import rerun, setup_differences
from samplers.notebook.entry import Chart, Results, Table, Text, new_entry
from samplers.notebook.report import html_report, import_report, measures_csv
from samplers.notebook.results import KINDS, results_of
from samplers.notebook.store import Notebook
from samplers.sources.base import SourceSpec
from samplers.sources.prompt import Prompt

NASTY = "</script><img src=x onerror=alert(1)> $x$ **b** \u202e🎲"
WRITER = """
import os, sys
from tests.notebook.test_notebook import Notebook, small_entry
for number in range(int(sys.argv[1])):
    print(Notebook().add(small_entry(note=os.urandom(int(sys.argv[2])).hex())), flush=True)
"""


def small_entry(name="small", note="", setup=None):
    results = Results(
        ["A sentence"], [Table("t", ["preset", "value"], [["=1+1", -2.5]])], texts=[Text(0, 1, (5,), NASTY)]
    )
    return new_entry(name, "tune", setup or Setup(), {"name": "model"}, results, note=note, votes=[(1, 0)])


def writer(count, size=100, before=""):
    return subprocess.Popen(
        [sys.executable, "-c", before + WRITER, str(count), str(size)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_kept_whole_and_reproduces(kind, model):
    setup = Setup(prompt=Prompt(raw="The sea", max_tokens=8), rerolls=2, seeds=4, focus=1)
    setup = setup.but(presets=tuple(preset.updated(top_k=2) for preset in setup.presets))
    entry = new_entry("kept", kind, setup, model.identity(), results_of(kind, model, setup))
    opened = Notebook().entry(Notebook().add(entry))
    assert opened.to_json() == entry.to_json() and opened.setup == setup and opened.results.charts
    for chart in opened.results.charts:
        go.Figure(chart.figure)  # Plotly checks every property.
    assert rerun(opened, model).reproduced == (kind != "cost")


def test_a_rerun_says_what_changed(model, q4_gguf):
    from samplers.sources import open_source

    setup = Setup(prompt=Prompt(raw="The sea", max_tokens=16))
    entry = new_entry("kept", "tune", setup, model.identity(), results_of("tune", model, setup))
    with open_source(entry.source_spec(str(q4_gguf))) as other:
        found = rerun(entry, other)
    assert (
        not found.reproduced
        and "source fingerprint" in found.sentence
        and any("text of A" in c.what for c in found.changes)
    )
    hotter = small_entry(setup=Setup().with_preset(0, Setup().presets[0].updated(temperature=1.1)))
    assert setup_differences(small_entry(), hotter) == [("A temperature", "0.8", "1.1")]


def test_search_delete_and_names():
    notebook = Notebook()
    notebook.add(small_entry("Écume", "100% salt"), small_entry("Other"))
    expected = {"": ["Other", "Écume"], "éCUME salt": ["Écume"], "%": ["Écume"], "_": [], "' OR 1 --": []}
    assert {words: [entry.name for entry in notebook.entries(words)] for words in expected} == expected
    notebook.set_deleted(1, True)
    assert (len(notebook.entries()), len(notebook.entries(deleted=True))) == (1, 1)
    notebook.set_deleted(1, False)
    assert len(notebook.entries()) == 2
    assert [notebook.keep_named("preset", "mine", value) for value in (1, 1, 2)] == ["mine", "mine", "mine (2)"]


def test_twelve_writers_at_once():
    writers = [writer(10) for _ in range(12)]
    saved = [int(line) for process in writers for line in process.communicate()[0].split()]
    assert sorted(saved) == sorted(entry.id for entry in Notebook().entries()) == list(range(1, 121))


def test_a_kill_in_mid_write(home):
    for _ in range(3):
        process = writer(999, 2_000_000)
        saved = int(process.stdout.readline())
        while not (home / "notebook.sqlite-journal").exists():
            time.sleep(0.0005)
        process.kill()
        process.communicate()
        entries = Notebook().entries()
        assert saved in [entry.id for entry in entries] and all(
            len(Notebook().entry(entry.id).note) == 4_000_000 for entry in entries
        )
    assert Notebook().add(small_entry())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file-size limit")
def test_a_full_disk():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))\n"
    saved, complaint = writer(99, 50_000, limit).communicate()
    assert "What was saved before is safe" in complaint and len(saved.split()) == len(Notebook().entries()) > 1
    assert Notebook().entry(1).name == "small" and Notebook().add(small_entry())


def test_newer_foreign_and_damaged_files_are_left_untouched(tmp_path):
    def spoil(name, statement=""):
        Notebook(tmp_path / name).add(*[small_entry()] * 200)
        with sqlite3.connect(tmp_path / name) as database:
            database.execute(statement)
        return tmp_path / name

    torn, garbage = spoil("torn"), tmp_path / "garbage"
    torn.write_bytes(torn.read_bytes()[:40_000] + b"\xff" * 9000 + torn.read_bytes()[49_000:])
    garbage.write_bytes(b"not a database" * 100)
    files = {
        spoil("newer", "PRAGMA user_version = 99"): "newer",
        spoil("foreign", "PRAGMA application_id = 7"): "not a Sampler Lab",
        torn: "damaged",
        garbage: "damaged",
    }
    for path, message in files.items():
        before = path.read_bytes()
        with pytest.raises(LabError, match=message):
            Notebook(path).add(small_entry())
        assert path.read_bytes() == before


def test_a_migration_is_whole_or_absent(monkeypatch):
    Notebook().add(small_entry())
    released = store.MIGRATIONS
    monkeypatch.setattr(store, "MIGRATIONS", [*released, ("ALTER TABLE entries ADD stars", "NOT SQL")])
    with pytest.raises(LabError):
        Notebook().entries()
    monkeypatch.setattr(store, "MIGRATIONS", [*released, ("ALTER TABLE entries ADD stars",)])
    assert Notebook().entry(1).results.texts[0].text == NASTY


def test_a_report_keeps_text_as_text_and_leaves_paths_behind():
    entry = small_entry(NASTY, NASTY, Setup(SourceSpec("/home/me/my-folder/model.gguf")))
    report = html_report(entry)
    assert "<img src=x" not in report and "my-folder" not in report
    imported = import_report(report.encode())
    assert (imported.name, imported.results.texts, imported.votes) == (entry.name, entry.results.texts, entry.votes)
    assert list(csv.reader(io.StringIO(measures_csv(entry))))[1] == ["'=1+1", "-2.5"]


def test_an_imported_chart_cannot_link_or_fetch():
    figure = {"data": [{"type": "bar", "name": "<a href='//x'>y</a>"}], "layout": {"images": [{"source": "//x"}]}}
    report = html_report(replace(small_entry(), results=Results(charts=[Chart("c", figure)])))
    assert import_report(report.encode()).results.charts[0].figure == {
        "data": [{"type": "bar", "name": "&lt;a href='//x'>y&lt;/a>"}],
        "layout": {},
    }
    with pytest.raises(LabError, match="not a Sampler Lab report"):
        import_report(b"<!doctype html>")
