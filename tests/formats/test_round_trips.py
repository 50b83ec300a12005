"""An export into the file that a preset came from changes only what the person changed."""

import json
import random
from dataclasses import replace

import pytest
import yaml

from samplers import Preset
from samplers.engines import ENGINES
from samplers.engines.editing import set_value
from samplers.engines.translation import active_stages, values_in_effect
from samplers.formats import EXPORTS, export, findings_of, losses_of, read_preset, reading_of
from samplers.parameters import PARAMETERS
from tests.formats.test_preset_files import FILES

SILLYTAVERN = {
    **{"temp": 0.9, "min_p": 0.04, "rep_pen": 1, "top_a": 0.2, "tfs": 0.9, "eta_cutoff": 3, "smoothing_factor": 0.3},
    **{"dynatemp": False, "min_temp": 0.5, "max_temp": 1.5, "temperature_last": True, "genamt": 200},
    "samplers": ["top_k", "tfs_z", "typical_p", "top_p", "min_p", "temperature"],
    "sampler_order": [5, 6, 0, 1, 2, 3, 4],
    "sampler_priority": ["min_p", "top_a", "temperature"],
    "banned_tokens": '"shivers down"\n[13]',
    "logit_bias": [{"id": "mine", "text": "café", "value": -2}],
}
OLD_LM_STUDIO = '{"name": "Old", "inference_params": {"temp": 0.6, "pre_prompt": "keepme"}}'


def randomly_changed(preset, chooser):
    key = chooser.choice([key for key in ENGINES[preset.engine].keys if PARAMETERS[key].slider])
    low, high, step = PARAMETERS[key].slider
    return set_value(preset, key, round(low + step * chooser.randint(0, round((high - low) / step)), 6))


def behaviour(preset):
    return values_in_effect(preset), active_stages(preset)


@pytest.mark.parametrize("name", [name for name in EXPORTS if name != "sampler-lab"])
@pytest.mark.parametrize("seed", range(12))
def test_any_file_comes_back_with_only_the_change(name, seed):
    chooser, engine = random.Random(seed), EXPORTS[name].engines[seed % len(EXPORTS[name].engines)]
    start = Preset(engine)
    for _ in range(5):
        start = randomly_changed(start, chooser)
    text = FILES[name][1] if seed % 2 else export(start, name).text
    preset = read_preset(text, engine).preset
    assert export(preset, name).text == text

    before, after = (export(preset.updated(top_p=top_p), name).text for top_p in (0.625, 0.875))
    assert before.count("0.625") == 1 and before.replace("0.625", "0.875") == after
    assert read_preset(after, engine).preset.without(["top_p"]) == preset.without(["top_p"])

    for _ in range(4):
        preset = randomly_changed(preset, chooser)
        edited, new = export(preset, name), export(replace(preset, origin=None), name)
        assert not edited.changed and ("keepme" in edited.text) == ("keepme" in text)
        assert behaviour(edited.preset) in (behaviour(preset), behaviour(new.preset))
        assert set(edited.lost) <= set(new.lost)


