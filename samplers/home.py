"""Where Sampler Lab keeps the user's things, and where its own files are."""

import os
from pathlib import Path

from platformdirs import user_data_path

_PACKAGE = Path(__file__).parent
# A wheel carries the app's top-level files inside the package; a checkout has them beside it.
APP_FOLDER = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def home(*parts: str) -> Path:
    return Path(os.environ.get("SAMPLER_LAB_HOME") or user_data_path("sampler-lab", appauthor=False)).joinpath(*parts)


def typed_path(text: str | os.PathLike[str]) -> Path:
    """A path as people type or paste it. Links stay links: a split GGUF's parts are found by name."""
    return Path(os.fspath(text).strip().strip("\"'")).expanduser().absolute()
