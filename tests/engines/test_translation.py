"""What translations, checks and summaries say, against what the samplers do."""

import random

import pytest

from samplers import LabError, Preset
from samplers.engines import ENGINES
from samplers.engines.checks import check
from samplers.engines.summary import chain_of, summary_of
from samplers.engines.translation import translate
from samplers.formats import export, read_preset
from samplers.parameters import PARAMETERS
from samplers.preset import Origin
from tests.engines.cases import gap, random_preset, random_row
from tests.support.presets import only

ROW = random_row(random.Random(0))


def drawable_cases(seed, count):
    chooser = random.Random(seed)
    for _ in range(count):
        preset, row = random_preset(chooser), random_row(chooser)
        try:
            gap(preset, preset, row)
        except LabError:  # No token is left.
            continue
        yield preset, row, chooser


def test_when_nothing_is_lost_the_distributions_agree():
    lossless = 0
    for preset, row, chooser in drawable_cases(1, 1200):
        for engine in chooser.sample(list(ENGINES), 3):
            moved, _, lost = translate(preset, engine, may_reorder=chooser.random() < 0.8)
            assert not ENGINES[engine].refused(moved)
            assert lost or gap(preset, moved, row) < 1e-4, (preset, moved)
            lossless += not lost and engine != preset.engine
    assert lossless > 600


def test_a_setting_said_to_do_nothing_does_nothing():
    claims = 0
    for preset, row, _ in drawable_cases(2, 2000):
        for finding in check(preset):
            if "does nothing" in finding.message:
                without = preset.updated(**{finding.key: PARAMETERS[finding.key].neutral})
                assert gap(preset, without, row) < 1e-4, (preset, finding)
                claims += 1
    assert claims > 1000


def test_a_dynamic_temperature_that_comes_too_late_still_displaces_the_plain_one():
    order = ["temperature", "min_p", "adaptive_p", "dynatemp"]
    preset = only("textgen", temperature=1.6, min_p=0.1, adaptive_target=0.3, dynatemp_range=0.5, samplers=order)
    assert gap(preset, preset.updated(dynatemp_range=0, temperature=1), ROW) < 1e-6
    assert "only turns the plain temperature off" in check(preset)[0].message


@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "vllm-2023"])
def test_a_window_of_minus_one_is_the_whole_context_or_a_named_loss(engine):
    preset = only(repeat_penalty=1.1, repeat_last_n=-1)
    moved, _, lost = translate(preset, engine)
    unlimited = engine in ("ik_llama.cpp", "transformers", "vllm", "textgen")
    assert moved.values["repeat_penalty"] == 1.1 and unlimited != ("not the whole context" in " ".join(lost))
    if engine not in ("ik_llama.cpp", "llama-cpp-python", "koboldcpp"):  # These differ in more than the window.
        assert gap(moved, only(repeat_penalty=1.1, repeat_last_n=1000), ROW) < 1e-6


@pytest.mark.parametrize("engine", ["llama.cpp", "ik_llama.cpp", "koboldcpp", "textgen"])
def test_dry_keeps_a_window_of_minus_one(engine):
    moved, _, lost = translate(only(dry_multiplier=0.8, dry_penalty_last_n=-1), engine)
    assert moved.values["dry_multiplier"] == 0.8 and ENGINES[engine].settings(moved)["dry_window"] >= 32768
    assert (engine == "llama.cpp") == ("not the whole context" in " ".join(lost))


def test_an_export_holds_no_value_that_its_own_engine_rejects():
    exported = export(read_preset("--repeat-penalty 1.1 --repeat-last-n -1").preset, "llama-server")
    assert exported.preset.values["repeat_last_n"] == 32768 and "not the whole context" in " ".join(exported.lost)
    idle = translate(only(dry_penalty_last_n=-1), "llama.cpp")
    assert idle.changed and not idle.lost and not check(idle.preset)


@pytest.mark.parametrize("key", ["presence_penalty", "frequency_penalty"])
@pytest.mark.parametrize("given, nearest", [(-2.5, -2), (2.5, 2)])
def test_a_rejected_penalty_keeps_its_sign(key, given, nearest):
    moved, _, lost = translate(only(**{key: given}), "vllm")
    assert moved.values[key] == nearest and f"{key} to {nearest}." in lost[0]
    assert check(only("vllm", **{key: given}))[0].fix == {key: nearest}


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm"])
def test_a_translation_keeps_its_name_and_origin(engine):
    preset = Preset(values={"repeat_last_n": -1}, name="Mine", origin=Origin("--repeat-last-n -1"))
    moved = translate(preset, engine).preset
    assert (moved.name, moved.origin) == ("Mine", preset.origin)


@pytest.mark.parametrize("engine", ENGINES)
def test_greedy_is_called_greedy(engine):
    greedy = translate(only(temperature=0), engine).preset
    assert summary_of(greedy).endswith("(greedy)") and chain_of(greedy).endswith("Greedy")
    assert "greedy" not in summary_of(only(engine)) + chain_of(only(engine)).lower()


def test_summaries():
    assert (summary_of(only()), chain_of(only())) == ("no sampler", "no sampler at all")
    assert summary_of(only("vllm", temperature=0, top_k=5, repeat_penalty=1.1)) == (
        "repeat_penalty 1.1, temperature 0 (greedy)"
    )
    assert chain_of(only("koboldcpp", min_p=0.1)) == "Fixed top-3000 → Min-p"
