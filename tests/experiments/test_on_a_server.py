"""Experiments against a real llama-server with several slots, and against servers that misbehave."""

import json
import math
from functools import partial

import numpy as np
import pytest

from samplers import LabError
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.experiments.replies import Branch
from samplers.experiments.sweep import Axis
from samplers.notebook.differences import rerun
from samplers.notebook.report import html_report, import_report
from samplers.notebook.store import Notebook
from samplers.sources import open_source
from samplers.sources.base import Spelling
from samplers.sources.prompt import STORY_PROMPT, Prompt
from samplers.sources.spec import SourceSpec
from tests.support import stand_ins
from tests.support.outside import lab, llama_server_process, post
from tests.support.pages import Visitor, restart
from tests.support.presets import only
from tests.support.running import as_json, entry_of, run, stopped, view
from tests.support.stand_ins import stand_in

RAW = Prompt(raw="Once upon a time", max_tokens=12)
DRY, SIGMA = STARTERS["XTC and DRY"][0], STARTERS["Top-n-sigma"][0]


def connect(url, **settings):
    return open_source(SourceSpec(url, **settings))


def test_top_n_sigma_is_measured_on_the_whole_row(server):
    prompt, source = Prompt(raw=RAW.raw, max_tokens=1), connect(server)
    body = {"prompt": prompt.raw, "n_predict": 1, "n_probs": 49152, "temperature": 0}
    listed = post(f"{server}/completion", body).json()["completion_probabilities"][0]["top_logprobs"]
    logprobs = np.array([entry["logprob"] for entry in listed])
    swept = run("sweep", source, prompt=prompt, preset=SIGMA, axes=(Axis("top_n_sigma", 1, 2, 2),))
    kept = [np.sort(logprobs[logprobs >= logprobs.max() - n * logprobs.std()]) for n in (1, 2)]
    assert swept.values["tokens_kept"] == pytest.approx(list(map(len, kept)), rel=0.15, abs=1) and not swept.caveats
    weights = np.exp(kept[1] / 1.5)
    opened = run("openings", source, prompt=prompt, presets=(SIGMA.updated(top_n_sigma=2),), depth=1)
    assert as_json("openings", opened)["openings"][0]["p"] == pytest.approx(weights[-1] / weights.sum(), abs=0.04)


def test_the_repetition_penalty_is_unknown_but_the_server_still_writes(server):
    source, preset = connect(server), DEFAULTS.updated(repeat_penalty=1.3)
    found = as_json("position", run("position", source, prompt=RAW, pair=(preset,)))
    assert all(math.isnan(token["p"]) for token in found["tokens"]) and "offset" in found["caveats"][0]
    assert run("replies", source, prompt=RAW, pair=(preset,), rerolls=1).replies.all[0].whole


def test_compare_openings_and_sweep_with_dry_on_several_slots(server):
    source, presets = connect(server), (DEFAULTS, DRY)
    compared = run("compare", source, prompt=RAW, presets=presets, seeds=6)
    lengths = [len(reroll.picks) for reroll in compared.replies.all[1::2]]
    assert source.width == 2 and compared.comparison.estimates[1]["length"].value == pytest.approx(np.mean(lengths))
    low, high = run("openings", source, prompt=RAW, presets=presets, budget=8).trees[0][1].shared_words(1)
    assert 0 < low <= high < 1
    entropy = run("sweep", source, prompt=RAW, preset=DRY, axes=(Axis("temperature", 0.5, 1.5, 2),)).values["entropy"]
    assert 0 < entropy[0] < entropy[1]


@pytest.mark.parametrize("preset", [DRY, SIGMA, ADAPTIVE], ids=lambda preset: preset.name)
def test_a_healthy_server_is_verified(server, preset):
    result = run("verify", connect(server), prompt=STORY_PROMPT, preset=preset)
    assert result.fits and result.choices > 200 and result.untested == (["top_n_sigma"] if preset is SIGMA else [])


def test_verify_catches_adaptive_p_set_but_not_listed(server):
    result = run("verify", connect(server), preset=DEFAULTS.updated(adaptive_target=0.1))
    assert result.fits is False and "not in the samplers list" in result.ignored["adaptive_target"]


@pytest.mark.parametrize("key", ["min_p", "temperature"])
def test_verify_names_what_a_server_ignores(key):
    with stand_in(partial(stand_ins.vllm, ignoring=[key])) as fake:
        result = run("verify", connect(fake.url), prompt=RAW, preset=only("vllm", temperature=0.6, min_p=0.2))
    assert list(result.ignored) == [key]


