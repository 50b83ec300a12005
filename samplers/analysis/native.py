"""llama.cpp's own C++ samplers, through llama-cpp-python: the peer for timings, and the oracle for tests."""

import ctypes
from collections.abc import Iterable
from typing import Any

import llama_cpp as lib
import numpy as np

from samplers.data import Floats, Ints
from samplers.kernels import kernel
from samplers.parameters import STAGES, Settings


@kernel
def _fill(records: Ints, logits: Floats) -> None:
    """Each record is an id, a logit and a probability, as llama.cpp lays its candidates out."""
    bits = logits.view(np.int32)
    for i in range(len(bits)):
        records[3 * i], records[3 * i + 1], records[3 * i + 2] = i, bits[i], 0


def _c_arguments(settings: Settings, size: int, seed: int, vocab: Any) -> Settings:
    """The settings, and what else a stage's `native` constructor may read."""
    breakers = [text.encode() for text in settings["dry_sequence_breakers"]] if vocab else []
    biases = [lib.llama_logit_bias(token, bias) for token, bias in settings["logit_bias"] if isinstance(token, int)]
    return {
        **settings,
        "size": size,
        "seed": seed,
        "vocab": vocab,
        "breakers": (ctypes.c_char_p * len(breakers))(*breakers),
        "biases": (lib.llama_logit_bias * len(biases))(*biases),
    }


class NativeSampler:
    """The chain that llama-server builds from these settings. DRY has no breakers without a model's `vocab`.

    A stage that has no native constructor is left out: `names` lists those that run.
    """

    def __init__(
        self, settings: Settings, size: int, seed: int = 1, history: Iterable[int] = (), vocab: Any = None
    ) -> None:
        listed = [name for name in settings["samplers"] if name != "adaptive_p"]
        listed += ["adaptive_p"] if "adaptive_p" in settings["samplers"] else []
        arguments = _c_arguments(settings, size, seed, vocab)
        self.names: list[str] = []
        self.stages = []
        for name in ("logit_bias", *(("temperature", "mirostat") if settings["mirostat"] else listed)):
            if name in STAGES and (construct := STAGES[name].native):
                self.names.append(name)
                self.stages.append(construct(lib, arguments))
        if self.names[-1] not in ("mirostat", "adaptive_p"):
            self.names.append("draw")
            self.stages.append(lib.llama_sampler_init_dist(seed))
        self.chain = lib.llama_sampler_chain_init(lib.llama_sampler_chain_default_params())
        for stage in self.stages:
            lib.llama_sampler_chain_add(self.chain, stage)
        self._records = np.empty(3 * size, np.int32)
        self._start = self._records.ctypes.data_as(lib.llama_token_data_p)
        for token in history:
            self.accept(token)

    def fill(self, logits: Floats) -> Any:
        _fill(self._records, logits)
        return lib.llama_token_data_array(self._start, len(logits), -1, False)

    def apply(self, candidates: Any, stage: Any = None) -> None:
        lib.llama_sampler_apply(stage or self.chain, ctypes.byref(candidates))

    def accept(self, token: int) -> None:
        lib.llama_sampler_accept(self.chain, token)

    def sample(self, logits: Floats) -> int:
        candidates = self.fill(logits)
        self.apply(candidates)
        token = candidates.data[candidates.selected].id
        self.accept(token)
        return token

    def __del__(self, free: Any = lib.llama_sampler_free) -> None:
        if hasattr(self, "chain"):
            free(self.chain)
