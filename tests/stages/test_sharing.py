"""Chains are cached and shared between threads, while a server's vocabulary grows under them."""

import gc

import numpy as np
import pytest

from samplers import Sampler
from samplers.sources.dumps.listings import GrowingVocabulary
from tests.support.presets import only

FLAT = np.zeros(4, np.float32)


def growing(*pieces):
    vocabulary = GrowingVocabulary()
    for token, piece in enumerate(pieces):
        vocabulary.learn(token, piece)
    return vocabulary


def test_dry_samples_while_tokens_are_added():
    vocabulary = growing(*(b"t%d" % token for token in range(20_000)))
    sampler = Sampler(only(dry_multiplier=1), 1, vocabulary=vocabulary, history=[0, 1, 2, 0, 1])

    def add_a_token(*_):
        vocabulary.pieces[len(vocabulary)] = b"new"

    # Even within one C call, a garbage collection lets another thread run. This stands in for that thread.
    gc.callbacks.append(add_a_token)
    try:
        probabilities = sampler.probabilities(FLAT)
    finally:
        gc.callbacks.remove(add_a_token)
    assert probabilities[2] == pytest.approx(1 / (1 + 3 * np.e))


def test_dry_finds_a_breaker_that_arrived_during_its_search():
    vocabulary = growing(b"a", b"b")

    class Interrupting(bytes):
        def __contains__(self, breaker):
            vocabulary.learn(2, b"\n")
            return False

    vocabulary.learn(3, Interrupting(b"d"))
    preset = only(dry_multiplier=1, dry_sequence_breakers=["\n"])
    sampler = Sampler(preset, 1, vocabulary=vocabulary, history=[0, 1, 2, 0, 1])
    sampler.probabilities(FLAT)
    assert sampler.probabilities(FLAT) == pytest.approx([0.25] * 4)


@pytest.mark.parametrize(
    "preset", [only("ik_llama.cpp", presence_penalty=1), only("textgen", xtc_probability=1, xtc_threshold=0.25)]
)
def test_a_newline_is_spared_once_it_is_known(preset):
    vocabulary, odds = growing(b"a", b"b", b"c"), [0.1, 0.2, 0.3, 0.4]
    sampler = Sampler(preset, 1, vocabulary=vocabulary, history=[3])
    assert sampler.probabilities(np.log(odds))[3] < 0.3
    vocabulary.learn(3, b"\n")
    assert sampler.probabilities(np.log(odds)) == pytest.approx(odds)
