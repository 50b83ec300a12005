"""Carries a preset to another engine, keeping its behaviour where mathematics can, and saying what is lost."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from samplers.engines.editing import with_stage
from samplers.engines.effect import active_stages, greedy_stage, values_in_effect
from samplers.engines.losses import losses
from samplers.engines.profile import LONG_WINDOW, Engine
from samplers.engines.profiles import ENGINES, engine_of
from samplers.parameters import EVERYTHING, STAGES
from samplers.preset import Preset


class Translation(NamedTuple):
    preset: Preset
    changed: list[str]  # Numbers that were altered to keep the behaviour.
    lost: list[str]


def _window(size: int, target: Engine, meanings: Mapping[int, int]) -> int:
    """How to write a window of `size` tokens for `target`."""
    if size != EVERYTHING:
        return size
    usable = (
        value for value, meant in meanings.items() if meant == size and (value >= 0 or target.safe_negative_window)
    )
    return next(usable, LONG_WINDOW)


def _listed(source: Engine, target: Engine, running: list[str]) -> tuple[str, ...]:
    """The running stages in their old order, with the target's idle ones in their usual places."""
    names = []
    for stage in running:
        names.append(stage if stage in target.stages else STAGES[stage].part_of)
        names += [part for part in target.stages if STAGES[part].part_of == stage and part not in source.stages]
    listable = (*target.listed_by_default, *target.opt_in)
    listed = tuple(dict.fromkeys(name for name in names if name in listable))
    for stage in target.listed_by_default:
        # A stage that shares its place with a running one must not drag that one forward.
        group = next((group for group in target.movable if stage in group), (stage,))
        if partner := next((name for name in group if name in listed and name != stage), None):
            at = listed.index(partner) + (group.index(stage) > group.index(partner))
            listed = listed if stage in listed else (*listed[:at], stage, *listed[at:])
        listed = with_stage(target, listed, stage)
    return listed


def _sees_temperature(stages: list[str]) -> bool:
    return "temperature" in stages[: stages.index("min_p")]


def _values_for(preset: Preset, target: Engine, may_reorder: bool) -> dict[str, Any]:
    source, wanted, running = engine_of(preset), values_in_effect(preset), active_stages(preset)
    settings, values = source.settings(preset), {key: wanted[key] for key in target.keys}
    windows = {STAGES[stage].window for stage in running}
    if "dry_penalty_last_n" in windows and "dry" in target.stages:
        # An engine whose DRY has no window of its own uses the penalties'.
        key, meanings = "dry_penalty_last_n", target.dry_windows
        if key not in values:
            key, meanings = "repeat_last_n", target.penalty_windows
        values[key] = _window(settings["dry_window"], target, meanings)
    if "repeat_last_n" in windows and "repeat_last_n" in values:
        values["repeat_last_n"] = _window(settings["penalty_window"], target, target.penalty_windows)
    if greedy_stage(preset) and "do_sample" in values:
        values |= {"temperature": 1.0, "do_sample": False}
    if target.movable and may_reorder:
        values["samplers"] = _listed(source, target, running)
    return values


def _min_p_across_temperature(preset: Preset, moved: Preset) -> Translation:
    """`moved`, with the min-p that keeps the same tokens on whichever side of temperature it now stands."""
    exponent = 1.0
    for side, power in ((preset, 1), (moved, -1)):
        running, values = active_stages(side), values_in_effect(side)
        if "min_p" not in running or not values["temperature"] or values["dynatemp_range"]:
            return Translation(moved, [], [])
        exponent *= values["temperature"] ** power if _sees_temperature(running) else 1
    min_p = values_in_effect(preset)["min_p"]
    adjusted = float(f"{min_p**exponent:.9g}")
    if adjusted == float(f"{min_p:.9g}"):
        return Translation(moved, [], [])
    place = "after" if _sees_temperature(active_stages(moved)) else "before"
    note = f"min_p {min_p:g} becomes {adjusted:.4g}, because {moved.engine} applies it {place} temperature."
    return Translation(moved.updated(min_p=adjusted), [note], [])


def translate(preset: Preset, engine: str, may_reorder: bool = True) -> Translation:
    """A preset that `engine` accepts. Without `may_reorder`, it runs in the engine's usual order."""
    target, stays = ENGINES[engine], engine == preset.engine and may_reorder
    moved = preset if stays else replace(preset, engine=engine, values=_values_for(preset, target, may_reorder))
    changed: list[str] = []
    lost: list[str] = []
    explained: set[str] = set()
    for refusal in target.refused(moved):
        fixed = moved.updated(**refusal.fix)
        acts_alike = values_in_effect(fixed) == values_in_effect(moved)
        (changed if acts_alike else lost).append(f"{refusal.message} This sets {refusal.fix_in_words}.")
        moved, explained = fixed, explained | set(refusal.fix)
    if not stays:
        moved, adjusted, _ = _min_p_across_temperature(preset, moved)
        changed, explained = changed + adjusted, explained | ({"min_p"} if adjusted else set())
    return Translation(moved, changed, lost + losses(preset, moved, explained))
