"""Every experiment in the registry: what its page shows is current, and Keep, Restore and Re-run agree with it."""

import json

import msgspec
import plotly.graph_objects as go
import pytest

from samplers import load_tasks
from samplers.analysis.occupancy import NEAR_BEST
from samplers.analysis.search import Goal
from samplers.cli import cli
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.experiments.sweep import Axis
from samplers.notebook.differences import setup_differences
from samplers.notebook.report import html_report, import_report
from samplers.notebook.workspace import Workspace
from samplers.registry import EXPERIMENTS
from samplers.sources.prompt import Prompt
from tests.support.outside import lab
from tests.support.pages import PANELS, Visitor
from tests.ui.conftest import SHORT

VIEWS = sorted({(one.page, one.tab) for one in EXPERIMENTS.values()} | {("compare", "Texts")})
NEEDS_WRITING = {"Openings", "Blind test", "Tasks", "Replay", "Find a preset"}
# Nothing here is a default, and the preset in focus is a third one.
CHOICES = {
    "prompt": Prompt(raw="The old keeper", max_tokens=6),
    "presets": (DEFAULTS.updated(top_k=7), ADAPTIVE, ADAPTIVE.updated(top_k=5).named("Third")),
    "focus": 2,
    "more_prompts": ("The sky",),
    "seed": 9,
    "seeds": 4,
    "rerolls": 2,
    "budget": 9,
    "positions": 5,
    "unlikely": 0.2,
    "step": 2,
    "word": "the",
    "target": "ollama",
    "axes": (Axis("top_p", 0.5, 0.9, 3),),
    "measure": "top_wins",
    "keys": ("min_p",),
    "goals": (Goal("tokens_kept", "=", 3.2),),
    "buckets": NEAR_BEST,
    "tokens_per_second": 7.0,
    "tasks": load_tasks("sums")[:2],
    "task_seeds": 2,
    "reply_cap": 5,
    "tired": ("the sea",),
    "pasted": " sat down by the lamp and" * 3,
    "loop_keys": ("repeat_penalty",),
}


def views_on(visitor):
    return {
        shown.kind: msgspec.json.encode(shown.outcome.view)
        for shown in visitor.panel.on_screen
        if shown.slot != "chosen"
    }


def show(visitor, page, tab):
    visitor.go(page, tab)
    if tab in ("Verify", "Tune to a goal", "Find a preset", "Replay"):
        visitor.do("ask", visitor.panel.on_screen[-1].kind)
    elif tab == "Tasks":
        visitor.do("open_cell", 1, 2)
    elif tab == "Blind test":
        visitor.do("vote", visitor.shown("blind").result.waiting[0].id, 0)
    elif tab in ("", "Texts"):
        visitor.do("pick", 1, 1, 0, False, 2)
        if visitor.panel.can_write:
            visitor.do("type_in", "purple")
    assert "card error" not in visitor.html and not visitor.session.notice, visitor.text
    return visitor


def test_the_views_cover_the_registry_and_the_pages():
    visitor = Visitor()
    on_pages = {(page, tab) for page in PANELS if page != "notebook" for tab in visitor.go(page).panel.tabs}
    assert on_pages - set(VIEWS) == {("presets", "Engines")}  # A table of facts, with no experiment.


@pytest.mark.parametrize("page, tab", VIEWS)
@pytest.mark.parametrize("source", ["dump", "model"])
def test_keep_restore_and_rerun(request, source, page, tab):
    if source == "dump" and tab in (*NEEDS_WRITING, "Verify"):
        with pytest.raises(ValueError, match="nothing to keep"):
            Visitor().go(page, tab).keep()
        return
    location = "fact" if source == "dump" else request.getfixturevalue("server" if tab == "Verify" else "gguf")
    settings = {"width": 1} if tab == "Verify" else {"context": 512} if source == "model" else {}
    visitor = show(Visitor(page="notebook").change(**CHOICES).open(location, **settings), page, tab)
    seen, specs = views_on(visitor), [shown.job.spec for shown in visitor.panel.on_screen if shown.slot != "chosen"]
    expected = {kind for kind, one in EXPERIMENTS.items() if (one.page, one.tab) == (page, tab)}
    assert seen.keys() >= expected - ({"branch"} if source == "dump" else set())

    entry = visitor.session.notebook.entry(visitor.keep())
    assert {part.kind: msgspec.json.encode(part.view) for part in entry.parts} == seen and entry.specs == specs
    for chart in (chart for part in entry.parts for chart in part.view.charts):
        go.Figure(chart.figure)  # Plotly checks every property.
    assert not setup_differences(entry, import_report(html_report(entry).encode()))

    visitor.go("notebook").session.replace(Workspace(prompt=SHORT))
    visitor.open("code").do("rerun")
    assert ("Timings never repeat" if tab == "Timings" else "It reproduced: every") in visitor.text
    visitor.do("restore")
    assert (visitor.panel.page, visitor.panel.tab) == (page, tab) and not visitor.is_dimmed
    restored = [shown.job.spec for shown in visitor.panel.on_screen if shown.slot != "chosen"]
    assert [spec.but(source=specs[0].source) for spec in restored] == specs
    assert visitor.session.source.identity() == entry.source and (tab == "Timings" or views_on(visitor) == seen)


