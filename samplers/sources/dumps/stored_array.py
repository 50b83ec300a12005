"""An array that stays in its file. It is read, not mapped: a map kills the process if the file then shrinks."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from samplers.errors import LabError

PAGE_BYTES, BLOCK_BYTES = 4096, 1 << 20


@dataclass(frozen=True)
class StoredArray:
    """As much of an ndarray as the readers use. `np.asarray` reads all of it."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"

    def reshape(self, shape: tuple[int, ...]) -> "StoredArray":
        """Only for adding or dropping axes of length 1."""
        return replace(self, shape=shape)

    def _read(self, file: IO[bytes], start: int, count: int) -> np.ndarray:
        file.seek(self.offset + start * self.dtype.itemsize)
        data = file.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise LabError(f"{self.path.name} is cut short.")
        return np.frombuffer(data, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self.path.open("rb") as file:
            return self._read(file, 0, math.prod(self.shape)).reshape(self.shape, order=self.order)

    def __getitem__(self, position: int) -> np.ndarray:
        """One row of a two-dimensional array."""
        rows, size = self.shape
        with self.path.open("rb") as file:
            if self.order == "C":
                return self._read(file, position * size, size)
            # In Fortran's order a row is spread over the file: read through short gaps, and seek over long ones.
            gap = rows * self.dtype.itemsize
            step = BLOCK_BYTES // gap if gap <= PAGE_BYTES else 1
            row = np.empty(size, self.dtype)
            for start in range(0, size, step):
                span = (min(step, size - start) - 1) * rows + 1
                row[start : start + step] = self._read(file, start * rows + position, span)[::rows]
            return row
