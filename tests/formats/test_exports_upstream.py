"""Each export, given to the program that really reads it."""

import json
import shlex
import subprocess
import time
from pathlib import Path

import httpx2
import pytest

from samplers.engines import ENGINES
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.engines.translation import active_stages, values_in_effect
from samplers.formats import export, read_preset
from samplers.runners import generate
from samplers.sources import open_source
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from tests.support.outside import llama_server, npm_package, ollama, post, program

BUSY = ADAPTIVE.updated(
    **{
        "temperature": 1.25,
        "top_k": 77,
        "top_p": 0.97,
        "typical_p": 0.99,
        "dynatemp_range": 0.25,
        "dynatemp_exponent": 1.5,
    },
    **{
        "xtc_probability": 0.25,
        "xtc_threshold": 0.15,
        "repeat_penalty": 1.05,
        "repeat_last_n": 128,
        "presence_penalty": -0.1,
    },
    **{"dry_multiplier": 0.6, "dry_base": 1.5, "dry_penalty_last_n": 256, "mirostat_tau": 4.0, "mirostat_eta": 0.2},
    samplers=[
        "dry",
        "penalties",
        "top_n_sigma",
        "min_p",
        "top_k",
        "typ_p",
        "top_p",
        "temperature",
        "xtc",
        "adaptive_p",
    ],
)
# The server does not report the two adaptive-p numbers; the texts below show that they arrive.
REPORTED = [key for key in ENGINES["llama.cpp"].keys if not key.startswith("adaptive") and key != "logit_bias"]


def complete(url, **body):
    response = post(
        f"{url}/completion", {"prompt": "Once upon a time", "n_predict": 24, "seed": 4, "cache_prompt": False} | body
    )
    assert response.status_code == 200, response.text
    return response.json()


def assert_applied(answer, preset):
    reported, wanted = answer["generation_settings"], json.loads(export(preset).text)
    assert reported["samplers"] == wanted["samplers"]
    for key in REPORTED:
        assert reported[key] == pytest.approx(wanted[key]), key


@pytest.fixture(scope="module")
def expected(server):
    return complete(server, **json.loads(export(BUSY).text))["content"]


def test_llama_server_applies_our_file(server, expected):
    body = json.loads(export(BUSY).text)
    assert_applied(complete(server, **body), BUSY)
    assert complete(server, **body)["content"] == expected
    assert complete(server, **body | {"adaptive_target": 0.05})["content"] != expected
    assert complete(server, **body | {"adaptive_decay": 0.1})["content"] != expected
    assert complete(server, **json.loads(export(DEFAULTS.updated(dry_sequence_breakers=[])).text))["content"]


def test_llama_server_applies_our_flags(gguf, expected):
    with llama_server("-m", gguf, "-np", 2, "-c", 2048, *shlex.split(export(BUSY, "llama-cli").text)) as url:
        answer = complete(url)
    assert_applied(answer, BUSY)
    assert answer["content"] == expected


def test_llama_cpp_applies_a_ban_from_our_flags(gguf):
    def written(preset):
        command = [program("llama-completion"), "-m", gguf, "-no-cnv", "-p", "Once upon a time", "-n", "8", "-c", "256"]
        flags = shlex.split(export(preset.updated(temperature=0), "llama-cli").text)
        return subprocess.run([*command, *flags], capture_output=True, text=True, check=True).stdout

    assert "," in written(DEFAULTS) and "," not in written(DEFAULTS.updated(logit_bias=[[28, False], [30, 1.5]]))


def test_llama_server_applies_our_ini(gguf, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path))
    (tmp_path / "presets.ini").write_text(f"{export(BUSY, 'llama-ini').text}\n[story]\nmodel = {gguf}\n")
    with llama_server("--models-preset", tmp_path / "presets.ini", "-np", 2, "-c", 2048) as url:
        post(f"{url}/models/load", {"model": "story"})
        for _ in range(300):
            if '"loaded"' in httpx2.get(f"{url}/models", trust_env=False).text:
                break
            time.sleep(0.1)
        answer = complete(url, model="story")
    assert_applied(answer, BUSY)
    assert answer["content"] == expected


def sillytavern_request(preset, backend, folder):
    (folder / "preset.json").write_text(export(preset, "sillytavern").text)
    script = Path(__file__).with_name("sillytavern_request.mjs")
    command = [
        program("node"),
        "--experimental-vm-modules",
        script,
        npm_package("sillytavern"),
        folder / "preset.json",
        backend,
    ]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_llama_server_applies_what_sillytavern_sends(server, expected, tmp_path):
    answer = complete(server, **sillytavern_request(BUSY, "llamacpp", tmp_path))
    assert_applied(answer, BUSY)
    assert answer["content"] == expected
    biased = DEFAULTS.updated(logit_bias=[[30, 1.5], [28, False]], samplers=["min_p", "temperature"])
    sent = sillytavern_request(biased, "llamacpp", tmp_path)
    assert sent["logit_bias"] == [[30, 1.5], [28, False]] and (sent["top_k"], sent["top_p"]) == (0, 1)


@pytest.mark.parametrize(
    "engine, backend", [("llama.cpp", "llamacpp"), ("koboldcpp", "koboldcpp"), ("textgen", "ooba")]
)
def test_sillytaverns_requests_read_back_as_what_was_exported(engine, backend, tmp_path):
    preset = export(BUSY.updated(dynatemp_range=0, dynatemp_exponent=1), "sillytavern", engine=engine).preset
    read = read_preset(json.dumps(sillytavern_request(preset, backend, tmp_path))).preset
    assert (read.engine, active_stages(read)) == (engine, active_stages(preset))
    assert values_in_effect(read) == values_in_effect(preset)


def test_ollama_reads_our_modelfile_and_serves_as_a_source(gguf, tmp_path):
    original = read_preset(export(DEFAULTS, "ollama").text.replace("./model.gguf", str(gguf))).preset
    exported = export(original.updated(temperature=1.25, repeat_penalty=1.1), "ollama")
    (tmp_path / "Modelfile").write_text(exported.text)
    with ollama(tmp_path) as (url, run):
        run("create", "story", "-f", tmp_path / "Modelfile")
        stored = dict(
            line.split()
            for line in run("show", "story", "--parameters").splitlines()
            if line.strip() and "stop" not in line
        )
        assert {key: float(value) for key, value in stored.items()} == {
            key: exported.preset.values[key] for key in ENGINES["ollama"].keys
        }
        source = open_source(SourceSpec(url, width=1))
        for prompt in (
            Prompt(raw="The capital of France is", max_tokens=6),
            Prompt(max_tokens=12).asking("Name a colour."),
        ):
            greedy = exported.preset.updated(temperature=0, repeat_penalty=1)
            (by_ollama,) = generate(source, prompt, [greedy], [1]).complete()
            source.rows.clear()
            (sampled_here,) = generate(source, prompt, [DEFAULTS.updated(temperature=0)], [1]).complete()
            assert source.engine == "ollama" and by_ollama.text and by_ollama.text == sampled_here.text