@pytest.mark.parametrize("page, tab", VIEWS)
def test_a_changed_preset_makes_the_page_current_or_marked(request, page, tab):
    location, settings = (
        (request.getfixturevalue("server"), {})
        if tab == "Verify"
        else (request.getfixturevalue("gguf"), {"context": 512})
    )
    visitor = Visitor(page="notebook").change(**CHOICES | {"follows": False}).open(location, **settings)
    show(visitor, page, tab).do("set", 0 if page == "tune" else 2, "top_k", "2")
    behind = [shown for shown in visitor.panel.on_screen if shown.pace != "instant"]
    assert all(shown.is_stale for shown in behind) and visitor.is_dimmed == ("Out of date" in visitor.text) == bool(
        behind
    )
    if behind:
        with pytest.raises(ValueError, match="out of date"):
            visitor.keep()
        for shown in behind:
            visitor.do("ask", shown.slot) if shown.pace == "asked" else visitor.do("retry")
    assert not visitor.is_dimmed and "Out of date" not in visitor.text
    assert 2 in [preset.values["top_k"] for preset in visitor.session.notebook.entry(visitor.keep()).lettered.values()]


SAVES = {
    "dist": ["--preset", "Adaptive-p"],
    "generate": ["--rerolls", 2],
    "buckets": ["--count", 16, "--relative"],
    "openings": ["--depth", 2, "--budget", 5],
    "compare": [
        "--preset",
        "Min-p",
        "--preset",
        "Focused",
        "--preset",
        "Greedy",
        "--prompt",
        "The sky",
        "--rerolls",
        4,
    ],
    "record": ["--text", " was calm.", "-o", "run.npz"],
    "verify": ["--width", 1],
    "sweep": ["--vary", "top_k=1:5:3", "--measure", "top_wins"],
    "tune": ["--vary", "top_k", "--goal", "tokens_kept<3"],
    "recommend": ["--preset", "temperature=0.1"],
    "replay": ["--reply", "loop.txt", "--preset", "Min-p", "--preset", "Focused"],
    "adaptive": ["--preset", "Adaptive-p"],
    "bench": ["--tokens-per-second", 9],
}


def test_the_saves_cover_every_command_that_has_one():
    assert {
        name for name, command in cli.commands.items() if any(p.name == "save" for p in command.params)
    } == SAVES.keys()


@pytest.mark.parametrize("command", SAVES)
def test_save_restore_and_rerun(request, command, tmp_path):
    source = request.getfixturevalue("server" if command == "verify" else "gguf")
    (tmp_path / "loop.txt").write_text(" was calm.")
    words = [tmp_path / word if word in ("run.npz", "loop.txt") else word for word in SAVES[command]]
    common = ("--raw", "--prompt", "The sea", "--max-tokens", 4, "--seed", 3, "--context", 512)
    ran = lab(command, source, *common, *words, "--save", "kept", "--json")
    assert ran.returncode == 0 and "caveats" in json.loads(ran.stdout), ran.stderr
    visitor = Visitor(page="notebook").do("rerun")
    assert ("Timings never repeat" if command == "bench" else "It reproduced: every") in visitor.text
    (part,) = visitor.session.notebook.entry(1).parts
    shown = visitor.do("restore").shown(part.kind).outcome.view
    if command in ("dist", "generate", "record"):  # A page shows B beside the command's one preset.
        assert [text for text in shown.texts if text.preset == 0] == part.view.texts
        assert [table.rows[0] for table in shown.tables] == [table.rows[0] for table in part.view.tables[-1:]]
    elif command == "openings":
        assert (shown.sentences[:1], shown.tables[1:2]) == (part.view.sentences, part.view.tables[1:])
    elif command != "bench":
        assert msgspec.json.encode(shown) == msgspec.json.encode(part.view)