@pytest.mark.parametrize("engine", EXPORTS["sillytavern"].engines)
def test_sillytavern_keeps_what_is_there_for_other_engines(engine):
    master = {"instruct": {"name": "A"}, "context": {}, "sysprompt": {"content": "Be brief."}, "preset": SILLYTAVERN}
    text = json.dumps(master, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    exported = export(read_preset(text, engine).preset.updated(min_p=0.07), "sillytavern")
    assert exported.text == text.replace("0.04", "0.07") and not exported.lost


def test_sillytavern_for_another_engine_changes_what_would_act_there():
    preset = read_preset(json.dumps(SILLYTAVERN | {"min_keep": 0, "xtc_threshold": 0.3})).preset
    written = json.loads(export(preset, "sillytavern", "koboldcpp").text)
    assert (written["top_a"], written["tfs"], written["smoothing_factor"]) == (0, 1, 0)
    assert (written["eta_cutoff"], written["xtc_threshold"], written["samplers"]) == (3, 0.3, SILLYTAVERN["samplers"])


def test_a_new_order_also_turns_off_what_would_override_it():
    preset = read_preset("# Mine\ntemperature: 2  # hot\nmin_p: 0.1\ntemperature_last: true\n").preset
    exported = export(preset.updated(samplers=["temperature", "min_p"]), "textgen")
    assert exported.text.startswith("# Mine\ntemperature: 2  # hot\nmin_p: 0.1\ntemperature_last: false\nsampler_pri")
    assert active_stages(exported.preset) == ["temperature", "min_p"] and len(yaml.safe_load(exported.text)) == 4


def test_sillytaverns_lists_are_emptied_only_by_the_person():
    lists = {"banned_tokens", "send_banned_tokens", "logit_bias"}
    assert not lists & json.loads(export(Preset(), "sillytavern").text).keys()
    assert lists <= json.loads(export(Preset().updated(logit_bias=[[1, 2], [3, False]]), "sillytavern").text).keys()
    cleared = read_preset(json.dumps(SILLYTAVERN)).preset.updated(logit_bias=[])
    written = json.loads(export(cleared, "sillytavern").text)
    assert written == SILLYTAVERN | {"logit_bias": [], "banned_tokens": '"shivers down"'}


@pytest.mark.parametrize(
    "name, text, changes, expected",
    [
        ("lmstudio", OLD_LM_STUDIO, {"temperature": 0.7}, OLD_LM_STUDIO.replace("0.6", "0.7")),
        (
            "sillytavern",
            '{"temp": 1, "typical": 0.5, "sampler_order": [6, 0, 1, 3, 4, 2, 5]}',
            {"typical_p": 0.7},
            '{"temp": 1, "typical": 0.7, "sampler_order": [6, 0, 1, 3, 4, 2, 5]}',
        ),
        (
            "llama-server",
            '{"dry_sequence_breakers": []}',
            {"dry_sequence_breakers": [""]},
            '{"dry_sequence_breakers": [""]}',
        ),
        (
            "transformers",
            '{"eos_token_id": 2, "temperature": 0.7}',
            {"do_sample": True},
            '{"eos_token_id": 2, "temperature": 0.7, "do_sample": true}',
        ),
        (
            "ollama",
            "FROM x\r\nPARAMETER top_k 3\r\nPARAMETER mirostat 2\r\n# Mine\r\nSYSTEM hi",
            {"top_k": 4, "min_p": 0.1, "mirostat": None},
            "FROM x\r\nPARAMETER top_k 4\r\nPARAMETER min_p 0.1\r\n# Mine\r\nSYSTEM hi",
        ),
        (
            "llama-ini",
            "; All\n[*]\ntemp = 0.6\nignore-eos = on\n\n[a]\ntop_k=3 ; firm\n\n# Other\n[b]\ntop_k=3\n",
            {"top_k": 4, "temperature": 0.7, "ignore_eos": False},
            "; All\n[*]\ntemp = 0.6\nignore-eos = on\n\n[a]\ntop_k=4 ; firm\ntemp = 0.7\nignore-eos = false\n\n"
            "# Other\n[b]\ntop_k=3\n",
        ),
        (
            "textgen",
            "top_k: &k 3\nno_repeat_ngram_size: *k\n",
            {"top_k": 4},
            "top_k: 4\nno_repeat_ngram_size: 3\n",
        ),
    ],
)
def test_edits_are_in_the_files_own_terms(name, text, changes, expected):
    exported = export(read_preset(text).preset.updated(**changes), name)
    assert exported.text == expected and not exported.lost


@pytest.mark.parametrize(
    "name, text, thing",
    [
        ("llama-server", '{"temperature": 1, "grammar": "root ::= [a-z]"}', "grammar"),
        ("llama-server", '{"temperature": 1, "response_format": {"type": "json_object"}}', "response_format"),
        ("llama-cli", "llama-cli --temp 1 --grammar-file a.gbnf", "--grammar-file"),
        ("llama-cli", "llama-cli --temp 1 -j '{}'", "-j"),
        ("llama-ini", "[a]\ntemp = 1\njson-schema = {}\n", "json-schema"),
        ("sillytavern", json.dumps(SILLYTAVERN), "phrase in banned_tokens"),
        ("transformers", '{"do_sample": true, "sequence_bias": [[[1, 2], -3]]}', "sequence_bias"),
    ],
)
def test_what_is_not_modelled_is_lost_only_in_another_format(name, text, thing):
    preset = read_preset(text).preset.updated(top_k=5)
    (loss,) = losses_of(preset)
    assert thing in loss and not export(preset, name).lost
    assert loss in export(preset).lost and loss in export(preset, "koboldcpp").lost


def test_what_is_off_is_no_loss():
    unsent = SILLYTAVERN | {"send_banned_tokens": False, "global_banned_tokens": "x", "json_schema": {}}
    for document in (unsent, {"temperature": 1, "grammar": "", "response_format": {"type": "text"}}):
        assert not losses_of(read_preset(json.dumps(document)).preset)


def test_a_changed_preset_is_still_checked_in_its_files_words():
    preset = read_preset('{"temp": 1, "rep_pen": 1, "rep_pen_range": 0}').preset.updated(repeat_penalty=1.1)
    assert [finding.key for finding in findings_of(preset)] == ["rep_pen_range"]
    assert [finding.key for finding in findings_of(replace(preset, origin=None))] == ["repeat_last_n"]
    assert reading_of(preset) is reading_of(preset.updated(top_k=3)) and reading_of(Preset()) is None
