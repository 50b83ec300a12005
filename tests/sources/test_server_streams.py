"""Characters that take several tokens, and other tokens that a server streams without their odds."""

import numpy as np
import pytest
from msgspec.structs import replace

from samplers.engines.exactness import doubt_about
from samplers.engines.sampler import Sampler
from samplers.engines.starters import ADAPTIVE, DEFAULTS, STARTERS
from samplers.runners import generate
from samplers.runners.remote import settings_for
from samplers.sources.prompt import Prompt
from samplers.sources.servers.held_tokens import Speller
from tests.sources.test_servers import RAW, connect
from tests.support import stand_ins
from tests.support.outside import llama_server, ollama, post
from tests.support.presets import only
from tests.support.stand_ins import stand_in
from tests.support.watching import streams, written

GREEDY = STARTERS["Greedy"][0]
DICE = Prompt(raw="🎲🎲🎲🎲🎲🎲🎲", max_tokens=9)
MIXED = Prompt(raw="😀 龘靐 🎲🦊 ok 🐙" * 4, max_tokens=30)


@pytest.fixture(scope="module")
def one_slot(gguf):
    with llama_server("-m", gguf, "-np", 1, "-c", 2048) as url:
        yield url


def assert_servers_own(url, reroll, prompt):
    """As an unstreamed answer has it, less a last character that is cut short."""
    request = reroll.request
    body = {"prompt": prompt.raw, "n_predict": prompt.max_tokens, "seed": request.seed, "n_probs": 100}
    body |= {"cache_prompt": False, "return_tokens": True}
    answer = post(f"{url}/completion", settings_for(request.preset) | body).json()
    entries = answer["completion_probabilities"]  # Which leave out the parts of characters.
    assert list(reroll.tokens) == answer["tokens"][: len(reroll.picks)]
    assert b"".join(map(reroll.vocabulary.piece, reroll.tokens)) == b"".join(bytes(each["bytes"]) for each in entries)
    picks = iter(reroll.picks)
    for entry in entries:
        chance = pytest.approx(np.exp(entry["logprob"]), rel=1e-5)
        assert any((pick.token, pick.p_original) == (entry["id"], chance) for pick in picks)
    assert all(0 < pick.p_original <= pick.p_best for pick in reroll.picks)


@pytest.mark.parametrize("preset, seed", [(DEFAULTS, 1), (DEFAULTS, 2), (ADAPTIVE, 3)])
def test_split_characters_stream_as_the_server_drew_them(one_slot, preset, seed):
    reroll, seen = written(connect(one_slot), MIXED, preset, seed)
    assert_servers_own(one_slot, reroll, MIXED)
    assert not reroll.text.isascii() and [body["n_predict"] for body, _ in seen if body["n_predict"] > 1] == [30]


def test_the_text_only_grows_and_the_odds_follow(one_slot):
    run = generate(connect(one_slot), DICE, [GREEDY], [1])
    (reroll,) = run.rerolls
    shown = [(reroll.tokens, sum(np.isnan(pick.p_original) for pick in reroll.picks)) for _ in run]
    assert all(tokens == reroll.tokens[: len(tokens)] for tokens, _ in shown)
    assert [len(tokens) for tokens, _ in shown] == sorted(len(tokens) for tokens, _ in shown)
    assert (reroll.tokens, 6) in shown and shown[-1] == (reroll.tokens, 0) and reroll.text == "🎲🎲🎲"


@pytest.mark.parametrize("length, dice", [(1, 0), (7, 2), (8, 2), (9, 3)])
def test_a_character_that_the_length_cuts_is_left_out(one_slot, length, dice):
    reroll, seen = written(connect(one_slot), replace(DICE, max_tokens=length), GREEDY)
    assert (reroll.text, reroll.finish) == ("🎲" * dice, "length")
    assert len(seen) == 1 + 2 * dice  # One request for the row of each token that was held back.


def test_a_held_back_token_gets_the_odds_at_its_own_place(one_slot, model):
    (reroll,) = generate(connect(one_slot), MIXED, [DEFAULTS], [1]).complete()
    for end, pick in enumerate(reroll.picks):
        row = model.row(reroll.request.context, reroll.tokens[:end])
        assert np.log(pick.p_original) == pytest.approx(np.log(row.probabilities()[pick.token]), abs=0.5)


def test_a_reply_that_ends_in_mid_character(one_slot):
    source = connect(one_slot)
    lead = source.tokenize("🎲", False)[0]
    preset = only(temperature=0, presence_penalty=500, repeat_last_n=1, logit_bias=[[lead, 200], [2, 100]])
    reroll, _ = written(source, RAW, preset)
    assert (reroll.tokens, reroll.finish) == ((), "end")


