"""A preset inside a link. Nothing else travels with it: no prompt, path or key."""

import base64
import json

from samplers.errors import LabError, blaming
from samplers.formats.names import without_folders
from samplers.preset import Preset
from samplers.text_files import parse_json

MAX_LENGTH = 30_000


def link_query(preset: Preset) -> str:
    settings = preset.named(without_folders(preset.name)).to_dict()
    packed = base64.urlsafe_b64encode(json.dumps(settings, separators=(",", ":")).encode()).decode().rstrip("=")
    if len(packed) > MAX_LENGTH:
        raise LabError("This preset is too large for a link. Send the file instead.")
    return f"preset={packed}"


def preset_from_link(packed: str) -> Preset:
    try:
        with blaming("It is not base64", ValueError):
            text = base64.urlsafe_b64decode(packed[:MAX_LENGTH] + "==").decode()
        return Preset.from_dict(parse_json(text))
    except LabError as error:
        raise LabError(f"The link's preset is cut short or damaged. {error}") from error
