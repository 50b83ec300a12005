"""Servers as sources: a real llama-server, and stand-ins for the others."""

import json
import time
from functools import partial

import numpy as np
import pytest

from samplers import LabError
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.experiments.setup import Setup
from samplers.experiments.verification import verify
from samplers.formats import export
from samplers.notebook.results import results_of
from samplers.runners import Run, generate
from samplers.runners.reroll import Task
from samplers.sources import open_source
from samplers.sources.base import SourceSpec
from samplers.sources.prompt import STORY_PROMPT, Prompt
from tests.support import stand_ins
from tests.support.outside import free_port, lab, llama_server, post
from tests.support.presets import only
from tests.support.stand_ins import stand_in

RAW = Prompt(raw="Once upon a time", max_tokens=16)


def connect(url, api_key="", **settings):
    return open_source(SourceSpec(url, **settings), api_key=api_key)


def servers_own(url, preset, prompt, seed):
    body = {
        "prompt": prompt.raw,
        "n_predict": prompt.max_tokens,
        "seed": seed,
        "cache_prompt": False,
        "return_tokens": True,
    }
    return post(f"{url}/completion", json.loads(export(preset).text) | body).json()


def test_the_server_writes_the_text(server):
    source = connect(f"{server}/v1/", width=1)
    for reroll in generate(source, RAW, [DEFAULTS, ADAPTIVE], [1, 2]).complete():
        answer = servers_own(server, reroll.task.preset, RAW, reroll.task.seed)
        assert (list(reroll.tokens), reroll.text) == (answer["tokens"], answer["content"])
        assert all(pick.p > 0 for pick in reroll.picks)
    assert connect(server).width == 2


def test_a_branch_is_sampled_here_with_the_servers_state(server):
    source = connect(server, width=1)
    task = Task(source.encode(RAW), ADAPTIVE, 3, 16)
    (whole,) = Run(source, [task]).complete()
    (branch,) = Run(source, [task._replace(forced=whole.tokens[:5])]).complete()
    assert branch.tokens == whole.tokens
    rival = next(token for token in source.row(task.context).ids.tolist() if token != whole.tokens[0])
    (other,) = Run(source, [task._replace(forced=(rival,), max_tokens=6)]).complete()
    assert other.tokens[0] == rival and len(other.tokens) == 6


def test_rows_hold_true_probabilities_and_go_deeper_when_needed(server, model):
    source = connect(server)
    context = source.encode(STORY_PROMPT)
    assert context == model.encode(STORY_PROMPT)
    row, whole = source.row(context), model.row(context)
    assert len(row.ids) == 100 and 0 < row.unseen_mass < 0.1
    assert row.probabilities() == pytest.approx(whole.probabilities()[row.ids], abs=0.04)
    (reroll,) = Run(source, [Task(context, only("vllm", top_k=500), 1, 1)]).complete()
    assert len(source.row(context).ids) == 1600 and reroll.picks[0].p > 0


def test_tokens_that_are_parts_of_characters_are_not_lost(server):
    prompt, greedy = Prompt(raw="🎲🎲🎲🎲🎲🎲🎲", max_tokens=9), STARTERS["Greedy"][0]
    (reroll,) = generate(connect(server, width=1), prompt, [greedy], [1]).complete()
    assert list(reroll.tokens) == servers_own(server, greedy, prompt, 1)["tokens"] and reroll.text.startswith("🎲🎲")


@pytest.mark.parametrize("kind", ["tune", "compare", "adaptive", "engines", "sweep", "buckets"])
def test_every_experiment_runs_on_a_server(server, kind):
    setup = Setup(prompt=Prompt(raw="The sea", max_tokens=6), rerolls=1, seeds=2, focus=1)
    assert results_of(kind, connect(server), setup).charts


def test_verify_catches_adaptive_p_set_but_not_listed(server):
    verdict = verify(connect(server), STORY_PROMPT, DEFAULTS.updated(adaptive_target=0.1))
    assert verdict.ignored == ["adaptive_target"] and "not in the samplers list" in verdict.sentences[0]
    verdict = verify(connect(server, width=1), STORY_PROMPT, ADAPTIVE)
    assert verdict.fits and verdict.seeds_repeat and "Seen at work: min_p, adaptive_target." in verdict.sentences


def test_a_key_is_sent_in_a_header_and_kept_nowhere(gguf, home, monkeypatch):
    with llama_server("-m", gguf, "--api-key", "right-secret", "-c", 256) as url:
        for key, message in (("", "wants an API key"), ("wrong-secret", "refused the API key")):
            with pytest.raises(LabError, match=message) as caught:
                connect(url, key)
            assert "secret" not in str(caught.value)
        with pytest.raises(LabError, match="context holds 256"):
            connect(url, "right-secret").encode(Prompt(raw=" x" * 400))
        monkeypatch.setenv("SAMPLER_LAB_API_KEY", "right-secret")
        ran = lab("generate", url, "--raw", "--prompt", "a", "--max-tokens", 4, "--save", "kept")
    assert ran.returncode == 0, ran.stderr
    assert "right-secret" not in ran.stdout + ran.stderr + lab("notebook", "export", 1).stdout
    assert b"right-secret" not in (home / "notebook.sqlite").read_bytes()
    with pytest.raises(LabError, match="may not hold a password"):
        connect("http://me:secret@127.0.0.1:1/")


