"""Varying some of a preset's settings."""

from collections.abc import Sequence

from samplers.engines import engine_of
from samplers.engines.editing import set_value
from samplers.errors import LabError
from samplers.parameters import PARAMETERS
from samplers.preset import Preset


def variable_keys(preset: Preset) -> list[str]:
    return [key for key in engine_of(preset).keys if PARAMETERS[key].slider]


def check_variable(preset: Preset, keys: Sequence[str]) -> None:
    for key in keys:
        if key not in variable_keys(preset):
            raise LabError(
                f"{key} cannot be varied on {preset.engine}. Choose from {', '.join(variable_keys(preset))}."
            )
    if len(set(keys)) < len(keys):
        raise LabError("The same parameter is named twice.")


def slider_range(key: str) -> tuple[float, float]:
    return ((PARAMETERS[key].slider if key in PARAMETERS else None) or (0, 1))[:2]


def rounded(key: str, value: float) -> float:
    return round(value) if isinstance(PARAMETERS[key].neutral, int) else float(f"{value:.6g}")


def varied(preset: Preset, keys: Sequence[str], values: Sequence[float]) -> Preset:
    for key, value in zip(keys, values, strict=True):
        preset = set_value(preset, key, rounded(key, value))
    return preset
