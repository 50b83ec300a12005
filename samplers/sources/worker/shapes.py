"""Which shapes of batch give the very bits that the model's width gives.

llama.cpp picks its kernels by the size of a batch, and they round differently. Which sizes share a kernel depends on
the build and the quantisation, so each is tried before it is used.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np

from samplers.sources.worker import ggml
from samplers.sources.worker.decoder import TILE, Decoder, Entry, Layout
from samplers.sources.worker.llama import Llama

STEP_SIZES = (1, 2, 3, 4, 8, 12, 16, 20, 24, 28, 32)
RUN_SIZES = (8, 24, 60)  # All below a tile.
FALLBACKS = (4, 1)
LIKELIEST_FIRST = (1, 4, 16, 12, 2, 3, 32)
LEAD = 2  # Tokens before the ones compared, so that attention has something to weigh.


class _Trial:
    """A small cache of its own. Sequence 0 holds the lead, and the others go on from it."""

    def __init__(self, llama: Llama, sequences: int) -> None:
        self._hidden: list[bytes] = []
        self._decoder = Decoder(llama, Layout(sequences + 1, shared=True, batch=TILE), 256, self._watch)
        self._size = llama.size

    def _watch(self, tensor: int, is_question: bool, _: Any) -> bool:
        """Logits alone would miss most differences, which are lost when activations are quantised."""
        if is_question:
            return ggml.tensor_name(tensor) == b"result_norm"
        self._hidden.append(ggml.tensor_bytes(tensor))
        return True

    def free(self) -> None:
        self._decoder.free()

    def _token(self, number: int) -> int:
        return (97 + 1009 * number) % self._size

    def _bits(self, entries: list[Entry]) -> list[int]:
        self._hidden.clear()
        logits = self._decoder.decode(entries, len(entries))
        hidden = np.frombuffer(b"".join(self._hidden), np.uint8).reshape(len(entries), -1)
        return [hash((inner.tobytes(), outer.tobytes())) for inner, outer in zip(hidden, logits, strict=True)]

    def read(self, start: int, count: int) -> list[int]:
        """Extends sequence 0 in one batch."""
        self._decoder.trim(0, start)
        return self._bits([(0, at, self._token(-at)) for at in range(start, start + count)])

    def step(self, positions: list[int], numbers: list[int]) -> list[int]:
        """One token on each of several branches of sequence 0."""
        entries = [(at + 1, positions[at], self._token(number)) for at, number in enumerate(numbers)]
        for sequence, position, _ in entries:
            self._decoder.share(0, sequence, position)
        bits = self._bits(entries)
        for sequence, _, _ in entries:
            self._decoder.trim(sequence)
        return bits


class Shapes:
    """A step has one token for each of several sequences. A run has several tokens of one."""

    def __init__(self, llama: Llama, width: int, most: int) -> None:
        self._llama, self._width, self._most = llama, width, most
        # On a GPU the size also decides how a long text's attention is split, which a short trial cannot see.
        sizes = () if llama.gpu_layers else STEP_SIZES
        self._steps = dict.fromkeys(sorted({width, *(size for size in sizes if size <= most)}))
        self._runs = dict.fromkeys(() if llama.is_recurrent or llama.gpu_layers else RUN_SIZES)
        self._open_trial: _Trial | None = None
        self.step_size = cache(self._step_size)

    @contextmanager
    def _trial(self) -> Iterator[_Trial]:
        if self._open_trial:
            yield self._open_trial
            return
        trial = self._open_trial = _Trial(self._llama, self._most)
        try:
            trial.read(0, LEAD)
            yield trial
        finally:
            self._open_trial = None
            trial.free()

    def _agrees(self, size: int, reference: list[int]) -> bool:
        """Whether a step of this size gives its tokens the reference's bits."""
        mixed = [(size - 1 - number) % len(reference) for number in range(size)]
        # An expert's kernel can depend on how many tokens it is sent, and equal tokens are sent to the same ones.
        batches = [mixed, *[[0] * size] * self._llama.has_experts]
        with self._trial() as trial:
            return all(trial.step([LEAD] * size, batch) == [reference[n] for n in batch] for batch in batches)

    @cached_property
    def _reference(self) -> list[int]:
        """The bits of a step at the width or, if those depend on a token's company, of a smaller step."""
        with self._trial() as trial:
            for size in (self._width, *(size for size in FALLBACKS if size < self._width)):
                bits = trial.step([LEAD] * size, list(range(size)))
                self._steps[size] = size == 1 or self._agrees(size, bits)
                if self._steps[size]:
                    break
        return bits

    @property
    def steady_size(self) -> int:
        """The size of step that sets the arithmetic."""
        return len(self._reference)

    def _allows_step(self, size: int) -> bool:
        reference = self._reference
        if self._steps[size] is None:
            self._steps[size] = self._agrees(size, reference)
        return bool(self._steps[size])

    def _allows_run(self, size: int) -> bool:
        if self._runs[size] is None:
            places = [size - 1 - number % size for number in range(self.steady_size)]
            positions = [LEAD + place for place in places]
            with self._trial() as trial:
                together = trial.read(LEAD, size)
                apart = trial.step(positions, [-position for position in positions])
            # Only a step can be made to crowd an expert.
            is_vouched_for = not self._llama.has_experts or (size in self._steps and self._allows_step(size))
            self._runs[size] = is_vouched_for and apart == [together[place] for place in places]
        return bool(self._runs[size])

    def _step_size(self, count: int) -> int:
        """The smallest allowed size that holds `count` tokens, or else the largest."""
        by_fit = sorted({*self._steps, self.steady_size}, key=lambda size: (size < count, abs(size - count)))
        return next(size for size in by_fit if self._allows_step(size))

    def run_size(self, count: int) -> int:
        """The same for a run, or 0 if no run is allowed."""
        by_fit = sorted(self._runs, key=lambda size: (size < count, abs(size - count)))
        return next((size for size in by_fit if self._allows_run(size)), 0)

    def probe_for(self, seconds: float, token_seconds: float) -> None:
        """Tries as many sizes as the time allows. A slow model tries each when it first needs it."""
        deadline = time.monotonic() + seconds
        if token_seconds * self._width < seconds:
            with self._trial():
                for size in LIKELIEST_FIRST:
                    if size in self._steps and time.monotonic() < deadline:
                        self._allows_step(size)
