"""Sweeps, held against the plain sampler."""

import numpy as np
import pytest

from samplers import Sampler
from samplers.analysis.survey import ROW_MEASURES
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.experiments.sweep import Axis, SweepSpec
from samplers.sources import open_source
from samplers.sources.base import no_progress
from samplers.sources.prompt import Prompt
from tests.support.presets import only
from tests.support.running import run, stopped, view


def plainly(dump, preset, positions=None):
    sampler, rows = Sampler(preset, 1, vocabulary=dump.vocabulary, history=dump.history(0)), []
    for position, token in enumerate(dump.recording.tokens):
        if positions is None or position in positions:
            logits = dump.row_at(position).logits
            p, raw = sampler.probabilities(logits), np.exp(logits.astype(float)) / np.exp(logits.astype(float)).sum()
            entropy, rare = -(p[p > 0] * np.log2(p[p > 0])).sum(), p[raw < 0.01 * raw.max()].sum()
            rows.append([(p > 0).sum(), raw[p > 0].sum(), entropy, p[raw.argmax()], rare, p @ p, -p @ np.log2(raw)])
            sampler.draw(logits)
        sampler.accept(int(token))
    return dict(zip(ROW_MEASURES, np.mean(rows, axis=0), strict=True)) | {"shared_first": rows[0][5]}


@pytest.mark.parametrize("positions", [256, 4])
@pytest.mark.parametrize(
    "preset",
    [
        DEFAULTS,
        ADAPTIVE.updated(xtc_probability=0.5),
        DEFAULTS.updated(repeat_penalty=1.3, dry_multiplier=1),
        only("transformers", top_k=99),
    ],
)
def test_every_cell_is_what_the_sampler_gives(preset, positions):
    prose, axes = open_source("prose"), (Axis("temperature", 0.5, 1.5, 3), Axis("min_p", 0.002, 0.1, 2))
    sweep = run("sweep", prose, preset=preset, axes=axes, positions=positions)
    expected = plainly(prose, preset.updated(temperature=1.5, min_p=0.002), (0, 9, 18, 27) if positions == 4 else None)
    assert {name: sweep.grid(name)[0, 2] for name in ROW_MEASURES} == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_stopped_sweep_says_how_far_it_got_and_refused_cells_are_blank(story):
    axes, preset = (Axis("temperature", 1, 3, 3),), only("vllm", top_k=20)
    half = stopped("sweep", story, lambda so_far: so_far.positions == 12, preset=preset, axes=axes)
    assert half.values["entropy"][0] == pytest.approx(plainly(story, preset, range(12))["entropy"], rel=1e-5)
    assert np.isnan(half.values["entropy"][2]) and "refuses the settings of 1 of the 3" in half.caveats[0]
    assert view("sweep", half).footnote == "Measured on only the first 12 of 112 positions."


def test_a_sweep_starts_at_the_row_asked_for(story):
    found = run("sweep", story, axes=(Axis("temperature", 0.8, 1, 2),), first_row=7, positions=1)
    assert (
        found.values["tokens_kept"][0] == plainly(story, DEFAULTS, [7])["tokens_kept"] and "from row 7" in found.basis
    )


def test_positions_come_from_the_whole_reply_when_memory_is_short(model, monkeypatch):
    monkeypatch.setattr("samplers.analysis.row_sequence.MAX_HELD_BYTES", 5 * 4 * 49152)
    spec = SweepSpec(prompt=Prompt(raw="The sea", max_tokens=41), preset=DEFAULTS.updated(ignore_eos=True))
    assert [index for _, index in spec.rows(model, no_progress).places] == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("preset", [DEFAULTS.updated(xtc_probability=0.4), only(temperature=0.01)])
def test_tokens_kept_is_one_count_everywhere(preset, tmp_path, story):
    np.save(tmp_path / "row.npy", story.row_at(19).logits)
    dump = open_source(str(tmp_path / "row.npy"))
    found = run("position", dump, pair=(preset,)).sides[0].inspection
    swept = run("sweep", dump, preset=preset, axes=(Axis("dry_base", 1, 2, 2),)).values["tokens_kept"][0]
    drawable = np.count_nonzero(Sampler(preset, 1).probabilities(story.row_at(19).logits))
    assert found.kept == found.funnel[-1].tokens == len(found.odds.survivors()) == swept == drawable
