"""Seeded presets for every engine, and a position at which each of their settings can matter."""

import math

import numpy as np

from samplers import Row, Sampler, Vocabulary
from samplers.engines import ENGINES
from samplers.engines.editing import set_value
from samplers.preset import Preset

VOCABULARY = Vocabulary(["a", "\n", ":", '"', "*", *(f"t{n}" for n in range(3495))], end_tokens=[10])
PROMPT = [11, 12, 7, 8, 9, *range(100, 170), 1, 13, 10]
REPLY = [14, 7, 8, 15, 1, 14, 16, 7, 8]
CHOICES = {
    **{"temperature": [0, 0, 0.005, 0.5, 1, 1.6, 2.5], "min_p": [0, 0.002, 0.1, 1], "top_k": [-1, 0, 1, 4, 3200]},
    **{"top_p": [0, 0.6, 1], "typical_p": [0.5], "top_n_sigma": [1.5], "tfs_z": [0.9], "top_a": [0.3], "top_h": [0.6]},
    **{"adaptive_target": [0, 0.3], "adaptive_decay": [0, 0.5], "adaptive_tail": [5], "adaptive_updt_w_cur": [True]},
    **{"xtc_probability": [0.5, 1], "xtc_threshold": [0.03, 0.6], "epsilon_cutoff": [0.01], "eta_cutoff": [0.01]},
    **{"repeat_penalty": [0.8, 1.3], "presence_penalty": [-2.5, 1.5], "frequency_penalty": [0.7, 3]},
    **{"repeat_last_n": [-1, 0, 4, 1000], "rep_pen_slope": [0.3], "no_repeat_ngram_size": [3]},
    **{"dry_multiplier": [2], "dry_base": [0.5, 3], "dry_allowed_length": [1], "dry_penalty_last_n": [-1, 0, 1000]},
    **{"dynatemp_range": [0.5], "dynatemp_exponent": [2], "dynatemp_prescale": [0.5], "mirostat": [1, 2]},
    **{"mirostat_tau": [2], "smoothing_factor": [0.3], "smoothing_curve": [2, 5], "min_keep": [6]},
    **{"logit_bias": [[[7, -math.inf], [20, 4]], [[7, 150], [8, 120]]], "ignore_eos": [True], "do_sample": [False]},
}
_COMMON = ("temperature", "min_p", "top_k", "top_p")


def random_preset(random):
    """One that its engine accepts."""
    engine = random.choice(list(ENGINES.values()))
    preset = Preset(engine.name)
    for key in engine.keys:
        if key in CHOICES and random.random() < (0.6 if key in _COMMON else 0.14):
            preset = set_value(preset, key, random.choice(CHOICES[key]))
    if engine.movable and random.random() < 0.4:
        listed = list(engine.given(preset)["samplers"])
        listed += [random.choice(listed)] if random.random() < 0.2 else []
        preset = preset.updated(samplers=random.sample(listed, len(listed)))
    return random_preset(random) if engine.refused(preset) else preset


def random_row(random):
    """The tokens of the history are among the likeliest."""
    generator = np.random.default_rng(random.randrange(2**32))
    logits = generator.normal(0, 1.5, len(VOCABULARY))
    logits[:24] = generator.normal(9, 1.5, 24)
    return Row(logits.astype(np.float32))


def sampler_for(preset):
    sampler = Sampler(preset, 1, vocabulary=VOCABULARY, history=PROMPT)
    for token in REPLY:
        sampler.accept(token)
    return sampler


def gap(first, second, row):
    """The share of draws that differ between two presets."""
    return np.abs(sampler_for(first).probabilities(row) - sampler_for(second).probabilities(row)).sum() / 2
