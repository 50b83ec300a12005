"""Which of a preset's stages and values act on its engine."""

from typing import Any

from samplers.engines.profile import WINDOWS
from samplers.engines.profiles import engine_of
from samplers.parameters import PARAMETERS, STAGES, Settings
from samplers.preset import Preset


def active_stages(preset: Preset) -> list[str]:
    engine = engine_of(preset)
    settings = engine.settings(preset)
    closed = {key for key, size in WINDOWS.items() if settings[size] == 0}
    return [
        stage for stage in engine.plan(settings) if engine.is_on(stage, settings) and STAGES[stage].window not in closed
    ]


def values_in_effect(preset: Preset) -> dict[str, Any]:
    """Every parameter as it acts: those of stages that do not run are neutral."""
    engine, running = engine_of(preset), active_stages(preset)
    settings = engine.settings(preset)
    values = {
        key: settings[key] if engine.stage_of(key) in (*running, "") else parameter.neutral
        for key, parameter in PARAMETERS.items()
    }
    return (
        values
        | {"top_k": max(values["top_k"], 0), "do_sample": True}
        | ({"temperature": 0.0} if "greedy" in engine.plan(settings) else {})
    )


def greedy_stage(preset: Preset) -> str | None:
    """The stage at which the likeliest token simply wins: temperature at 0, or the engine's own greedy step."""
    engine = engine_of(preset)
    settings = engine.settings(preset)
    plan = engine.plan(settings)
    if "greedy" in plan:
        return "greedy"
    is_zero = settings["temperature"] == 0 and not settings["dynatemp_range"]
    return "temperature" if is_zero and "temperature" in plan else None


def can_reorder(stage: str, settings: Settings) -> bool:
    """Whether the stage can change which token is likeliest. Smoothing can only with an extreme curve."""
    return STAGES[stage].reorders and not (stage == "smoothing" and 1 <= settings["smoothing_curve"] <= 3)


def up_to_last_reordering(stages: list[str], settings: Settings) -> list[str]:
    """Those that bear on which token ends up likeliest: a cut decides what a later stage can promote."""
    return stages[: max((at + 1 for at, stage in enumerate(stages) if can_reorder(stage, settings)), default=0)]


def deciding_stages(preset: Preset) -> list[str]:
    """The active stages that bear on the draw. Under greedy decoding, only those that bear on the winner do."""
    running, greedy = active_stages(preset), greedy_stage(preset)
    if greedy is None:
        return running
    earlier = running[: running.index(greedy)] if greedy in running else running
    return up_to_last_reordering(earlier, engine_of(preset).settings(preset))


def ignores_seed(preset: Preset) -> bool:
    """Whether it writes the same reply with every seed."""
    leaves_one = greedy_stage(preset) is not None or (values_in_effect(preset)["top_k"] == 1)
    return leaves_one and "xtc" not in active_stages(preset)
