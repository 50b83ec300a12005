"""The mathematics of sampling: candidates in, candidates out. One sampler family a file.

A family is imported when `stages.<family>` is first read, so tables can name its code without loading NumPy and Numba.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samplers.stages import (  # noqa: F401
        adaptive,
        bias,
        cumulative,
        dry,
        mirostat,
        penalties,
        plugin,
        sigma,
        temperature,
        thresholds,
        top_k,
        typical,
        xtc,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
