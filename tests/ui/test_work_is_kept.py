"""The person's work outlasts reloads, restarts, Stop and failures, and whatever replaces it can be undone."""

import json
import time
from threading import Event, Thread

import numpy as np
import pytest
from msgspec.structs import replace

from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.formats import export, read_preset
from samplers.formats.link import link_query
from samplers.notebook.store import Notebook
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.ui import background
from samplers.ui.session import Session
from tests.support.pages import Visitor, restart
from tests.ui.conftest import SHORT


def top_k(visitor, index=0):
    return visitor.workspace.presets[index].values["top_k"]


def test_a_bookmark_opens_the_latest_work():
    bookmark = Visitor().leave()
    Visitor(bookmark).do("set", 0, "top_k", "7").leave()
    restart()
    Visitor().do("set", 1, "top_k", "9").leave()  # The app opens at its plain address.
    restart()
    visitor = Visitor(bookmark)
    assert (top_k(visitor), top_k(visitor, 1)) == (7, 9)


def test_two_tabs_stay_apart_across_a_reload_and_a_restart():
    first = Visitor().do("set", 0, "top_k", "7")
    second = Visitor(first.session.tab)
    first = Visitor(first.leave())
    second.do("set", 0, "top_k", "3")
    addresses = first.leave(), second.leave()
    restart()
    assert [top_k(Visitor(address)) for address in addresses] == [7, 3] and top_k(Visitor()) == 3


def test_a_link_moves_the_persons_preset_aside():
    visitor = Visitor().do("set", 0, "top_k", "7")
    for _ in range(2):
        visitor.session.take_link(link_query(STARTERS["Greedy"][0]).removeprefix("preset="))
    restart()
    assert Visitor().workspace.presets == (STARTERS["Greedy"][0], ADAPTIVE, DEFAULTS.updated(top_k=7))


def test_a_preset_keeps_its_file_through_undo_naming_and_a_restart():
    visitor = Visitor(page="presets")
    for length in (111, 222):
        text = json.dumps({"temp": 1.5, "rep_pen": 1, "genamt": length, "api_key": "hush-hush"})
        visitor.session.set_preset(0, read_preset(text, name="Mine").preset)
    visitor.do("undo").do("save_preset").do("load_preset", 0, "starter:Greedy")
    restart()
    visitor = Visitor().do("load_preset", 1, "saved:Mine").do("set", 1, "temperature", "0.5")
    exported = json.loads(export(visitor.workspace.presets[1], "sillytavern").text)
    assert (exported["genamt"], exported["temp"]) == (111, 0.5)
    for _ in range(3):
        visitor.do("undo")
    assert '"genamt": 111' in visitor.workspace.presets[0].origin.text
    assert b"hush-hush" not in Notebook().path.read_bytes()


def test_a_stopped_run_keeps_its_replies_and_stays_stopped(on_model):
    on_model.change(prompt=Prompt(raw="The sea", max_tokens=24)).go("compare").send(("whole", ["seeds", "Seeds", "32"]))
    on_model.until(lambda: len(on_model.texts("compare")) > 16).do("stop")
    texts, tab = on_model.texts("compare"), on_model.leave()
    assert 16 < len(texts) < 64
    for between in (lambda: None, on_model.session.release, restart):
        between()
        visitor = Visitor(tab, "compare")
        assert visitor.texts("compare") == texts and "Stopped." in visitor.text
        visitor.leave()
    visitor = Visitor(tab, "compare")
    visitor.keep()
    assert "all that had finished" in visitor.go("notebook").do("rerun").text
    assert len(visitor.go("compare").do("retry").texts("compare")) == 64 and "Stopped." not in visitor.text


