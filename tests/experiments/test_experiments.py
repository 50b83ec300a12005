"""Comparisons, openings and the adaptive-p views, held against real draws."""

import random
from collections import Counter

import numpy as np
import pytest

from samplers import Row, Sampler, Vocabulary
from samplers.engines.editing import set_value
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.experiments import adaptive, comparison, measures
from samplers.experiments.across_engines import on_every_engine
from samplers.experiments.blind import BlindTest, sign_test, tally
from samplers.experiments.buckets import LLAMA_CPP, occupancy, sort_work
from samplers.experiments.cost import Cost
from samplers.experiments.divergence import divergence
from samplers.experiments.inspection import find_word, idle_controls, inspect
from samplers.experiments.openings import Explorer
from samplers.experiments.place import Place
from samplers.experiments.setup import Setup
from samplers.experiments.track import dump_track
from samplers.parameters import MAIN_KEYS
from samplers.runners import Run, generate
from samplers.runners.reroll import Pick, Reroll, Task
from samplers.sources.base import Context
from samplers.sources.prompt import STORY_PROMPT, Prompt
from tests.support.presets import only

MIN_P = STARTERS["Min-p"][0]
RISING = Row(np.log([0.1, 0.2, 0.3, 0.4], dtype=np.float32))


def test_inspection_names_the_stage_that_cut_each_token():
    sampler = Sampler(only(top_k=3, min_p=0.6), 1, vocabulary=[" cat", " dog", " cow", " hen"])
    found = inspect(sampler, RISING)
    assert [token.cut_by for token in found.tokens] == [None, None, "min_p", "top_k"]
    assert (found.kept, found.mass_kept, found.same_token, found.entropy) == pytest.approx(
        (2, 0.7, 25 / 49, 0.98523), abs=1e-5
    )
    assert [(step.stage, step.tokens) for step in found.funnel] == [("top_k", 3), ("min_p", 2)]
    assert find_word(found.trace, RISING, sampler.vocabulary, "Dog").cut_by == "min_p"


def test_controls_that_do_nothing_say_why():
    sampler = Sampler(ADAPTIVE.updated(top_k=3, min_p=0.6), 1)
    assert idle_controls(sampler, RISING, sampler.trace(RISING), MAIN_KEYS) == {
        "top_k": "no effect here at this value",
        "adaptive_decay": "no effect on the first token",
    }
    sampler.sample(RISING)
    assert "adaptive_decay" not in idle_controls(sampler, RISING, sampler.trace(RISING), MAIN_KEYS)


@pytest.mark.parametrize("fixture", ["model", "story"])
def test_a_clicked_token_gets_the_state_it_was_drawn_with(request, fixture):
    source, preset = request.getfixturevalue(fixture), ADAPTIVE.updated(xtc_probability=0.5, repeat_penalty=1.2)
    (reroll,) = generate(source, Prompt(raw="The tide", max_tokens=20), [preset], [4]).complete()
    for index, pick in enumerate(reroll.picks):
        place = Place.at(source, reroll.task.context, reroll.tokens[:index], 4)
        tossed = inspect(place.sampler(preset), place.row, toss=True).trace.distribution
        assert tossed.of(np.array([pick.token]))[0] == pytest.approx(pick.p)


def test_engine_differences_come_with_their_cause(story):
    place = Place.of(story, Setup())
    results = {
        result.engine: result for result in on_every_engine(place.sampler, only(temperature=2.5, min_p=0.1), place.row)
    }
    assert results["ollama"].cause == "" and results["transformers"].cause == "It runs temperature before min-p."
    assert "rejects" in results["vllm"].cause and "no Min-p" in results["vllm-2023"].cause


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


@pytest.mark.parametrize(
    "preset",
    [
        DEFAULTS,
        DEFAULTS.updated(xtc_probability=0.5),
        ADAPTIVE.updated(xtc_probability=0.4, adaptive_decay=0.5),
        only("textgen", min_p=0.1, xtc_probability=0.5),
    ],
)
def test_computed_openings_agree_with_real_draws(model, preset):
    prompt, draws = Prompt(STORY_PROMPT.messages, max_tokens=3), 3000
    tree = Explorer(model, prompt, preset, 2000, depth=3).complete()
    paths, unexplored = tree.at_depth(3)
    seen = Counter(reroll.tokens for reroll in generate(model, prompt, [preset], range(draws)).complete())
    assert unexplored < 1e-3 and sum(seen[path.tokens] for path in paths) >= draws - 2
    for path in paths[:25]:
        assert abs(seen[path.tokens] - draws * path.p) < 4 * (draws * path.p) ** 0.5


