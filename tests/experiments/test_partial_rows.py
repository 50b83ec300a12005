"""Real rows, cut to their top N: every figure is the whole rows' figure, or brackets it, or is absent."""

import math
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplers import LabError
from samplers.analysis.occupancy import LLAMA_CPP, NEAR_BEST
from samplers.analysis.search import Goal
from samplers.data import UNSEEN, Row
from samplers.engines import ENGINES
from samplers.engines.editing import set_value
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.experiments.sweep import Axis
from samplers.sources import open_source
from samplers.sources.dumps.arrays import write_dump
from tests.support.presets import only
from tests.support.running import as_json, run, view

FOLDER = TemporaryDirectory()
ROWS = 5
SETTINGS = {
    "temperature": [0.3, 0.8, 1.7],
    "top_k": [1, 5, 20, 40],
    "top_p": [0.5, 0.9],
    "min_p": [0.01, 0.1, 0.3],
    "typical_p": [0.8],
    "top_n_sigma": [1.0],
    "xtc_probability": [0.5],
    "adaptive_target": [0.4],
    "repeat_penalty": [1.2],
    "presence_penalty": [-1.0, 1.5],
    "dry_multiplier": [2.0],
    "dynatemp_range": [0.5],
    "mirostat": [2],
}


@cache
def recording(sample, start, listed=0, count=ROWS):
    """Rows of a bundled sample, as a dump. Ties are broken, since the engines settle them by place in the whole row."""
    source = open_source(sample)
    rows = []
    for position in range(start, start + count):
        logits = source.row_at(position).logits
        logits = (logits + np.random.default_rng(position).uniform(0, 0.01, len(logits))).astype(np.float32)
        top, exact = np.argsort(-logits)[:listed], logits.astype(np.float64)
        logprobs = exact - np.log(np.exp(exact).sum())
        rows.append(Row.from_log_probabilities(top, logprobs[top]) if listed else Row(logits))
    path, tokens = (
        Path(FOLDER.name, f"{sample}-{start}-{listed}-{count}.npz"),
        source.recording.tokens[start : start + count],
    )
    write_dump(path, rows, source.history(start), tuple(tokens), source.vocabulary, {})
    return open_source(str(path))


@st.composite
def presets(draw):
    engine = draw(
        st.sampled_from(["llama.cpp", "llama.cpp", "vllm", "transformers", "ik_llama.cpp", "koboldcpp", "textgen"])
    )
    preset = only(engine)
    keys = [key for key in SETTINGS if key in ENGINES[engine].keys]
    for key in [draw(st.sampled_from(["top_k", "min_p", "top_p"])), *draw(st.lists(st.sampled_from(keys), max_size=3))]:
        preset = set_value(preset, key, draw(st.sampled_from(SETTINGS[key])))
    return preset


class Figures:
    """Counts the figures that were shown, so that a test cannot pass by calling them all unknown."""

    shown = absent = 0

    @classmethod
    def agree(cls, cut, whole):
        cut, whole = np.asarray(cut, float), np.asarray(whole, float)
        known = ~np.isnan(cut)
        cls.shown, cls.absent = cls.shown + known.sum(), cls.absent + (~known).sum()
        assert cut[known] == pytest.approx(whole[known], rel=1e-3, abs=5e-4)


def check_position(both, preset, position):
    cut, whole = (result.sides[0] for result in both("position", pair=(preset,), position=position))
    for name in ("kept", "mass_kept", "entropy", "entropy_original", "same_token"):
        Figures.agree(getattr(cut.inspection, name), getattr(whole.inspection, name))
    truths = whole.inspection.odds.fates(np.array([token.id for token in cut.inspection.tokens], np.int32))
    for token, truth in zip(cut.inspection.tokens, truths, strict=True):
        Figures.agree([token.p_original, token.p], [truth.p_original, truth.p])
        assert token.cut_by in (None, truth.cut_by)
    for step, truth in zip(cut.inspection.funnel, whole.inspection.funnel, strict=False):
        assert step.tokens in (None, truth.tokens)
    assert all(whole.idle.get(key) == note for key, note in cut.idle.items())


