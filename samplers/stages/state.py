"""What a sampler remembers between tokens, and the shape of a stage that uses it."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from threading import Lock

import numpy as np

from samplers.data import Ints
from samplers.stages.candidates import Candidates

Mark = tuple[int, int, tuple[tuple[str, tuple[np.float32, ...]], ...]]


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
    __slots__ = ("history", "memory", "prompt_length", "streams", "used")

    def __init__(self, seed: int, history: Iterable[int], seeded_alike: bool) -> None:
        """llama.cpp seeds XTC's generator as it seeds the draw's, so a later coin reuses an earlier draw's number."""
        draws = _stream(seed)  # Asked for once: threads that miss the cache together each get their own.
        self.streams = {"draw": draws, "coin": draws if seeded_alike else _stream(seed ^ 0x9E3779B9)}
        self.history = array("i", history)
        self.prompt_length = len(self.history)
        self.used = {"draw": 0, "coin": 0}
        self.memory: dict[str, tuple[np.float32, ...]] = {}

    def copy(self) -> "State":
        twin = State.__new__(State)
        twin.streams, twin.prompt_length = self.streams, self.prompt_length
        twin.history, twin.used, twin.memory = self.history[:], dict(self.used), dict(self.memory)
        return twin

    def mark(self) -> Mark:
        """All of it but the history."""
        return self.used["draw"], self.used["coin"], tuple(self.memory.items())

    def go_to(self, mark: Mark) -> None:
        self.used, self.memory = {"draw": mark[0], "coin": mark[1]}, dict(mark[2])

    def skip_draws(self, count: int) -> None:
        self.used["draw"] += 2 * count

    def recent(self, window: int, with_prompt: bool = True) -> Ints:
        start = max(len(self.history) - window, 0 if with_prompt else self.prompt_length)
        return np.frombuffer(self.history[start:], np.int32)

    def _take(self, generator: str, count: int) -> "array[int]":
        stream, start = self.streams[generator], self.used[generator]
        self.used[generator] = end = start + count
        if end > len(stream.outputs):
            stream.reach(end)
        return stream.outputs[start:end]

    def uniform(self) -> float:
        """The next double in [0, 1), made of two outputs as libstdc++ makes it."""
        low, high = self._take("draw", 2)
        return (low + high * 2.0**32) / 2.0**64

    def coin(self, chance: float) -> bool:
        return bool(np.float32(self._take("coin", 1)[0] / 2**32) <= np.float32(chance))

    def coming(self, generator: str, skipped: int = 0) -> tuple[object, int]:
        """Names the output that will decide the next draw, or a coming coin. Equal names are one number."""
        return self.streams[generator], self.used[generator] + skipped + (generator == "draw")


class Stage:
    """A stage that needs set-up or memory. The others are plain functions."""

    chance: float | None = None  # Set by a stage that acts only when a coin says so.
    idle = False  # Set when set-up found nothing to do.
    picks = False  # The draw follows at once, and uses no random number on a single candidate.
    only_lowers = False  # It treats each token by itself, and never raises a logit.
    learns_from_input = False  # It cuts nothing, and what it learns does not depend on its own output.
    reads_whole_row = False  # What it learns depends on tokens that were cut before it.

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        raise NotImplementedError

    def learn(self, flow: Sequence[Candidates], token: int, state: State) -> None:
        """Called on a picking stage after the draw. `flow` is the row, then each stage's output."""
