"""Comparisons and blind tests."""

import math
import random
import re

import numpy as np
import pytest
from scipy import stats

import samplers
from samplers import Sampler, Vocabulary
from samplers.analysis import text_measures as measures
from samplers.analysis.comparison import compare_replies
from samplers.analysis.divergence import divergence
from samplers.analysis.statistics import LEVEL, sign_test
from samplers.engines.editing import set_value
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.runners import generate
from samplers.runners.reroll import Pick, ReplyRequest, Reroll
from samplers.sources import open_source
from samplers.sources.prefix import Context
from samplers.sources.prompt import STORY_PROMPT, Prompt
from samplers.sources.spec import SourceSpec
from tests.experiments.test_sweep import plainly
from tests.support.presets import only
from tests.support.running import as_json, run, view

MIN_P = STARTERS["Min-p"][0]


@pytest.fixture(scope="module")
def rerolls_of(model):
    prompt = Prompt(STORY_PROMPT.messages, max_tokens=40)
    return lambda preset, count: generate(model, prompt, [preset], range(count)).complete()


def test_a_preset_is_rarely_called_different_from_itself(rerolls_of):
    pool, chooser = rerolls_of(MIN_P, 96), random.Random(1)
    alarms = 0
    for _ in range(300):
        drawn = chooser.sample(pool, 16)
        alarms += any(compare_replies([list(zip(drawn[:8], drawn[8:], strict=True))], [""]).differences)
    print(f"{alarms} false alarms in 300")
    assert alarms <= 300 * LEVEL


def test_known_differences_are_found(rerolls_of):
    columns = [
        rerolls_of(preset, 32) for preset in (MIN_P, *(set_value(MIN_P, "adaptive_target", t) for t in (0.6, 0.1)))
    ]
    found = compare_replies([list(zip(*columns, strict=True))], [""])
    assert (found.differences[1]["surprise"], found.differences[2]["surprise"]) == (False, True)


def test_measures_on_texts_that_can_be_checked_by_eye():
    vocabulary = Vocabulary(f" {letter}" for letter in "abcdefgh")

    def reroll(letters):
        picks = [Pick("abcdefgh".index(letter), 0.001 if letter == "h" else 0.25, 0.5, 1) for letter in letters]
        return Reroll(ReplyRequest(Context(()), DEFAULTS, 1, 8), vocabulary, picks, "length")

    values = {
        name: pairs[0, 1]
        for name, pairs in measures.pair_values([reroll("abcdabcd"), reroll("abcdefgh")], "e f g h", 0.01).items()
    }
    expected = {
        "sameness": (4 / 5 + 2 * 2 / (4 + 6)) / 2,
        "shared_opening": 1,
        "variety": 1 - 3 / 8,
        "repetition": 1 / 16,
        "recurring": (1 / 4 + 2 / 5) / 2,
        "length": 8,
        "unlikely": 1 / 16,
    }
    assert values == pytest.approx(expected | {"surprise": (15 * 2 + np.log2(1000)) / 16})


@pytest.mark.parametrize("other", ["temperature=0.85", "min_p=0.07", "Adaptive-p", "XTC and DRY", "Untouched"])
def test_four_seeds_show_how_the_odds_differ(model, other):
    result = samplers.compare(model, ["temperature=0.8", other], rerolls=4, max_tokens=48)
    changed, bolder = [], []
    for reroll in result.replies.all[::2]:
        context = reroll.request.context
        pair = [Sampler(one, 1, vocabulary=model.vocabulary, history=context.tokens) for one in result.spec.presets]
        for at, token in enumerate(reroll.tokens):
            logits = model.row(context, reroll.tokens[:at]).logits
            first, second = (sampler.probabilities(logits) for sampler in pair)
            changed.append(np.abs(first - second).sum() / 2)
            bolder.append((first - second) @ logits / math.log(2))
            for sampler in pair:
                sampler.accept(sampler.draw(logits, token).token)
    gap, verdict = result.odds.gaps[1], view("compare", result).verdict
    assert (gap.changed.value, gap.bolder_by) == pytest.approx((np.mean(changed), np.mean(bolder)), abs=1e-4)
    assert "draws_changed" in as_json("compare", result)["different"][1] and "the same" not in verdict
    expected = {"temperature=0.85": "B changes 2 draws in 100, and is slightly bolder", "min_p=0.07": "slightly safer"}
    assert expected.get(other, "draws in 100") in verdict


def test_the_same_is_said_only_when_it_is(model):
    presets = ["temp=0.8", "temp=0.8 dry_base=3", "temp=0.8 logit_bias=[[49000,-1]]"]
    verdict = view("compare", samplers.compare(model, presets, rerolls=4, max_tokens=8)).verdict
    assert "B is the same" in verdict and "C changed no draw along these texts, although its settings differ" in verdict


