"""Binds a preset's settings to the stage implementations that its engine names."""

import inspect
from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from samplers.data import Vocabulary
from samplers.engines.profile import Engine
from samplers.engines.profiles import engine_of
from samplers.errors import LabError
from samplers.parameters import Implementation, Settings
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
def argument_names(implementation: Implementation) -> tuple[str, ...]:
    return tuple(name for name in inspect.signature(implementation.load()).parameters if name != "candidates")


def stage_inputs(engine: Engine, settings: Settings, name: str, vocabulary: Vocabulary, size: int) -> dict[str, Any]:
    """Everything that a stage's implementation may ask for by name."""
    return {
        **settings,
        "vocabulary": vocabulary,
        "vocabulary_size": size,
        "stage_name": name,
        "earlier_stages": (),
        "own_settings": tuple((key, settings[key]) for key in engine.keys if engine.stage_of(key) == name),
    }


def bind(name: str, implementation: Implementation, inputs: Settings) -> Link | None:
    """The stage, ready to run, or None if these inputs give it nothing to do."""
    code, arguments = implementation.load(), tuple(inputs[key] for key in argument_names(implementation))
    identity = (code, arguments)
    if inspect.isclass(code):
        stage: Any = code(*arguments)
        return None if stage.idle else Link(name, stage, stage.chance, stage, identity)
    return Link(name, lambda candidates, _: code(candidates, *arguments), None, None, identity)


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
        inputs = stage_inputs(engine, settings, name, vocabulary, vocabulary_size)
        inputs["earlier_stages"] = tuple(link.name for link in links)
        if link := bind(name, engine.implementation(name), inputs):
            links.append(link)
    return tuple(links)
