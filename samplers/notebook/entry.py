"""A notebook entry: what a page or a command showed, with the Specs behind it. It opens without the model."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from samplers.errors import LabError, blaming
from samplers.experiments.spec import Result, Spec, Status, as_data
from samplers.notebook.migration import entry_from_format_1
from samplers.preset import Preset
from samplers.registry import experiment
from samplers.runners.stored import StoredReply
from samplers.sources.spec import SourceSpec
from samplers.views.view import View

FORMAT_VERSION = 2


class Part(Struct, frozen=True):
    """One experiment of those on a page."""

    kind: str
    spec_data: dict[str, Any]
    view: View
    status: Status = "done"
    packed_replies: bytes = b""  # Of a run that ended early, which its Spec alone cannot bring back.

    @classmethod
    def of(cls, kind: str, result: Result[Any], replies: dict[str, StoredReply] | None = None) -> "Part":
        packed = msgspec.msgpack.encode(replies) if replies and result.status != "done" else b""
        return cls(kind, as_data(result.spec), experiment(kind).view(result), result.status, packed)

    @property
    def replies(self) -> dict[str, StoredReply]:
        return msgspec.msgpack.decode(self.packed_replies, type=dict[str, StoredReply]) if self.packed_replies else {}

    @property
    def spec(self) -> Spec:
        return experiment(self.kind).read_spec(self.spec_data)


class Entry(Struct, frozen=True):
    name: str
    kind: str
    page: str
    tab: str
    parts: list[Part]
    source: dict[str, Any]  # The model's identity and settings.
    note: str = ""
    versions: dict[str, str] = {}
    created: str = ""
    workspace: dict[str, Any] | None = None  # Format 1 kept every setting of the tab, not only those that it used.
    format: int = FORMAT_VERSION

    @property
    def specs(self) -> list[Spec]:
        return [part.spec for part in self.parts]

    @property
    def lettered(self) -> dict[int, Preset]:
        presets = {index: preset for spec in self.specs for index, preset in spec.lettered.items()}
        return {index: presets[index] for index in sorted(presets)}

    def source_spec(self, location: str | None = None) -> SourceSpec:
        """The source with the settings that it really had, including those that the program chose."""
        asked = self.parts[0].spec.source
        chosen = {
            key: self.source[key] for key in ("context", "threads", "width") if isinstance(self.source.get(key), int)
        }
        return msgspec.structs.replace(asked, location=location or asked.location, **chosen)

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, data: bytes | str) -> "Entry":
        with blaming("This entry is damaged", ValueError, TypeError, LookupError, AttributeError, RecursionError):
            fields = json.loads(data)
            fields = entry_from_format_1(fields) if fields.get("format") == 1 else fields
            if fields.get("format") != FORMAT_VERSION:
                raise LabError("This entry comes from a newer Sampler Lab. Update to open it.")
            entry = msgspec.convert(fields, cls)
        if not entry.parts or any(
            text.preset not in part.spec.lettered for part in entry.parts for text in part.view.texts
        ):
            raise LabError("This entry is damaged: it holds no experiment, or a text that belongs to no preset.")
        return entry


def current_versions() -> dict[str, str]:
    return {package: version(package) for package in ("sampler-lab", "llama-cpp-python", "numpy")}


def new_entry(
    name: str, parts: Sequence[Part], source: dict[str, Any], note: str = "", page: str = "", tab: str = ""
) -> Entry:
    """The first part is the main one. Without a `page`, the entry restores into that experiment's own."""
    if not name.strip():
        raise LabError("An entry needs a name.")
    main, created = experiment(parts[0].kind), datetime.now(UTC).isoformat(timespec="seconds")
    page, tab = (page, tab) if page else (main.page, main.tab)
    kind = "tune" if page == "tune" and [part.kind for part in parts] != ["position"] else parts[0].kind
    return Entry(name.strip(), kind, page, tab, list(parts), source, note, current_versions(), created)
