"""A preset in a line of words."""

from samplers.engines.effect import active_stages, greedy_stage
from samplers.engines.profiles import engine_of
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset


def _acting(preset: Preset) -> list[str]:
    """The active stages, with those that have no parameter to turn them on."""
    engine, running = engine_of(preset), active_stages(preset)
    return [stage for stage in engine.plan(engine.settings(preset)) if stage in running or not engine.switches[stage]]


def summary_of(preset: Preset) -> str:
    """The settings that act, in the order in which they do."""
    engine, greedy = engine_of(preset), greedy_stage(preset)
    settings = engine.settings(preset)
    parts = []
    for stage in _acting(preset):
        if stage == greedy:
            parts.append(f"{'temperature 0' if settings['do_sample'] else 'do_sample off'} (greedy)")
        elif not engine.switches[stage]:
            parts.append(STAGES[stage].word)
        else:
            parts += [
                f"{key} {settings[key]:g}" if type(settings[key]) in (float, int) else key
                for key in engine.keys
                if engine.stage_of(key) == stage
                and (settings[key] != PARAMETERS[key].neutral or key == "adaptive_decay")
            ]
    return ", ".join(parts) or "no sampler"


def chain_of(preset: Preset) -> str:
    """The stages that act, in order."""
    greedy = greedy_stage(preset)
    labels = (STAGES["greedy" if stage == greedy else stage].label for stage in _acting(preset))
    return " → ".join(labels) or "no sampler at all"