def test_a_branch_and_the_charts_follow_the_texts(on_model):
    def charted():
        return on_model.shown("position").result.path

    def first_reply():
        return on_model.shown("replies").result.replies.all[0].tokens

    on_model.do("pick", 0, 0, 0, False, 4).do("type_in", "purple")
    before = on_model.texts("branch")
    assert " purple" in before[0] and charted() == first_reply()[:4]
    assert on_model.do("set", 0, "top_k", "1").texts("branch")[0] != before[0] and charted() == first_reply()[:4]
    assert on_model.do("whole", "seed", "Seed", "7").texts("branch")[1] != before[1]
    on_model.do("pick", 0, 0, 0, True, 6)
    assert charted() == on_model.shown("branch").result.replies.all[0].tokens[:6]
    branched, tab = on_model.texts("branch"), on_model.leave()
    restart()
    on_model = Visitor(tab)
    assert on_model.texts("branch") == branched
    on_model.do("back")
    assert charted() == first_reply()[:6] and on_model.do("undo").texts("branch") == branched


def test_votes_outlast_a_nudge_and_a_restart_and_count_once(on_model):
    waiting = on_model.go("compare", "Blind test").shown("blind").result.waiting
    side = waiting[0].choices.index("rival")
    assert waiting[0].texts[side].removesuffix(" […]") in on_model.texts("blind")[1::2]
    on_model.send(("vote", [waiting[0].id, side]), ("vote", [waiting[0].id, side])).settle().do(
        "set_field", "revealed", True
    )
    assert "B won 1 and A won 0" in on_model.text
    assert "Earlier, on" in on_model.do("set", 0, "top_k", "3").text and "B won" not in on_model.text
    restart()
    assert "B won 1 and A won 0" in Visitor(page="compare").do("undo").text


def test_votes_belong_to_their_prompt_and_outlast_an_undone_reroll(on_model):
    first = on_model.go("compare", "Blind test").shown("blind").result.waiting[0]
    on_model.do("vote", first.id, first.choices.index("rival")).do("set_field", "revealed", True)
    assert "Round 1 of" in on_model.do("reroll", 9).text and "B won 1 and A won 0" in on_model.do("undo").text
    on_model.change(prompt=Prompt(raw="Some vegetables:", max_tokens=8))
    assert "with other prompts" in on_model.text and "B won" not in on_model.text


def test_a_stopped_run_is_restored_as_it_was_kept(on_model):
    on_model.change(prompt=Prompt(raw="The sky", max_tokens=24)).go("compare").send(("whole", ["seeds", "Seeds", "24"]))
    on_model.until(lambda: len(on_model.texts("compare")) > 16).do("stop").keep()
    texts, verdict = on_model.texts("compare"), on_model.shown("compare").outcome.view.verdict
    assert len(texts) < len(on_model.do("retry").texts("compare")) == 48

    def is_as_kept(visitor):
        shown = visitor.go("notebook").do("restore").shown("compare")
        return (visitor.texts("compare"), shown.outcome.view.verdict) == (texts, verdict) and "Stopped." in visitor.text

    assert is_as_kept(on_model)
    on_model.do("retry").open("code")
    restart()
    assert is_as_kept(Visitor())


def test_restoring_a_stopped_search_says_that_it_goes_on():
    visitor = Visitor(page="sweep").go("sweep", "Tune to a goal").do("find")
    entry = visitor.panel.entry("stopped")
    Notebook().add(replace(entry, parts=[replace(entry.parts[0], status="stopped")]))
    assert "had ended early" in visitor.go("notebook").do("restore").text


def test_try_again_opens_a_dump_that_was_written_again(tmp_path):
    rows, path = np.random.default_rng(1).normal(size=(30, 50)).astype(np.float32), tmp_path / "rows.npy"
    np.save(path, rows)
    visitor = Visitor().open(path).change(position=9)
    np.save(path, rows[:5])
    assert "changed on disk" in visitor.change(position=20).text
    assert "changed on disk" not in visitor.do("retry").text and visitor.shown("position").result.spec.position < 5


def test_erasing_takes_the_prompt_out_of_undo(on_model):
    number = on_model.change(prompt=Prompt(raw="Zebra diary", max_tokens=4)).keep()
    on_model.do("set", 0, "top_k", "7").change(prompt=SHORT).session.save()
    on_model.go("notebook").do("delete", number, True).go("notebook", "Deleted").do("ask_to_erase").do("erase", number)
    assert b"ebra diary" not in Notebook().path.read_bytes()
    restart()
    assert b"ebra diary" not in Notebook().path.read_bytes() and top_k(Visitor().do("undo")) == 40


