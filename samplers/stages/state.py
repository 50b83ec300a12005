"""What a sampler remembers between tokens, and the shape of a stage that uses it."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from threading import Lock

import numpy as np

from samplers.data import Ints
from samplers.stages.candidates import Candidates


class _Stream:
    """The outputs of std::mt19937 for one seed. Samplers share it and keep only their place in it."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.RandomState(seed)
        self._lock = Lock()
        self.outputs = array("I")

    def reach(self, count: int) -> None:
        with self._lock:
            while len(self.outputs) < count:
                self.outputs.frombytes(self._generator.randint(2**32, size=624, dtype=np.uint32).tobytes())


_stream = lru_cache(maxsize=256)(_Stream)


class State:
    __slots__ = ("_stream", "history", "memory", "prompt_length", "used")

    def __init__(self, seed: int, history: Iterable[int]) -> None:
        self._stream = _stream(seed)
        self.history = array("i", history)
        self.prompt_length = len(self.history)
        self.used = {"draw": 0, "coin": 0}  # Each random stage has its own generator, all seeded alike.
        self.memory: dict[str, tuple[np.float32, ...]] = {}

    def copy(self) -> "State":
        twin = State.__new__(State)
        twin._stream, twin.prompt_length = self._stream, self.prompt_length
        twin.history, twin.used, twin.memory = self.history[:], dict(self.used), dict(self.memory)
        return twin

    def recent(self, window: int, with_prompt: bool = True) -> Ints:
        start = max(len(self.history) - window, 0 if with_prompt else self.prompt_length)
        return np.frombuffer(self.history[start:], np.int32)

    def _advance(self, generator: str, count: int) -> int:
        start = self.used[generator]
        self.used[generator] = start + count
        if start + count > len(self._stream.outputs):
            self._stream.reach(start + count)
        return start

    def uniform(self) -> float:
        """The next double in [0, 1), made of two outputs as libstdc++ makes it."""
        at, outputs = self._advance("draw", 2), self._stream.outputs
        return (outputs[at] + outputs[at + 1] * 2.0**32) / 2.0**64

    def coin(self, chance: float) -> bool:
        return bool(np.float32(self._stream.outputs[self._advance("coin", 1)] / 2**32) <= np.float32(chance))


class Stage:
    """A stage that needs set-up or memory. The others are plain functions."""

    chance: float | None = None  # Set by a stage that acts only when a coin says so.
    idle = False  # Set when set-up found nothing to do.
    picks = False  # The draw follows at once, and uses no random number on a single candidate.

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        raise NotImplementedError

    def learn(self, flow: Sequence[Candidates], token: int, state: State) -> None:
        """Called on a picking stage after the draw. `flow` is the row, then each stage's output."""
