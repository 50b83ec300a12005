"""The app in Chromium."""

import json
import signal
import sys

import httpx2
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from samplers.formats import read_preset
from samplers.runners import generate
from samplers.sources import open_source
from samplers.sources.prompt import STORY_PROMPT
from tests.support.browser import Tab, app, chromium
from tests.support.outside import npm_package, post

NASTY = [
    "<img src=x onerror=alert(1)>",
    "**bold** $\\frac{a}{b}$",
    "</span><b>",
    "\x1b[31m\0",
    "🎲",
    "שלום \u202e",
    "<a href='//x'>a</a>",
]
VIEWS = {
    "Tune": [],
    "Compare": ["Measures", "Tasks", "Openings", "Blind test", "Replay"],
    "Adaptive-p": ["This step and the first", "Decays and reach", "llama.cpp against ik", "Beside other samplers"],
    "Presets": ["The same numbers on every engine", "Convert", "Verify", "Engines"],
    "Sweep": ["Find a preset", "Tune to a goal"],
    "Cost": ["Timings"],
    "Notebook": ["Presets and prompt sets"],
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def served():
    with app() as (url, process):
        yield url, process


@pytest.fixture
def tab(browser, served):
    opened = Tab(browser, served[0])
    yield opened
    assert not opened.errors
    assert all(url.startswith((served[0], "data:", "blob:")) for url in opened.requests)
    opened.page.close()


def workers(process):
    return [child for child in process.children(recursive=True) if child.status() != psutil.STATUS_ZOMBIE]


def test_load_a_gguf_drag_a_slider_reroll_and_export(tab, gguf, server):
    tab.sees("A dump cannot continue a text").open_model(gguf).sees("SmolLM2-135M-Instruct-Q8_0")
    before, box = tab.texts(), tab.field("Temperature A").bounding_box()
    assert (
        len(before) == 6 and tab.page.evaluate("document.querySelector('.lab').getBoundingClientRect().bottom") <= 768
    )

    tab.page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 9)
    tab.page.mouse.down()
    seen = set()
    for share in (0.4, 0.5, 0.6):
        tab.page.mouse.move(box["x"] + box["width"] * share, box["y"] + 9)
        seen.add(tuple(tab.settle().bars()))
    tab.page.mouse.up()
    assert len(seen) == 3, "the chart follows the slider before it is let go"
    dragged = tab.settle().texts()
    assert dragged[::2] != before[::2] and dragged[1::2] == before[1::2]

    rerolled = tab.press("Reroll").texts()
    assert rerolled != dragged and tab.field("Seed").input_value() == "4"
    assert tab.type("Seed", 1).texts() == dragged

    exported = tab.download(tab.dialog("Export").get_by_role("button", name="Download preset.json"))
    assert json.loads(exported)["temperature"] == float(tab.field("Temperature A, exact value").input_value()) > 1.5
    assert post(f"{server}/completion", json.loads(exported) | {"prompt": "Hi", "n_predict": 2}).status_code == 200
    with open_source(str(gguf)) as model:
        (reroll,) = generate(model, STORY_PROMPT, [read_preset(exported).preset], [1]).complete()
    assert dragged[0].replace("↵", "").split()[:20] == reroll.text.split()[:20]


def test_any_token_can_be_inspected_and_branched(tab, gguf):
    tab.open_model(gguf).sees("no effect on the first token")
    token = tab.page.locator(".lab .reply").nth(1).locator("span").nth(6)
    token.hover()
    expect(tab.page.get_by_role("tooltip")).to_contain_text("Before")
    token.click()
    assert tab.settle().field("Position").input_value() == "6"
    tab.type("Find a word", "zebra").sees("A: cut by top-k; B: cut by min-p")
    before = tab.texts()
    assert " purple" in tab.type("your own words", "purple").texts()[0] and len(tab.texts()) == 8
    assert tab.press("Back").texts() == before

    tab.field("Follow sliders").uncheck()
    assert tab.type("Temperature A, exact value", 2).texts() == before
    tab.page.get_by_role("button", name="Update (about").click()
    assert tab.settle().texts() != before


