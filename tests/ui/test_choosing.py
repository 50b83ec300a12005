"""Choosing a preset, in the browser and through the panels."""

import csv
import io

from playwright.sync_api import expect

from samplers import load_tasks
from samplers.engines.starters import DEFAULTS
from samplers.sources.prompt import STORY_PROMPT
from tests.experiments.test_replay import ASKED, LOOPED
from tests.support.browser import Tab, app, chromium
from tests.support.pages import Visitor, restart

COLD = DEFAULTS.updated(temperature=0.2)
TASKS = "prompt;contains\n" + "".join(f"Repeat exactly: <b>{n}</b>;{n}\n" for n in (4821359, 9174263, 5529817))


def test_tasks_from_a_spreadsheet_lead_to_the_token_and_to_a_download(gguf):
    with chromium() as browser, app(gguf) as (url, _):
        tab = Tab(browser, url).go("Compare").press("Tasks")
        dialog = tab.dialog("Use my own tasks", "Load a file")
        dialog.get_by_label("Longest reply, in tokens", exact=True).fill("24")
        upload = dialog.locator("input[type=file]")
        upload.set_input_files({"name": "t.csv", "mimeType": "text/csv", "buffer": b"prompt,regex\na,("})
        expect(dialog).to_contain_text("Line 2, field regex")
        upload.set_input_files({"name": "t.csv", "mimeType": "text/csv", "buffer": TASKS.encode("utf-8-sig")})
        tab.confirm("Use this file").choose("Seeds", "4").sees("Measured on 3 tasks and 4 seeds").sees("<b>4821359</b>")
        tab.page.locator("button.score").nth(1).dblclick()
        tab.settle().sees("The answer must contain")
        rows = list(csv.DictReader(io.StringIO(tab.download(tab.page.get_by_role("link", name="Replies as CSV")))))
        assert len(rows) == 24 and {row["passed"] for row in rows} <= {"True", "False"}
        tab.page.reload()
        tab.settle().sees("Measured on 3 tasks and 4 seeds").press("Replay")
        tab.field("Paste a reply that looped, or one that was good").fill("\n" + "The sea was calm. " * 4)
        tab.page.locator(".lab button.primary", has_text="Replay").click()
        assert not tab.settle().sees("This reply ends in a loop of 5 tokens").errors


def test_one_click_gives_a_verdict_and_a_stopped_run_survives_a_restart(gguf):
    visitor = Visitor(page="notebook").change(reply_cap=12).open(gguf, context=512).go("compare", "Tasks")
    visitor.send(("built_in", ["mixed"]))
    visitor.until(lambda: len(visitor.shown("tasks").job.replies) > 20).do("stop")
    kept, tab = visitor.texts("tasks"), visitor.leave()
    restart()
    visitor = Visitor(tab, "compare")
    assert "Stopped." in visitor.text and visitor.texts("tasks") == kept
    assert "Use A: llama.cpp defaults" in visitor.do("retry").text and visitor.workspace.tasks == load_tasks("mixed")
    assert "boxed token" in visitor.do("open_cell", 0, 1).text and "picked" in visitor.html


def test_a_recommendation_goes_to_a_blind_test_and_loses_no_preset(gguf):
    presets = (DEFAULTS, DEFAULTS.updated(top_k=5), COLD)
    visitor = Visitor(page="notebook").change(presets=presets, focus=2, prompt=STORY_PROMPT.with_room_for(10))
    visitor.open(gguf, context=512).go("sweep", "Find a preset").do("ask", "recommend")
    found = visitor.shown("recommend").result.preset
    test = visitor.do("blind").shown("blind").result
    assert visitor.workspace.presets == (*presets, found) and "Only C and D are in this test" in visitor.text
    assert STORY_PROMPT.last_text in visitor.text and {one.request.preset for one in test.replies.all} == {COLD, found}
    assert "D won" in visitor.do("vote", test.waiting[0].id, 0).do("set_field", "revealed", True).text
    assert visitor.go("sweep").do("use").workspace.presets[2] == found


def test_the_way_out_of_a_loop_is_loaded(gguf):
    visitor = Visitor(page="notebook").change(presets=(COLD, DEFAULTS), prompt=STORY_PROMPT.asking(ASKED))
    visitor.open(gguf, context=512).go("compare", "Replay").do("paste", "pasted", LOOPED)
    assert "A stays in it" in visitor.text
    assert "No good reply was given" in visitor.do("ask", "loop_fix").text
    assert "A gets out of it" in visitor.do("use_fix").until(lambda: not visitor.busy).text
