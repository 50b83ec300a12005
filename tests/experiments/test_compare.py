"""Comparisons and blind tests."""

import math
import random
import re

import numpy as np
import pytest
from scipy import stats

from samplers import Vocabulary
from samplers.analysis import text_measures as measures
from samplers.analysis.divergence import divergence
from samplers.analysis.statistics import LEVEL, sign_test
from samplers.engines.editing import set_value
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.experiments.compare import compare_replies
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
        "variety": 1 - 3 / 8,
        "repetition": 1 / 16,
        "recurring": (1 / 4 + 2 / 5) / 2,
        "length": 8,
        "unlikely": 1 / 16,
    }
    assert values == pytest.approx(expected | {"surprise": (15 * 2 + np.log2(1000)) / 16})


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


def test_the_blind_test_hides_sides_and_counts_votes(model):
    fields = {"prompt": Prompt(STORY_PROMPT.messages, max_tokens=12), "presets": (MIN_P, ADAPTIVE), "seeds": 12}
    test = run("blind", model, **fields)
    rivals = {reroll.text for reroll in test.replies.all[1::2]}
    assert len({one.choices for one in test.rounds}) == 2
    assert all(one.texts[one.choices.index("rival")] in rivals for one in test.rounds)
    voted = run("blind", model, votes=tuple(test.vote(one, "rival") for one in test.rounds), **fields)
    assert not voted.waiting and view("blind", voted).sentences[0].startswith(
        f"B won {len(test.rounds)} and A won 0. That beats"
    )
    assert sign_test(8, 2) == pytest.approx(112 / 1024)
