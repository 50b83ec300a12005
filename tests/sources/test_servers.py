"""Servers as sources: a real llama-server, and stand-ins for the others."""

import json
import re
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from samplers import LabError, Sampler
from samplers.engines.exactness import settled
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.formats import export
from samplers.runners import Run, generate
from samplers.runners.reroll import ReplyRequest
from samplers.sources import open_source
from samplers.sources.base import Spelling
from samplers.sources.prompt import STORY_PROMPT, Prompt
from samplers.sources.servers.endings import ending_of
from samplers.sources.spec import SourceSpec
from tests.support import stand_ins
from tests.support.outside import lab, llama_server, post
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
        answer = servers_own(server, reroll.request.preset, RAW, reroll.request.seed)
        assert (list(reroll.tokens), reroll.text) == (answer["tokens"], answer["content"])
        assert all(pick.p_original > 0 for pick in reroll.picks)
    assert connect(server).width == 2


def test_a_branch_is_sampled_here_with_the_servers_state(server):
    source = connect(server, width=1)
    request = ReplyRequest(source.encode(RAW), ADAPTIVE, 3, 16)
    (whole,) = Run(source, [request]).complete()
    (branch,) = Run(source, [request._replace(forced=whole.tokens[:5])]).complete()
    assert branch.tokens == whole.tokens
    rival = next(token for token in source.row(request.context).ids.tolist() if token != whole.tokens[0])
    (other,) = Run(source, [request._replace(forced=(rival,), max_tokens=6)]).complete()
    assert other.tokens[0] == rival and len(other.tokens) == 6


def test_rows_hold_true_probabilities_and_go_deeper_when_needed(server, model):
    source = connect(server)
    context = source.encode(STORY_PROMPT)
    assert context == model.encode(STORY_PROMPT)
    row, whole = source.row(context), model.row(context)
    assert len(row.ids) == 100 and 0 < row.unseen_mass < 0.1
    assert row.probabilities() == pytest.approx(whole.probabilities()[row.ids], abs=0.04)
    (reroll,) = Run(source, [ReplyRequest(context, only("vllm", top_k=500), 1, 1)]).complete()
    assert len(source.row(context).ids) == 1600 and reroll.picks[0].p > 0


def test_tokens_that_are_parts_of_characters_are_not_lost(server):
    prompt, greedy = Prompt(raw="🎲🎲🎲🎲🎲🎲🎲", max_tokens=9), STARTERS["Greedy"][0]
    (reroll,) = generate(connect(server, width=1), prompt, [greedy], [1]).complete()
    assert list(reroll.tokens) == servers_own(server, greedy, prompt, 1)["tokens"] and reroll.text.startswith("🎲🎲")


def test_a_whole_row_makes_top_n_sigma_exact(server, model):
    source = connect(server)
    context, sampler = source.encode(STORY_PROMPT), Sampler(only(top_n_sigma=1.5), 1)
    shallow = source.row(context)
    assert source.deeper(context, (), shallow).depth == 1600
    row, doubt = settled(sampler, shallow, partial(source.deeper, context, ()))
    assert doubt is None and (row.partial, row.unseen_mass, row.offset_known) == (False, 0, False)
    assert source.deeper(context, (), row) is None
    answer = post(
        f"{server}/completion", {"prompt": context.tokens, "n_predict": 1, "n_probs": 49152, "seed": 1}
    ).json()
    listed = sorted(answer["completion_probabilities"][0]["top_logprobs"], key=lambda entry: entry["id"])
    values = np.array([entry["logprob"] for entry in listed])
    kept = np.flatnonzero(sampler.probabilities(row))
    assert kept.tolist() == np.flatnonzero(values >= values.max() - 1.5 * values.std()).tolist()
    assert len(kept) == pytest.approx(np.count_nonzero(sampler.probabilities(model.row(context))), rel=0.25)
    assert all(source.vocabulary.piece(token) == model.vocabulary.piece(token) for token in range(20, 49152))
    assert source.vocabulary.end_tokens == {0, 2}  # Not every control token, though all are listed as "".
    generate(source, replace(STORY_PROMPT, max_tokens=2), [DEFAULTS], [1]).complete()
    assert source.row(context) is row


def test_a_token_drawn_from_far_down_does_not_lower_the_ceiling(server):
    source = connect(server)
    (reroll,) = generate(source, replace(RAW, max_tokens=1), [only(logit_bias=[[30000, 99]])], [1]).complete()
    row = source.row(reroll.request.context)
    assert reroll.tokens == (30000,) and len(row.ids) == 101 and row.ceiling == np.sort(row.logits)[1]


