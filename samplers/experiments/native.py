"""llama.cpp's own C++ samplers, through llama-cpp-python: the peer for timings, and the oracle for tests."""

import ctypes
from collections.abc import Iterable
from typing import Any

import llama_cpp as lib
import numpy as np

from samplers.data import Floats, Ints
from samplers.parameters import Settings
from samplers.stages.kernels import kernel


@kernel
def _fill(records: Ints, logits: Floats) -> None:
    """Each record is an id, a logit and a probability, as llama.cpp lays its candidates out."""
    bits = logits.view(np.int32)
    for i in range(len(bits)):
        records[3 * i], records[3 * i + 1], records[3 * i + 2] = i, bits[i], 0


def _stage(name: str, s: Settings, size: int, seed: int, vocab: Any) -> Any:
    breakers = [text.encode() for text in s["dry_sequence_breakers"]] if vocab else []
    biases = [lib.llama_logit_bias(token, bias) for token, bias in s["logit_bias"] if isinstance(token, int)]
    makers: dict[str, Any] = {
        "logit_bias": lambda: lib.llama_sampler_init_logit_bias(
            size, len(biases), (lib.llama_logit_bias * len(biases))(*biases)
        ),
        "penalties": lambda: lib.llama_sampler_init_penalties(
            size, s["repeat_last_n"], s["repeat_penalty"], s["frequency_penalty"], s["presence_penalty"]
        ),
        "dry": lambda: lib.llama_sampler_init_dry(
            vocab,
            s["dry_multiplier"],
            s["dry_base"],
            s["dry_allowed_length"],
            s["dry_penalty_last_n"],
            (ctypes.c_char_p * len(breakers))(*breakers),
            len(breakers),
        ),
        "top_n_sigma": lambda: lib.llama_sampler_init_top_n_sigma(s["top_n_sigma"]),
        "top_k": lambda: lib.llama_sampler_init_top_k(s["top_k"]),
        "typ_p": lambda: lib.llama_sampler_init_typical(s["typical_p"], s["min_keep"]),
        "top_p": lambda: lib.llama_sampler_init_top_p(s["top_p"], s["min_keep"]),
        "min_p": lambda: lib.llama_sampler_init_min_p(s["min_p"], s["min_keep"]),
        "xtc": lambda: lib.llama_sampler_init_xtc(s["xtc_probability"], s["xtc_threshold"], s["min_keep"], seed),
        "temperature": lambda: lib.llama_sampler_init_temp_ext(
            s["temperature"], 0 if s["mirostat"] else s["dynatemp_range"], s["dynatemp_exponent"]
        ),
        "adaptive_p": lambda: lib.llama_sampler_init_adaptive_p(s["adaptive_target"], s["adaptive_decay"], seed),
        "mirostat": lambda: (
            lib.llama_sampler_init_mirostat(size, seed, s["mirostat_tau"], s["mirostat_eta"], 100)
            if s["mirostat"] == 1
            else lib.llama_sampler_init_mirostat_v2(seed, s["mirostat_tau"], s["mirostat_eta"])
        ),
        "draw": lambda: lib.llama_sampler_init_dist(seed),
    }
    return makers[name]()


class NativeSampler:
    """The chain that llama-server builds from these settings. DRY has no breakers without a model's `vocab`."""

    def __init__(
        self, settings: Settings, size: int, seed: int = 1, history: Iterable[int] = (), vocab: Any = None
    ) -> None:
        listed = [name for name in settings["samplers"] if name != "adaptive_p"]
        last = "adaptive_p" if "adaptive_p" in settings["samplers"] else "draw"
        self.names = ["logit_bias", *(["temperature", "mirostat"] if settings["mirostat"] else [*listed, last])]
        self.stages = [_stage(name, settings, size, seed, vocab) for name in self.names]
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
