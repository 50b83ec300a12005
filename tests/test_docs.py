"""The manual's commands and code run, and its tables and links are current."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from docs.make import DOCS, with_tables
from samplers.tasks.files import read_tasks
from tests.support.outside import ROOT, lab, module, program


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)


@pytest.fixture
def shell(tmp_path, home, gguf, server):
    (home / "models").mkdir(parents=True)
    (home / "models" / gguf.name).symlink_to(gguf)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(page):
        script = "\n".join(blocks(page, "sh")).replace("http://127.0.0.1:8080", server)
        ran = subprocess.run(
            [program("bash"), "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run


def test_the_walk_through_ends_in_a_more_varied_preset(shell, tmp_path):
    printed = shell("walkthrough.md")
    assert (
        "turns the penalties off" in printed
        and "For prose, prefer B to A: it is less samey" in printed
        and "fit what the app predicts" in printed
    )
    assert json.loads((tmp_path / "better.json").read_text())["temp"] > 0.4
    assert "Before my change" in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_line_examples(shell):
    assert "It reproduced" in shell("cli.md")


def test_the_four_questions_get_their_answers(shell, tmp_path):
    printed = shell("choosing.md")
    assert "Use B: Plain" in printed and "came from the presence penalty" in printed and "A stays in it" in printed
    assert "is less samey" in printed and "Against this preset without it, adaptive-p changes" in printed
    assert all(json.loads((tmp_path / name).read_text()) for name in ("fixed.json", "varied.json"))
    assert [len(task.checks) for task in read_tasks(blocks("choosing.md", "yaml")[0])] == [1, 1, 1, 0]


def test_the_python_examples(capsys, gguf):
    api, experiment, _, jupyter, _ = blocks("python.md", "python")
    exec(experiment, names := {"MODEL": gguf})
    assert len(names["rows"]) == 16 and "Not measured" in capsys.readouterr().out
    exec(api, {})
    assert capsys.readouterr().out.startswith("[0.         0.2222")
    *setup, last_line = jupyter.strip().splitlines()
    exec("\n".join(setup), names := {})
    assert "<div" in eval(last_line, names)._repr_html_()


def test_a_dump_from_transformers(tmp_path, monkeypatch):
    module("transformers")
    monkeypatch.chdir(tmp_path)
    exec(blocks("sources.md", "python")[0], {})
    assert "' of'" in lab("dist", "tide.npz", "--position", 1).stdout


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The manual's plugin, laid out as pip would install it."""
    project = tomllib.loads(blocks("python.md", "toml")[0])["project"]
    ((group, entries),) = project["entry-points"].items()
    (about := tmp_path / "gap_sampler-1.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
    (about / "entry_points.txt").write_text(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
    )
    (tmp_path / "gap_sampler.py").write_text(blocks("python.md", "python")[-1])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_a_plugin_is_swept_compared_and_checked(plugin, tmp_path):
    cells = json.loads(lab("sweep", "prose", "--vary", "gap_size=0:0.5:2", "--json").stdout)["cells"]
    assert cells[1]["tokens_kept"] < cells[0]["tokens_kept"]
    (tmp_path / "gap.json").write_text('{"gap_size": 0.2}')
    assert (
        "less surprising"
        in lab("compare", "story", "--preset", "llama.cpp defaults", "--preset", tmp_path / "gap.json").stdout
    )
    assert "runs only here" in lab("check", tmp_path / "gap.json").stdout


def test_a_plugin_gets_a_slider_and_a_place_in_the_chart(plugin):
    from tests.support.browser import Tab, app, chromium

    with chromium() as browser, app() as (url, _):
        Tab(browser, url).choose("Add a sampler", "Gap").type("Gap size A, exact value", 0.3).sees("cut by gap")


def test_generated_tables_are_current():
    assert [path.name for path, text in with_tables().items() if path.read_text("utf-8") != text] == [], (
        "run python -m docs.make"
    )


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], (
                    page.name,
                    anchor,
                )
