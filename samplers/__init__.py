"""Sampler Lab: sample from logits exactly as your engine does."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that commands which never sample do not wait for NumPy and Numba.
_HOMES = {
    "LabError": "errors",
    "Preset": "preset",
    "Row": "data",
    "Sampler": "engines.sampler",
    "Slider": "plugins",
    "Vocabulary": "data",
    "load_preset": "formats",
    "load_tasks": "tasks.files",
    "open_source": "sources",
    **dict.fromkeys(("adaptive", "compare", "generate", "leave_loop", "recommend", "replay", "sweep"), "api"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'samplers' has no attribute {name!r}")
    return getattr(import_module(f"samplers.{_HOMES[name]}"), name)
