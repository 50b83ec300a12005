"""Samplers from other packages: one function, named in the `sampler_lab.samplers` entry-point group."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, get_type_hints


@dataclass(frozen=True)
class Slider:
    """Describes a plugin's parameter: `strength: Annotated[float, Slider(0, 1, 0.01, "What it does.")] = 0.0`."""

    low: float
    high: float
    step: float
    help: str


@dataclass(frozen=True)
class PluginSampler:
    name: str
    label: str
    function: Callable[..., Any]
    parameters: list[tuple[str, Any, Slider]]  # The first is the switch: its default is the off value.


def _describe(name: str, function: Callable[..., Any]) -> PluginSampler:
    hints = get_type_hints(function, include_extras=True)
    parameters = []
    for key, parameter in list(inspect.signature(function).parameters.items())[1:]:
        if not key.startswith(name) or parameter.default is parameter.empty:
            raise TypeError(f"{key} must start with {name} and have a default")
        parameters.append((key, hints[key].__origin__(parameter.default), hints[key].__metadata__[0]))
    return PluginSampler(name, name.replace("_", " ").capitalize(), function, parameters)


@cache
def installed_plugins() -> list[PluginSampler]:
    plugins = []
    for entry in entry_points(group="sampler_lab.samplers"):
        try:
            plugins.append(_describe(entry.name, entry.load()))
        except Exception as error:  # Someone's experiment must not take the whole program down.
            warnings.warn(f"The sampler plugin {entry.name} was left out: {error!r}", stacklevel=1)
    return plugins
