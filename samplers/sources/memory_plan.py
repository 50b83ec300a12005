"""What a model and its cache take of each device's memory, and what to change when they do not fit."""

from bisect import bisect_left
from typing import Any, NamedTuple

import msgspec

from samplers.words import listed, size_text

PAGE = 256  # llama.cpp rounds a cache up to whole pages of cells.
FIRST_CELLS = 4096
SAFETY = 0.9  # The share of a device's spare memory that the cache may take.


class Pool(NamedTuple):
    """The machine's memory, or that of all its GPUs."""

    is_gpu: bool
    free: int  # Before the model is loaded.
    total: int
    weights: int
    working: int
    cache_share: float

    @property
    def name(self) -> str:
        return "GPU memory" if self.is_gpu else "memory"

    @property
    def spare(self) -> float:
        """Weights in the machine's memory give way, since they can be read from the file again."""
        left = self.free - self.weights - self.working
        return SAFETY * max(left, 0 if self.is_gpu else self.free / 4)


class MemoryPlan(msgspec.Struct, frozen=True):
    limit: int  # The longest prompt and reply together, in tokens.
    trained: int  # The longest that the model was made for.
    width: int
    shared: bool
    fewest_cells: int
    cell_bytes: float  # For a token, in the layers that keep all of the text.
    windows: list[tuple[float, int]]  # The same for sliding-window layers, with the most tokens that they keep.
    state_bytes: int  # Recurrent layers', whatever the text.
    pools: list[Pool]
    cache_type: str
    has_gpu_experts: bool

    def cache_bytes(self, cells: int) -> float:
        return self.state_bytes + cells * self.cell_bytes + sum(size * min(cells, most) for size, most in self.windows)

    def _short_of(self, cells: int) -> Pool | None:
        return next((pool for pool in self.pools if pool.cache_share * self.cache_bytes(cells) > pool.spare), None)

    @property
    def most_cells(self) -> int:
        pages = range(1, 1 << 14)
        return PAGE * bisect_left(pages, True, key=lambda count: self._short_of(PAGE * count) is not None)

    @property
    def longest(self) -> int:
        return min(self.most_cells, self.limit)

    def cells_for(self, tokens: int) -> int:
        """The size of cache to allocate for that many tokens: an eighth more, so that it seldom has to grow."""
        wanted = max(tokens + max(tokens // 8, FIRST_CELLS // 4), min(FIRST_CELLS, self.limit))
        wanted = max(min(wanted, self.most_cells, wanted if self.shared else self.limit), self.fewest_cells, tokens)
        return PAGE * -(-wanted // PAGE)

    def advice(self) -> str:
        pool, width_costs = self.pools[-1], bool(not self.shared or self.windows or self.state_bytes)
        ways = [
            "halve the cache with the cache type q8_0 (--cache-type q8_0)" * (self.cache_type == "f16"),
            "halve the cache again with the cache type q4_0 (--cache-type q4_0)" * (self.cache_type == "q8_0"),
            "lower the width (--width)" * (self.width > 1 and width_costs),
            "keep the experts on the CPU (--cpu-experts)" * self.has_gpu_experts,
            "put fewer layers on the GPU (--gpu-layers)" * pool.is_gpu,
            "use a smaller model",
        ]
        return f"You can {listed([way for way in ways if way], 'or')}."

    def refusal(self, tokens: int) -> str:
        pool = self._short_of(tokens) or self.pools[-1]
        return (
            f"A text of {tokens:,} tokens needs {size_text(pool.cache_share * self.cache_bytes(tokens))} of "
            f"{pool.name} for its cache, and the model leaves about {size_text(pool.spare)}. "
            f"Shorten the text, or free some {pool.name}. {self.advice()}"
        )

    def as_json(self) -> dict[str, Any]:
        devices = [
            {"gpu": pool.is_gpu, "free_bytes": pool.free, "model_bytes": pool.weights + pool.working}
            | {"share_of_cache": pool.cache_share}
            for pool in self.pools
        ]
        caches = {"first_cache_bytes": self.cells_for(1), "largest_cache_bytes": self.longest}
        sizes = {name: round(self.cache_bytes(cells)) for name, cells in caches.items()}
        return {"context": self.limit, "tokens_that_fit": self.longest, "devices": devices, **sizes, "caveats": []}

    def sentences(self) -> list[str]:
        found = [
            f"The model takes {size_text(pool.weights + pool.working)} of {pool.name}, "
            f"and {size_text(pool.free)} is free."
            for pool in reversed(self.pools)
        ]
        first, most = self.cells_for(1), self.longest
        if not most:
            return [*found, f"That leaves no room for a text. {self.advice()}"]
        cache = f"Its cache starts at {size_text(self.cache_bytes(first))}"
        grows = f", and grows with the text to {size_text(self.cache_bytes(most))} at {most:,} tokens"
        found.append(cache + grows * (self.cache_bytes(most) > self.cache_bytes(first)) + ".")
        if most < self.limit:
            found.append(f"Only {most:,} tokens of the {self.limit:,}-token context fit. {self.advice()}")
        if self.limit > self.trained > 0:
            found.append(f"The model was made for {self.trained:,} tokens, and may write nonsense past that.")
        return found
