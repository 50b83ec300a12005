"""Presets for tests."""

import numpy as np

from samplers import Preset, Sampler

OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
LLAMA_STAGES = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]


def only(engine="llama.cpp", **values):
    return Preset(engine, OFF | values)


def after(probabilities, engine="llama.cpp", history=(), vocabulary=None, **values):
    sampler = Sampler(only(engine, **values), 1, history=history, vocabulary=vocabulary)
    return sampler.probabilities(np.log(probabilities))


def random_llama_settings(random):
    """Any order, with each sampler on about half the time."""
    choices = {
        "temperature": random.choice([0.0, 0.5, 0.8, 1.3, 2.0]),
        "top_k": random.choice([5, 40, 128, 200, 1500]),
        "top_p": random.choice([0.5, 0.9, 0.95, 0.99]),
        "min_p": random.choice([0.005, 0.05, 0.2]),
        "typical_p": random.choice([0.5, 0.9]),
        "top_n_sigma": random.choice([0.7, 1.0, 2.0]),
        "xtc_probability": random.choice([0.3, 1.0]),
        "xtc_threshold": random.choice([0.05, 0.2]),
        "repeat_penalty": random.choice([1.05, 1.4]),
        "presence_penalty": random.choice([-0.3, 0.6]),
        "frequency_penalty": 0.2,
        "repeat_last_n": random.choice([0, 8, 512]),
        "dry_multiplier": 0.8,
        "dry_allowed_length": 1,
        "dry_sequence_breakers": ["\n", ", the", "ing."],
        "dynatemp_range": 0.6,
        "dynatemp_exponent": 1.7,
        "min_keep": random.choice([2, 6]),
        "logit_bias": [[260, -1.5], [28, False], [260, 0.25]],
    }
    values = OFF | {key: value for key, value in choices.items() if random.random() < 0.45}
    values["samplers"] = random.sample(LLAMA_STAGES, random.choice([6, 9, 9]))
    ending = random.random()
    if ending < 0.35:
        values["samplers"].append("adaptive_p")
        values |= {"adaptive_target": random.choice([-1.0, 0.1, 0.5]), "adaptive_decay": random.choice([0.5, 0.9])}
    elif ending < 0.5:
        values |= {"mirostat": random.choice([1, 2]), "mirostat_tau": random.choice([3.0, 5.0])}
    return values
