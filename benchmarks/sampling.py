"""`Sampler.sample` against llama.cpp's C++ filling its candidates and applying the same chain."""

from typing import Any

import llama_cpp

from benchmarks.common import Bench, Peer, report
from samplers import Preset, Row, Sampler
from samplers.engines.editing import on_engine
from samplers.experiments.inspection import raw_entropy
from samplers.experiments.timings import seconds_each, stretched

ADAPTIVE = {"top_k": 200, "top_p": 1, "adaptive_target": 0.5, "samplers": "kmta"}
CHAINS: dict[str, tuple[dict[str, Any], str, float]] = {
    "default chain": ({}, "llama.cpp", 2),
    "min-p alone": ({"top_k": 0, "top_p": 1, "temperature": 1}, "llama.cpp", 2),
    "top-k 200, min-p, adaptive-p": (ADAPTIVE, "llama.cpp", 2),
    "the same, ik's variant": (ADAPTIVE, "ik_llama.cpp", 2),
    "penalties and DRY": ({"repeat_penalty": 1.1, "dry_multiplier": 0.8, "dry_penalty_last_n": 1024}, "llama.cpp", 2),
    "top-n-sigma": ({"top_n_sigma": 1}, "llama.cpp", 2),
    "top-k off, top-p on": ({"top_k": 0}, "llama.cpp", 10),
}


def run(bench: Bench) -> None:
    rows, history, vocabulary = bench.recorded
    by_entropy = sorted(rows, key=lambda logits: raw_entropy(Row(logits)))
    sets = {
        f"{size // 1000}k": [stretched(row, size) for row in by_entropy[5::16]] for size in (49_152, 151_936, 262_144)
    }
    sets |= {"49k, peaked rows": by_entropy[:64:4], "49k, flat rows": by_entropy[-64::4]}
    peers = {label: Peer(logits, bench.folder) for label, logits in sets.items()}
    # The call from Python into C++ is no part of llama.cpp's time.
    calling = seconds_each(lambda _: llama_cpp.llama_max_devices(), range(100))
    for name, (values, engine, goal) in CHAINS.items():
        preset = Preset.from_dict(values)
        for label, logits in sets.items():
            peer, ours = [], []
            for _ in range(5):
                peer.append(seconds_each(peers[label].sampler(preset, history), range(len(logits)), 0.02) - calling)
                sampler = Sampler(on_engine(preset, engine), 1, vocabulary=vocabulary, history=history)
                ours.append(seconds_each(sampler.sample, logits, 0.02))
            report(f"{name}, {label}", min(peer), min(ours), goal)
