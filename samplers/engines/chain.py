"""Binds a preset's settings to the stage implementations that its engine names."""

import inspect
from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from samplers.data import Vocabulary
from samplers.engines.profiles import engine_of
from samplers.errors import LabError
from samplers.parameters import STAGES
from samplers.preset import Preset
from samplers.stages.candidates import Candidates
from samplers.stages.state import Stage, State


class Link(NamedTuple):
    name: str
    apply: Callable[[Candidates, State], Candidates]
    chance: float | None
    stage: Stage | None  # None for a plain function.
    identity: Hashable  # Links with one identity do the same thing.


@cache
def _implementation(address: str) -> tuple[Any, list[inspect.Parameter]]:
    module, name = address.split(":")
    implementation = getattr(import_module(f"samplers.stages.{module}"), name)
    wanted = inspect.signature(implementation).parameters.values()
    return implementation, [parameter for parameter in wanted if parameter.name != "candidates"]


def _link(name: str, address: str, available: dict[str, Any]) -> Link:
    implementation, wanted = _implementation(address)
    arguments = tuple(available.get(parameter.name, parameter.default) for parameter in wanted)
    identity = (address, arguments)
    if inspect.isclass(implementation):
        stage: Any = implementation(*arguments)
        return Link(name, stage, stage.chance, stage, identity)
    return Link(name, lambda candidates, _: implementation(candidates, *arguments), None, None, identity)


def picker_of(chain: tuple[Link, ...]) -> Stage | None:
    """Adaptive-p or mirostat, if the chain ends in one."""
    stage = chain[-1].stage if chain else None
    return stage if stage is not None and stage.picks else None


def refuse_if_engine_would(preset: Preset) -> None:
    if refused := engine_of(preset).refused(preset):
        raise LabError(refused[0].message)


@lru_cache(maxsize=64)
def build_chain(preset: Preset, vocabulary: Vocabulary, vocabulary_size: int) -> tuple[Link, ...]:
    refuse_if_engine_would(preset)
    engine = engine_of(preset)
    settings = engine.settings(preset)
    links: list[Link] = []
    for name in engine.plan(settings):
        available = settings | {
            "vocabulary": vocabulary,
            "vocabulary_size": vocabulary_size,
            "stage_name": name,
            "earlier_stages": tuple(link.name for link in links),
            "own_settings": tuple((key, settings[key]) for key in engine.keys if engine.stage_of(key) == name),
        }
        link = _link(name, engine.variants.get(name, STAGES[name].implementation), available)
        if not (link.stage and link.stage.idle):
            links.append(link)
    return tuple(links)
