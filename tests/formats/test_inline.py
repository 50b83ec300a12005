"""Presets typed as settings."""

import pytest

from samplers import LabError, Preset
from samplers.engines.effect import active_stages
from samplers.formats.inline import preset_named


@pytest.mark.parametrize("words", ["temperature=0.6 min_p=0.1", " Temp = .6, min-p=0.1", "min_p=1e-1; temperature=0.6"])
def test_spellings(words):
    assert preset_named(words)[0] == Preset(values={"temperature": 0.6, "min_p": 0.1})


def test_names_engines_lists_and_stages_that_must_be_listed():
    preset = preset_named('name="My own" engine=vllm logit_bias=[[5, -1]] top_k=3')[0]
    assert (preset.name, preset) == ("My own", Preset("vllm", {"logit_bias": [[5, -1]], "top_k": 3}))
    assert "adaptive_p" in active_stages(preset_named("adaptive_target=0.4")[0])
    assert active_stages(preset_named("samplers=temperature;min_p top_k=3")[0]) == ["temperature", "min_p"]


@pytest.mark.parametrize(
    "words, message",
    [
        ("temprature=1", "Did you mean temperature"),
        ("temperature=hot", "must be a number"),
        ("temperature=0,6", "not '6'"),
        ("min_p=2", "between 0 and 1"),
        ("top_k=1 top_k=2", "twice"),
        ("engine=vllm xtc_probability=1", "vllm has no setting"),
        ("engine=other", "no engine"),
    ],
)
def test_refusals(words, message):
    with pytest.raises(LabError, match=message):
        preset_named(words)
