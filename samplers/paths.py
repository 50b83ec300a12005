"""Where Sampler Lab keeps the user's things, and where its own files are."""

import os
from pathlib import Path, PureWindowsPath

from platformdirs import user_data_path

_PACKAGE = Path(__file__).parent
# A wheel carries the app's top-level files inside the package; a checkout has them beside it.
APP_FOLDER = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def data_path(*parts: str) -> Path:
    return Path(os.environ.get("SAMPLER_LAB_HOME") or user_data_path("sampler-lab", appauthor=False)).joinpath(*parts)


def typed_path(text: str | os.PathLike[str]) -> Path:
    """A path as people type or paste it. Links stay links: a split GGUF's parts are found by name."""
    return Path(os.fspath(text).strip().strip("\"'")).expanduser().absolute()


def last_component(path: str) -> str:
    return PureWindowsPath(path).name  # It takes both kinds of slash.


def public_model_name(name: str) -> str:
    """A model's name without the folders, where it is a path. A Hub name such as `owner/model` stays whole."""
    is_path = name.startswith(("/", ".", "~")) or "\\" in name or name.count("/") > 1 or name.lower().endswith(".gguf")
    return last_component(name) if is_path else name
