"""Small cases that a reader can check. The llama.cpp ones use the figures that its own tests expect."""

import math

import numpy as np
import pytest

from samplers import LabError, Preset, Sampler, Vocabulary, kernels
from samplers.engines import ENGINES
from samplers.engines.chain import picker_of
from tests.support.presets import after, only

RISING = [0.1, 0.2, 0.3, 0.4]
EVEN = [0.2] * 5


def kept(*arguments, **values):
    return np.flatnonzero(after(*arguments, **values)).tolist()


@pytest.mark.parametrize(
    "values, survivors",
    [
        ({}, [0, 1, 2, 3]),
        ({"temperature": 0}, [3]),
        *(({"top_k": k}, ids) for k, ids in [(1, [3]), (3, [1, 2, 3]), (4, [0, 1, 2, 3]), (-1, [0, 1, 2, 3])]),
        *(({"top_p": p}, ids) for p, ids in [(0, [3]), (0.7, [2, 3]), (0.8, [1, 2, 3])]),
        *(
            ({"min_p": p}, list(range(first, 4)))
            for p, first in [(0.24, 0), (0.26, 1), (0.49, 1), (0.51, 2), (0.74, 2), (0.76, 3), (1, 3)]
        ),
        *(
            ({"xtc_probability": 1, "xtc_threshold": t}, list(range(n)))
            for t, n in [(0.09, 1), (0.19, 2), (0.29, 3), (0.39, 4)]
        ),
        ({"top_n_sigma": 1}, [2, 3]),
        ({"top_n_sigma": 3}, [0, 1, 2, 3]),
        ({"min_p": 1, "min_keep": 3}, [1, 2, 3]),
        ({"logit_bias": [[3, False]]}, [0, 1, 2]),
    ],
)
def test_survivors_keep_their_proportions(values, survivors):
    expected = np.where(np.isin(range(4), survivors), RISING, 0)
    assert after(RISING, **values) == pytest.approx(expected / expected.sum(), abs=1e-6)


def test_typical_can_drop_the_likeliest():
    assert kept([0.97, 0.01, 0.01, 0.01], typical_p=0.5) == [0]
    assert kept([0.4, 0.2, 0.2, 0.2], typical_p=0.5) == [1, 2, 3]


@pytest.mark.parametrize(
    "history, values, expected",
    [
        ([0], {"repeat_penalty": 50}, [0, 0.25, 0.25, 0.25, 0.25]),
        ([0, 1, 2, 0, 0], {"repeat_penalty": 50}, [0, 0, 0, 0.5, 0.5]),
        ([0], {"presence_penalty": 5, "frequency_penalty": 5}, [0.000011, *[0.249997] * 4]),
        ([0, 1, 2], {"presence_penalty": 5, "frequency_penalty": 5}, [*[0.000023] * 3, 0.499966, 0.499966]),
        ([0, 1, 2, 0, 0], {"presence_penalty": 5, "frequency_penalty": 5}, [0, 0.000023, 0.000023, 0.499977, 0.499977]),
        ([0, 1], {"dry_multiplier": 1}, EVEN),
        ([0, 1, 2, 0, 1], {"dry_multiplier": 2}, [0.241818, 0.241818, 0.032727, 0.241818, 0.241818]),
        ([0, 1, 3, 4, 0, 1], {"dry_multiplier": 1, "dry_sequence_breakers": ["d"]}, EVEN),
        ([0, 1, 2, 3, 4, 0, 1], {"dry_multiplier": 1, "dry_allowed_length": 4}, EVEN),
    ],
)
def test_penalties_and_dry(history, values, expected):
    assert after(EVEN, history=history, vocabulary="abcde", dry_base=1.1, **values) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "order, count", [("kp", 80), ("pk", 100), ("km", 100), ("pm", 5528), ("mp", 5440), ("mpk", 100), ("kpm", 80)]
)
def test_order_changes_what_survives(order, count):
    weights = np.arange(1e-9, 10_000)
    assert len(kept(weights, samplers=order, top_k=100, top_p=0.8, min_p=0.1)) == pytest.approx(count, abs=1)


def test_xtc_is_averaged_over_its_coin():
    assert after(RISING, xtc_probability=0.5, xtc_threshold=0.25) == pytest.approx([2 / 15, 4 / 15, 0.4, 0.2])


@pytest.mark.parametrize(
    "probabilities, values, early_vllm, transformers",
    [
        (RISING, {"top_k": 2, "top_p": 0.5}, [2, 3], [3]),
        ([0.2, 0.2, 0.3, 0.3], {"top_p": 0.25}, [2], [3]),
        ([0.1, 0.3, 0.3, 0.3], {"top_k": 1}, [1], [1, 2, 3]),
    ],
)
def test_early_vllm_against_transformers(probabilities, values, early_vllm, transformers):
    assert kept(probabilities, "vllm-2023", **values) == early_vllm
    assert kept(probabilities, "transformers", **values) == transformers


@pytest.mark.parametrize(
    "engine, sees", [(name, name in ("transformers", "vllm", "textgen")) for name in ENGINES if name != "vllm-2023"]
)
def test_whether_min_p_sees_temperature(engine, sees):
    assert kept(RISING, engine, temperature=2, min_p=0.6) == ([1, 2, 3] if sees else [2, 3])


