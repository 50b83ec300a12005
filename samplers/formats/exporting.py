"""Writing a preset in any format, and saying what that changes or loses."""

from typing import NamedTuple

from samplers.engines import engine_of
from samplers.engines.translation import Translation, active_stages, translate, values_in_effect
from samplers.errors import LabError
from samplers.formats.base import Format
from samplers.formats.importing import losses_of, read_preset, reading_of
from samplers.formats.names import without_folders
from samplers.formats.recognition import FORMATS
from samplers.formats.redaction import PLACEHOLDER
from samplers.formats.rewriting import rewritten
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset

EXPORTS = {name: format for name, format in FORMATS.items() if format.filename}
_ALIASES = {
    "json": "sampler-lab",
    "llama.cpp": "llama-cli",
    "flags": "llama-cli",
    "ini": "llama-ini",
    "modelfile": "ollama",
}
_ALIASES |= {"lm-studio": "lmstudio", "generation_config": "transformers", "generation_config.json": "transformers"}


class Export(NamedTuple):
    text: str
    filename: str
    preset: Preset  # What the file will do.
    changed: list[str]
    lost: list[str]


def format_named(name: str) -> Format:
    if (format := EXPORTS.get(_ALIASES.get(name.lower(), name.lower()))) is None:
        raise LabError(f"There is no format {name!r} to write. Choose from {', '.join(EXPORTS)}.")
    return format


def export(preset: Preset, format_name: str = "sampler-lab", engine: str | None = None) -> Export:
    """The preset as a file for `engine`, or for the format's usual engine if the preset's own cannot take it.

    In the format that the preset came in, this is its own file with only the changed settings replaced.
    """
    format = format_named(format_name)
    if engine and engine not in format.engines:
        raise LabError(f"The {format.label} format is for {' or '.join(format.engines)}, not {engine}.")
    engine = engine or (preset.engine if preset.engine in format.engines else format.engines[0])
    moved, changed, lost = _translated(preset, engine, format)
    reading, text, part = reading_of(preset), None, ""
    if reading and reading.format.name == format.name and format.keeps_other_fields:
        try:
            original = read_preset(reading.text, engine, reading.part)
            text = rewritten(original, moved, format.shared_by_engines and engine != preset.engine)
            format, part = reading.format, reading.part
        except LabError as error:
            changed = [*changed, f"This is a new file, because the original cannot be edited. {error}"]
    if text is None:
        text, lost = format.write(moved.named(without_folders(preset.name))), lost + losses_of(preset)
    if PLACEHOLDER in text:
        changed = [*changed, f"Keys are never stored: put yours back in place of {PLACEHOLDER}."]
    written = read_preset(text, engine, part).preset
    return Export(text, format.filename, written, changed, lost + _not_held(moved, written, format.label))


def _translated(preset: Preset, engine: str, format: Format) -> Translation:
    profile = engine_of(preset)
    is_reordered = profile.given(preset)["samplers"] != profile.listed_by_default
    return translate(preset, engine, may_reorder=format.holds_order or (engine == preset.engine and not is_reordered))


def _not_held(wanted: Preset, written: Preset, label: str) -> list[str]:
    before, after, running = values_in_effect(wanted), values_in_effect(written), active_stages(written)
    keys = [
        key
        for key in engine_of(wanted).keys
        if before[key] != after[key] and (PARAMETERS[key].on or engine_of(wanted).stage_of(key) in (*running, ""))
    ]
    if "dry_sequence_breakers" in keys and not any((*before["dry_sequence_breakers"], *after["dry_sequence_breakers"])):
        keys.remove("dry_sequence_breakers")
    lost = [f"The {label} format cannot hold this value of {key}." for key in keys]
    order = [stage for stage in active_stages(wanted) if stage in running]
    if order != [stage for stage in running if stage in order]:
        lost.append(
            f"The {label} format cannot hold this order; it runs {', '.join(STAGES[stage].label for stage in running)}."
        )
    return lost
