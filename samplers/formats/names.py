"""Names for presets. They travel in links and shared files, so they never hold a folder."""

import re

from samplers.paths import last_component

_EXTENSIONS = re.compile(r"(?<=.)(\.(preset|settings))?\.[a-z][a-z0-9]*$", re.I)
# A slash alone makes no path: "top-k/min-p" is a fine name.
_FOLDERS = re.compile(
    r"""(?<![^\s("'])(?:(?:~|\.\.?|[A-Za-z]:)?[\\/]+(?=\S)(?:[^\\/]*+[\\/])*+"""
    r"""|(?:[^\s\\/]++[\\/])++(?=[^\\/]*\.(?:gguf|safetensors|json|ya?ml|ini)\b))"""
)


def name_of_file(filename: str) -> str:
    """Without its folder and extension: presets/ap0.2.json gives ap0.2."""
    return _EXTENSIONS.sub("", last_component(filename))


def without_folders(name: str) -> str:
    return _FOLDERS.sub("", name)
