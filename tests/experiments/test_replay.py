"""Replaying a reply, and finding a way out of its loop."""

import math

import numpy as np
import pytest
from scipy import stats

import samplers
from samplers import LabError, Sampler
from samplers.sources.prompt import Prompt
from tests.support.running import as_json, view

ASKED = "List some things in a kitchen."
LOOPED = "1. A stove\n2. A sink\n" + "\n".join(f"{number}. A big wooden spoon" for number in range(3, 12))
COPY, NUMBER = "Repeat this number exactly: 4821359", "The number is 4821359, and again it is 4821359."


def plainly(model, prompt, preset, tokens):
    """Each token's odds from whole rows, before and after the preset."""
    context = model.encode(Prompt().asking(prompt))
    sampler, found = Sampler(preset, 1, vocabulary=model.vocabulary, history=context.tokens), []
    for at, token in enumerate(tokens):
        logits = model.row(context, tuple(tokens[:at])).logits
        weights = np.exp(logits.astype(float) - logits.max())
        found.append((weights[token] / weights.sum(), sampler.probabilities(logits)[token]))
        sampler.accept(sampler.draw(logits, token).token)
    return np.array(found)


def test_odds_and_escape_match_whole_rows_and_real_continuations(model):
    presets = ["temperature=1", "temperature=1 top_k=0 top_p=1 min_p=0", "Adaptive-p", "XTC and DRY", "Greedy"]
    result = samplers.replay(model, presets, LOOPED + "\r\n", prompt=ASKED)
    cycle = model.vocabulary.tokenize("\n12. A big wooden spoon")
    assert "".join(result.texts) == LOOPED
    for preset, found in zip(result.spec.presets, as_json("replay", result)["presets"], strict=True):
        expected, count = plainly(model, ASKED, preset, [*result.tokens, *cycle]), len(result.tokens)
        assert [(token["p_original"], token["p"]) for token in found["tokens"]] == pytest.approx(
            expected[:count], abs=2e-4
        )
        assert found["overruled"] == [
            at for at, (before, after) in enumerate(expected[:count]) if before > 0.9 and after < 0.5
        ]
        loop = found["loop"]
        assert (loop["period"], loop["escape"]) == (len(cycle), pytest.approx(1 - expected[count:, 1].prod(), abs=1e-3))
        assert stats.binomtest(loop["continuations"]["left_text"], 32, loop["escape"]).pvalue > 0.001


def test_the_stage_that_overrules_digits_is_named(model):
    result = samplers.replay(model, ["Min-p", "presence_penalty=6", "dry_multiplier=3"], NUMBER, prompt=COPY)
    verdict = view("replay", result).verdict
    assert "does not end in a loop. In A, no stage overruled" in verdict
    assert (
        "In B, the presence penalty overruled" in verdict and "In C, DRY overruled" in verdict and "digits" in verdict
    )
    assert as_json("replay", result)["presets"][0]["loop"] is None


def test_a_server_gives_the_models_odds(model, server):
    here, there = (samplers.replay(source, ["dry_multiplier=3"], NUMBER, prompt=COPY) for source in (model, server))
    assert (
        here.tokens == there.tokens
        and np.nanmax(np.abs(here.replayed[0].p_original - there.replayed[0].p_original)) < 0.15
    )


def test_the_tuner_leaves_the_loop_and_spares_the_good_reply(model):
    result = samplers.leave_loop(model, "temperature=0.5", LOOPED, NUMBER, prompt=ASKED, spared_prompt=COPY)
    assert not result.own.leaves and view("loop_fix", result).verdict.startswith("Set ")
    presets = [result.spec.preset, result.preset]
    fresh = samplers.replay(model, presets, LOOPED, prompt=ASKED, seed=500).continued
    assert fresh[0].left_loop < 16 and fresh[1].left_loop >= 24
    before, after = samplers.replay(model, presets, NUMBER, prompt=COPY).replayed
    assert after.overruled.keys() <= before.overruled.keys() and math.isclose(
        after.changed.mean(), result.found.changed
    )


def test_what_cannot_be_replayed_is_refused(model):
    for work, message in (
        (lambda: samplers.replay(model, ["Min-p"], " \n"), "empty"),
        (lambda: samplers.replay(model, ["Min-p"], "word " * 2000), "there is room for"),
        (lambda: samplers.replay("story", ["Min-p"], "text"), "A dump holds"),
        (lambda: samplers.leave_loop(model, "Min-p", NUMBER), "does not end in a loop"),
    ):
        with pytest.raises(LabError, match=message):
            work()


def test_a_setting_that_a_server_cannot_settle_costs_only_itself(server):
    looped = " one two three" * 8
    result = samplers.replay(server, ["top_k=1", "repeat_penalty=1.5"], looped, prompt="Count:", raw=True)
    assert result.continued[0].count == 32 and result.continued[1] is None and "is unknown" in result.verdict
    fix = samplers.leave_loop(
        server, "top_k=1", looped, prompt="Count:", raw=True, loop_keys=["repeat_penalty", "top_k"]
    )
    assert [one.key for one in fix.fixes] == ["top_k"] and "repeat_penalty would do is unknown" in fix.caveats[0]
