"""A notebook entry: an experiment's setup and results, complete enough to open without the model."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from samplers.errors import LabError, blaming
from samplers.experiments.setup import Setup
from samplers.sources.base import SourceSpec

FORMAT_VERSION = 1


class Text(Struct, frozen=True):
    preset: int
    seed: int
    tokens: tuple[int, ...]
    text: str
    prompt: int = 0


class Table(Struct, frozen=True):
    title: str
    columns: list[str]
    rows: list[list[str | int | float | None]]


class Chart(Struct, frozen=True):
    title: str
    figure: dict[str, Any]


class Results(Struct, frozen=True):
    sentences: list[str] = []
    tables: list[Table] = []
    charts: list[Chart] = []
    texts: list[Text] = []


class Entry(Struct, frozen=True):
    name: str
    kind: str  # The page that it came from, and restores into.
    setup_data: dict[str, Any]
    source: dict[str, Any]  # The model's identity and settings.
    results: Results
    note: str = ""
    votes: list[tuple[int, int]] = []  # Winner and loser of each round of a blind test.
    versions: dict[str, str] = {}
    created: str = ""
    format: int = FORMAT_VERSION

    @property
    def setup(self) -> Setup:
        return Setup.from_data(self.setup_data)

    def source_spec(self, location: str | None = None) -> SourceSpec:
        """The source with the settings that it really had, including those that the program chose."""
        chosen = {
            key: self.source[key] for key in ("context", "threads", "width") if isinstance(self.source.get(key), int)
        }
        return msgspec.structs.replace(self.setup.source, location=location or self.setup.source.location, **chosen)

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, data: bytes | str) -> "Entry":
        with blaming("This entry is damaged", ValueError, AttributeError, RecursionError):
            fields = json.loads(data)
            if fields.get("format") != FORMAT_VERSION:
                raise LabError("This entry comes from a newer Sampler Lab. Update to open it.")
            entry = msgspec.convert(fields, cls)
        if any(not 0 <= text.preset < len(entry.setup.presets) for text in entry.results.texts) or not entry.setup:
            raise LabError("This entry is damaged: a text belongs to no preset.")
        return entry


def current_versions() -> dict[str, str]:
    return {package: version(package) for package in ("sampler-lab", "llama-cpp-python", "numpy")}


def new_entry(name: str, kind: str, setup: Setup, source: dict[str, Any], results: Results, **extras: Any) -> Entry:
    if not name.strip():
        raise LabError("An entry needs a name.")
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return Entry(
        name.strip(), kind, setup.to_data(), source, results, versions=current_versions(), created=created, **extras
    )
