"""Our transformers profile against transformers' own chain, built by its own code from our exported file."""

import json
import random

import numpy as np
import pytest

from samplers import Preset, Sampler
from samplers.formats import export
from tests.support.outside import module

CHOICES = {
    "temperature": [0.6, 1.4],
    "top_k": [0, 0, 7, 300],
    "top_p": [0.6, 0.9],
    "min_p": [0.02, 0.2],
    "typical_p": [0.5, 0.9],
    "top_h": [0.4, 0.8],
    "epsilon_cutoff": [0.002],
    "eta_cutoff": [0.003],
    "repeat_penalty": [1.2],
    "no_repeat_ngram_size": [1, 2],
    "logit_bias": [[[260, -2.5], [28, False]]],
}


@pytest.fixture(scope="module")
def theirs():
    torch, transformers = module("torch"), module("transformers")
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=8))

    def probabilities(preset, history, logits):
        config, _ = model._prepare_generation_config(
            transformers.GenerationConfig(**json.loads(export(preset, "transformers").text))
        )
        model._prepare_special_tokens(config, device="cpu")
        chain = model._get_logits_processor(config, len(history), device="cpu", model_kwargs={})
        scores = chain(torch.tensor([history]), torch.tensor(logits[None]))[0].double()
        return (scores.softmax(0) if config.do_sample else scores == scores.max()).double().numpy()

    return probabilities


def test_random_presets_agree_within_a_millionth(theirs, real_rows):
    (prompt, rows), chooser = real_rows, random.Random(5)
    history = [*prompt, *prompt[3:9]]
    for _ in range(300):
        preset = Preset(
            "transformers", {key: chooser.choice(values) for key, values in CHOICES.items() if chooser.random() < 0.35}
        )
        logits = rows[chooser.randrange(len(rows))]
        gap = np.abs(Sampler(preset, 1, history=history).probabilities(logits) - theirs(preset, history, logits)).max()
        assert gap < 1e-6, preset


@pytest.mark.parametrize(
    "probabilities, values",
    [
        ([0.1, 0.2, 0.3, 0.4], {"top_k": 2, "top_p": 0.5}),
        ([0.2, 0.2, 0.3, 0.3], {"top_p": 0.25}),
        ([0.1, 0.3, 0.3, 0.3], {"top_k": 1}),
        ([0.1, 0.2, 0.3, 0.4], {"do_sample": False}),
    ],
)
def test_ties_and_greedy(theirs, probabilities, values):
    logits, preset = np.log(probabilities, dtype=np.float32), Preset("transformers", values)
    assert Sampler(preset, 1).probabilities(logits) == pytest.approx(theirs(preset, [0], logits), abs=1e-6)