def test_sameness_as_a_reader_meets_it():
    texts = [
        f"Once upon a time, {rest}" for rest in ("a shiver ran down.", "A SHIVER, ran down!", "no", "yes", "maybe")
    ]
    texts += ["The shivering keeper", "A gull", "Night fell"]
    vocabulary = Vocabulary(texts)
    grid = [[[Reroll(ReplyRequest(Context(()), DEFAULTS, n, 8), vocabulary, [Pick(n, 1, 1)], "end")] for n in range(8)]]
    found = compare_replies(grid, [""], tired=["a shiver", "tapestry"])
    assert found.openings == [("once upon a", 5, 8)] and found.value(0, "shared_opening") == pytest.approx(10 / 28)
    assert found.phrases[0][0] == ("once upon a time", 5, 8)
    assert found.tired == [[("a shiver", 2, 8)]] and found.value(0, "tired") == 0.25


def test_parting_by_chance_is_not_passed_off_as_the_settings(model):
    listed_but_off = MIN_P.updated(samplers=["min_p", "adaptive_p"])
    rerolls = generate(model, STORY_PROMPT, [MIN_P, listed_but_off, MIN_P.updated(min_p=0.5)], range(6)).complete()
    by_chance = list(filter(None, (divergence(model, rerolls[at], rerolls[at + 1]) for at in range(0, 18, 3))))
    by_settings = [divergence(model, rerolls[at], rerolls[at + 2]) for at in range(0, 18, 3)]
    assert by_chance and all(not found.by_settings and "forced token" in found.reason for found in by_chance)
    assert any(found.by_settings and "min-p cuts" in found.reason for found in by_settings)


def test_the_interval_is_students_over_seeds(model):
    result = run("compare", model, prompt=Prompt(raw="The sea", max_tokens=12), presets=(MIN_P, only(temperature=2)))
    means = [np.mean([-np.log2(pick.p_original) for pick in reroll.picks]) for reroll in result.replies.all[::2]]
    expected = (np.mean(means), *stats.ttest_1samp(means, 0).confidence_interval())
    assert result.comparison.estimates[0]["surprise"] == pytest.approx(expected)
    assert "picks more surprising tokens" in view("compare", result).verdict


def test_a_dump_gets_measures_of_its_rows_and_none_of_texts(story):
    result = run("compare", story, presets=(DEFAULTS, ADAPTIVE))
    found, shown = as_json("compare", result), view("compare", result)
    measured = found["presets"][0]["measures"]
    assert all(math.isnan(measured[name]["value"]) for name in ("variety", "repetition", "recurring", "length"))
    assert measured["surprise"]["value"] == pytest.approx(plainly(story, DEFAULTS)["surprise"], rel=1e-5)
    assert "no verdict on texts" in shown.verdict and not {"variety", "recurring"} & set(found["different"][1])
    prose = story.vocabulary.decode(story.recording.tokens.tolist())
    assert "[" in shown.texts[0].marked and re.sub(r"\[.+?\]", "", shown.texts[0].marked) == prose


def test_replies_that_the_context_cut_get_no_verdict(gguf):
    with open_source(SourceSpec(str(gguf), context=256)) as small:
        prompt = Prompt(raw=" one" * 250, max_tokens=2000)
        found = as_json("compare", run("compare", small, prompt=prompt, presets=(MIN_P, DEFAULTS), seeds=4))
    assert {reply["finish"] for reply in found["replies"]} == {"context"} and "No verdict" in found["verdict"]
    assert "after 6 tokens" in found["caveats"][0] and math.isnan(found["presets"][0]["measures"]["length"]["value"])


def test_the_blind_test_shows_new_texts_once_each_and_counts_votes(model):
    presets = (MIN_P, ADAPTIVE, DEFAULTS)
    fields = {"prompt": Prompt(STORY_PROMPT.messages, max_tokens=16), "presets": presets, "seeds": 8}
    test = run("blind", model, **fields)
    shown = [text for one in test.rounds for text in one.texts]
    assert len(set(shown)) == len(shown) > 24 and len({one.choices for one in test.rounds}) == 2
    seeds = {reroll.request.seed for reroll in test.replies.all}
    nudged = run("blind", model, **fields | {"presets": (MIN_P, ADAPTIVE.updated(min_p=0.1)), "seeds": 1})
    assert len(seeds) == 16 and min(seeds) > 10**6 and nudged.replies.all[0].request.seed not in seeds
    for one in test.rounds:
        own = [reroll.text for reroll in test.replies.all if reroll.request.preset == presets[one.rival]]
        assert any(text.startswith(one.texts[one.choices.index("rival")].removesuffix(" […]")) for text in own)
    votes = tuple(test.vote(one, "rival") for one in test.rounds if one.rival == 1)
    voted = run("blind", model, votes=votes, **fields)
    assert {one.rival for one in voted.waiting} == {2}
    assert view("blind", voted).sentences[0].startswith(f"B won {len(votes)} and A won 0. That beats")
    assert sign_test(8, 2) == pytest.approx(112 / 1024)
