"""Messages between the app and a model's process: a length, then MessagePack. Rows of logits follow it bare."""

from collections.abc import Iterable, Sequence
from io import BufferedIOBase
from typing import Any

import msgspec
import numpy as np

from samplers.data import UNSEEN, Floats, empty_row
from samplers.sources.prefix import Prefix


class Work(msgspec.Struct, frozen=True):
    """What llama.cpp has decoded, padding and probes included, and how long it took."""

    batches: int = 0
    tokens: int = 0
    seconds: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(self.batches + other.batches, self.tokens + other.tokens, self.seconds + other.seconds)

    def __sub__(self, other: "Work") -> "Work":
        return self + Work(-other.batches, -other.tokens, -other.seconds)


class RecentPrefixes:
    """Those of the last two requests. Both ends keep them, so that a request can name one by its key."""

    def __init__(self) -> None:
        self._last: dict[bytes, Prefix] = {}
        self._earlier: dict[bytes, Prefix] = {}

    def add(self, prefixes: Iterable[Prefix]) -> None:
        self._earlier, self._last = self._last, {prefix.key: prefix for prefix in prefixes}

    def __contains__(self, key: bytes) -> bool:
        return key in self._last or key in self._earlier

    def __getitem__(self, key: bytes) -> Prefix:
        return self._last.get(key) or self._earlier[key]


def loaded_head_kernel() -> Any:
    """Numba takes half a second to start, which each end spends while the model loads."""
    from samplers.kernels import head

    head(np.zeros(2, np.float32), UNSEEN, 1)
    return head


def send(stream: BufferedIOBase, message: Any, rows: Sequence[Floats] = ()) -> None:
    data = msgspec.msgpack.encode((message, [len(row) for row in rows]))
    stream.write(len(data).to_bytes(4, "little") + data)
    for row in rows:
        stream.write(row.data)
    stream.flush()


def receive(stream: BufferedIOBase) -> tuple[Any, list[Floats]]:
    length = int.from_bytes(stream.read(4), "little")
    data = stream.read(length)
    if not length or len(data) < length:
        raise EOFError
    message, sizes = msgspec.msgpack.decode(data)
    rows = [empty_row(size) for size in sizes]
    if any(stream.readinto(row.data) < row.nbytes for row in rows):
        raise EOFError
    return message, rows
