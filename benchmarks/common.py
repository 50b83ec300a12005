"""What the benchmark sections share."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from samplers import Preset
from samplers.data import Floats, Tokens, Vocabulary
from samplers.experiments.timings import native_sampler
from samplers.runners import generate
from samplers.sources import open_live
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from tests.support.tiny_models import write_tiny_model

ENDLESS = Preset(values={"ignore_eos": True})  # Every reply has its full length, on both sides.
QUESTIONS = ("Tell me a story about a fox who is afraid of the dark.", "Explain how a binary search works.")


@dataclass
class Bench:
    model: Path
    server: str | None
    folder: Path

    @cached_property
    def recorded(self) -> tuple[list[Floats], Tokens, Vocabulary]:
        """256 real rows along four replies, the text's tokens, and the vocabulary."""
        rows: list[Floats] = []
        tokens: Tokens = ()
        with open_live(SourceSpec(str(self.model), context=512, width=2)) as source:
            for question in QUESTIONS:
                for reroll in generate(source, Prompt().asking(question), [ENDLESS], [1, 2]).complete():
                    rows += [source.row(reroll.request.context, reroll.tokens[:end]).logits for end in range(64)]
                    tokens += reroll.tokens
            return rows, tokens, source.vocabulary


class Peer:
    """llama.cpp's own `llama_sampler_sample`, on rows placed in the output buffer of a tiny model."""

    def __init__(self, rows: Sequence[Floats], folder: Path) -> None:
        path = folder / f"peer-{len(rows[0])}.gguf"
        if not path.exists():
            write_tiny_model(path, size=len(rows[0]))
        self._llama, self._size = llama_cpp.Llama(str(path), logits_all=True, n_threads=1, verbose=False), len(rows[0])
        self._llama.eval([5] * len(rows))
        for at, logits in enumerate(rows):
            np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._llama.ctx, at), (self._size,))[:] = logits

    def sampler(self, preset: Preset, history: Tokens = ()) -> Callable[[int], int]:
        """A function from a row's number to a token."""
        native, context = native_sampler(preset, self._size, history), self._llama.ctx
        return lambda at: llama_cpp.llama_sampler_sample(native.chain, context, at)


def timed(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def alternating(peer: Callable[[int], Any], ours: Callable[[int], Any], rounds: int = 3) -> tuple[float, float]:
    """Median seconds for each. They take turns, so that a drift in the machine's speed hits both."""
    times = [(timed(lambda: peer(n)), timed(lambda: ours(n))) for n in range(rounds)]  # noqa: B023
    return statistics.median(pair[0] for pair in times), statistics.median(pair[1] for pair in times)


def shown(seconds: float) -> str:
    return (
        f"{seconds:.2f} s"
        if seconds >= 1
        else f"{seconds * 1e3:.3g} ms"
        if seconds >= 1e-3
        else f"{seconds * 1e6:.0f} µs"
    )


def report(work: str, peer: float, ours: float, goal: float) -> None:
    missed = "" if peer / ours >= goal else " (missed)"
    print(f"| {work} | {shown(peer)} | {shown(ours)} | {peer / ours:.2f}× | {goal:g}×{missed} |", flush=True)


def report_alone(work: str, result: str, goal: str) -> None:
    print(f"| {work} | | {result} | | {goal} |", flush=True)
