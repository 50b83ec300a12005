"""A server's slots, and prompts that it need not read twice."""

import pytest

from samplers.engines.starters import DEFAULTS
from samplers.runners import generate
from samplers.sources.prompt import Prompt
from samplers.sources.servers.prompt_cache import ExactCache, SharedCache
from tests.sources.test_servers import connect, servers_own
from tests.support import stand_ins
from tests.support.outside import ROOT, llama_server, post
from tests.support.stand_ins import stand_in
from tests.support.watching import streams, watching, written

LONG = Prompt(raw=(ROOT / "LICENSE").read_text() * 3, max_tokens=6)


def tokens_reused(seen):
    return [chunks[-1]["timings"]["cache_n"] for chunks in streams(seen) if chunks[-1]["stop"]]


def odds(reroll):
    return tuple(pick[:3] for pick in reroll.picks)


def test_a_long_prompt_is_read_once_and_its_seeds_repeat(gguf):
    with llama_server("-m", gguf, "-np", 1, "-c", 1024) as url:
        source = connect(url)
        first, _ = written(source, LONG, DEFAULTS)
        again, seen = written(source, LONG, DEFAULTS)
        assert tokens_reused(seen) == [512] and odds(again) == odds(first)
        assert list(again.tokens) == servers_own(url, DEFAULTS, LONG, 1)["tokens"]
        # Another client leaves the same tokens in the cache, read in other chunks.
        tokens = first.request.context.tokens
        post(f"{url}/completion", {"prompt": tokens[:7], "n_predict": 1, "cache_prompt": False})
        post(f"{url}/completion", {"prompt": tokens, "n_predict": 1})
        for reused in (0, 512):
            again, seen = written(source, LONG, DEFAULTS)
            assert tokens_reused(seen) == [reused] and odds(again) == odds(first)


def test_seeds_repeat_on_a_server_that_cuts_prompts_elsewhere(gguf):
    with llama_server("-m", gguf, "-np", 1, "-c", 1024, "-ub", 505) as url:
        source = connect(url)
        assert odds(written(source, LONG, DEFAULTS)[0]) == odds(written(source, LONG, DEFAULTS)[0])


def test_the_cache_is_given_up_where_it_changes_the_logits():
    asked = []

    def chunk(is_cached):
        return {"tokens_predicted": 1, "completion_probabilities": [{"top_logprobs": [{"logprob": -1 - is_cached}]}]}

    def stream(body):
        asked.append(body["cache_prompt"])
        yield chunk(body["cache_prompt"])

    cache = ExactCache(lambda *_: {}, stream)
    for _ in range(4):
        assert list(cache.stream({"prompt": list(range(1000)), "cache_prompt": False})) == [chunk(False)]
    assert asked == [False, True, False, True, False, False]


def test_slots_are_given_a_long_prompt_once(server):
    source = connect(server)
    with watching(source) as seen:
        generate(source, LONG, [DEFAULTS], [1, 2]).complete()
    assert min(tokens_reused(seen)) > 512
    with watching(source) as seen:
        generate(source, LONG, [DEFAULTS], [3, 4]).complete()
    assert min(tokens_reused(seen)) > 512 and len(seen) == 2


@pytest.mark.parametrize("reused, slots_asked", [(999, [-1, 0, 0, 2, 2]), (0, [-1, 0, 0])])
def test_copying_stops_at_a_slot_that_reads_the_prompt_afresh(reused, slots_asked):
    asked = []

    def read(_, slot):
        asked.append(slot)
        return {"id_slot": 1, "timings": {"cache_n": reused}}

    SharedCache(read, slots=4).share(list(range(1000)), readers=3)
    assert asked == slots_asked


def test_every_slot_is_used():
    def many_slots(request):
        return request.send({"system_prompt": "", "total_slots": 48, "default_generation_settings": {}})

    with stand_in(many_slots) as ik, stand_in(stand_ins.vllm) as vllm:
        assert [connect(ik.url).width, connect(vllm.url).width, connect(vllm.url, width=100).width] == [48, 64, 100]