@pytest.mark.parametrize("prompt", [RAW, STORY_PROMPT])
@pytest.mark.parametrize("answer, engine", [(stand_ins.vllm, "vllm"), (stand_ins.ik_llama_cpp, "ik_llama.cpp")])
def test_other_servers_write_and_branch(answer, engine, prompt):
    greedy = only(engine, temperature=0)
    with stand_in(answer) as fake:
        source = connect(fake.url)
        (whole,) = generate(source, prompt, [greedy], [1]).complete()
        source.rows.clear()
        (branch,) = Run(source, [whole.task._replace(forced=whole.tokens[:2])]).complete()
        assert verify(source, prompt, only(engine, temperature=1.3, min_p=0.1)).fits
    expected = "".join(word for word, _, _ in stand_ins.toy_reply(prompt.last_text, greedy, 1, prompt.max_tokens, 1))
    assert source.engine == engine and whole.text == branch.text == expected


@pytest.mark.parametrize("key", ["min_p", "temperature"])
def test_verify_names_what_a_server_ignores(key):
    with stand_in(partial(stand_ins.vllm, ignoring=[key])) as fake:
        assert verify(connect(fake.url), RAW, only("vllm", temperature=0.6, min_p=0.2)).ignored == [key]


def test_a_dropped_stream_keeps_finished_rerolls():
    def answer(request):
        if request.body.get("seed") == 3:
            return request.send(b'data: {"choices": []}\n\n', length=999)
        return stand_ins.vllm(request)

    with stand_in(answer) as fake:
        run = generate(connect(fake.url, width=1), RAW, [only("vllm")], [1, 2, 3])
        with pytest.raises(LabError, match="dropped the connection"):
            run.complete()
    assert [reroll.finish for reroll in run.rerolls] == ["length", "length", ""]


def test_failures_name_their_cause(monkeypatch):
    monkeypatch.setattr("samplers.sources.servers.connection.CONNECT_SECONDS", 0.1)
    with stand_in(stand_ins.vllm) as elsewhere:
        monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
        for answer, message in [
            (lambda r: r.send({"error": {"message": "Loading model"}}, 503), "busy or still loading.*Loading model"),
            (lambda r: r.send({}, 307, Location=f"{elsewhere.url}/v1/models"), "redirects"),
            (lambda r: r.send(b"<html>"), "neither a llama-server nor OpenAI-compatible"),
            (lambda r: r.send({"error": {"message": r.headers["Authorization"]}}, 500), r"Bearer \[key\]"),
            (lambda r: r.send({"data": [{"id": "a"}, {"id": "b"}]}), "Name one of this server's models"),
            (lambda r: time.sleep(0.6), "did not answer within"),
        ]:
            with stand_in(answer) as fake, pytest.raises(LabError, match=message):
                connect(fake.url, "secret")
    assert not elsewhere.requests
    with pytest.raises(LabError, match="cannot be reached"):
        connect(f"http://127.0.0.1:{free_port()}")


def test_the_hub_shows_sizes_and_resumes(tmp_path, monkeypatch):
    large = np.random.default_rng(0).bytes(24 << 20)
    files = {
        "m-Q8_0.gguf": b"eight",
        "Q4/m-Q4_K_M-00001-of-00002.gguf": large,
        "Q4/m-Q4_K_M-00002-of-00002.gguf": b"rest",
        "mmproj-F16.gguf": b"x",
    }
    with stand_in(stand_ins.hub(files, cut_once="Q4/m-Q4_K_M-00001-of-00002.gguf")) as fake:
        monkeypatch.setenv("HF_ENDPOINT", fake.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        assert lab("get-model", "owner/repository").stdout.split() == [
            "model",
            "size",
            "m-Q8_0",
            "0",
            "MB",
            "m-Q4_K_M",
            "25",
            "MB",
        ]
        ran = lab("get-model", "owner/repository:q4_k_m")
        assert "25 MB" in ran.stderr and ran.returncode == 0, ran.stderr
        assert "It has: m-Q8_0, m-Q4_K_M" in lab("get-model", "owner/repository:Q2_K").stderr
        assert "no public repository" in lab("get-model", "owner/other:Q8_0").stderr
    first = tmp_path / ran.stdout.splitlines()[-1]
    assert first.read_bytes() == large and first.with_name("m-Q4_K_M-00002-of-00002.gguf").read_bytes() == b"rest"
    assert any(request.headers.get("Range", "bytes=0-") != "bytes=0-" for request in fake.requests)
