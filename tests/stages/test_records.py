"""What each stage's record says of it, against what the stage does."""

import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from samplers import Sampler, Vocabulary
from samplers.analysis.native import NativeSampler
from samplers.engines import ENGINES
from samplers.engines.chain import bind, stage_inputs
from samplers.engines.sampler import candidates_of
from samplers.engines.trace import Outcome, mixture
from samplers.parameters import STAGES
from samplers.stages.state import State
from tests.support.presets import only

ENGINE = ENGINES["llama.cpp"]
ALL_ON = ENGINE.settings(only()) | {
    **{"temperature": 1.6, "min_p": 0.1, "top_k": 5, "top_p": 0.7, "adaptive_target": 0.05, "typical_p": 0.3},
    **{"top_n_sigma": 1.0, "xtc_probability": 1.0, "repeat_penalty": 1.5, "presence_penalty": 2.0, "top_a": 0.5},
    **{"frequency_penalty": 1.0, "no_repeat_ngram_size": 3, "dry_multiplier": 3.0, "dry_sequence_breakers": ()},
    **{"mirostat": 2, "tfs_z": 0.8, "top_h": 0.5, "epsilon_cutoff": 0.01, "eta_cutoff": 0.01},
    **{"smoothing_factor": 0.3, "smoothing_curve": 5.0, "logit_bias": ((0, -5.0),)},
}
ROWS = [np.sort(np.random.default_rng(seed).normal(0, 2.5, 4000).astype(np.float32))[::-1].copy() for seed in range(8)]
HISTORY = [7, 8, 0, 7, 8]  # Token 0, the likeliest, would extend a repeat.


def flow_through(names, logits, history=HISTORY):
    flow = [candidates_of(logits)]
    for name in names:
        settings = ALL_ON | ({"dynatemp_range": 0.5} if name == "dynatemp" else {})
        link = bind(name, STAGES[name].implementation, stage_inputs(ENGINE, settings, name, Vocabulary(), len(logits)))
        flow.append(link.apply(flow[-1], State(1, history, True)))
    return flow


def through(*arguments, **options):
    return mixture([Outcome(1.0, flow_through(*arguments, **options))])


@pytest.mark.parametrize("name", STAGES)
def test_traits_are_true(name):
    kind, finals = STAGES[name], [through([name], logits) for logits in ROWS]
    assert kind.reorders == any(final.likeliest(1).ids[0] != 0 for final in finals)
    # Counted by logit: a chance that only rounds to zero was not cut.
    assert kind.cuts == all(np.isfinite(flow_through([name], logits)[-1].logits).sum() < 3500 for logits in ROWS)
    assert kind.reads_history == (through([name], ROWS[0], history=[]).distance(finals[0]) > 1e-6)


@pytest.mark.parametrize("pair", [(a, b) for a, b in combinations(STAGES, 2) if STAGES[a].commutes(STAGES[b])])
def test_stages_said_to_commute_do(pair):
    assert max(through(pair, logits).distance(through(pair[::-1], logits)) for logits in ROWS) < 1e-5


def test_the_native_chain_leaves_out_a_stage_without_a_constructor(monkeypatch):
    monkeypatch.setitem(STAGES, "top_k", replace(STAGES["top_k"], native=None))
    native = NativeSampler(ENGINE.given(only(top_k=1, temperature=2, samplers="kt")), 4000, 1)
    ours = Sampler(only(temperature=2), 1)
    assert native.names == ["logit_bias", "temperature", "draw"]
    assert [native.sample(logits) for logits in ROWS] == [ours.sample(logits) for logits in ROWS]


def test_checking_and_converting_load_no_stage():
    code = (
        "import sys; from samplers import Preset; from samplers.engines import ENGINES, checks, translation\n"
        "preset = Preset(values={'dry_multiplier': 1, 'top_n_sigma': 1, 'typical_p': 0.9})\n"
        "[checks.check(translation.translate(preset, name).preset) for name in ENGINES]\n"
        "print(*{'numpy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""