@pytest.mark.parametrize(
    "engine, values, penalised",
    [
        ("llama.cpp", {"repeat_last_n": 0}, []),
        ("llama.cpp", {"repeat_last_n": 2}, [1, 2]),
        ("koboldcpp", {"repeat_last_n": 0}, [2]),
        ("textgen", {"repeat_last_n": 0}, [0, 1, 2]),
        ("ik_llama.cpp", {"repeat_last_n": -1}, [0, 2]),  # Token 1 is a newline.
        ("llama-cpp-python", {}, []),
        ("vllm", {}, [0, 1, 2]),
    ],
)
def test_penalty_windows(engine, values, penalised):
    final = after(EVEN, engine, history=[0, 1, 2], vocabulary=["a", "\n", "c", "d", "e"], repeat_penalty=2, **values)
    assert np.flatnonzero(final < final.max() - 1e-6).tolist() == penalised


def test_vllm_counts_only_the_reply_for_presence():
    sampler = Sampler(only("vllm", presence_penalty=1), 1, history=[0])
    sampler.accept(1)
    assert sampler.probabilities([0, 0, 0]) == pytest.approx(np.array([1, 1 / math.e, 1]) / (2 + 1 / math.e))


def test_engine_specific_samplers():
    assert kept(RISING, "koboldcpp", top_a=1.0) == [1, 2, 3]
    assert kept([0.1, 0.15, 0.2, 0.25, 0.3], "ik_llama.cpp", tfs_z=0.75) == [3, 4]
    assert len(kept(np.arange(1, 5001), "koboldcpp")) == 3000
    gaps = np.log(RISING) - np.log(0.4)
    assert after(RISING, "textgen", smoothing_factor=0.5) == pytest.approx(
        np.exp(-0.5 * gaps**2) / np.exp(-0.5 * gaps**2).sum()
    )


def test_textgen_xtc_spares_a_newline():
    values = {"xtc_probability": 1, "xtc_threshold": 0.25}
    assert kept(RISING, "textgen", vocabulary="abcd", **values) == [0, 1, 2]
    assert kept(RISING, "textgen", vocabulary="abc\n", **values) == [0, 1, 2, 3]


def test_temperature_zero_skips_xtc_only_on_ik():
    values = {"temperature": 0, "xtc_probability": 1, "xtc_threshold": 0.25}
    assert (kept(RISING, "llama.cpp", **values), kept(RISING, "ik_llama.cpp", **values)) == ([2], [3])


@pytest.mark.parametrize(
    "engine, values, fed",
    [
        ("llama.cpp", {}, 4 / 7),
        ("textgen", {}, 4 / 7),
        ("koboldcpp", {}, 0.4),
        ("ik_llama.cpp", {}, 0.4),
        ("ik_llama.cpp", {"adaptive_updt_w_cur": True}, 4 / 7),
        ("ik_llama.cpp", {"adaptive_tail": 1.0}, 4 / 9),
    ],
)
def test_what_feeds_adaptive_ps_average(engine, values, fed):
    sampler = Sampler(
        only(engine, top_k=2, adaptive_target=0.5, adaptive_decay=0.5, samplers=["top_k", "adaptive_p"], **values), 1
    )
    sampler.draw(np.log(RISING), force=3)
    assert picker_of(sampler.chain(4)).average(sampler.state) == pytest.approx((fed + 0.5) / 2, abs=1e-6)


def test_omitted_keys_take_the_engines_defaults():
    flat = np.linspace(0, 0.01, 500)
    counts = {
        name: np.count_nonzero(Sampler(Preset.from_dict({"top_p": 1}, name), 1).probabilities(flat)) for name in ENGINES
    }
    assert [counts[name] for name in ("llama.cpp", "transformers", "vllm", "koboldcpp")] == [40, 50, 500, 100]


def test_vectorised_exponential_sum(real_rows):
    for logits in real_rows[1][:8]:
        gaps = logits.astype(float) - logits.max()
        assert kernels.vector_exp_sum(logits, logits.max(), np.float32(11.5)) == pytest.approx(
            np.exp(gaps[gaps >= -11.5]).sum(), rel=2e-6
        )


@pytest.mark.parametrize(
    "logits", [[0, math.nan], [-math.nan, 1], [0, math.inf], [-math.inf] * 2, [], [[1, 2], [3, 4]], "abc"]
)
def test_bad_logits_are_refused(logits):
    with pytest.raises(LabError, match=r"[Ll]ogits"):
        Sampler(Preset(), 1).sample(logits)


@pytest.mark.parametrize(
    "data, message",
    [
        ({"min_p": 1.5}, "min_p must be between 0 and 1, not 1.5"),
        ({"temperature": -1}, "temperature must be 0 or more"),
        ({"temperature": "hot"}, "temperature must be a number"),
        ({"temperature": math.nan}, "temperature must be a number"),
        ({"top_k": 2.5}, "top_k must be a whole number"),
        ({"logit_bias": [[True, 2]]}, "true or false as a token"),
        ({"logit_bias": [[1]]}, "logit_bias must hold pairs"),
        ({"sampler_lab": {"version": 2}}, "update Sampler Lab"),
    ],
)
def test_bad_settings_name_the_key_and_the_reason(data, message):
    with pytest.raises(LabError, match=message):
        Preset.from_dict(data)


def test_settings_that_leave_no_token_are_an_error():
    sampler = Sampler(only(temperature=0, xtc_probability=1, xtc_threshold=0, samplers="tx"), 1)
    for call in (sampler.probabilities, sampler.sample):
        with pytest.raises(LabError, match="no token"):
            call(np.log(RISING))


def test_unknown_keys_are_not_dropped_silently():
    with pytest.warns(UserWarning, match="temprature"):
        Preset.from_dict({"temprature": 1})


def test_dry_says_when_it_lacks_a_vocabulary():
    with pytest.raises(LabError, match="vocabulary"):
        after(EVEN, dry_multiplier=1)


def test_a_split_character_shows_whole():
    assert Vocabulary([b"\xf0\x9f", b"\x8e\xb2", b"!"]).texts([0, 1, 2]) == ["", "🎲", "!"]
