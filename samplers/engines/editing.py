"""Changes to a preset that keep it doing what the person meant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from samplers.engines.profile import Engine
from samplers.engines.profiles import ENGINES, engine_of
from samplers.parameters import PARAMETERS
from samplers.preset import Preset


def with_stage(engine: Engine, listed: Sequence[str], stage: str) -> tuple[str, ...]:
    """`listed`, with `stage` put in before the first stage that follows it by default."""
    if stage in listed or stage not in (*engine.listed_by_default, *engine.opt_in):
        return tuple(listed)
    later = engine.stages[engine.stages.index(stage) + 1 :]
    at = next((at for at, name in enumerate(listed) if name in later), len(listed))
    return (*listed[:at], stage, *listed[at:])


def set_value(preset: Preset, key: str, value: Any) -> Preset:
    """Set a value as a slider does: a sampler that is turned on joins the chain."""
    preset, engine = preset.updated(**{key: value}), engine_of(preset)
    if not engine.movable or key not in PARAMETERS or not PARAMETERS[key].on:
        return preset
    listed, stage = engine.given(preset)["samplers"], engine.stage_of(key)
    if PARAMETERS[key].is_on(preset.values[key]):
        wanted = listed if stage in engine.arranged(listed) else with_stage(engine, listed, stage)
    else:
        # Listed but off, llama.cpp's adaptive-p would still change how seeds are used.
        wanted = tuple(name for name in listed if name != stage or stage in engine.order)
    return preset if wanted == listed else preset.updated(samplers=wanted)


def with_values(preset: Preset, values: Mapping[str, Any]) -> Preset:
    for key, value in values.items():
        preset = set_value(preset, key, value)
    return preset


def groups_in_order(preset: Preset) -> list[tuple[str, ...]]:
    """The movable groups of stages, in the order in which they run."""
    engine = engine_of(preset)
    group_from = {group[0]: group for group in engine.movable}
    return [group_from[name] for name in engine.arranged(engine.given(preset)["samplers"]) if name in group_from]


def swapped(preset: Preset, first: int, second: int) -> Preset:
    engine, groups = engine_of(preset), groups_in_order(preset)
    groups[first], groups[second] = groups[second], groups[first]
    end = [name for name in engine.given(preset)["samplers"] if name in engine.opt_in]
    return preset.updated(samplers=[*(name for group in groups for name in group), *end])


def on_engine(preset: Preset, name: str) -> Preset:
    """The same numbers, given to another engine. An order that was never changed becomes that engine's own."""
    moved, old = replace(preset, engine=name), engine_of(preset)
    if name == preset.engine:
        return preset
    listed = preset.values.get("samplers")
    if listed is None:
        return moved
    if [stage for stage in listed if stage != "adaptive_p"] != [s for s in old.listed_by_default if s != "adaptive_p"]:
        return moved
    new = ENGINES[name]
    if new.movable and "adaptive_p" in listed and old.is_on("adaptive_p", old.settings(preset)):
        return moved.updated(samplers=with_stage(new, new.listed_by_default, "adaptive_p"))
    return moved.without(["samplers"])
