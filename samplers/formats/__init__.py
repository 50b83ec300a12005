"""Preset files: recognise, read, check and write them."""

from samplers.formats.exporting import EXPORTS, Export, export, format_named
from samplers.formats.importing import (
    MAX_BYTES,
    Imported,
    findings_of,
    import_file,
    load_preset,
    losses_of,
    read_preset,
    reading_of,
)
from samplers.formats.names import name_of_file

__all__ = [
    "EXPORTS",
    "MAX_BYTES",
    "Export",
    "Imported",
    "export",
    "findings_of",
    "format_named",
    "import_file",
    "load_preset",
    "losses_of",
    "name_of_file",
    "read_preset",
    "reading_of",
]
