"""Messages between the app and a model's process: a length, then MessagePack. Rows of logits follow it bare."""

from collections.abc import Sequence
from io import BufferedIOBase
from typing import Any

import msgspec

from samplers.data import Floats, empty_row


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