def test_settings_last_and_tabs_are_apart(browser, tab, served):
    tab.field("Min-p A").press("ArrowRight")
    tab.settle().type("Top-k B, exact value", 7).go("Presets").go("Tune").page.reload()
    assert [tab.settle().field(f"{name}, exact value").input_value() for name in ("Min-p A", "Top-k B")] == [
        "0.055",
        "7",
    ]
    twin = Tab(browser, tab.page.url).type("Top-k B, exact value", 3)
    assert np.count_nonzero(twin.bars("B")) == 3 and np.count_nonzero(tab.press("Reroll").bars("B")) == 7
    assert twin.press("Undo").field("Top-k B, exact value").input_value() == "7"
    twin.type("Top-k B, exact value", 5).page.wait_for_timeout(1000)
    with app() as (restarted, _):
        assert Tab(browser, restarted).field("Top-k B, exact value").input_value() == "5"


def test_bad_input_and_a_killed_model_leave_the_app_up(tab, served, gguf, tmp_path):
    tab.type("Top-k A, exact value", 9).type("Min-p A, exact value", 7).sees("min_p must be between 0 and 1")
    (tmp_path / "bad.gguf").write_text("nope")
    tab.open_model(tmp_path / "bad.gguf").sees("is not a GGUF").sees("112 recorded rows")
    dialog = tab.open_model(gguf).dialog("Prompt")
    dialog.get_by_label("User").fill("word " * 9000)
    dialog.get_by_label("User").blur()
    tab.page.wait_for_timeout(500)
    dialog.get_by_role("button", name="Use this prompt").click()
    expect(dialog).to_contain_text("the context holds 8,192")
    tab.page.keyboard.press("Escape")
    (worker,) = workers(served[1])
    worker.kill()
    tab.settle().press("Reroll").sees("The model's process").press("Try again")
    assert all(tab.texts()) and not tab.page.locator(".lab .error").count()
    assert tab.field("Top-k A, exact value").input_value() == "9"
    if sys.platform != "win32":
        (worker,) = workers(served[1])
        tab.page.get_by_role("button", name="Reroll", exact=True).click()
        served[1].send_signal(signal.SIGINT)
        assert not psutil.wait_procs([served[1], worker], 20)[1]


def test_stop_keeps_the_finished_rows(tab, gguf):
    tab.open_model(gguf).go("Compare").field("Seeds").fill("32")
    tab.field("Seeds").press("Enter")
    tab.page.get_by_role("button", name="Stop", exact=True).click()
    texts = tab.settle().sees("Stopped.").texts()
    assert all(texts[:16]) and len(texts) == 64
    assert not tab.press("Measures").page.get_by_text("Over 32 seeds").count() and tab.sees("seeds, with 95% intervals")


def test_swapping_the_source_in_mid_run_frees_the_model(tab, served, gguf):
    tab.open_model(gguf).go("Compare").field("Seeds").fill("32")
    tab.field("Seeds").press("Enter")
    (worker,) = workers(served[1])
    tab.dialog("Source", "Dump").get_by_text("Python code").click()
    tab.sees("36 recorded rows")
    assert not psutil.wait_procs([worker], 20)[1]