@settings(max_examples=80)
@given(
    presets(),
    st.sampled_from(["story", "code", "chat"]),
    st.sampled_from([0, 10, 20]),
    st.sampled_from([5, 20, 100, 1600]),
)
def holds_for_any_preset(preset, sample, start, listed):
    def both(kind, **fields):
        results = [run(kind, recording(sample, start, count), **fields) for count in (listed, 0)]
        view(kind, results[0])
        return results

    check_position(both, preset, 3)
    cut, whole = both("sweep", preset=preset, axes=(Axis("temperature", 0.6, 1.2, 2),))
    remembers = preset.values.get("mirostat") or preset.values.get("adaptive_target", -1) >= 0
    Figures.agree(list(cut.values.values()), list(whole.values.values()))
    assert bool(cut.caveats) == np.isnan(cut.values["entropy"]).any()
    cut, whole = both("convert", preset=preset, target="ollama")
    Figures.agree([cut.mean, cut.worst], [whole.mean, whole.worst])
    cut, whole = both("engines", preset=preset, position=0 if remembers else 2)
    for ours, theirs in zip(cut.engines, whole.engines, strict=True):
        Figures.agree([ours.kept, ours.entropy, ours.distance], [theirs.kept, theirs.entropy, theirs.distance])
    for buckets in (NEAR_BEST, LLAMA_CPP):
        cut, whole = (result.occupancy for result in both("buckets", preset=preset, position=1, buckets=buckets))
        Figures.agree(
            [cut.below, cut.above, *cut.mass, *cut.kept_mass], [whole.below, whole.above, *whole.mass, *whole.kept_mass]
        )
    cut, whole = (result.trees[0][0] for result in both("openings", presets=(preset,), depth=1))
    Figures.agree(list(cut.reached.values()), [whole.reached[path] for path in cut.reached])
    cut, whole = both("replies", pair=(preset,), rerolls=1)
    drawn = zip(cut.replies.all[0].picks, whole.replies.all[0].picks, strict=True)
    assert all(ours.token in (theirs.token, UNSEEN) for ours, theirs in drawn)


def test_every_figure_is_right_or_absent():
    holds_for_any_preset()
    assert Figures.shown > 5000 and Figures.absent > 1000


@pytest.mark.parametrize("listed", [20, 1600])
def test_adaptive_p_is_followed_only_as_far_as_the_rows_settle_it(listed):
    preset = ADAPTIVE.updated(min_p=0.02)
    cut, whole = (run("adaptive", recording("story", 0, count, 30), preset=preset) for count in (listed, 0))
    length = len(cut.course.moments)
    assert (length < 30, bool(cut.caveats), math.isnan(cut.course.reached)) == (listed == 20,) * 3
    assert cut.course.column("average") == pytest.approx(whole.course.column("average")[:length], abs=1e-4)


def test_a_short_list_is_enough_for_a_cut_that_it_covers():
    result = run("position", recording("story", 10, 20), pair=(only(top_k=20, top_p=0.9, temperature=0.7),), position=0)
    assert not result.caveats and "exact all the same" in as_json("position", result)["note"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("values", [{"top_k": 21}, {"top_k": 50, "top_p": 0.8}, {}])
def test_a_cut_beyond_the_list_on_every_engine(engine, values):
    def both(kind, **fields):
        return [run(kind, recording("story", 10, count), **fields) for count in (8, 0)]

    for position in range(ROWS):
        check_position(both, only(engine, **values), position)
    cut, whole = (result.replies.all[0].tokens for result in both("replies", pair=(only(engine, **values),)))
    assert all(ours in (theirs, UNSEEN) for ours, theirs in zip(cut, whole, strict=True))


def test_a_goal_beyond_the_list_is_unknown():
    fields = {
        "preset": STARTERS["Untouched"][0],
        "keys": ("min_p",),
        "goals": (Goal("tokens_kept", "=", 15),),
    }
    whole, cut = (run("goal", recording("story", 0, listed, 112), **fields) for listed in (0, 20))
    assert whole.reached and whole.preset.values["min_p"] == pytest.approx(0.033, abs=0.002)
    assert cut.reached is None and view("goal", cut).verdict.startswith("Unknown") and "20 listed" in cut.caveats[0]


def test_a_comparison_on_short_lists_gives_only_what_they_settle():
    pair = (DEFAULTS.updated(top_k=5), STARTERS["Untouched"][0])
    found = as_json("compare", run("compare", recording("story", 0, 20), presets=pair))
    settled, untouched = (preset["measures"]["surprise"]["value"] for preset in found["presets"])
    assert settled > 0 and math.isnan(untouched) and found["different"] == [[], []]


def test_timings_refuse_short_lists():
    with pytest.raises(LabError, match="whole rows"):
        run("cost", recording("story", 0, 20))
