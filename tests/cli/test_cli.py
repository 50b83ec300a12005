"""The commands and the JSON that scripts rely on."""

import json
import subprocess
import sys

import numpy as np
import pytest

from samplers import Preset, Sampler
from tests.support.outside import lab


def ask(*words, **options):
    ran = lab(*words, "--json", **options)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_dist_and_buckets(tmp_path):
    np.save(tmp_path / "own.npy", np.log([[0.25] * 4, [0.1, 0.2, 0.3, 0.4]]))
    (tmp_path / "p.json").write_text('{"temperature": 2, "min_p": 0.6}')
    for engine, ids in (("llama.cpp", [3, 2]), ("vllm", [3, 2, 1])):
        tokens = ask(
            "dist", tmp_path / "own.npy", "--position", 1, "--preset", tmp_path / "p.json", "--engine", engine
        )["tokens"]
        assert [token["id"] for token in tokens] == ids and tokens[0].keys() == {"id", "text", "p_original", "p"}
        assert tokens[0]["p_original"] == pytest.approx(0.4) and sum(token["p"] for token in tokens) == pytest.approx(1)
    buckets = ask("buckets", "story", "--position", 3)
    assert (len(buckets["counts"]), sum(buckets["counts"]), sum(buckets["mass"])) == pytest.approx((128, 49152, 1))


def test_generate_record_and_the_notebook(gguf, tmp_path):
    common = (gguf, "--prompt", "Hello", "--max-tokens", 8, "--context", 256)
    three = ask("generate", *common, "--seed", 5, "--rerolls", 3, "--save", "first")["rerolls"]
    assert [reroll["seed"] for reroll in three] == [5, 6, 7] and ask("generate", *common, "--seed", 7)[
        "rerolls"
    ] == three[2:]
    assert ask("record", *common, "--seed", 6, "-o", tmp_path / "run.npz")["tokens"] == three[1]["tokens"]
    sampler = Sampler(Preset(), 6)
    assert [sampler.sample(row) for row in np.load(tmp_path / "run.npz")["logits"]] == three[1]["tokens"]
    assert [entry["name"] for entry in ask("notebook", "list")["entries"]] == ["first"]
    assert ask("notebook", "rerun", 1)["reproduced"]
    (tmp_path / "report.html").write_text(lab("notebook", "export", 1).stdout, "utf-8")
    assert lab("notebook", "import", tmp_path / "report.html").returncode == 0
    assert ask("notebook", "rerun", 2, "--source", gguf)["reproduced"]


def test_openings(gguf):
    found = ask("openings", gguf, "--raw", "--prompt", "The capital of the United", "--depth", 2, "--context", 256)
    assert found["openings"][0]["text"] == " States is" and len(found["openings"][0]["tokens"]) == 2
    assert sum(opening["p"] for opening in found["openings"]) + found["unexplored"] == pytest.approx(1)


def test_check_and_convert():
    assert [finding["key"] for finding in ask("check", "-", stdin='{"adaptive_target": 0.05}')["findings"]] == [
        "adaptive_target"
    ]
    ran = lab("convert", "-", "--to", "vllm", "--measure", "fact", stdin="--temp 1.5 --min-p 0.1 --xtc-probability 0.5")
    assert json.loads(ran.stdout)["min_p"] == pytest.approx(0.1 ** (1 / 1.5))
    assert "has no xtc_probability" in ran.stderr and "of draws change" in ran.stderr


def test_a_command_line_may_start_with_a_variable():
    ran = lab("convert", "-", "--to", "json", stdin="CUDA_VISIBLE_DEVICES=0 llama-server -m m.gguf --temp 0.3")
    assert json.loads(ran.stdout)["temperature"] == 0.3


def test_checking_imports_nothing_heavy():
    code = "import sys, samplers.cli; print(*sorted({'numpy', 'numba', 'streamlit', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""


def test_tune_sweep_and_bench():
    tuned = ask("tune", "prose", "--vary", "temperature", "--goal", "entropy=1.5")
    temperature = tuned["preset"]["temperature"]
    cells = ask("sweep", "prose", "--vary", f"temperature={temperature}:2:2")["cells"]
    assert tuned["reached"] and cells[0]["entropy"] == pytest.approx(1.5, abs=1e-3) and cells[1]["entropy"] > 1.5
    assert [stage["stage"] for stage in ask("bench", "fact")["stages"]][-2:] == ["draw", "total"]


@pytest.mark.parametrize(
    "words, message",
    [
        (["dist", "absent.npy"], "There is no file"),
        (["serve", "absent.gguf"], "There is no file"),
        (["dist", "fact", "--position", 99], "between 0 and 9"),
        (["dist", "fact", "--engine", "gpt"], "--engine"),
        (["generate", "fact", "--rerolls", 0], "rerolls"),
        (["generate", "fact", "--seed", -5], "seed"),
        (["check", "absent.json"], "No such file"),
        (["openings", "fact", "--depth", 2], "need a model"),
        (["tune", "fact", "--vary", "heat", "--goal", "entropy=1"], "heat cannot be varied"),
        (["tune", "fact", "--vary", "top_k", "--goal", "joy=1"], "no measure"),
        (["dist", "fact", "--prompt", "caf\udce9"], "not valid text"),
        (["buckets", "fact", "--range", 0, 1e-45], "must rise"),
        (["sweep", "fact", "--vary", "top_k", "--position", 10], "between 0 and 9"),
        (["frobnicate"], "No such command"),
    ],
)
def test_bad_input_exits_2_with_one_line(words, message):
    ran = lab(*words)
    assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (2, "", 1) and message in ran.stderr
