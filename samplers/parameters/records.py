"""The shape of what is known about a stage and its parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from samplers.errors import LabError

Settings = Mapping[str, Any]
EVERYTHING = 2**31 - 1


@dataclass(frozen=True)
class Parameter:
    key: str
    label: str
    neutral: Any  # The off value of a switch, or the usual value of a detail. Its type is the parameter's type.
    help: str
    slider: tuple[float, float, float] | None = None  # Low, high and step: the useful part of the valid range.
    low: float = 0
    high: float = math.inf
    on: Callable[[Any], bool] | None = None  # Only switches have this: whether a value turns the stage on.
    stage: str = ""  # Filled in from the record that lists it. Empty for a setting of the whole chain.

    def is_on(self, value: Any) -> bool:
        return self.on is not None and self.on(value)

    def number(self, value: Any) -> Any:
        """`value` as this parameter's type, or an error that names the key, the range and the value."""
        if isinstance(self.neutral, bool):
            if value not in (True, False):
                raise LabError(f"{self.key} must be true or false, not {shown(value)}.")
            return bool(value)
        whole = isinstance(self.neutral, int)
        if isinstance(value, bool) or not hasattr(value, "__float__") or value != value:
            raise LabError(f"{self.key} must be a number, not {shown(value)}.")
        if not self.low <= value <= self.high or abs(value) > EVERYTHING:
            wanted = f"between {self.low:g} and {self.high:g}"
            if math.isinf(self.high):
                wanted = f"{self.low:g} or more" if value < self.low else f"within ±{EVERYTHING}"
            raise LabError(f"{self.key} must be {wanted}, not {shown(value)}.")
        if whole and value != int(value):
            raise LabError(f"{self.key} must be a whole number, not {value}.")
        return int(value) if whole else float(value)


@dataclass(frozen=True)
class Implementation:
    """One way to run a stage: a function of `candidates`, or a `Stage` class. Settings fill its arguments by name."""

    load: Callable[[], Callable[..., Any]]  # Deferred, because the stages import NumPy and Numba.
    manner: str = "works in the usual way"  # What sets it apart from the others. It completes "Its top-k …".
    usual_odds: bool = True  # False where it departs from the usual one in more than ties and masked tokens.


@dataclass(frozen=True)
class StageKind:
    name: str
    label: str
    implementation: Implementation  # The usual one, which is llama.cpp's where it has the stage.
    parameters: tuple[Parameter, ...] = ()
    part_of: str = ""  # The stage that does this one's work on engines where it has no place of its own.
    cuts: bool = False  # It drops unlikely tokens.
    cuts_by_rank: bool = False  # Whether it keeps a token depends only on that token and the ones above it.
    reads_tail: bool = False  # What it does depends on each unlikely token's logit, not only on their total.
    reorders: bool = False  # It can change which token is likeliest.
    reads_history: bool = False
    window: str = ""  # The parameter that limits how much history it reads.
    commutes_with: tuple[str, ...] = ()  # Stages that it can swap with to no effect. A pair is stated once.
    letters: str = ""  # In --sampler-seq: llama.cpp's, then ik_llama.cpp's if that differs.
    native: Callable[[Any, Settings], Any] | None = None  # Builds llama.cpp's own, from `llama_cpp` and settings.

    @property
    def word(self) -> str:
        """The label inside a sentence."""
        return self.label if self.label.isupper() else self.label.lower()

    def commutes(self, other: "StageKind") -> bool:
        return other.name in self.commutes_with or self.name in other.commutes_with


def shown(value: Any) -> str:
    """A bad value, short enough for a message."""
    if isinstance(value, list | tuple | dict):
        return "an object" if isinstance(value, dict) else "a list"
    return repr(value)[:40]