def test_only_our_own_pages_and_host_names_are_served(tab, served):
    url, process = served
    route = next(address for address in tab.requests if address.endswith("/Tune"))
    assert {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    with httpx2.Client(trust_env=False) as client:
        assert client.post(route, json={}).status_code == 200
        assert client.post(route, json={}, headers={"Origin": "http://other.example"}).status_code == 403
        assert client.post(f"{url}/lab/guess/Tune", json={}).status_code == 410
        for address in (route, f"{url}/lab/plotly.js", f"{url}/", f"{url}/_stcore/health"):
            assert client.get(address, headers={"Host": "other.example"}).status_code == 400


def test_hostile_tokens_stay_text_on_every_page(tab, tmp_path):
    logits = np.random.default_rng(0).normal(0, 0.5, (12, len(NASTY)))
    np.savez(tmp_path / "odd.npz", logits=logits, token_texts=NASTY, next_tokens=np.arange(12) % len(NASTY))
    dialog = tab.dialog("Source", "Dump")
    dialog.locator("input[type=file]").set_input_files(tmp_path / "odd.npz")
    expect(dialog).to_contain_text("odd.npz")
    tab.page.wait_for_timeout(500)
    tab.confirm("Open the dump").sees("<img src=x onerror=alert(1)>").sees("**bold** $\\frac{a}{b}$").sees(
        "<a·href='/…"
    )
    tab.dialog("Keep").get_by_label("Name").fill(NASTY[0])
    tab.confirm("Keep it")
    for name in VIEWS:
        assert not tab.go(name).page.locator(".lab :is(img, a[href*='//x'], .error)").count(), name
    (tmp_path / "report.html").write_text(tab.download(tab.page.get_by_role("link", name="HTML report")), "utf-8")
    tab.page.context.set_offline(True)
    tab.page.goto((tmp_path / "report.html").as_uri())
    expect(tab.page.locator(".chart .main-svg").first).to_be_visible()
    expect(tab.page.locator("h2")).to_have_text(NASTY[0])
    assert not tab.page.locator("img").count() and tab.requests.pop().startswith("file:")


def test_import_fix_convert_and_link(browser, tab):
    dialog = tab.go("Presets").dialog("Import")
    dialog.get_by_role("textbox").fill('{"temp": 1.5, "min_p": 0.1, "rep_pen": 1.1, "rep_pen_range": 0, "genamt": 321}')
    dialog.get_by_role("textbox").blur()
    tab.confirm("Use this preset").sees("rep_pen_range 0 turns the penalties off").press(
        "Set repeat_last_n to 1024"
    ).sees("No findings")
    exported = json.loads(tab.download(tab.dialog("Export").get_by_role("button", name="Download sillytavern.json")))
    assert (exported["rep_pen_range"], exported["genamt"]) == (1024, 321)
    tab.page.get_by_text("As a link").click()
    link = tab.page.locator("code", has_text="?preset=").inner_text()
    tab.page.keyboard.press("Escape")
    tab.press("The same numbers on every engine").sees("It runs temperature before min-p").press(
        "A tie under top-k 1"
    ).sees("lowest id")
    tab.press("Convert").sees("min_p 0.1 becomes 0.2154").sees("Measured on 112 positions").press(
        "Make A the vllm preset"
    )
    assert tab.field("Engine of A").input_value() == "vllm"
    dialog = tab.dialog("Import")
    dialog.get_by_role("textbox").fill(link)
    dialog.get_by_role("textbox").blur()
    assert tab.confirm("Use this preset").field("Engine of A").input_value() == "llama.cpp"
    assert Tab(browser, link).field("Repetition penalty A, exact value").input_value() == "1.1"


def test_added_samplers_and_their_order(tab):
    tab.choose("Add a sampler", "XTC").type("XTC chance A, exact value", 0.5).sees("Averaged over XTC's coin")
    tab.page.locator(".lab .reply span").nth(19).click()
    expect(tab.page.locator(".lab figcaption", has_text="XTC's coin").first).to_contain_text("here.")
    tab.page.get_by_text("Order of the stages").click()
    tab.press("Run Min-p earlier in A").press("Run Min-p earlier in A").sees("Of 49,152 tokens, min-p")
    assert not tab.press("Remove XTC").page.get_by_label("XTC chance A").count()


def test_compare_vote_keep_restore_and_rerun(tab, gguf):
    tab.open_model(gguf).go("Compare").type("Temperature A, exact value", 2.5).type("Min-p A, exact value", 0).sees(
        "Compared with A, B"
    )
    tab.press("Measures").page.get_by_title("Read them in place").first.click()
    expect(tab.page.locator(".lab .picked.rare")).to_have_count(1)
    tab.press("Openings").sees("two rerolls share their first word").press("Blind test")
    tab.press("The left one is better").press("The right one is better").press("Finish and see the tally").sees(
        "could be chance"
    )
    tab.dialog("Keep").get_by_label("Name").fill("hot")
    tab.confirm("Keep it").type("Temperature A, exact value", 0.1).go("Notebook").sees("B won").press("Re-run").sees(
        "It reproduced"
    )
    tab.press("Delete").sees("The notebook is empty").press("Undo delete").press("Restore into its page").sees(
        "The tally"
    )
    assert tab.field("Temperature A, exact value").input_value() == "2.5"


def test_a_double_click_acts_once(tab):
    for name in ("first", "second", "third"):
        tab.dialog("Keep").get_by_label("Name").fill(name)
        tab.page.get_by_role("button", name="Keep it").dblclick()
        expect(tab.page.get_by_role("dialog")).to_have_count(0)
    entries = tab.go("Notebook").page.locator(".entries li")
    assert entries.count() == 3 and "tokens kept" in tab.download(tab.page.get_by_role("link", name="CSV"))
    tab.page.get_by_role("button", name="Delete", exact=True).dblclick(delay=120)
    assert tab.settle() and entries.count() == 2


def test_the_prompt_dialog_keeps_a_draft_until_it_is_cancelled(tab):
    def typed(label, text):
        dialog.get_by_label(label, exact=True).fill(text)
        dialog.get_by_label(label, exact=True).blur()
        tab.page.wait_for_timeout(500)

    dialog = tab.dialog("Prompt")
    typed("User", "My own words")
    dialog.get_by_text("Raw text").click()
    expect(dialog.get_by_label("Text to continue")).to_have_value("My own words")
    dialog.get_by_text("A chat, through").click()
    expect(dialog.get_by_label("User")).to_have_value("My own words")
    dialog.get_by_role("button", name="Add a reply and another turn").click()
    expect(dialog.get_by_label("Assistant")).to_have_count(1)
    typed("Reply length", "99999")
    dialog.get_by_role("button", name="Use this prompt").click()
    expect(dialog).to_contain_text("must be between 1 and 8192")
    tab.page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    expect(tab.settle().dialog("Prompt").get_by_label("User")).to_have_value(STORY_PROMPT.last_text)
    expect(dialog.get_by_label("Assistant")).to_have_count(0)


def test_a_sweep_cell_and_a_goal_load_into_tune(tab):
    box = tab.go("Sweep").page.locator(".lab .nsewdrag").bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] - 9, box["y"] + 9)
    tab.page.wait_for_timeout(300)
    tab.page.mouse.click(box["x"] + box["width"] - 8, box["y"] + 8)
    tab.sees("Original versus truncated").settle()
    assert [tab.field(f"{name} A, exact value").input_value() for name in ("Temperature", "Min-p")] == ["2", "0.2"]
    tab.press("Undo").go("Sweep").press("Tune to a goal").press("Find").sees("Reached: with temperature").press(
        "Use on Tune"
    )
    assert 0.8 != float(tab.sees("Original versus truncated").field("Temperature A, exact value").input_value()) < 2


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_view_has_an_error_or_a_serious_accessibility_finding(browser, served, gguf, scheme):
    script = (npm_package("axe-core") / "axe.min.js").read_text("utf-8")
    tab = Tab(browser, served[0], scheme=scheme)
    if scheme == "dark":
        tab.open_model(gguf)
    tab.dialog("Keep")
    tab.confirm("Keep it").page.evaluate(script)
    for name, views in VIEWS.items():
        tab.go(name)
        for view in (None, *views):
            found = (tab.press(view) if view else tab).page.evaluate("axe.run('.lab').then(found => found.violations)")
            serious = [
                (v["id"], v["nodes"][0]["html"], v["nodes"][0]["failureSummary"])
                for v in found
                if v["impact"] in ("serious", "critical")
            ]
            assert not serious and not tab.errors and not tab.page.locator(".lab .error").all_inner_texts(), (
                name,
                view,
            )


