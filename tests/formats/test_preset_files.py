"""Reading, checking and re-exporting preset files."""

import json
import shlex

import numpy as np
import pytest
import yaml

from samplers import LabError, Preset, load_preset
from samplers.engines.checks import check
from samplers.engines.starters import STARTERS
from samplers.engines.translation import active_stages, translate
from samplers.formats import EXPORTS, export, read_preset
from tests.support.presets import only
from tests.support.tiny_models import write_tiny_model

LM_STUDIO = {
    "name": "Mine",
    "operation": {
        "fields": [
            {"key": "llm.prediction.temperature", "value": 0.6},
            {"key": "llm.prediction.minPSampling", "value": {"checked": True, "value": 0.1}},
            {"key": "llm.prediction.topPSampling", "value": {"checked": False, "value": 0.5}},
            {"key": "llm.prediction.systemPrompt", "value": "keepme"},
        ]
    },
}
FILES = {
    "llama-server": ("llama.cpp", '{"temperature": 0.6, "min_p": 0.1, "stop": ["keepme"]}'),
    "llama-cli": ("llama.cpp", "./llama-server -m keepme.gguf \\\n  --temp 0.6 # cool\n  --min_p=0.1"),
    "llama-ini": ("llama.cpp", "version = 1\n[*]\ntemp = 0.6\n\n[story]\nmodel = keepme.gguf\nmin-p = 0.1 ; firm\n"),
    "sillytavern": (
        "llama.cpp",
        '{"temp": 0.6, "min_p": 0.1, "rep_pen": 1, "freq_pen": 0, "negative_prompt": "keepme"}',
    ),
    "koboldcpp": (
        "koboldcpp",
        '{"temperature": 0.6, "min_p": 0.1, "sampler_order": [6, 0, 1, 3, 4, 2, 5], "stop_sequence": ["keepme"]}',
    ),
    "textgen": ("textgen", "temperature: 0.6\nmin_p: 0.1\nnegative_prompt: keepme\n"),
    "ollama": (
        "ollama",
        'FROM keepme\nparameter temperature 0.6\nSYSTEM """\nPARAMETER min_p 0.9\n"""\nPARAMETER min_p 0.1\n',
    ),
    "lmstudio": ("llama.cpp", json.dumps(LM_STUDIO)),
    "transformers": (
        "transformers",
        '{"do_sample": true, "temperature": 0.6, "min_p": 0.1, "stop_strings": ["keepme"]}',
    ),
    "vllm": ("vllm", '{"model": "keepme", "temperature": 0.6, "min_p": 0.1, "repetition_penalty": 1.0}'),
    "ollama-request": ("ollama", '{"model": "x", "options": {"temperature": 0.6, "min_p": 0.1}}'),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "dress",
    [
        str.encode,
        "```text\n{}\n```\n".format,
        "# From a forum\n{}".format,
        lambda text: ("\ufeff\n" + text + "\n\n").replace("\n", "\r\n").encode(),
    ],
)
def test_formats_are_recognised(name, dress):
    imported = read_preset(dress(FILES[name][1]))
    assert (imported.reading.format.name, imported.preset.engine) == (name, FILES[name][0])
    assert (imported.preset.values["temperature"], imported.preset.values["min_p"]) == (0.6, 0.1)


@pytest.mark.parametrize("name", [name for name in FILES if name in EXPORTS])
def test_re_exporting_keeps_the_other_fields(name):
    imported = read_preset(FILES[name][1])
    exported = export(imported.preset.updated(temperature=1.3), name)
    assert "keepme" in exported.text and not exported.lost
    assert read_preset(exported.text).preset.values["temperature"] == 1.3


def test_a_ggufs_own_settings(tmp_path):
    path = write_tiny_model(
        tmp_path / "tuned.gguf", extra={"general.sampling.temp": 0.6, "general.sampling.sequence": "top_k;temperature"}
    )
    assert dict(load_preset(path).values) == {"temperature": 0.6, "samplers": ("top_k", "temperature")}
    with pytest.raises(LabError, match="no sampling metadata"):
        load_preset(write_tiny_model(tmp_path / "plain.gguf"))


def test_a_file_with_several_presets_says_so():
    text = yaml.safe_dump(
        {
            "models": {
                name: {"cmd": f"llama-server\n  --temp {t}\n  # --temp 9\n"} for name, t in (("a", 0.1), ("b", 0.2))
            }
        }
    )
    assert "2 presets" in read_preset(text).findings()[0].message
    second = read_preset(text, part="b")
    assert second.preset.values["temperature"] == 0.2 and not second.findings()


def test_one_sillytavern_file_means_three_things():
    text = (
        '{"temp": 2, "min_p": 0.1, "rep_pen": 1.1, "rep_pen_range": 0, "sampler_order": [5, 6, 0, 1, 2, 3, 4], '
        '"samplers": ["min_p", "temperature"], "temperature_last": true}'
    )
    stages = {
        engine: active_stages(read_preset(text, engine).preset) for engine in ("llama.cpp", "koboldcpp", "textgen")
    }
    assert stages == {
        "llama.cpp": ["min_p", "temperature"],
        "koboldcpp": ["temperature", "penalties", "min_p"],
        "textgen": ["penalties", "min_p", "temperature"],
    }


def test_textgens_cutoffs_are_in_ten_thousandths():
    assert read_preset("epsilon_cutoff: 3").preset.values["epsilon_cutoff"] == 0.0003


