"""The same token from the same logits and seed as llama.cpp's C++ samplers."""

import os
import random

import llama_cpp
import numpy as np
import pytest

from samplers import Preset, Sampler
from samplers.analysis.native import NativeSampler
from samplers.engines import ENGINES
from samplers.runners import generate
from samplers.sources import open_source
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from tests.support.presets import only, random_llama_settings

RUNS = int(os.environ.get("PARITY_RUNS", 200))


@pytest.fixture(scope="module")
def vocab(gguf):
    params = llama_cpp.llama_model_default_params()
    params.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(os.fsencode(gguf), params)
    yield llama_cpp.llama_model_get_vocab(model)
    llama_cpp.llama_model_free(model)


def first_miss(preset, seed, rows, history=(), vocabulary=None, vocab=None):
    """None, or the two tokens' logits and probabilities where the runs first differ."""
    ours = Sampler(preset, seed, vocabulary=vocabulary, history=history)
    theirs = NativeSampler(ENGINES["llama.cpp"].given(preset), rows.shape[1], seed, history, vocab)
    for logits in rows:
        before = ours.clone()
        tokens = [ours.sample(logits), theirs.sample(logits)]
        if tokens[0] != tokens[1]:
            return logits[tokens], before.probabilities(logits)[tokens]
    return None


def test_any_order_and_seed(real_rows, model, vocab):
    history, rows = real_rows
    chooser, misses = random.Random(7), []
    for _ in range(RUNS):
        preset = Preset.from_dict(random_llama_settings(chooser))
        if miss := first_miss(preset, chooser.randrange(2**32 - 1), rows, history, model.vocabulary, vocab):
            misses.append(miss)
            print(dict(preset.values), miss)
    print(f"{RUNS - len(misses)} of {RUNS} runs are identical")
    assert len(misses) <= RUNS / 100
    for logits, probabilities in misses:
        # A tie, or neighbours that rounding can exchange.
        assert logits[0] == logits[1] or probabilities[0] == pytest.approx(probabilities[1], rel=1e-3)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"top_k": 0, "top_p": 1},
        {"top_k": 100, "temperature": 1.5, "min_p": 0.01},
        {"adaptive_target": 0.3, "samplers": "kpmta"},
    ],
)
def test_the_main_controls_match_even_on_the_ties_of_float16_rows(story, values):
    rows = np.array([story.row_at(position).logits for position in range(story.count)])
    assert [first_miss(Preset.from_dict(values), seed, rows) for seed in range(10)] == [None] * 10


def test_a_difference_would_be_noticed(real_rows):
    rows = real_rows[1]
    ours, theirs = (
        Sampler(only(temperature=1.05), 1),
        NativeSampler(ENGINES["llama.cpp"].given(only()), rows.shape[1], 1),
    )
    assert [ours.sample(row) for row in rows] != [theirs.sample(row) for row in rows]


def test_llama_cpp_python_writes_the_same_text(gguf):
    llama = llama_cpp.Llama(str(gguf), n_threads=2, n_threads_batch=2, flash_attn=True, verbose=False)
    values = {"temperature": 1.2, "typical_p": 0.9, "repeat_penalty": 1.3, "presence_penalty": 0.4}
    prompt = Prompt(raw="The old lighthouse keeper said the", max_tokens=24)
    with open_source(SourceSpec(str(gguf), context=512, width=1, threads=2)) as model:
        for reroll in generate(model, prompt, [Preset("llama-cpp-python", values)], [1, 2, 3]).complete():
            llama.reset()
            assert (
                reroll.text
                == llama.create_completion(prompt.raw, max_tokens=24, seed=reroll.request.seed, **values)["choices"][0][
                    "text"
                ]
            )