def test_memory_is_shown_before_loading_and_a_long_chat_can_lose_turns(tab, served, gguf):
    dialog = tab.dialog("Source")
    dialog.get_by_role("spinbutton", name="Context size").fill("256")
    dialog.get_by_role("textbox", name="Or the path of a GGUF").fill(str(gguf))
    tab.page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Its cache starts at")
    assert not workers(served[1])
    tab.confirm("Load the model").sees("context 256")
    turns = [{"role": role, "content": "Tell me more. " * 10} for _ in range(9) for role in ("user", "assistant")]
    dialog = tab.dialog("Prompt", "Load a chat")
    dialog.get_by_role("textbox", name="Or paste it").fill(json.dumps(turns))
    tab.page.keyboard.press("Control+Enter")
    dialog.get_by_role("button", name="Use this chat").click()
    expect(dialog).to_contain_text("have its oldest turns dropped")
    dialog.get_by_text("Drop the oldest turns").last.click()
    tab.confirm("Use this chat")
    expect(tab.page.get_by_text("old turns had to be left out")).to_have_count(1)
    assert len(tab.texts()) == 6
    context = tab.dialog("Source").get_by_role("spinbutton", name="Context size")
    expect(context).to_have_value("256")
    context.fill("")
    context.press("Enter")
    expect(tab.page.get_by_role("dialog")).to_contain_text("at 8,192 tokens")
    tab.confirm("Load the model").sees("context 8,192")
