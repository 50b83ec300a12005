"""Messages between the app and a model's process: a length, then MessagePack."""

from typing import IO, Any

import msgspec


def send(stream: IO[bytes], message: Any) -> None:
    data = msgspec.msgpack.encode(message)
    stream.write(len(data).to_bytes(4, "little"))
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    length = int.from_bytes(stream.read(4), "little")
    data = stream.read(length)
    if not length or len(data) < length:
        raise EOFError
    return msgspec.msgpack.decode(data)
