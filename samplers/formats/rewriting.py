"""Writes a preset into the file that it came from, changing as few fields as possible."""

from collections.abc import Callable, Collection
from typing import Any

from samplers.engines import engine_of
from samplers.engines.translation import active_stages, values_in_effect
from samplers.errors import LabError
from samplers.formats.base import Document
from samplers.formats.importing import Imported, read_preset
from samplers.preset import Preset


def _in_effect(preset: Preset) -> dict[str, Any]:
    refused = [refusal.key for refusal in engine_of(preset).refused(preset)]
    return values_in_effect(preset) | {"stages": active_stages(preset), "refused": refused}


def _as_given(preset: Preset) -> dict[str, Any]:
    """Idle settings too: the person may have changed one."""
    given = engine_of(preset).given(preset)
    return given | dict(preset.values) | {"samplers": given["samplers"]}


def rewritten(original: Imported, wanted: Preset, keep_idle_settings: bool = False) -> str:
    """`original` must have been read for the engine of `wanted`.

    Each trial is read back, because fields depend on one another: a new order means nothing under `temperature_last`.
    """
    reading = original.reading
    before, after = reading.format.settings(original.preset), reading.format.settings(wanted)

    def text_with(fields: Collection[str]) -> str:
        changes: Document = {field: value for field, value in after.items() if field in fields}
        return reading.format.edit(reading, changes) if changes else reading.text

    def read_back(fields: Collection[str]) -> Preset:
        return read_preset(text_with(fields), wanted.engine, reading.part).preset

    # What the format cannot hold exactly should come out as it does when every field is written.
    nearest = read_back(after)
    views: list[Callable[[Preset], dict[str, Any]]] = [_in_effect] if keep_idle_settings else [_in_effect, _as_given]
    targets = [(view, view(wanted), view(nearest)) for view in views]

    def suffices(fields: Collection[str]) -> bool:
        try:
            result = read_back(fields)
        except LabError:  # Such as a new min_temp above the old max_temp.
            return False
        return all(
            value in (exact[key], near[key]) for view, exact, near in targets for key, value in view(result).items()
        )

    changed = {field for field in after if before[field] != after[field]}
    fields = next(filter(suffices, [changed, *(changed | {field} for field in after)]), set(after))
    for field in after:
        if field in fields and suffices(fields - {field}):
            fields -= {field}
    return text_with(fields)
