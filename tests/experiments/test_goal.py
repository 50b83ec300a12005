"""The tuner, held against the plain sampler and against real replies."""

import numpy as np
import pytest

from samplers import LabError, Sampler
from samplers.analysis.search import Goal
from samplers.analysis.statistics import Estimate, over_positions
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.experiments.sweep import Axis
from samplers.runners import generate
from samplers.sources import open_source
from samplers.sources.prompt import Prompt
from tests.experiments.test_sweep import plainly
from tests.support.presets import only
from tests.support.running import run, stopped, view

PROMPT = Prompt(raw="The old keeper", max_tokens=32)


def tune(source, *goals, **fields):
    return run("goal", source, goals=tuple(map(Goal.parse, goals)), **{"prompt": PROMPT} | fields)


def in_real_replies(model, preset, seeds):
    """Entropy and the chance of a very unlikely pick, over every position, from the sampler's own probabilities."""
    rows = []
    for reroll in generate(model, PROMPT, [preset], seeds).complete():
        sampler = Sampler(
            preset, reroll.request.seed, vocabulary=model.vocabulary, history=reroll.request.context.tokens
        )
        for index, token in enumerate(reroll.tokens):
            logits = model.row(reroll.request.context, reroll.tokens[:index]).logits
            p = sampler.probabilities(logits)
            rows.append([-(p[p > 0] * np.log2(p[p > 0])).sum(), p[logits < logits.max() + np.log(0.01)].sum()])
            assert sampler.sample(logits) == token
    return dict(zip(("entropy", "unlikely"), np.mean(rows, axis=0), strict=True))


@pytest.fixture(scope="module")
def prose():
    return open_source("prose")


def test_a_value_on_a_dump(prose):
    result = tune(prose, "entropy=1.5")
    assert result.reached and plainly(prose, result.preset)["entropy"] == pytest.approx(1.5, abs=1e-3)
    assert "real replies were not checked" in view("goal", result).verdict


def test_a_goal_out_of_reach_gives_the_nearest(prose):
    result = tune(prose, "entropy=9")
    assert result.reached is False and result.preset.values["temperature"] == 3
    assert "cannot be reached" in view("goal", result).verdict


def test_a_stopped_search_says_only_that(prose):
    result = stopped("goal", prose, lambda so_far: so_far.tried)
    assert result.reached is None and view("goal", result).verdict.startswith("Stopped")


def test_as_varied_as_possible_under_a_limit(prose):
    result = tune(prose, "entropy=max", "unlikely<1%", keys=("temperature", "min_p"))
    grid = run("sweep", prose, axes=(Axis("temperature", 0.5, 3, 10), Axis("min_p", 0, 0.1, 21))).values
    found = plainly(prose, result.preset)
    assert result.reached and found["unlikely"] <= 0.01
    assert found["entropy"] > 0.98 * grid["entropy"][grid["unlikely"] <= 0.01].max()


def test_making_a_vllm_preset_behave_like_a_llama_cpp_one(prose):
    values = {"temperature": 1.5, "min_p": 0.1, "top_k": 60}
    result = tune(prose, preset=only("vllm", **values), keys=("min_p",), like=only(**values))
    assert result.reached and result.preset.values["min_p"] == pytest.approx(0.1 ** (1 / 1.5), rel=0.02)


def test_carrying_a_preset_to_a_sharper_model(prose, tmp_path):
    np.save(tmp_path / "flatter.npy", np.array([prose.row_at(position).logits / 2 for position in range(prose.count)]))
    result = tune(prose, preset=only(top_k=3, temperature=0.6), carry_from=str(tmp_path / "flatter.npy"))
    assert result.preset.values["temperature"] == pytest.approx(1.2, rel=0.05)


def test_a_share_must_be_one():
    with pytest.raises(LabError, match="between 0% and 100%"):
        Goal.parse("top_wins=60")


def test_a_reached_value_is_what_its_replies_gave(model):
    result = tune(model, "entropy=2.2", seed=4)
    check = result.checked
    value, low, high = check.observed["entropy"]
    assert result.reached and 1.98 <= low < high <= 2.42 and min(check.seeds) >= 4 + 8
    assert in_real_replies(model, result.preset, check.seeds[:64])["entropy"] == pytest.approx(value, abs=high - value)


def test_a_limit_holds_in_replies_that_the_tuner_never_saw(model):
    result = tune(model, "entropy=max", "unlikely<1%", preset=DEFAULTS.updated(min_p=0.0))
    assert result.reached and result.checked.observed["unlikely"].high <= 0.01
    assert 0.003 < in_real_replies(model, result.preset, range(5000, 5024))["unlikely"] < 0.012


def test_a_miss_is_refitted_and_then_reported(model, monkeypatch):
    monkeypatch.setattr("samplers.experiments.goal.MOST_REPLIES", 8)
    monkeypatch.setattr("samplers.experiments.goal.WITHIN", 0.01)
    result = tune(model, "entropy=1.0", preset=ADAPTIVE, keys=("min_p",))
    seeds = [seed for check in result.checks for seed in check.seeds]
    assert result.reached is False and len(result.checks) == 3 and len(seeds) == len(set(seeds))
    assert view("goal", result).verdict.startswith("Not reached in 3 rounds")
    last = result.checks[-1]
    assert last.observed["entropy"].value == pytest.approx(
        in_real_replies(model, last.preset, last.seeds)["entropy"], rel=1e-4
    )


def test_an_unchecked_result_is_not_called_reached(model):
    result = tune(model, "entropy=1.5", confirm=False)
    assert result.reached is None and view("goal", result).verdict.startswith("Not checked")


def test_the_interval_covers_the_true_mean_of_uneven_replies():
    generator, covered = np.random.default_rng(1), 0
    for _ in range(1000):
        lengths = generator.integers(1, 100, 64)
        means = generator.gamma(4, 0.25, 64) + lengths / 100
        _, low, high = Estimate.of(*over_positions(means, lengths), 64, False)
        covered += low <= 1 + 199 / 300 <= high
    assert 925 <= covered <= 970
