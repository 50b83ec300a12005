"""A preset in a line of words."""

from samplers.engines.profiles import engine_of
from samplers.engines.translation import active_stages
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset


def summary_of(preset: Preset) -> str:
    """The settings that act, in the order in which they do."""
    engine = engine_of(preset)
    settings = engine.settings(preset)
    keys = [key for stage in active_stages(preset) for key in engine.keys if engine.stage_of(key) == stage]
    shown = [key for key in keys if settings[key] != PARAMETERS[key].neutral or key == "adaptive_decay"]
    return (
        ", ".join(f"{key} {settings[key]:g}" if isinstance(settings[key], float | int) else key for key in shown)
        or "no sampler"
    )


def chain_of(preset: Preset) -> str:
    """The stages that act, in order."""
    return " → ".join(STAGES[stage].label for stage in active_stages(preset)) or "no sampler at all"
