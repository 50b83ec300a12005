"""What must hold for any preset on any engine."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from samplers import Preset, Sampler, Vocabulary, kernels
from samplers.data import UNSEEN, Head
from samplers.engines import ENGINES
from samplers.engines.checks import check
from samplers.engines.editing import set_value
from samplers.engines.heads import HeadReader
from samplers.engines.translation import translate
from samplers.formats import EXPORTS, export, read_preset
from samplers.formats.link import link_query, preset_from_link
from samplers.parameters import PARAMETERS
from samplers.stages.candidates import Candidates

VOCABULARY = Vocabulary(["a", "\n", ":", '"', "*", *(f"t{n}" for n in range(295))])
rows = st.builds(
    lambda seed, size, spread: np.random.default_rng(seed).normal(3, spread, size).astype(np.float32),
    st.integers(0, 999),
    st.sampled_from([1, 2, 5, 300]),
    st.sampled_from([0.5, 3, 20]),
)


@st.composite
def presets(draw):
    engine = ENGINES[draw(st.sampled_from(list(ENGINES)))]
    preset = Preset(engine.name)
    for key in draw(
        st.lists(st.sampled_from([key for key in engine.keys if PARAMETERS[key].slider]), max_size=6, unique=True)
    ):
        low, high, step = PARAMETERS[key].slider
        preset = set_value(preset, key, round(low + step * draw(st.integers(0, round((high - low) / step))), 6))
    if engine.movable and draw(st.booleans()):
        preset = preset.updated(samplers=draw(st.permutations(engine.given(preset)["samplers"])))
    # These two can leave no token at all, which is an error.
    assume(preset.values.get("no_repeat_ngram_size") != 1 and preset.values.get("xtc_threshold") != 0)
    assume(not engine.refused(preset))
    return preset


def sampler(preset):
    return Sampler(preset, 5, vocabulary=VOCABULARY, history=[7, 8, 9, 7, 8])


@given(presets(), rows)
def test_draws_come_from_the_stated_distribution_and_nothing_is_changed(preset, logits):
    assume(len(logits) > 4 or not preset.values.get("no_repeat_ngram_size"))
    first, original = sampler(preset), logits.copy()
    untouched = first.clone()
    for _ in range(4):
        probabilities = first.probabilities(logits)
        token = first.sample(logits)
        assert probabilities.sum() == pytest.approx(1) and probabilities[token] > 0
        assert untouched.sample(logits) == token
    assert np.array_equal(logits, original)


def test_a_head_that_settles_a_draw_settles_it_as_the_whole_row_does():
    settled = []

    @given(presets(), st.integers(0, 999), st.sampled_from([0.5, 3]), st.sampled_from([0, 1, 6]))
    def draw_both_ways(preset, seed, spread, decimals):
        rows = np.random.default_rng(seed).normal(3, spread, (6, 5000)).round(decimals).astype(np.float32)
        rows[:, 7:10] += 3 * spread  # Tokens that the penalties see.
        whole, by_head = sampler(preset), sampler(preset)
        by_head.vocabulary = whole.vocabulary = Vocabulary([f"t{n}" for n in range(5000)])
        reader = HeadReader(by_head)
        for logits in rows:
            flow = reader.flow(Head(*kernels.head(logits, UNSEEN, 256)), by_head.state) if reader.is_of_use else None
            settled.append(flow is not None)
            expected, found = whole.draw(logits), by_head.draw_from(flow) if flow else by_head.draw(logits)
            assert found.token == expected.token and by_head.state.mark() == whole.state.mark()
            assert np.array_equal(found.flow[-1].ids, expected.flow[-1].ids)
            assert np.array_equal(found.flow[-1].logits, expected.flow[-1].logits)
            whole.accept(found.token), by_head.accept(found.token)

    draw_both_ways()
    assert 0.05 < np.mean(settled) < 0.95


@given(st.integers(0, 999), st.integers(1, 6000), st.integers(1, 400), st.booleans())
def test_selection_agrees_with_a_plain_sort(seed, size, k, tied):
    logits = np.random.default_rng(seed).normal(0, 3, size).astype(np.float32)
    logits = logits.round() + 0 if tied else logits
    candidates, order = Candidates(np.arange(size, dtype=np.int32), logits), np.argsort(-logits, kind="stable")[:k]
    assert np.array_equal(candidates.ranking(k), order)
    top = candidates.top(k)
    assert np.array_equal(top.logits, logits[order]) and np.array_equal(logits[top.ids], top.logits)


@given(presets(), st.sampled_from(list(ENGINES)), st.integers(0, 99))
def test_a_translation_that_reports_no_loss_loses_nothing(preset, engine, seed):
    moved, _, lost = translate(preset, engine)
    logits = np.random.default_rng(seed).normal(3, 3, 300).astype(np.float32)
    assert lost or sampler(moved).probabilities(logits) == pytest.approx(
        sampler(preset).probabilities(logits), abs=1e-5
    )


@given(presets(), st.sampled_from(list(EXPORTS)))
def test_an_export_that_reports_no_loss_reads_back_the_same(preset, format_name):
    exported = export(preset, format_name)
    logits = np.random.default_rng(1).normal(3, 3, 300).astype(np.float32)
    again = read_preset(exported.text, exported.preset.engine).preset
    assert exported.lost or sampler(again).probabilities(logits) == pytest.approx(
        sampler(preset).probabilities(logits), abs=1e-5
    )


@given(presets())
def test_each_fix_removes_its_finding(preset):
    for finding in check(preset):
        assert finding.message not in [other.message for other in check(preset.updated(**finding.fix))]


@given(presets())
def test_links_and_our_own_files_keep_a_preset(preset):
    assert preset_from_link(link_query(preset).removeprefix("preset=")) == preset
    again = read_preset(export(preset).text).preset
    assert again.engine == preset.engine and export(again).text == export(preset).text
