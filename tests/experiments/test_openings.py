"""Computed openings, held against real draws."""

from collections import Counter

import pytest

from samplers.analysis.words_in_text import WORD
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.runners import generate
from samplers.sources.prompt import STORY_PROMPT, Prompt
from tests.support.presets import only
from tests.support.running import run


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
    tree = run("openings", model, prompt=prompt, presets=(preset,), budget=2000, depth=3).trees[0][0]
    paths, unexplored = tree.at_depth(3)
    seen = Counter(reroll.tokens for reroll in generate(model, prompt, [preset], range(draws)).complete())
    assert unexplored < 1e-3 and sum(seen[path.tokens] for path in paths) >= draws - 2
    for path in paths[:25]:
        assert abs(seen[path.tokens] - draws * path.p) < 4 * (draws * path.p) ** 0.5


def test_bounds_on_shared_words_hold_and_tighten(model):
    rerolls = generate(model, Prompt(STORY_PROMPT.messages, max_tokens=8), [ADAPTIVE], range(300)).complete()
    trees = [run("openings", model, presets=(ADAPTIVE,), budget=budget).trees[0][0] for budget in (3, 200)]
    for words in (1, 3):
        counts = Counter(tuple(WORD.findall(reroll.text.casefold())[:words]) for reroll in rerolls)
        observed = sum(n * (n - 1) for n in counts.values()) / (300 * 299)
        (rough_low, rough_high), (low, high) = (tree.shared_words(words) for tree in trees)
        assert rough_low <= low <= high <= rough_high and high - low < 0.02 and low - 0.08 < observed < high + 0.08


def test_every_prompt_gets_its_openings(model):
    prompt, greedy = Prompt(raw="One, two,"), STARTERS["Greedy"][0]
    result = run("openings", model, prompt=prompt, more_prompts=("The United States of",), presets=(greedy,), depth=1)
    assert [trees[0].at_depth(1)[0][0][1:] for trees in result.trees] == [(" three", 1), (" America", 1)]