def test_bounds_on_shared_words_hold_and_tighten(model):
    rerolls = generate(model, Prompt(STORY_PROMPT.messages, max_tokens=8), [ADAPTIVE], range(300)).complete()
    trees = [Explorer(model, STORY_PROMPT, ADAPTIVE, budget).complete() for budget in (3, 200)]
    for words in (1, 3):
        counts = Counter(tuple(measures.WORD.findall(reroll.text.casefold())[:words]) for reroll in rerolls)
        observed = sum(n * (n - 1) for n in counts.values()) / (300 * 299)
        (rough_low, rough_high), (low, high) = (tree.shared_words(words) for tree in trees)
        assert rough_low <= low <= high <= rough_high and high - low < 0.02 and low - 0.08 < observed < high + 0.08


@pytest.fixture(scope="module")
def rerolls_of(model):
    prompt = Prompt(STORY_PROMPT.messages, max_tokens=40)
    return lambda preset, count: generate(model, prompt, [preset], range(count)).complete()


def test_a_preset_is_rarely_called_different_from_itself(rerolls_of):
    pool, chooser = rerolls_of(MIN_P, 96), random.Random(1)
    alarms = 0
    for _ in range(300):
        drawn = chooser.sample(pool, 16)
        alarms += any(comparison.compare([list(zip(drawn[:8], drawn[8:], strict=True))], [""]).differences)
    print(f"{alarms} false alarms in 300")
    assert alarms <= 300 * comparison.LEVEL


def test_known_differences_are_found(rerolls_of):
    columns = [
        rerolls_of(preset, 32) for preset in (MIN_P, *(set_value(MIN_P, "adaptive_target", t) for t in (0.6, 0.1)))
    ]
    found = comparison.compare([list(zip(*columns, strict=True))], [""])
    assert (found.differences[1]["surprise"], found.differences[2]["surprise"]) == (False, True)
    assert "less surprising" in found.verdict and "more surprising" in found.verdict


def test_measures_on_texts_that_can_be_checked_by_eye():
    vocabulary = Vocabulary(f" {letter}" for letter in "abcdefgh")

    def reroll(letters):
        picks = [Pick("abcdefgh".index(letter), 0.001 if letter == "h" else 0.25, 0.5, 1) for letter in letters]
        return Reroll(Task(Context(()), DEFAULTS, 1, 8), vocabulary, picks, "length")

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


def test_the_blind_test_hides_sides_and_counts_votes(rerolls_of):
    test = BlindTest.of([list(zip(rerolls_of(MIN_P, 12), rerolls_of(ADAPTIVE, 12), strict=True))], random.Random(1))
    assert {round_.presets for round_ in test.rounds} == {(0, 1), (1, 0)}
    while test.current:
        test.vote(test.current.presets.index(1))
    assert tally(test.votes)[0].startswith("B won 12 and A won 0. That beats chance") and sign_test(
        8, 2
    ) == pytest.approx(112 / 1024)
    assert "does not beat" in tally([(1, 0), (0, 1), (1, 0)])[0]


def test_the_adaptive_course_is_the_samplers_own(story):
    track = dump_track(story, 0, 112)
    (course,) = adaptive.courses(track, [ADAPTIVE], 1)
    (reroll,) = Run(story, [Task(story.encode(STORY_PROMPT), ADAPTIVE, 1, 112)]).complete()
    fed, average = course.column("fed"), course.column("average")
    assert tuple(moment.token for moment in course.moments) == reroll.tokens
    assert average[1:] == pytest.approx(0.8 * average[:-1] + 0.2 * fed[:-1], abs=1e-5)
    assert set(fed[course.column("candidates") == 1]) == {1}
    errors = adaptive.tail_errors(track)
    assert errors[0].mean > errors[1].mean > errors[2].mean and errors[0].tokens < errors[2].tokens


def test_the_cliff_is_the_samplers_own(story):
    row, preset = story.row_at(0), ADAPTIVE.updated(xtc_probability=0.5)
    cliff = adaptive.first_token_cliff(Sampler(preset, 1), row)
    for target, chance in zip(cliff.targets[::10], cliff.chances[::10], strict=True):
        assert chance == pytest.approx(
            np.square(Sampler(preset.updated(adaptive_target=target), 1).probabilities(row)).sum(), abs=1e-4
        )


def test_cost_advice_changes_nothing(story):
    cost = Cost(dump_track(story, 0, 40), only(top_k=30_000, min_p=0.05)).measure()
    assert (
        list(cost.stages) == ["fill", "top_k", "min_p", "draw"] and len(cost.selection) == 4 and 262_144 in cost.growth
    )
    for row in map(story.row_at, range(40)):
        assert Sampler(cost.advice.preset, 1).probabilities(row) == pytest.approx(
            Sampler(cost.preset, 1).probabilities(row)
        )
