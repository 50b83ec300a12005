"""Preset files: recognise, read, check and write them."""

import os
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from samplers.engines import engine_of
from samplers.engines.checks import Finding, check
from samplers.engines.editing import on_engine
from samplers.engines.translation import active_stages, translate, values_in_effect
from samplers.errors import LabError, blaming
from samplers.formats.base import Format, Reading
from samplers.formats.recognition import FORMATS, UNKNOWN, recognise
from samplers.parameters import PARAMETERS, STAGES
from samplers.paths import typed_path
from samplers.preset import Preset
from samplers.text_files import MEGABYTE, decoded, read_limited, unwrapped, within

MAX_BYTES = MEGABYTE
EXPORTS = {name: format for name, format in FORMATS.items() if format.filename}
_ALIASES = {
    "json": "sampler-lab",
    "llama.cpp": "llama-cli",
    "flags": "llama-cli",
    "ini": "llama-ini",
    "modelfile": "ollama",
}
_ALIASES |= {"lm-studio": "lmstudio", "generation_config": "transformers", "generation_config.json": "transformers"}


@dataclass(frozen=True)
class Imported:
    preset: Preset
    reading: Reading

    def findings(self, preset: Preset | None = None) -> list[Finding]:
        """What the check finds in the file, or in the preset that it has since become, in the file's own words."""
        preset, spelling = preset or self.preset, self.reading.spelling
        open_ones = [f for f in self.reading.findings if not f.fix or preset.updated(**f.fix) != preset]
        return open_ones + [
            finding._replace(
                key=spelling.get(finding.key, finding.key),
                message=re.sub(
                    rf"\b{finding.key}\b(?! list)", lambda found: spelling.get(found[0], found[0]), finding.message
                ),
            )
            for finding in check(preset)
        ]


def _imported(reading: Reading, engine: str | None) -> Imported:
    Preset(engine or "llama.cpp")  # Refuses an unknown name before any reader uses it.
    reading.engine = engine or ""
    reading.format.read(reading)
    strange = {finding.key for finding in reading.findings if not finding.remedy}
    if strange and isinstance(reading.document, dict) and strange.issuperset(map(str, reading.document)):
        raise LabError(f"{UNKNOWN} Its keys are: {', '.join(reading.other_keys[:8])[:200]}.")
    preset = reading.preset
    return Imported(on_engine(preset, engine or preset.engine), reading)


def read_preset(data: bytes | str, engine: str | None = None, part: str = "", name: str = "") -> Imported:
    """Read a preset in any format. `engine` reads the same numbers as that engine would."""
    if isinstance(data, bytes) and data.startswith(b"GGUF"):
        from samplers.sources.gguf_header import parse_metadata

        return _imported(Reading(FORMATS["gguf"], parse_metadata(data, "This GGUF")), engine)
    within(len(data), MAX_BYTES, "This preset")
    format, document = recognise(unwrapped(decoded(data)))
    imported = _imported(Reading(format, document, part=part), engine)
    return replace(imported, preset=imported.preset.named(imported.preset.name or name))


def import_file(path: str | os.PathLike[str], engine: str | None = None, part: str = "") -> Imported:
    file = typed_path(path)
    if file.is_file():
        with blaming(f"Cannot read {file}", OSError), file.open("rb") as stream:
            is_gguf = stream.read(4) == b"GGUF"
        if is_gguf:
            from samplers.sources.gguf_header import read_metadata

            return _imported(Reading(FORMATS["gguf"], read_metadata(file)), engine)
    data = read_limited(file, MAX_BYTES)
    try:
        return read_preset(data, engine, part, file.name.split(".")[0])
    except LabError as error:
        raise LabError(f"{file.name}: {error}") from error


def load_preset(path: str | os.PathLike[str], engine: str | None = None) -> Preset:
    return import_file(path, engine).preset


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


def export(
    preset: Preset, format_name: str = "sampler-lab", original: Imported | None = None, engine: str | None = None
) -> Export:
    """The preset as a file for `engine`, or for the format's usual engine if the preset's own cannot take it."""
    format = format_named(format_name)
    if engine and engine not in format.engines:
        raise LabError(f"The {format.label} format is for {' or '.join(format.engines)}, not {engine}.")
    engine = engine or (preset.engine if preset.engine in format.engines else format.engines[0])
    moved, changed, lost = translate(preset, engine, may_reorder=format.holds_order)
    same_kind = original and (
        isinstance(original.reading.format, type(format)) or isinstance(format, type(original.reading.format))
    )
    reading = original.reading if original and same_kind else None
    text = format.write(moved, reading)
    written = read_preset(
        text, moved.engine, reading.part if reading and len(reading.parts) > 1 and format.name == "llama-ini" else ""
    ).preset
    return Export(text, format.filename, written, changed, lost + _not_held(moved, written, format.label))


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
