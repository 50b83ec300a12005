"""Long chats and long replies: what is decoded, and what is held."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from samplers import LabError
from samplers.engines.sampler import Sampler
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.experiments.position import PositionSpec
from samplers.experiments.replies import RepliesSpec
from samplers.registry import experiment
from samplers.runners import Run, generate, requests_for
from samplers.sources import open_source, plan_for
from samplers.sources.base import Spelling
from samplers.sources.memory_plan import Pool
from samplers.sources.prefix import Context, Demand, Prefix
from samplers.sources.prompt import Message, Prompt
from samplers.sources.row_cache import RowCache
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.decoder import Decoder
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.memory import plan_memory
from samplers.sources.worker.scheduler import Scheduler
from samplers.sources.worker.shared import SharedCache
from tests.support.outside import lab
from tests.support.plain_decoding import plain_decoder
from tests.support.tiny_models import CACHE_OF_AN_8B, CACHE_OF_GEMMA_27B, PLAIN_TEMPLATE, TINY, write_tiny_model

ENDLESS = DEFAULTS.updated(ignore_eos=True, temperature=1.5)
GIB = 1 << 30
CHAT = (
    Message("system", "Rules."),
    *(Message(role, f"{role}-{n}-" + "x" * 30) for n in range(20) for role in ("user", "assistant")),
    Message("user", "Last."),
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    file = tmp_path_factory.mktemp("size") / "long.gguf"
    return write_tiny_model(file, extra=PLAIN_TEMPLATE, size=2048, shape=TINY._replace(context=32_768))


@pytest.fixture
def source(path):
    with open_source(str(path)) as opened:
        yield opened


def some_tokens(count, seed=0):
    return tuple(random.Random(seed).choices(range(3, 259), k=count))


def write(source, tokens, seeds=8, length=64, preset=ENDLESS):
    return Run(source, requests_for(Context(tokens), Prompt(max_tokens=length), [preset], range(seeds))).complete()


def work_of(source, request):
    before = source.work()
    request()
    return source.work() - before


def serve_as_plain_decoding_would(scheduler, waiting, path, cells):
    with plain_decoder(path, 8, scheduler.cache.llama.threads, cells) as plain_rows:
        while waiting:
            for row in sorted(scheduler.advance(waiting), key=lambda row: -row.demand):
                prefix = waiting.pop(row.demand).prefix
                assert np.array_equal(row.logits, plain_rows(prefix.context.tokens, prefix.reply)[-1])


@given(st.lists(st.lists(st.integers(0, 2), max_size=4), min_size=2, max_size=6))
def test_a_prefix_is_named_by_its_tokens_however_it_was_reached(replies):
    start, keys = Prefix(Context((1, 2))), {}
    for reply in replies:
        prefix = start
        for token in reply:
            prefix = prefix.then(token)
        assert prefix.reply == tuple(reply) and prefix.key == Prefix(start.context, [*reply, 9]).cut(len(reply)).key
        keys[tuple(reply)] = prefix.key
    assert len(set(keys.values())) == len(keys)
    assert Prefix(Context((1,)), [2]).key != start.key


def test_the_context_follows_the_prompt_and_the_prompt_is_read_once(source):
    assert work_of(source, lambda: write(source, some_tokens(9000), length=4)).tokens < 9000 + 200
    assert work_of(source, lambda: write(source, some_tokens(9000), 16, 4, ADAPTIVE)).tokens < 200


def test_prompts_share_their_start_and_their_steps(source):
    prompts = [Context((*some_tokens(1100), 3 + n)) for n in range(8)]
    requests = [
        request for context in prompts for request in requests_for(context, Prompt(max_tokens=40), [ENDLESS], [1])
    ]
    work = work_of(source, Run(source, requests).complete)
    assert work.tokens < 1024 + 8 * (77 + 40) + 100 and work.batches < 2 + 8 + 40 + 10


def test_given_tokens_are_decoded_many_at_a_time(source):
    text = Prefix(Context((5,)), some_tokens(2000))
    assert work_of(source, lambda: list(source.rows_along(text))).batches < 2000 / 20


@pytest.mark.parametrize("min_p", [0.3, 0.02])  # The second keeps more tokens than the usual head holds.
def test_charts_late_in_a_long_reply_take_one_step_and_have_the_samplers_true_state(source, min_p):
    source.rows = RowCache(1 << 20)
    prompt, preset = Prompt(raw="Once", max_tokens=1500), ADAPTIVE.updated(ignore_eos=True, min_p=min_p)
    (reroll,) = generate(source, prompt, [preset], [1]).complete()
    nudged, found = preset.updated(adaptive_target=0.3), {}

    def chart(one, index):
        spec = PositionSpec(prompt=prompt, pair=(one,), path=Spelling.of(reroll.tokens[:index], source.vocabulary))
        found[one, index] = experiment("position").run(source, spec).sides[0].inspection.odds

    chart(preset, 5)
    for one, index in ((preset, 1499), (preset, 1498), (nudged, 1498), (nudged, 700)):
        assert work_of(source, lambda: chart(one, index)).batches <= 1  # noqa: B023
    rows = list(source.rows_along(Prefix(reroll.request.context, reroll.tokens)))
    for (one, index), odds in found.items():
        sampler = Sampler(one, 1, vocabulary=source.vocabulary, history=reroll.request.context.tokens)
        for row, token in zip(rows[:index], reroll.tokens, strict=False):
            sampler.accept(sampler.draw(row, token).token)
        assert odds.fates(np.array([reroll.tokens[index]]))[0].p == pytest.approx(
            sampler.probabilities(rows[index])[reroll.tokens[index]]
        )


def test_eight_rerolls_hold_little_more_than_one_copy_of_the_prompt(path):
    spec = SourceSpec(str(path))
    scheduler = Scheduler(SharedCache(Llama(str(path), spec), *plan_memory(str(path), spec)))
    start = Prefix(Context(some_tokens(16_384)))
    waiting = [Demand(start.with_reply(some_tokens(64, seed)), 64, False) for seed in range(8)]
    while waiting:
        reached = {row.demand for row in scheduler.advance(waiting)}
        waiting = [demand for at, demand in enumerate(waiting) if at not in reached]
    assert sum(text.written == 64 for text in scheduler.cache.texts) == 8
    assert scheduler.cache.decoder.cells <= 1.25 * 16_384


def test_the_plan_has_the_sizes_that_the_shapes_imply(tmp_path):
    dense = str(write_tiny_model(tmp_path / "8b.gguf", shape=CACHE_OF_AN_8B))
    for cache_type, bytes_a_value in (("f16", 2), ("q8_0", 34 / 32), ("q4_0", 18 / 32)):
        plan = plan_for(SourceSpec(dense, cache_type=cache_type))
        assert plan.limit == 131_072 and plan.cache_bytes(16_384) == pytest.approx(GIB * bytes_a_value, rel=0.001)
    windowed = plan_for(SourceSpec(str(write_tiny_model(tmp_path / "gemma.gguf", "gemma3", shape=CACHE_OF_GEMMA_27B))))
    a_layers_token = 2 * 16 * 128 * 2
    assert windowed.cell_bytes == pytest.approx(10 * a_layers_token, rel=0.001)
    # llama-server with eight slots on one cache keeps a window for each, and a batch.
    in_llama_server = a_layers_token * (10 * 17_408 + 52 * (8 * 1024 + 512))
    assert windowed.cache_bytes(17_408) < 1.4 * in_llama_server


def test_the_fit_command(path):
    answer = json.loads(lab("fit", path, "--json", "--cache-type", "Q8_0").stdout)
    assert answer["context"] == answer["tokens_that_fit"] == 32_768
    assert answer["largest_cache_bytes"] == pytest.approx(32_768 * 2 * 2 * 64 * 34 / 32, rel=0.01)
    assert "Its cache starts at" in lab("fit", path).stdout
    assert (
        "Only a GGUF" in lab("fit", "story").stderr and "must be one of" in lab("fit", path, "--cache-type", "x").stderr
    )


def test_short_of_memory_replies_take_turns_and_a_text_that_cannot_fit_says_what_to_change(path):
    spec = SourceSpec(str(path))
    plan, layout = plan_memory(str(path), spec)
    plan = replace(plan, pools=[Pool(True, round(plan.cache_bytes(1024) / 0.9) + 100, GIB, 0, 0, 1)])
    scheduler = Scheduler(SharedCache(Llama(str(path), spec), plan, layout))
    waiting = [Demand(Prefix(Context(some_tokens(400, seed)), [7, 8]), 2, True) for seed in range(6)]
    serve_as_plain_decoding_would(scheduler, waiting, path, 512)
    assert scheduler.cache.decoder.cells == 1024
    with pytest.raises(LabError, match=r"2,000 tokens needs .* GPU memory.*--cache-type q8_0.*--gpu-layers"):
        scheduler.advance([Demand(Prefix(Context(some_tokens(2000))), 0, True)])
    assert "Only 1,024 tokens of the 32,768-token context fit" in plan.sentences()[-1]


@pytest.mark.parametrize("architecture", ["llama", "jamba"])
def test_on_a_gpu_a_step_has_one_size_and_texts_of_one_page(tmp_path, architecture, monkeypatch):
    """The CPU plays the GPU, so this checks the batches, and not what a GPU makes of them."""
    monkeypatch.setattr("llama_cpp.llama_supports_gpu_offload", lambda: True)
    path = str(write_tiny_model(tmp_path / "tiny.gguf", architecture))
    cache = SharedCache(Llama(path, SourceSpec()), *plan_memory(path, SourceSpec()))
    scheduler, batches, decode = Scheduler(cache), [], Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *given: batches.append(given[1]) or decode(*given))
    lengths = (20, 30, 250, 300, 310, 600, 700, 800)
    waiting = [Demand(Prefix(Context(some_tokens(n, n)), some_tokens(9)), 9, True) for n in lengths]
    serve_as_plain_decoding_would(scheduler, waiting, path, 1024)
    steps = [entries for entries in batches if len({sequence for sequence, _, _ in entries}) > 1]
    assert len(steps) >= 4 * 9 and all(len(entries) == 8 for entries in steps)
    assert all(len({position // 256 for _, position, _ in entries if position}) == 1 for entries in steps)


@pytest.mark.parametrize("context", [0, 6000])
def test_a_growing_cache_does_not_switch_a_models_rotary_factors(tmp_path, context):
    factors = {"rope_factors_long": (32,), "rope_factors_short": (32,)}
    extra = {"llama.rope.scaling.original_context_length": 4096, "llama.rope.scaling.type": "longrope"}
    path = write_tiny_model(tmp_path / "rope.gguf", extra=extra, shape=TINY._replace(context=32_768), tensors=factors)
    with open_source(SourceSpec(str(path), context=context)) as source:
        assert source.context_size == (context or 4096)
        with plain_decoder(path, 8, source.settings["threads"], source.context_size) as plain_rows:
            for tokens in (some_tokens(50), some_tokens(source.context_size - 10), some_tokens(60)):
                assert np.array_equal(source.row(Context(tokens), (7,)).logits, plain_rows(tokens, (7,))[1])


def test_a_chat_that_is_too_long_can_lose_its_oldest_turns(path):
    prompt = Prompt(CHAT, max_tokens=100)
    with open_source(SourceSpec(str(path), context=600)) as source:
        with pytest.raises(LabError, match=r"holds 600\. .*--drop-turns.*up to 32,768"):
            source.encode(prompt)
        result = experiment("replies").run(
            source, RepliesSpec(prompt=replace(prompt, drop_turns=True), pair=(ENDLESS,))
        )
        request = result.replies.all[0].request
        kept = source.vocabulary.decode(request.context.tokens).split()
        assert kept[0].endswith("Rules.") and kept[1].startswith("user-") and kept[-1] == "Last."
        assert kept[1:] == [message.content for message in CHAT[1 - len(kept) :]]
        assert 500 - 2 * 45 < len(request.context.tokens) <= 500 and result.replies.all[0].finish == "length"
        assert f"so {len(CHAT) - len(kept)} old turns had to be left out" in result.caveats[0]
        short = RepliesSpec(prompt=Prompt(CHAT[:4], drop_turns=True))
        assert not experiment("replies").run(source, short).caveats
        with pytest.raises(LabError, match=r"Even without its older turns.*You can shorten it or load"):
            source.encode(replace(prompt.asking("y" * 600), drop_turns=True))
        with pytest.raises(LabError, match=r"^The prompt.*You can shorten it\.$"):
            source.encode(prompt.asking("y" * 40_000))
        source.has_template = False
        assert source.fitting(too_long := replace(prompt, drop_turns=True)) is too_long


def test_recording_makes_room_for_its_text_and_says_what_it_dropped(path, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps([{"role": m.role, "content": m.content} for m in CHAT]))
    options = ("--context", 600, "--chat", tmp_path / "chat.json", "--drop-turns", "--max-tokens", 1, "--json")
    answer = json.loads(lab("record", path, *options, "--text", "z" * 250, "-o", tmp_path / "rows.npz").stdout)
    assert len(answer["tokens"]) >= 250 and "old turns had to be left out" in answer["caveats"][0]
