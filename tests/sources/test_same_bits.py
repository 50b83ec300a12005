"""A row depends on its own tokens alone, and is the row that kept seeds were drawn from."""

import os
import random

import numpy as np
import pytest

from samplers.data import Row
from samplers.engines.sampler import Sampler
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.runners import Run
from samplers.runners.reroll import ReplyRequest
from samplers.sources import open_source
from samplers.sources.prefix import Context, Prefix
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.shapes import Shapes
from tests.support.plain_decoding import plain_decoder
from tests.support.tiny_models import QUANTISABLE, TINY, quantised, write_tiny_model

PRESETS = [DEFAULTS.updated(ignore_eos=True, temperature=1.5), ADAPTIVE.updated(ignore_eos=True)]
LONG = TINY._replace(context=16384)
MODELS = {
    "plain": ("llama", LONG, None),
    "Q4_K_M": ("llama", QUANTISABLE, "Q4_K_M"),
    "experts": ("llama", LONG._replace(experts=8), None),
    "experts Q8_0": ("llama", QUANTISABLE._replace(experts=4), "Q8_0"),
    "experts Q4_K_M": ("llama", QUANTISABLE._replace(experts=4), "Q4_K_M"),
    "odd window": ("gemma2", LONG, None),
    "window": ("gemma2", LONG._replace(window=128), None),
    "window Q4_K_M": ("gemma2", QUANTISABLE._replace(window=64), "Q4_K_M"),
    "recurrent": ("mamba", LONG, None),
    "hybrid": ("jamba", LONG, None),
    "hybrid Q8_0": ("jamba", QUANTISABLE, "Q8_0"),
}
EDITS = int(os.environ.get("RANDOM_EDITS", 16))


def tiny(name, folder):
    architecture, shape, kind = MODELS[name]
    path = write_tiny_model(folder / "tiny.gguf", architecture, size=512, shape=shape)
    return quantised(path, folder / f"{name}.gguf", kind) if kind else path


def edited_at_random(source, chooser, edits, longest_prompt, longest_reply, most_seeds):
    """Does what people do, in no order. Returns some of the rerolls, and of the rows, that it met."""
    size = len(source.vocabulary)
    start = [chooser.randrange(3, size) for _ in range(longest_prompt)]
    lengths = [longest_prompt, 512, 576, 3, *(chooser.randrange(1, longest_prompt) for _ in range(3))]
    contexts = [Context((*start[: length - 1], chooser.randrange(3, size))) for length in lengths]
    rerolls, rows = [], []
    for _ in range(edits):
        action = chooser.choice(["write", "write", "branch", "click", "follow", "stop"]) if rerolls else "write"
        if action in ("write", "stop"):
            presets = [preset.updated(temperature=chooser.choice([1.4, 1.5, 1.6])) for preset in PRESETS]
            requests = [
                ReplyRequest(context, preset, seed, chooser.randrange(2, longest_reply))
                for context in chooser.sample(contexts, chooser.choice([1, 1, 3]))
                for seed in range(chooser.randrange(1, most_seeds))
                for preset in presets
            ]
            run = Run(source, requests)
            for share in run:
                if action == "stop" and share > 0.4:
                    break
            rerolls += [reroll for reroll in chooser.sample(run.rerolls, 2) if reroll.picks]
            continue
        chosen = chooser.choice(rerolls)
        context, tokens = chosen.request.context, chosen.tokens[: chooser.randrange(len(chosen.tokens))]
        source.rows.clear()
        if action == "branch":
            source.heads.clear()
            rerolls += Run(
                source, [chosen.request._replace(forced=(*tokens, 7), max_tokens=len(tokens) + 5)]
            ).complete()
        elif action == "click":
            rows.append((context, tokens, {len(tokens): source.row(context, tokens)}))
        else:
            rows.append((context, tokens, dict(enumerate(source.rows_along(Prefix(context, tokens))))))
    return rerolls, rows


def steady_width(path, width):
    """On x86, a K-quant expert changes its kernel at eight tokens, so no one arithmetic belongs to a width of eight."""
    steady = Shapes(Llama(str(path), SourceSpec()), width, width).steady_size if "experts" in path.name else width
    assert steady == width or (steady == 4 and "K_M" in path.name)
    return steady


def check(path, settings, edits=EDITS, longest_prompt=2600, longest_reply=150, most_seeds=14):
    chooser = random.Random(os.environ.get("RANDOM_SEED", 1))
    with open_source(SourceSpec(str(path), **settings)) as source:
        rerolls, rows = edited_at_random(source, chooser, edits, longest_prompt, longest_reply, most_seeds)
    assert rerolls and rows
    cells, cache_type = longest_prompt + 512, source.spec.cache_type
    with plain_decoder(
        path, steady_width(path, source.width), source.settings["threads"], cells, cache_type
    ) as plain_rows:
        for context, tokens, found in rows:
            expected = plain_rows(context.tokens, tokens)
            assert all(np.array_equal(row.logits, expected[at]) for at, row in found.items())
        for reroll in chooser.sample(rerolls, min(len(rerolls), edits // 3)):
            request = reroll.request
            sampler = Sampler(
                request.preset, request.seed, vocabulary=source.vocabulary, history=request.context.tokens
            )
            for at, logits in enumerate(plain_rows(request.context.tokens, reroll.tokens[:-1])):
                token = sampler.draw(logits, request.forced[at] if at < len(request.forced) else None).token
                sampler.accept(token)
                assert token == reroll.picks[at].token
                assert reroll.picks[at].p_original == pytest.approx(Row(logits).probabilities()[token], rel=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_random_edits_on_each_kind_of_model(name, tmp_path):
    check(tiny(name, tmp_path), {})


@pytest.mark.parametrize("name", ["Q4_K_M", "window", "hybrid"])
@pytest.mark.parametrize("settings", [{"width": 1}, {"width": 2}, {"width": 16}, {"cache_type": "q8_0"}], ids=str)
def test_random_edits_under_other_settings(name, settings, tmp_path):
    check(tiny(name, tmp_path), settings, EDITS // 2, most_seeds=6)


@pytest.mark.parametrize("name", ["experts Q4_K_M", "window", "hybrid"])
def test_a_build_that_cannot_share_its_cache_falls_back(name, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_KV_ROWS_DISABLE", "1")  # llama.cpp then attends as it does on Metal and Vulkan.
    path = tiny(name, tmp_path)
    with open_source(str(path)) as source:
        assert not source.plan.shared
    check(path, {}, EDITS // 2, most_seeds=6)


@pytest.mark.parametrize("fixture", ["gguf", "q4_gguf"])
def test_random_edits_on_a_real_model(fixture, request):
    check(request.getfixturevalue(fixture), {"context": 1024}, 9, 640, 20, 4)