def test_a_stop_string_after_split_characters(one_slot):
    reroll, _ = written(connect(one_slot), replace(DICE, max_tokens=50, stop=("🎲🎲",)), GREEDY)
    assert (reroll.finish, len(reroll.picks)) == ("stop", 6) and all(pick.p_original > 0 for pick in reroll.picks)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_guessed_spelling_has_odds_only_once_it_is_confirmed(one_slot, model, monkeypatch, is_right):
    right, wrong = [
        tuple(map(model.vocabulary.ids.get, pieces)) for pieces in ([b"\xf0\x9f", b"\x8e"], [b"\xf0", b"\x9f", b"\x8e"])
    ]
    monkeypatch.setattr(Speller, "spellings", lambda *_: [right, wrong] if is_right else [wrong, right])
    run = generate(connect(one_slot), replace(DICE, max_tokens=4), [GREEDY], [1])
    run.rerolls[0].rows = []
    (reroll,) = run.complete()
    assert (reroll.text, reroll.finish) == ("🎲", "length")
    assert (reroll.picks[0].p_original > 0) == is_right
    assert (doubt_about(Sampler(GREEDY, 1), reroll.rows[0]) is None) == is_right


def test_spellings_of_held_back_bytes():
    pieces, held = [b"\xf0", b"\x9f", b"\x8e", b"\xb2", b"\xf0\x9f"], b"\xf0\x9f\x8e"
    assert Speller(pieces).spellings(held, 2) == [(4, 2)]
    assert Speller(pieces).spellings(held, 3) == [(0, 1, 2), (4, 2)]  # The second, with a control token.
    assert Speller([*pieces, b"\x9f\x8e"]).spellings(held, 2) == [(4, 2), (0, 5)]
    assert Speller([*pieces, b" ", b" \xf0"]).spellings(b" " + held, 3) == [(6, 1, 2)]  # A space is sent at once.


def test_drafted_tokens_get_their_odds(gguf):
    """Older builds stream them without any."""
    prompt = replace(DICE, max_tokens=12)
    with llama_server("-m", gguf, "-np", 1, "-c", 512, "-md", gguf, "--spec-type", "draft-simple") as url:
        reroll, seen = written(connect(url), prompt, GREEDY)
    (chunks,) = streams(seen)
    assert "🎲" in reroll.text and reroll.text == "".join(chunk["content"] for chunk in chunks)
    assert all(pick.p_original > 0 for pick in reroll.picks)


def test_ollama_gives_the_text_of_split_characters(gguf, tmp_path):
    (tmp_path / "Modelfile").write_text(f"FROM {gguf.resolve()}\n")
    with ollama(tmp_path) as (url, run):
        run("create", "story", "-f", tmp_path / "Modelfile")
        (reroll,) = generate(connect(url), DICE, [only("ollama", temperature=0)], [1]).complete()
    assert reroll.text == "🎲🎲🎲" and reroll.vocabulary.piece(reroll.tokens[0]) == b"\xf0\x9f"
    assert len(reroll.picks) == 9 and all(0 < pick.p_original <= pick.p_best for pick in reroll.picks)


def vllm_chunk(text, token):
    logprobs = {"tokens": [token], "token_logprobs": [-1], "top_logprobs": [{token: -1, "x": -2}]}
    return {"choices": [{"text": text, "logprobs": logprobs}]}


def ik_chunk(text, token):
    probs = [{"tok_str": token, "prob": 0.5}, {"tok_str": "x", "prob": 0.25}]
    return {"stop": False, "content": text, "completion_probabilities": [{"content": token, "probs": probs}]}


@pytest.mark.parametrize(
    "answer, chunks, pieces",
    [
        (
            stand_ins.vllm,
            [*map(vllm_chunk, ["", "", " 🎲", "!"], [" �", "�", "�", "!"]), {"choices": [{"finish_reason": "stop"}]}],
            [b" \xf0\x9f", b"\x8e", b"\xb2", b"!"],
        ),
        (
            stand_ins.ik_llama_cpp,
            [ik_chunk(" 🎲", "byte: \\xb2"), ik_chunk("!", "!"), {"stop": True, "content": " 🎲!"}],
            [b" \xf0\x9f\x8e", b"\xb2", b"!"],
        ),
    ],
)
def test_other_servers_give_the_text_of_split_characters(answer, chunks, pieces):
    def splitting(request):
        return request.send(stand_ins.events(chunks)) if request.body.get("seed") == 9 else answer(request)

    with stand_in(splitting) as fake:
        source = connect(fake.url)
        (reroll,) = generate(source, RAW, [only(source.engine)], [9]).complete()
    assert reroll.text == " 🎲!" and list(map(source.vocabulary.piece, reroll.tokens)) == pieces
    assert np.isnan(reroll.picks[0].p_original) == (answer is stand_ins.ik_llama_cpp) and reroll.picks[1].p_original > 0
