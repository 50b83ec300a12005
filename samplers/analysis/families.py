"""Families of samplers to try in a preset's place, each as a few presets from tame to bold."""

from collections.abc import Mapping
from typing import NamedTuple

from samplers.engines import engine_of
from samplers.engines.editing import set_value, with_values
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset


class Family(NamedTuple):
    name: str
    key: str
    values: tuple[float, ...]
    instead: Mapping[str, float] | None = None  # In place of the preset's own way of picking. None keeps that.


FAMILIES = (
    Family("Your temperature", "temperature", (0.2, 0.6, 1.0, 1.4)),
    Family("Min-p 0.1", "temperature", (0.7, 1.2, 2.0), {"min_p": 0.1}),
    Family("Top-p 0.9", "temperature", (0.6, 0.9, 1.2), {"top_p": 0.9}),
    Family("Top-n-sigma 1", "temperature", (0.7, 1.5), {"top_n_sigma": 1.0}),
    Family("Adaptive-p", "adaptive_target", (0.7, 0.5, 0.3), {"min_p": 0.08, "adaptive_decay": 0.8}),
    Family("XTC", "xtc_probability", (0.25, 0.6), {"min_p": 0.05}),
    Family("Your DRY", "dry_multiplier", (0.0, 0.4, 1.2)),
    Family("Your presence penalty", "presence_penalty", (0.0, 0.5, 1.5)),
    Family("Your repetition penalty", "repeat_penalty", (1.0, 1.1, 1.2)),
)


def _without_picking(preset: Preset) -> Preset:
    """Its penalties and biases stay."""
    engine = engine_of(preset)
    given, switches = engine.given(preset), (PARAMETERS[key] for key in engine.keys if PARAMETERS[key].on)
    picking = (one for one in switches if one.stage not in ("", "logit_bias") and not STAGES[one.stage].reads_history)
    return with_values(preset, {one.key: one.neutral for one in picking if one.is_on(given[one.key])})


def family_lines(preset: Preset) -> dict[str, list[Preset]]:
    """Those that the preset's engine has. One that only changes a setting passes through the preset itself."""
    engine, lines = engine_of(preset), {}
    for name, key, values, instead in FAMILIES:
        if {key, *(instead or ())} <= set(engine.keys):
            base, own = (
                preset if instead is None else with_values(_without_picking(preset), instead),
                engine.given(preset)[key],
            )
            steps = values if instead else sorted({*values, own})
            line = [preset if not instead and value == own else set_value(base, key, value) for value in steps]
            lines[name] = [one for one in line if not engine.refused(one)]
    return lines


def changes_between(preset: Preset, other: Preset) -> str:
    """What to set, as an inline preset spells it."""
    engine = engine_of(preset)
    old, new = engine.given(preset), engine.given(other)
    return " ".join(f"{key}={new[key]:g}" for key in engine.keys if new[key] != old[key])
