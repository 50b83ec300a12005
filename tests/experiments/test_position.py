"""One position: what each stage does there, on each engine."""

import numpy as np
import pytest

from samplers import Row, Sampler
from samplers.analysis.occupancy import LLAMA_CPP, occupancy, sort_work
from samplers.analysis.reply_position import ReplyPosition
from samplers.engines.starters import ADAPTIVE
from samplers.experiments.inspection import idle_controls, inspect, odds_of
from samplers.sources.prompt import Prompt
from tests.support.presets import only
from tests.support.running import run

RISING = Row(np.log([0.1, 0.2, 0.3, 0.4], dtype=np.float32))


def test_inspection_names_the_stage_that_cut_each_token():
    sampler = Sampler(only(top_k=3, min_p=0.6), 1, vocabulary=[" cat", " dog", " cow", " hen"])
    found = inspect(sampler, RISING)
    assert [token.cut_by for token in found.tokens] == [None, None, "min_p", "top_k"]
    assert (found.kept, found.mass_kept, found.same_token, found.entropy) == pytest.approx(
        (2, 0.7, 25 / 49, 0.98523), abs=1e-5
    )
    assert [(step.stage, step.tokens) for step in found.funnel] == [("top_k", 3), ("min_p", 2)]
    assert found.odds.find_word("Dog").cut_by == "min_p"


def test_controls_that_do_nothing_say_why():
    sampler = Sampler(ADAPTIVE.updated(top_k=3, min_p=0.6), 1)
    notes = idle_controls(sampler, odds_of(sampler, RISING))
    assert (notes["top_k"], notes["adaptive_decay"]) == ("later stages cut these too", "no effect on the first token")
    assert "min_p" not in notes and "adaptive_target" not in notes
    sampler.sample(RISING)
    assert "adaptive_decay" not in idle_controls(sampler, odds_of(sampler, RISING))
    wide = sampler.with_preset(only(top_k=9))
    assert idle_controls(wide, odds_of(wide, RISING))["top_k"] == "no effect here at this value"


@pytest.mark.parametrize("fixture", ["model", "story"])
def test_a_clicked_token_gets_the_state_it_was_drawn_with(request, fixture):
    source, preset = request.getfixturevalue(fixture), ADAPTIVE.updated(xtc_probability=0.5, repeat_penalty=1.2)
    prompt = Prompt(raw="The tide", max_tokens=20)
    (reroll,) = run("replies", source, prompt=prompt, pair=(preset,), seed=4, rerolls=1).replies.all
    for index, pick in enumerate(reroll.picks[:20]):
        sampler, row, _ = ReplyPosition.at(source, reroll.request.context, reroll.tokens[:index], 4).standing(preset)
        assert odds_of(sampler, row, toss=True).fates(np.array([pick.token], np.int32))[0].p == pytest.approx(pick.p)


def test_engine_differences_come_with_their_measured_cause(story):
    def remarks(preset):
        return {one.engine: one.remark for one in run("engines", story, preset=preset, position=40).engines}

    found = remarks(only(temperature=2.5, min_p=0.1))
    assert found["ollama"] == "" and found["transformers"] == "It runs temperature before min-p."
    assert "rejects" in found["vllm"] and "no Min-p" in found["vllm-2023"]
    windowed = remarks(only(temperature=0.7, top_k=40, repeat_penalty=1.3, repeat_last_n=16))["transformers"]
    assert "whole context" in windowed and "temperature" not in windowed


def test_buckets_and_what_must_be_sorted():
    row = Row(np.array([-50, -10, -9.8, 0, 9.8, 9.9, 30], np.float32))
    found = occupancy(row, LLAMA_CPP, np.array([6]))
    assert dict(zip(np.flatnonzero(found.counts), found.counts[found.counts > 0], strict=True)) == {
        0: 2,
        1: 1,
        64: 1,
        126: 1,
        127: 2,
    }
    assert (found.below, found.above, found.kept_counts.sum(), found.mass.sum()) == pytest.approx((1, 1, 1, 1))
    work = sort_work(row, LLAMA_CPP, Sampler(only(top_k=3), 1).trace(row), 3, 1)
    assert work.buckets == 2 and "3 tokens" in work.sentences[0]


def test_cost_advice_changes_nothing(story):
    preset = only(top_k=30_000, min_p=0.05)
    cost = run("cost", story, preset=preset)
    assert (
        list(cost.stages) == ["fill", "top_k", "min_p", "draw"] and len(cost.selection) == 4 and 262_144 in cost.growth
    )
    same = [
        np.allclose(Sampler(cost.advice.preset, 1).probabilities(row), Sampler(preset, 1).probabilities(row))
        for row in map(story.row_at, range(story.count))
    ]
    assert np.mean(same) == pytest.approx(cost.advice.unchanged) and cost.advice.unchanged >= 0.99
