"""An entry without what is private to this machine: folders, addresses, and the files that presets came from."""

from typing import Any

from msgspec.structs import replace

from samplers.notebook.entry import Entry
from samplers.paths import last_component, public_model_name
from samplers.sources.spec import SourceSpec


def _place(location: str) -> str:
    return "a server" if SourceSpec(location).is_server else last_component(location)


_SHORTENED = {
    "location": _place,
    "vocabulary": _place,
    "carry_from": _place,
    "judge": _place,
    "judge_model": public_model_name,
    "model": public_model_name,
}


def public_form(data: Any) -> Any:
    if isinstance(data, dict):
        return {
            key: _SHORTENED[key](value) if key in _SHORTENED and isinstance(value, str) else public_form(value)
            for key, value in data.items()
            if key != "origin"
        }
    return [public_form(item) for item in data] if isinstance(data, list | tuple) else data


def for_sharing(entry: Entry) -> Entry:
    model = str(entry.source.get("name", ""))
    source = entry.source | {"name": public_model_name(model)}
    workspace = entry.workspace and public_form(entry.workspace)
    if workspace and not entry.parts[0].spec_data.get("prompt"):  # A dump did not use them.
        workspace = {key: value for key, value in workspace.items() if key not in ("prompt", "more_prompts")}
    return replace(
        entry,
        name=entry.name.replace(model, source["name"]),  # The name that is offered holds the model's.
        source=source,
        # Another person's replies must never pass for ones that this machine's model wrote.
        parts=[replace(part, spec_data=public_form(part.spec_data), packed_replies=b"") for part in entry.parts],
        workspace=workspace,
    )
