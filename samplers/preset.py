"""A preset: an engine's name and the settings that were given for it."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from samplers.errors import LabError
from samplers.parameters import ENGINE_NAMES, PARAMETERS, STAGES, Settings, shown

FORMAT_VERSION = 1
MAX_LIST = 20_000
STAGE_LETTERS = {letter: name for name, kind in STAGES.items() for letter in kind.letters}
_STAGE_ALIASES = {name.replace("_", ""): name for name in STAGE_LETTERS.values()} | {
    "nucleus": "top_p",
    "temp": "temperature",
    "typ": "typ_p",
}
# Parts of a request that are not sampler settings, and so are no surprise in a preset.
REQUEST_KEYS = frozenset(
    {"prompt", "messages", "model", "stream", "seed", "stop", "n", "n_predict", "max_tokens", "n_probs", "cache_prompt"}
)


def _list(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise LabError(f"{key} must be a list, not {shown(value)}.")
    if len(value) > MAX_LIST:
        raise LabError(f"{key} has {len(value):,} entries; the limit is {MAX_LIST:,}.")
    return list(value)


def _texts(key: str, value: Any) -> tuple[str, ...]:
    if not all(isinstance(item, str) for item in _list(key, value)):
        raise LabError(f"{key} must be a list of texts.")
    return tuple(value)


def _order(value: Any) -> tuple[str, ...]:
    """Stage names, in the spellings that llama.cpp accepts. Unknown names stay, for the check to report."""
    if isinstance(value, str):
        is_letters = value.isalpha() and value not in STAGE_LETTERS.values()
        value = [STAGE_LETTERS.get(letter, letter) for letter in value] if is_letters else re.split("[;,]", value)
    names = [name.strip().lower() for name in _texts("samplers", value) if name.strip()]
    if len(names) > 64:
        raise LabError(f"samplers lists {len(names)} stages; the limit is 64.")
    return tuple(_STAGE_ALIASES.get(re.sub("[-_]", "", name), name) for name in names)


def _biases(value: Any) -> tuple[tuple[int | str, float], ...]:
    if isinstance(value, Mapping):
        value = [(int(token) if str(token).isdecimal() else token, bias) for token, bias in value.items()]
    biases = []
    for pair in _list("logit_bias", value):
        match pair:
            case [bool(), _] | [_, True]:
                raise LabError("logit_bias cannot use true or false as a token, or true as a bias.")
            case [int() | str() as token, False]:
                biases.append((token, -math.inf))
            case [int() | str() as token, int() | float() as bias] if bias == -math.inf or abs(bias) < 1e30:
                biases.append((token, float(bias)))
            case _:
                raise LabError("logit_bias must hold pairs of a token (an id or a text) and a number or false.")
    return tuple(biases)


def checked(key: str, value: Any) -> Any:
    if key == "samplers":
        return _order(value)
    if key == "logit_bias":
        return _biases(value)
    if key == "dry_sequence_breakers":
        return _texts(key, value)
    if key not in PARAMETERS:
        raise LabError(f"{key} is not a sampler setting.")
    return PARAMETERS[key].number(value)


def plain(key: str, value: Any) -> Any:
    """A setting as JSON holds it."""
    if key == "logit_bias":
        return [[token, False if bias == -math.inf else bias] for token, bias in value]
    return list(value) if isinstance(value, tuple) else value


def is_setting(key: str) -> bool:
    return key in PARAMETERS or key == "samplers"


@dataclass(frozen=True)
class Origin:
    """The file that a preset came from, with a placeholder in place of any key."""

    text: str
    part: str = ""  # Which preset, in a file that holds several.
    engine: str = ""  # The engine that it was read for.


@dataclass(frozen=True)
class Preset:
    """Two presets are equal when they give the same engine the same settings, whatever their names."""

    engine: str = "llama.cpp"
    values: Settings = field(default_factory=dict)
    name: str = field(default="", compare=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.engine not in ENGINE_NAMES:
            raise LabError(f"There is no engine {shown(self.engine)}. Choose from {', '.join(ENGINE_NAMES)}.")
        values = {key: checked(key, value) for key, value in self.values.items() if value is not None}
        object.__setattr__(self, "values", MappingProxyType(values))

    def __hash__(self) -> int:
        return hash((self.engine, frozenset(self.values.items())))

    def __reduce__(self) -> tuple[Any, ...]:
        return Preset, (self.engine, dict(self.values), self.name, self.origin)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], engine: str | None = None) -> "Preset":
        """Read llama-server's keys, or our own preset JSON. Omitted keys keep the engine's defaults."""
        if not isinstance(data, Mapping):
            raise LabError(f"A preset must be an object of settings, not {shown(data)}.")
        about = data.get("sampler_lab", {})
        if not isinstance(about, Mapping):
            raise LabError(f"sampler_lab must be an object, not {shown(about)}.")
        if about.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise LabError(f"This preset has format version {shown(about['version'])}; update Sampler Lab to read it.")
        if unknown := [key for key in data if not is_setting(key) and key not in {"sampler_lab", *REQUEST_KEYS}]:
            warnings.warn(f"Not sampler settings, so ignored: {', '.join(map(str, unknown))}", stacklevel=2)
        values = {key: value for key, value in data.items() if is_setting(key)}
        return cls(engine or about.get("engine", "llama.cpp"), values, str(about.get("name", "")))

    def to_dict(self) -> dict[str, Any]:
        """The settings that were given, as `from_dict` reads them."""
        about = {"version": FORMAT_VERSION, "name": self.name, "engine": self.engine}
        return {key: plain(key, value) for key, value in self.values.items()} | {"sampler_lab": about}

    def updated(self, **changes: Any) -> "Preset":
        """A name that spells out the settings, as an inline preset's does, would no longer be true."""
        name = (
            ""
            if "=" in self.name and self.name.partition("=")[0].strip().replace("-", "_").isidentifier()
            else self.name
        )
        return replace(self, values={**self.values, **changes}, name=name)

    def without(self, keys: Iterable[str]) -> "Preset":
        return self.updated(**dict.fromkeys(keys))

    def named(self, name: str) -> "Preset":
        return replace(self, name=name)
