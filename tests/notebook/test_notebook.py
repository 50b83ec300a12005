"""The notebook loses nothing, and its entries travel safely."""

import csv
import io
import sqlite3
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from samplers import LabError
from samplers.engines.starters import DEFAULTS
from samplers.experiments.goal import GoalSpec
from samplers.experiments.replies import RepliesSpec
from samplers.experiments.spec import as_data
from samplers.experiments.sweep import Axis
from samplers.formats import read_preset
from samplers.notebook import store
from samplers.notebook.differences import rerun, result_differences, setup_differences
from samplers.notebook.entry import Part, new_entry
from samplers.notebook.report import html_report, import_report, measures_csv
from samplers.notebook.store import Notebook
from samplers.sources import open_source
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.views.view import Chart, Table, Text, View
from tests.support.running import entry_of

NASTY = "</script><img src=x onerror=alert(1)> $x$ **b** \u202e🎲"
WRITER = """
import os, sys
from tests.notebook.test_notebook import Notebook, small_entry
for number in range(int(sys.argv[1])):
    print(Notebook().add(small_entry(note=os.urandom(int(sys.argv[2])).hex())), flush=True)
"""


def small_entry(name="small", note="", spec=None, charts=()):
    view = View(
        "A verdict", [], [Table("t", ["preset", "value"], [["=1+1", -2.5]])], list(charts), [Text(0, 1, (5,), NASTY)]
    )
    kind = "goal" if isinstance(spec, GoalSpec) else "replies"
    return new_entry(name, [Part(kind, as_data(spec or RepliesSpec()), view)], {"name": "model"}, note)


def writer(count, size=100, before=""):
    return subprocess.Popen(
        [sys.executable, "-c", before + WRITER, str(count), str(size)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_a_rerun_says_what_changed(model, q4_gguf):
    entry = entry_of("replies", model, prompt=Prompt(raw="The sea", max_tokens=16))
    with open_source(entry.source_spec(str(q4_gguf))) as other:
        found = rerun(entry, other)
    assert not found.reproduced and "source fingerprint" in found.sentence
    assert any("text of A" in change.what for change in found.changes)


def test_two_entries_are_compared_spec_by_spec():
    fact, across = open_source("fact"), Axis("temperature", 0.5, 1, 2)
    first, second = (entry_of("sweep", fact, axes=(across, Axis(key, 0.1, 0.2, 2))) for key in ("min_p", "top_p"))
    assert [found.what for found in setup_differences(first, second)] == ["axes"]
    assert "row 1: entropy" in [found.what for found in result_differences(first, second)]
    hotter = small_entry(spec=RepliesSpec(pair=(DEFAULTS.updated(temperature=1.1),)))
    assert setup_differences(small_entry(), hotter) == [("A temperature", "0.8", "1.1")]
    assert not setup_differences(first, first) + result_differences(first, first)


def test_the_same_entry_is_added_once():
    entry = import_report(html_report(small_entry()).encode())
    assert [Notebook().add(entry, once=True) for _ in range(2)] == [1, 1]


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
    assert Notebook().entry(1).parts[0].view.texts[0].text == NASTY


def test_a_report_keeps_text_as_text_and_leaves_paths_behind():
    preset = read_preset("llama-server -m /srv/my-folder/m.gguf --temp 0.5").preset
    source = SourceSpec("http://my-host:8080", model="/home/me/my-folder/model.gguf")
    entry = small_entry(
        NASTY, NASTY, GoalSpec(source=source, preset=preset, like=preset, carry_from="C:\\my-folder\\old.gguf")
    )
    entry = replace(entry, source={"name": source.model})
    report = html_report(entry)
    assert "<img src=x" not in report and "my-folder" not in report and "my-host" not in report
    imported = import_report(report.encode())
    assert (imported.name, imported.parts[0].view, imported.lettered) == (entry.name, entry.parts[0].view, {0: preset})
    assert list(csv.reader(io.StringIO(measures_csv(entry))))[1] == ["'=1+1", "-2.5"]


def test_an_imported_chart_cannot_link_or_fetch():
    figure = {"data": [{"type": "bar", "name": "<a href='//x'>y</a>"}], "layout": {"images": [{"source": "//x"}]}}
    report = html_report(small_entry(charts=[Chart("c", figure)]))
    assert import_report(report.encode()).parts[0].view.charts[0].figure == {
        "data": [{"type": "bar", "name": "&lt;a href='//x'>y&lt;/a>"}],
        "layout": {},
    }
    with pytest.raises(LabError, match="not a Sampler Lab report"):
        import_report(b"<!doctype html>")
