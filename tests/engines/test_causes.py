"""Causes of a difference between two samplers, against distributions worked out here."""

import random

import numpy as np
import pytest

from samplers import LabError, Preset, Row, Sampler
from samplers.engines import ENGINES
from samplers.engines.causes import causes
from samplers.engines.editing import on_engine, set_value
from samplers.engines.hybrids import Hybrids
from tests.engines.cases import gap, random_preset, random_row, sampler_for
from tests.support.presets import only

RISING = [0.1, 0.2, 0.3, 0.4]


def row_of(odds):
    return Row(np.log(np.array(odds, np.float32)))


def why(preset, engine, odds=RISING, history=()):
    samplers = (Sampler(p, 1, history=history, vocabulary="abc\n") for p in (preset, on_engine(preset, engine)))
    return causes(*samplers, row_of(odds))


def test_the_window_is_named_and_the_harmless_order_is_not():
    preset = only(temperature=0.7, top_k=40, repeat_penalty=1.3, repeat_last_n=16)
    logits, history = np.linspace(8, 1, 200, dtype=np.float32), [0, *range(100, 116)]
    ours, theirs = (Sampler(on_engine(preset, name), 1, history=history) for name in ("llama.cpp", "transformers"))
    # Of the best 40, only token 0 is in the history, and it is 17 tokens back.
    for sampler, first in ((ours, 8), (theirs, 8 / 1.3)):
        scores = np.array([first, *logits[1:100]])
        weights = np.exp(scores / 0.7) * (scores >= np.sort(scores)[-40])
        assert sampler.probabilities(logits)[:100] == pytest.approx(weights / weights.sum(), abs=1e-6)
    assert causes(ours, theirs, Row(logits)) == ["Its penalties look at the whole context, not the last 16 tokens."]


@pytest.mark.parametrize(
    "values, later",
    [
        # At temperature 2 the odds become 0.16, 0.23, 0.28 and 0.33.
        ({"min_p": 0.6, "top_p": 0.99, "top_k": 3}, "min-p"),
        ({"min_p": 0.01, "top_p": 0.65}, "top-p"),
    ],
)
@pytest.mark.parametrize("engine", ["transformers", "textgen"])
def test_only_the_swap_that_changes_the_survivors_is_named(values, later, engine):
    assert why(only(temperature=2, **values), engine) == [f"It runs temperature before {later}."]


@pytest.mark.parametrize(
    "preset, engine, expected",
    [
        (only(temperature=2, top_k=2), "vllm", []),
        (only(temperature=0, top_k=2), "vllm", []),
        (only(min_p=0.6, xtc_probability=1, xtc_threshold=0.5), "vllm-2023", ["It has no Min-p."]),
        (only(min_p=0.1, top_k=2), "vllm-2023", []),
        (only(xtc_probability=1), "ollama", ["It has no XTC."]),
        (Preset(values={"top_p": 1}), "koboldcpp", ["Its default temperature is 0.7, not 0.8."]),
        (only(top_p=0.1, min_keep=3), "transformers", ["It has no min_keep."]),
        (only("transformers", top_p=0.1, min_keep=3), "llama.cpp", ["It applies min_keep, which transformers lacks."]),
        (only(presence_penalty=1, repeat_penalty=1.2), "textgen", []),
        (only(presence_penalty=1), "ik_llama.cpp", ["On ik_llama.cpp, newlines are not penalised."]),
        (
            only(presence_penalty=1, repeat_penalty=1.2),
            "vllm",
            ["On vllm, presence and frequency penalties do not see the prompt."],
        ),
        (
            only(temperature=0, xtc_probability=1, xtc_threshold=0.25),
            "ik_llama.cpp",
            ["It skips XTC with these settings."],
        ),
        (
            only(xtc_probability=1, xtc_threshold=0.25),
            "textgen",
            ["Its XTC does nothing when it would remove a newline or the end token."],
        ),
    ],
)
def test_small_cases(preset, engine, expected):
    assert why(preset, engine, history=[0, 3] if "presence_penalty" in preset.values else ()) == expected


def test_a_tie_rule_is_named_only_on_a_tie():
    preset = only("transformers", top_k=1)
    assert why(preset, "vllm", [0.1, 0.3, 0.3, 0.3]) == ["Its top-k keeps exactly k, lowest id first."]
    assert why(preset, "vllm") == []


def test_one_of_two_redundant_causes_is_enough():
    reference, other = Sampler(only(), 1), Sampler(only(top_k=2, min_p=0.6), 1)  # Each keeps 0.3 and 0.4.
    assert causes(reference, other, row_of(RISING)) in (["Its top_k is 2, not 0."], ["Its min_p is 0.6, not 0."])


def test_state_is_a_cause_and_is_left_alone():
    reference = Sampler(set_value(only(), "adaptive_target", 0.3), 1)
    other, row = reference.clone(), row_of(RISING)
    other.accept(other.draw(row, force=0).token)
    before = other.state.copy()
    assert causes(reference, other, row) == ["Its adaptive-p is in another state by now."]
    assert (other.state.memory, other.state.used, other.state.history) == (before.memory, before.used, before.history)
    first, second = (Sampler(only(presence_penalty=1), 1, history=[token]) for token in (0, 1))
    assert causes(first, second, row) == ["It has seen other tokens."]


def random_pairs(seed, count):
    chooser = random.Random(seed)
    for _ in range(count):
        preset, row = random_preset(chooser), random_row(chooser)
        other = on_engine(preset, chooser.choice(list(ENGINES))) if chooser.random() < 0.8 else random_preset(chooser)
        try:
            yield preset, other, row, gap(preset, other, row)
        except LabError:  # Refused, or no token is left.
            continue


def test_there_is_a_cause_exactly_when_there_is_a_difference():
    for preset, other, row, distance in random_pairs(1, 500):
        ours, theirs = sampler_for(preset), sampler_for(other)
        found, hybrids = causes(ours, theirs, row), Hybrids(ours, theirs, row)
        assert bool(found) == (distance > 1e-5), (preset, other, found)
        ends = (
            hybrids.distribution(set(), hybrids.our_order),
            hybrids.distribution(set(hybrids.differences), hybrids.their_order),
        )
        for end, sampler in zip(ends, (ours, theirs), strict=True):
            assert end.distance(sampler.trace(row).distribution) < 1e-5, (preset, other)


def test_named_settings_suffice_and_each_is_needed():
    """Measured through presets alone, which can undo a setting when both are for one engine."""
    chooser, named = random.Random(2), 0
    choices = {"top_k": [0, 3, 30], "top_p": [1, 0.6, 0.99], "min_p": [0, 0.01, 0.3], "temperature": [1, 0.5]}
    choices |= {"repeat_penalty": [1, 1.3], "presence_penalty": [0, 1], "xtc_probability": [0, 0.5]}
    for _ in range(150):
        first, second = (only(**{key: chooser.choice(values) for key, values in choices.items()}) for _ in range(2))
        row = random_row(chooser)
        keys = [sentence.split()[1] for sentence in causes(sampler_for(first), sampler_for(second), row)]
        blamed = {key: second.values[key] for key in keys}
        assert gap(first.updated(**blamed), second, row) < 1e-5
        for key in keys:
            assert gap(first.updated(**blamed | {key: first.values[key]}), second, row) > 1e-5
        named += len(keys)
    assert named > 150