@pytest.mark.parametrize("prompt", [RAW, STORY_PROMPT])
def test_vllm_lists_the_chosen_token_from_any_rank(prompt):
    with stand_in(stand_ins.vllm) as fake:
        source = connect(fake.url)
        (reroll,) = generate(source, prompt, [only("vllm", temperature=2)], [1]).complete()
        rows = [source.row(reroll.request.context, reroll.tokens[:end]) for end in range(len(reroll.tokens))]
    assert any(row.depth < len(row.ids) for row in rows)
    for end, row in enumerate(rows):
        ((_, _, every),) = stand_ins.toy_reply(
            prompt.last_text + source.vocabulary.decode(reroll.tokens[:end]), only(), 1, 1, 30
        )
        listed = set(source.vocabulary.texts(row.ids.tolist()))
        assert row.ceiling >= max(value for word, value in every if word not in listed) and not row.prompt_known


def test_the_tail_that_ik_counts_twice_is_undone():
    with stand_in(stand_ins.ik_llama_cpp) as fake:
        source = connect(fake.url)
        row = source.fetch_row(source.encode(RAW), (), 3)
    ((_, _, top),) = stand_ins.toy_reply(RAW.raw, only(), 1, 1, 3)
    assert row.probabilities() == pytest.approx([np.exp(value) for _, value in top], rel=1e-5)


def test_replies_outlast_a_connection(server):
    with stand_in(stand_ins.vllm) as fake:
        for url, preset in ((server, DEFAULTS), (fake.url, only("vllm"))):
            first, second = connect(url), connect(url)
            (reroll,) = generate(first, RAW, [preset], [1]).complete()
            second.row(second.encode(STORY_PROMPT))
            assert second.encode(RAW) == reroll.request.context and second.identity() == first.identity()
            tokens = second.tokens_of(Spelling.of(reroll.tokens, first.vocabulary))
            assert second.vocabulary.decode(tokens) == reroll.text and (tokens == reroll.tokens) == (url == server)
            assert second.tokens_of(Spelling((5, 6))) == (5, 6)
        assert second.tokens_of(Spelling((0,), (b"<|im_end|>",)))[0] in second.vocabulary.end_tokens


def test_a_real_server_says_why_a_reply_ended(server):
    source = connect(server)

    def finish(prompt, **values):
        return generate(source, prompt, [only(**values)], [1]).complete()[0]

    assert finish(RAW, logit_bias=[[2, 99]]).finish == "end"
    control = finish(replace(RAW, max_tokens=3), logit_bias=[[1, 99]])  # Printed as nothing, but no end token.
    assert (control.finish, control.tokens) == ("length", (1, 1, 1))
    assert finish(replace(RAW, stop=(" the",)), logit_bias=[[260, 99]]).finish == "stop"
    cut = finish(Prompt(raw=" the" * 1020, max_tokens=50), ignore_eos=True)
    assert (cut.finish, len(cut.picks)) == ("context", 4)


@pytest.mark.parametrize(
    "reason, tokens, finish",
    [
        ("stop", 3, "end"),
        ("stop", 0, "end"),
        ("stop", 16, "end"),
        ("length", 16, "length"),
        ("length", 3, "context"),
        ("abort", 3, "failed"),
    ],
)
def test_a_reply_finishes_as_the_server_says(reason, tokens, finish):
    with stand_in(partial(stand_ins.vllm, finish_reason=reason, most_tokens=tokens)) as fake:
        (reroll,) = generate(connect(fake.url), RAW, [only("vllm")], [1]).complete()
    assert (reroll.finish, len(reroll.picks), len(reroll.text.split())) == (finish, tokens, tokens)


def test_tokens_without_an_entry_count_towards_the_length():
    assert ending_of({"done": True, "done_reason": "length", "eval_count": 16}, 14, 16) == "length"
    assert ending_of({"stop": True, "stopped_limit": True, "truncated": True}, 16, 16) == "context"


def test_several_slots_with_dry(server):
    preset = DEFAULTS.updated(dry_multiplier=0.8, ignore_eos=True)
    source = connect(server)
    requests = [
        ReplyRequest(source.encode(RAW), preset, seed, 10, forced=forced)
        for seed in (1, 2, 3)
        for forced in ((), (28,))
    ]
    assert [(reroll.finish, len(reroll.picks)) for reroll in Run(source, requests).complete()] == [("length", 10)] * 6


def test_a_name_holds_no_folder():
    with stand_in(partial(stand_ins.vllm, model="/home/someone/models/toy")) as fake:
        source = connect(fake.url, model="toy")
        assert source.row(source.encode(RAW)).depth == 20
    assert source.name == "toy" and not re.search("someone|127", str(source.identity()))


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
        (branch,) = Run(source, [whole.request._replace(forced=whole.tokens[:2])]).complete()
    expected = "".join(word for word, _, _ in stand_ins.toy_reply(prompt.last_text, greedy, 1, prompt.max_tokens, 1))
    assert source.engine == engine and whole.text == branch.text == expected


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
