"""A GGUF's single-valued metadata, in milliseconds. The `gguf` package's reader takes seconds over the token lists."""

import mmap
import struct
from pathlib import Path
from typing import Any

from samplers.errors import LabError, blaming

_NUMBERS = dict(
    zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), map(struct.Struct, (f"<{c}" for c in "BbHhIif?Qqd")), strict=True)
)
_TEXT, _ARRAY = 8, 9
_LENGTH = _NUMBERS[10]
MAX_ITEMS = 1 << 22


def is_gguf(path: Path) -> bool:
    if not path.is_file():
        return False
    with blaming(f"Cannot read {path}", OSError), path.open("rb") as file:
        return file.read(4) == b"GGUF"


class _Cursor:
    def __init__(self, data: Any) -> None:
        self.data, self.at = data, 8

    def value(self, kind: int) -> Any:
        if kind == _ARRAY:
            return self._skip_array(self.value(4), self.value(10))
        if kind == _TEXT:
            length = self.value(10)
            self.at += length
            return self.data[self.at - length : self.at].decode(errors="replace") if length < 1 << 20 else ""
        (number,) = _NUMBERS[kind].unpack_from(self.data, self.at)
        self.at += _NUMBERS[kind].size
        return number

    def _skip_array(self, kind: int, count: int) -> None:
        if kind != _TEXT:
            self.at += count * _NUMBERS[kind].size
            return
        at, data, unpack = self.at, self.data, _LENGTH.unpack_from
        for _ in range(min(count, MAX_ITEMS)):
            at += 8 + unpack(data, at)[0]
        self.at = at


def parse_metadata(data: Any, name: str) -> dict[str, Any]:
    cursor = _Cursor(data)
    try:
        _tensors, count = cursor.value(10), cursor.value(10)
        if count > 65536:
            raise OverflowError
        return {cursor.value(_TEXT): cursor.value(cursor.value(4)) for _ in range(count)}
    except (struct.error, KeyError, OverflowError):
        raise LabError(f"{name} is cut short or damaged: its GGUF header cannot be read.") from None


def read_metadata(path: Path) -> dict[str, Any]:
    if not is_gguf(path):
        raise LabError(f"{path.name} is not a GGUF file: it does not start with 'GGUF'.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return parse_metadata(data, path.name)
