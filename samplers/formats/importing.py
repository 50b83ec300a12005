"""Reading a preset from a file in any format, and checking it in that file's words."""

import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from samplers.engines.checks import Finding, check
from samplers.engines.editing import on_engine
from samplers.errors import LabError, blaming
from samplers.formats.base import Reading
from samplers.formats.names import name_of_file, without_folders
from samplers.formats.recognition import FORMATS, UNKNOWN, recognise
from samplers.formats.redaction import redacted
from samplers.paths import typed_path
from samplers.preset import Origin, Preset
from samplers.text_files import MEGABYTE, decoded, read_limited, unwrapped, within

MAX_BYTES = MEGABYTE


@dataclass(frozen=True)
class Imported:
    preset: Preset
    reading: Reading

    def findings(self) -> list[Finding]:
        """What the check finds, in the file's own words."""
        preset, spelling = self.preset, self.reading.spelling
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


def _imported(reading: Reading, engine: str | None, name: str = "") -> Imported:
    Preset(engine or "llama.cpp")  # Refuses an unknown name before any reader uses it.
    reading.engine = engine or ""
    reading.format.read(reading)
    strange = {finding.key for finding in reading.findings if not finding.remedy}
    if strange and isinstance(reading.document, dict) and strange.issuperset(map(str, reading.document)):
        raise LabError(f"{UNKNOWN} Its keys are: {', '.join(reading.other_keys[:8])[:200]}.")
    preset = reading.preset.named(without_folders(reading.name or name))
    return Imported(on_engine(preset, engine or preset.engine), reading)


def read_preset(data: bytes | str, engine: str | None = None, part: str = "", name: str = "") -> Imported:
    """Read a preset in any format. `engine` reads the same numbers as that engine would."""
    if isinstance(data, bytes) and data.startswith(b"GGUF"):
        from samplers.sources.gguf_header import parse_metadata

        return _imported(Reading(FORMATS["gguf"], parse_metadata(data, "This GGUF")), engine)
    within(len(data), MAX_BYTES, "This preset")
    text = redacted(unwrapped(decoded(data)))
    imported = _imported(Reading(*recognise(text), text=text, part=part), engine, name)
    return replace(imported, preset=replace(imported.preset, origin=Origin(text, part, imported.preset.engine)))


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
        return read_preset(data, engine, part, name_of_file(file.name))
    except LabError as error:
        raise LabError(f"{file.name}: {error}") from error


def load_preset(path: str | os.PathLike[str], engine: str | None = None) -> Preset:
    return import_file(path, engine).preset


@lru_cache(maxsize=32)
def _reading(origin: Origin) -> Reading:
    return read_preset(origin.text, origin.engine, origin.part).reading


def reading_of(preset: Preset) -> Reading | None:
    """What the file that the preset came from held. Callers share the result, and must not change it."""
    return _reading(preset.origin) if preset.origin else None


def findings_of(preset: Preset) -> list[Finding]:
    """What the check finds, in the words of the file that the preset came from, if there is one."""
    reading = reading_of(preset)
    return Imported(preset, reading).findings() if reading else check(preset)


def losses_of(preset: Preset) -> list[str]:
    """What in the preset's file changes the choice of token, and goes with no conversion."""
    reading = reading_of(preset)
    return [
        f"Sampler Lab does not model {thing}, which can change the choice of token, so it is left behind."
        for thing in (reading.unmodelled if reading else ())
    ]