@pytest.mark.parametrize("answer, engine", [(stand_ins.vllm, "vllm"), (stand_ins.ik_llama_cpp, "ik_llama.cpp")])
def test_other_servers_are_verified(answer, engine):
    with stand_in(answer) as fake:
        assert run("verify", connect(fake.url), preset=only(engine, temperature=1.3, min_p=0.1)).fits


def test_a_short_list_refuses_what_it_cannot_draw():
    with stand_in(stand_ins.vllm) as fake:
        source, fields = connect(fake.url), {"prompt": RAW, "branch": Branch(0, 0, Spelling((0,), (b" w1",)))}
        assert run("branch", source, presets=(only("vllm", top_k=20),), **fields).replies.all[0].text.startswith(" w1")
        with pytest.raises(LabError, match="beyond the 20 listed"):
            run("branch", source, presets=(only("vllm", top_k=25),), **fields)
        penalised = run("position", source, prompt=RAW, pair=(only(top_k=5, presence_penalty=1),))
    assert "no token ids for the prompt" in penalised.caveats[0]


def test_a_stopped_comparison_says_what_it_counted(server):
    def half_of_the_second(result):
        return sum(reroll.whole for reroll in result.replies.all) >= 11

    fields = {"prompt": RAW, "presets": (DEFAULTS, DRY), "more_prompts": ("The sky",), "seeds": 4}
    result = stopped("compare", connect(server), half_of_the_second, **fields)
    shown = view("compare", result)
    assert result.basis == "4 seeds of prompt 1" and "kept, but not counted" in shown.caveats[-1]
    assert len(shown.texts) == 11 and {text.prompt for text in shown.texts} == {0, 1}


def test_an_entry_is_rerun_and_reported_without_the_address(server, gguf):
    entry = entry_of("compare", connect(server, width=1), prompt=RAW, presets=(DEFAULTS, DRY), seeds=2)
    assert rerun(entry, open_source(entry.source_spec())).reproduced
    report = html_report(entry).split("</script>")[0]
    assert server.removeprefix("http://") not in report and str(gguf.parent) not in report
    assert import_report(report.encode() + b"</script>").parts[0].view.texts == entry.parts[0].view.texts


def test_a_server_that_dies_in_mid_run_leaves_the_finished_replies(gguf):
    with llama_server_process("-m", gguf, "-np", 2, "-c", 1024) as (url, process):
        visitor = Visitor(page="notebook").change(prompt=RAW, presets=(DEFAULTS, DRY), seeds=2).open(url).go("compare")
        visitor.send(("whole", ["seeds", "Seeds", "32"])).until(lambda: len(visitor.texts("compare")) > 9)
        process.kill()
        texts = visitor.settle().texts("compare")
    assert 9 < len(texts) < 64 and "The server at" in visitor.text and f"failed with {len(texts)} of 64" in visitor.text
    (part,) = Notebook().entry(visitor.keep()).parts
    restart()
    assert (part.status, [text.text for text in part.view.texts]) == ("failed", texts)
    assert len(Notebook().saved_tab("").replies["compare"]) == len(texts)


def test_the_command_keeps_what_finished_before_a_failure():
    def answer(request):
        return request.send({"error": "down"}, 500) if request.body.get("seed") == 4 else stand_ins.vllm(request)

    with stand_in(answer) as fake:
        presets = ("--preset", "Min-p", "--preset", "Focused", "--engine", "vllm")
        ran = lab("compare", fake.url, *presets, "--max-tokens", 6, "--width", 1, "--save", "part", "--json")
    assert ran.returncode == 2 and "error 500" in ran.stderr and len(json.loads(ran.stdout)["replies"]) == 6
    assert len(Notebook().entry(1).parts[0].view.texts) == 6


def test_aborted_and_empty_replies_get_no_measures():
    presets = (only("vllm"), only("vllm", top_k=2))
    with stand_in(partial(stand_ins.vllm, finish_reason="abort")) as fake:
        aborted = run("compare", connect(fake.url), prompt=RAW, presets=presets, seeds=4)
    assert aborted.comparison is None and "failed on 8 replies" in aborted.caveats[0]

    def silent(request):
        if not request.path.endswith("/completions"):
            return stand_ins.vllm(request)
        return request.send(stand_ins.events([{"choices": [{"text": "", "finish_reason": "stop"}]}]))

    with stand_in(silent) as fake:
        empty = run("compare", connect(fake.url), prompt=RAW, presets=presets, seeds=4)
    assert (
        math.isnan(empty.comparison.estimates[0]["surprise"].value)
        and "8 of the replies are empty" in view("compare", empty).caveats[0]
    )