@pytest.mark.parametrize(
    "text, engine, key, words",
    [
        ('{"adaptive_target": 0.05}', None, "adaptive_target", "not in the samplers list"),
        ('{"dry_multiplier": 0.8, "samplers": ["top_k"]}', None, "dry_multiplier", "not in the samplers list"),
        ("--xtc-probability 0.5 --samplers min_p", None, "--xtc-probability", "not in the samplers list"),
        ('{"repeat_penalty": 1.1, "repeat_last_n": -1}', None, "repeat_last_n", "rejects"),
        ('{"dry_penalty_last_n": -1}', None, "dry_penalty_last_n", "rejects"),
        ('{"temp": 1, "rep_pen": 1.1, "rep_pen_range": 0}', None, "rep_pen_range", "turns the penalties off"),
        ('{"temp": 1, "rep_pen": 1.1, "rep_pen_range": 0}', "koboldcpp", "rep_pen_range", "only the last token"),
        ('{"temperature": 0, "dry_multiplier": 0.8}', None, "dry_multiplier", "not plain greedy"),
        ('{"temperature": 0, "xtc_probability": 0.5}', None, "xtc_probability", "not plain greedy"),
        ('{"min_p": 0.1, "samplers": ["min_p", "temperature", "top_p"]}', "koboldcpp", "samplers", "cannot express"),
        ('{"xtc_probability": 0.5}', "ollama", "xtc_probability", "has no"),
        ('{"dry_multiplier": 0.8}', "llama-cpp-python", "dry_multiplier", "has no"),
        ("FROM x\nPARAMETER temperature 0.4", None, "temperature", "/v1"),
        ('{"mirostat": 2, "top_k": 20}', None, "top_k", "mirostat replaces"),
        ('{"top_k": 1, "temperature": 1.5}', None, "temperature", "only one token"),
        ('{"temperature": 0, "top_p": 0.5}', None, "top_p", "only one token"),
        ('{"xtc_probability": 0.5, "xtc_threshold": 0.6}', None, "xtc_probability", "above 0.5"),
        ('{"adaptive_decay": 0.7}', None, "adaptive_decay", "while adaptive_target is off"),
        ('{"temprature": 0.7}', None, "temprature", "Did you mean temperature"),
        ('{"Min-P": 0.1, "top_k": 3}', None, "Min-P", "Did you mean min_p"),
        ('{"repetition_penalty": 1.1, "n_predict": 9}', None, "repetition_penalty", "Did you mean repeat_penalty"),
        ("llama-cli --tpo-k 3 --temp 1", None, "--tpo-k", "Did you mean --top-k"),
        ('{"samplers": ["typical_p"]}', None, "samplers", "typ_p"),
        ('{"temperature": 0.7, "eos_token_id": 2}', None, "do_sample", "greedy"),
        ('{"temperature": 3}', "vllm", "temperature", "rejects"),
    ],
)
def test_findings(text, engine, key, words):
    findings = read_preset(text, engine).findings()
    assert any(finding.key == key and words in finding.message and finding.remedy for finding in findings), findings


@pytest.mark.parametrize("name", STARTERS)
def test_starters_are_clean_in_our_own_format_too(name):
    preset = STARTERS[name][0]
    assert check(preset) == read_preset(export(preset).text).findings() == []


def test_min_p_moves_across_temperature():
    there = translate(only(temperature=2, min_p=0.09), "vllm")
    assert there.preset.values["min_p"] == pytest.approx(0.3) and there.changed and not there.lost
    assert active_stages(translate(there.preset, "llama.cpp").preset) == ["temperature", "min_p"]
    assert translate(there.preset, "ollama").preset.values["min_p"] == pytest.approx(0.09)
    assert export(there.preset, "lmstudio").preset.values["min_p"] == pytest.approx(0.09)
    assert translate(only(temperature=2, top_p=0.9), "vllm").lost


def test_commands_are_parsed_and_quoted_never_run(tmp_path):
    marker = tmp_path / "ran"
    imported = read_preset(f"llama-cli --temp 0.5 -p $(touch {marker}) ; touch {marker}")
    preset = imported.preset.updated(dry_sequence_breakers=["'; rm x", "\n"])
    text = export(preset, "llama-cli").text
    assert not marker.exists() and f"-p $(touch {marker}) ; touch" in text and "'; rm x" in shlex.split(text)
    assert read_preset(text).preset.values["dry_sequence_breakers"] == ("'; rm x", "\n")


@pytest.mark.parametrize(
    "data, message",
    [
        (b"", "empty"),
        (b"\xff\xfe{\x00", "not UTF-8"),
        ('{"temperature": 1,}', "line 1 column"),
        ('{"temp": "hot", "rep_pen": 1}', "temp must be a number"),
        ("--top-p 7", "--top-p must be between 0 and 1"),
        ("--temp", "--temp needs a value"),
        ("Dear diary", "not a preset"),
        ('{"colour": "red"}', "not a preset"),
        ("x" * 2_000_000, "1 MB"),
        ("--temp 1 -p " + "x" * 500_000, "too long"),
        ("[" * 100_000, "nested"),
        ("a: " + "[" * 5000 + "]" * 5000, "nest"),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
            "stands for more",
        ),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_files_name_the_cause(data, message):
    with pytest.raises(LabError, match=message):
        read_preset(data)


def test_numpy_numbers_make_a_preset():
    assert Preset.from_dict({"top_k": np.int64(3), "min_p": np.float32(0.5)}).to_dict()["top_k"] == 3
