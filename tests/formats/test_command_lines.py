"""A command line still runs after an export."""

import os
import subprocess

import pytest
import yaml

from samplers.formats import export, read_preset

AWKWARD = ("\n", '"', "'", "\\", "$HOME", "`id`", "%PATH%", "!", "a: b #c", "; & |", "”")


def exported(text, part="", **changes):
    return export(read_preset(text, part=part).preset.updated(**changes), "llama-cli")


@pytest.mark.parametrize(
    "template",
    [
        'llama-server -m ~/"my models"/a.gguf --port $PORT --temp {} > log 2>&1 &\n',
        "llama-cli --temp {}|wc -l",
        "llama-cli -t $(nproc | head -1) --temp={}; echo done",
        "#!/bin/sh\ncd ~\n./llama-server \\\n  --temp {} \\\n  -c 4096 # big\n#./llama-server --temp 0.5\n",
        '@echo off\r\nllama-server.exe ^\r\n -m "C:\\My Models\\a.gguf" ^\r\n --temp {}\r\nREM --temp 0.5\r\npause',
        ".\\llama-server.exe -m C:\\Bob's\\a.gguf `\n  --temp {} *> log.txt",
        "llama-server --temp 0.1 --samplers top_k;min_p;temperature --temp {}",
    ],
)
def test_only_the_sampler_flags_change(template):
    text = template.format("0.5")
    assert exported(text).text == text
    assert exported(text, temperature=0.7, top_k=5).text == template.format("0.7 --top-k 5")


def test_flags_are_added_before_a_redirection_and_taken_away():
    assert exported("llama-server -m a 2>log | tee b", top_k=5).text == "llama-server -m a --top-k 5 2>log | tee b"
    text = "llama-cli -l 1+2 --ignore-eos -m a --logit-bias 3-inf --sampler-seq kt -c 9"
    changed = exported(text, ignore_eos=False, logit_bias=[[4, -1]], samplers=["min_p", "top_k"])
    assert changed.text == "llama-cli -m a --logit-bias 4-1.0 --samplers 'min_p;top_k' -c 9"


@pytest.mark.skipif(os.name == "nt", reason="Needs a POSIX shell.")
def test_a_shell_passes_on_the_words_that_were_meant(tmp_path):
    text = "printf '%s\\0' -m ~/a.gguf --port $PORT \\\n --temp 0.5 > words\n"
    script = exported(text, dry_sequence_breakers=AWKWARD).text
    subprocess.run(["/bin/sh", "-c", script], cwd=tmp_path, env={"HOME": "/home/me", "PORT": "81"}, check=True)
    words = (tmp_path / "words").read_text().split("\0")
    assert words[:6] == ["-m", "/home/me/a.gguf", "--port", "81", "--temp", "0.5"]
    assert words[7::2] == ["\\n", '"', "'", "\\\\", *AWKWARD[4:]]


def test_values_for_windows_hold_nothing_that_its_shells_act_on():
    result = exported("llama-server.exe --temp 0.5", dry_sequence_breakers=AWKWARD, samplers=["dry", "top_k"])
    assert result.preset.values["dry_sequence_breakers"] == AWKWARD and '--samplers "dry;top_k"' in result.text
    assert not set("$`%!”") & set(result.text) and result.text.count('"') == 2 * (len(AWKWARD) + 1)


@pytest.mark.parametrize(
    "command",
    [
        "|\n      llama-server --port ${{PORT}}\n      # --temp 0.9\n      --temp {}  # café\n",
        ">-\n      llama-server\n      --temp {}",
        "llama-server --port ${{PORT}} --temp {}  # Mine",
        '"llama-server --alias \\"a b\\" --temp {}"',
        "'llama-server --temp {}'",
    ],
)
def test_a_llama_swap_file_keeps_its_other_models_and_comments(command):
    def config(value):
        a, b = command.format("0.5"), command.format(value)
        return f"# Modèles 🦙\nmodels:\n  a:\n    cmd: {a}\n  b:\n    cmd: {b}\n    ttl: 60\n"

    result = exported(config("0.5"), "b", temperature=0.7, top_k=5)
    assert (result.text, result.filename) == (config("0.7 --top-k 5"), "config.yaml")
    result = exported(config("0.5"), "b", dry_sequence_breakers=AWKWARD)
    assert result.preset.values["dry_sequence_breakers"] == AWKWARD
    before, after = (yaml.safe_load(text)["models"] for text in (config("0.5"), result.text))
    assert (after["a"], after["b"]["ttl"]) == (before["a"], 60)


def test_a_command_that_two_models_share_is_not_changed_for_both():
    result = exported("models:\n  a:\n    cmd: &both llama-server --temp 0.5\n  b:\n    cmd: *both\n", "b", top_k=5)
    assert result.text.startswith("--temp 0.5") and "shared with another model" in result.changed[0]


def test_no_flag_is_added_where_it_would_not_arrive():
    result = exported('models:\n  a:\n    cmd: bash -c "exec llama-server -m a.gguf"\n', top_k=5)
    assert "bash" not in result.text and "inside a quoted word" in result.changed[0]