def test_restore_can_be_undone(on_model):
    on_model.keep()
    mine = on_model.change(prompt=Prompt(raw="My own words", max_tokens=4)).open("code").do("add_preset").workspace
    assert on_model.go("notebook").do("restore").workspace.prompt == SHORT and on_model.panel.can_write
    undone = on_model.do("undo").workspace
    assert (undone.prompt, undone.presets, on_model.session.source.spec) == (
        mine.prompt,
        mine.presets,
        SourceSpec("code"),
    )


def test_a_models_settings_outlast_a_dump_and_an_absent_drive(gguf, tmp_path):
    (link := tmp_path / "on-a-drive.gguf").symlink_to(gguf)
    spec = SourceSpec(str(link), context=256, threads=1)
    visitor = Visitor(page="notebook").open(link, context=256, threads=1)
    assert visitor.open("code").workspace.last_model == spec
    visitor.open(link, context=256, threads=1)
    restart()
    link.unlink()
    visitor = Visitor().do("set", 0, "top_k", "7")
    assert "Open my own source again" in visitor.text and visitor.session.source.spec == SourceSpec()
    restart()
    link.symlink_to(gguf)
    assert Visitor(page="notebook").session.source.spec == spec


def test_a_sweep_cell_for_a_third_preset_leaves_b_alone():
    visitor = Visitor(page="sweep").do("add_preset").do("cell", 2.0, 0.2)
    assert visitor.workspace.presets[1:] == (ADAPTIVE, DEFAULTS.updated(temperature=2.0, min_p=0.2))


def test_an_old_search_result_cannot_be_used():
    visitor = Visitor(page="sweep").go("sweep", "Tune to a goal").do("find")
    assert "Reached" in visitor.text and "Use on Tune" in visitor.text
    before = visitor.do("focus", 1).workspace.presets
    assert visitor.is_dimmed and "Use on Tune" not in visitor.text and visitor.do("use").workspace.presets == before


def test_an_entry_can_be_erased_for_good():
    visitor = Visitor()
    number = visitor.keep("A private name")
    visitor.go("notebook").do("delete", number, True).go("notebook", "Deleted").do("erase", number)
    assert Notebook().entries(deleted=True), "it takes a second press"
    visitor.do("ask_to_erase").do("erase", number)
    assert not Notebook().entries(deleted=True) and b"private name" not in Notebook().path.read_bytes()


def test_a_background_failure_is_logged_and_autosave_goes_on(monkeypatch, home):
    monkeypatch.setattr(background, "_warm_up", lambda: 1 / 0)
    monkeypatch.setattr(Session, "release", lambda _: [][0])
    monkeypatch.setattr(background, "GRACE_SECONDS", 0)
    visitor, stopping = Visitor(), Event()
    visitor.leave()
    (thread := Thread(target=background.run, args=(stopping,))).start()
    time.sleep(0.7)
    notice = visitor.session.notice.text
    visitor.do("set", 0, "top_k", "7")
    time.sleep(1.2)
    saved = Notebook().saved_tab("")
    stopping.set()
    thread.join()
    monkeypatch.undo()
    assert saved.workspace.presets[0].values["top_k"] == 7 and str(home / "errors.log") in notice
    log = (home / "errors.log").read_text()
    assert (log.count("\nZeroDivisionError"), log.count("\nIndexError")) == (1, 1)


@pytest.mark.parametrize("field, value", [("seeds", "0"), ("seed", "-1"), ("positions", "1e9"), ("seeds", "many")])
def test_a_bad_number_is_named_and_changes_nothing(field, value):
    visitor = Visitor(page="compare")
    before = visitor.workspace
    assert (
        "must be" in visitor.do("whole", field, "The number", value).session.notice.text and visitor.workspace == before
    )
