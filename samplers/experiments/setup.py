"""Everything that defines an experiment. The app's working state is one, and so is a notebook entry's."""

from typing import Any

import msgspec
from msgspec import Struct

from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.errors import LabError, blaming
from samplers.preset import Preset
from samplers.sources.base import Source, SourceSpec
from samplers.sources.prompt import STORY_PROMPT, Prompt

LETTERS = "ABCDEF"
MAX_SEEDS, MAX_PROMPTS, MAX_SEED = 32, 20, 2**32 - 2 - 1024


def _within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise LabError(f"{name} must be between {low:,} and {high:,}, not {value}.")


class Axis(Struct, frozen=True):
    key: str
    low: float
    high: float
    steps: int = 20

    def __post_init__(self) -> None:
        _within("The number of steps", self.steps, 2, 100)
        if not self.low < self.high:
            raise LabError(f"The range of {self.key} must rise, not go from {self.low:g} to {self.high:g}.")


class BucketRange(Struct, frozen=True):
    count: int = 128
    low: float = -10
    high: float = 10
    relative: bool = False  # Measured from the best logit.

    def __post_init__(self) -> None:
        _within("The number of buckets", self.count, 1, 4096)
        if not -1e6 < self.low < self.high < 1e6:
            raise LabError(
                f"The buckets' range must rise, within ±1,000,000, not go from {self.low:g} to {self.high:g}."
            )


class Setup(Struct, frozen=True):
    source: SourceSpec = SourceSpec()
    prompt: Prompt = STORY_PROMPT
    presets: tuple[Any, ...] = (DEFAULTS, ADAPTIVE)
    focus: int = 0  # The preset that single-preset pages work on.
    seed: int = 1
    rerolls: int = 3  # On Tune.
    position: int | None = None  # A dump's row; None is where the dump likes to open.
    path: tuple[int, ...] = ()  # The reply before the position, on a model.
    path_seed: int = 1
    seeds: int = 8  # On Compare.
    more_prompts: tuple[str, ...] = ()
    unlikely: float = 0.01  # A pick below this share of the top token's probability is very unlikely.
    axes: tuple[Axis, ...] = (Axis("temperature", 0.1, 2.0), Axis("min_p", 0.01, 0.2))
    measure: str = "entropy"
    positions: int = 256
    buckets: BucketRange = BucketRange()
    depth: int = 3  # Of openings, in tokens.

    def __post_init__(self) -> None:
        _within("The seed", self.seed, 0, MAX_SEED)
        _within("The number of rerolls", self.rerolls, 1, 1024)
        _within("The number of seeds", self.seeds, 1, MAX_SEEDS)
        _within("The number of presets", len(self.presets), 0, len(LETTERS))
        _within("The number of prompts", len(self.more_prompts) + 1, 1, MAX_PROMPTS)
        _within("The share for a very unlikely pick", self.unlikely, 0, 1)
        _within("The number of positions", self.positions, 1, 100_000)

    def but(self, **changes: Any) -> "Setup":
        return msgspec.structs.replace(self, **changes)

    def with_preset(self, index: int, preset: Preset) -> "Setup":
        return self.but(presets=(*self.presets[:index], preset, *self.presets[index + 1 :]))

    @property
    def preset(self) -> Preset:
        return self.presets[min(self.focus, len(self.presets) - 1)]

    @property
    def prompts(self) -> list[Prompt]:
        return [self.prompt, *map(self.prompt.asking, self.more_prompts)]

    def position_in(self, source: Source) -> int:
        return source.opening_position if self.position is None else self.position

    def label(self, index: int) -> str:
        name = self.presets[index].name
        return f"{LETTERS[index]}: {name}" if name else LETTERS[index]

    def to_data(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.but(presets=tuple(preset.to_dict() for preset in self.presets)))

    @classmethod
    def from_data(cls, data: Any) -> "Setup":
        with blaming("These saved settings cannot be read", msgspec.ValidationError):
            setup = msgspec.convert(data, cls)
        if not setup.presets or setup.focus < 0:
            raise LabError("These saved settings hold no preset.")
        return setup.but(presets=tuple(p if isinstance(p, Preset) else Preset.from_dict(p) for p in setup.presets))
