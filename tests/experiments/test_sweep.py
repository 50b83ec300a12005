"""Sweeps and the tuner, held against the plain sampler."""

import numpy as np
import pytest

from samplers import LabError, Sampler
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.experiments.inspection import entropy_bits
from samplers.experiments.setup import Axis, Setup
from samplers.experiments.sweep import ROW_MEASURES, Sweep
from samplers.experiments.track import dump_track, track_of
from samplers.experiments.tuner import Goal, Search, character_on, confirm
from samplers.sources.prompt import Prompt
from tests.support.presets import only

ROWS = 24


@pytest.fixture
def track(story):
    return dump_track(story, 0, ROWS)


def plainly(story, preset):
    sampler, rows = Sampler(preset, 1, vocabulary=story.vocabulary, history=story.history(0)), []
    for position in range(ROWS):
        row = story.row_at(position)
        p, raw = sampler.probabilities(row), row.probabilities()
        rows.append(
            [(p > 0).sum(), raw[p > 0].sum(), entropy_bits(p), p[raw.argmax()], p[raw < 0.01 * raw.max()].sum(), p @ p]
        )
        sampler.draw(row)
        sampler.accept(story.history(position + 1)[-1])
    return dict(zip(ROW_MEASURES, [*np.mean(rows, axis=0)[:-1], rows[0][-1]], strict=True))


@pytest.mark.parametrize(
    "preset",
    [
        DEFAULTS,
        ADAPTIVE.updated(xtc_probability=0.5),
        DEFAULTS.updated(repeat_penalty=1.3, dry_multiplier=1),
        only("transformers", top_k=99),
    ],
)
def test_every_cell_is_what_the_sampler_gives(story, track, preset):
    sweep = Sweep(track, preset, [Axis("temperature", 0.5, 1.5, 3), Axis("min_p", 0.002, 0.1, 2)]).complete()
    expected = plainly(story, preset.updated(temperature=1.5, min_p=0.002))
    assert {name: sweep.grid(name)[0, 2] for name in ROW_MEASURES} == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_stopped_sweep_keeps_its_positions_and_refused_cells_are_blank(story, track):
    def stop(share, _):
        if share >= 0.5:
            raise KeyboardInterrupt

    axes, preset = [Axis("temperature", 1, 3, 3)], only("vllm", top_k=20)
    sweep = Sweep(track, preset, axes)
    with pytest.raises(KeyboardInterrupt):
        sweep.complete(stop)
    half = Sweep(dump_track(story, 0, ROWS // 2), preset, axes).complete()
    assert np.array_equal(sweep.grid("entropy"), half.grid("entropy"), equal_nan=True) and np.isnan(
        half.grid("entropy")[0, 2]
    )


def test_tuning_to_a_value(story, track):
    best = Search(track, DEFAULTS, ["temperature"], [Goal.parse("entropy=1.5")]).run().best()[0]
    assert best.reached and plainly(story, best.preset)["entropy"] == pytest.approx(1.5, abs=1e-3)


def test_a_goal_out_of_reach_gives_the_nearest(track):
    search = Search(track, DEFAULTS, ["temperature"], [Goal.parse("entropy=9")]).run()
    assert search.best()[0].preset.values["temperature"] == 3 and "cannot be reached" in search.outcome()


def test_as_varied_as_possible_under_a_limit(story, track):
    goals = [Goal.parse("entropy=max"), Goal.parse("unlikely<1%")]
    best = Search(track, DEFAULTS, ["temperature", "min_p"], goals).run().best()[0]
    grid = Sweep(track, DEFAULTS, [Axis("temperature", 0.5, 3, 10), Axis("min_p", 0, 0.1, 21)]).complete()
    found = plainly(story, best.preset)
    assert best.reached and found["unlikely"] <= 0.01
    assert found["entropy"] > 0.98 * grid.values("entropy")[grid.values("unlikely") <= 0.01].max()


def test_making_a_vllm_preset_behave_like_a_llama_cpp_one(track):
    like = only(temperature=1.5, min_p=0.1, top_k=60)
    best = Search(track, only("vllm", temperature=1.5, min_p=0.1, top_k=60), ["min_p"], like=like).run().best()[0]
    assert best.reached and best.preset.values["min_p"] == pytest.approx(0.1 ** (1 / 1.5), rel=0.02)


def test_carrying_a_preset_to_a_sharper_model(story, track, tmp_path):
    np.save(tmp_path / "flatter.npy", np.array([story.row_at(position).logits / 2 for position in range(ROWS)]))
    preset = only(top_k=5, temperature=0.6)
    goals = character_on(str(tmp_path / "flatter.npy"), Setup(presets=(preset,)))
    assert Search(track, preset, ["temperature"], goals[:2]).run().best()[0].preset.values[
        "temperature"
    ] == pytest.approx(1.2, rel=0.02)


def test_confirming_uses_real_rerolls(model, story):
    setup = Setup(prompt=Prompt(raw="The old keeper", max_tokens=16), presets=(DEFAULTS,))
    search = Search(track_of(model, setup), DEFAULTS, ["temperature"], [Goal.parse("entropy=1.5")]).run()
    first = confirm(search, model, setup)[0]
    assert (
        first.predicted["entropy"] == pytest.approx(1.5, abs=0.02) and 0.01 < abs(first.observed["entropy"] - 1.5) < 1
    )
    with pytest.raises(LabError, match="needs a model"):
        confirm(search, story, setup)
