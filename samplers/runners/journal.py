"""The finished replies of a long run, on disk until it ends, so that a stopped or killed run can go on."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from samplers.paths import data_path
from samplers.runners.reroll import Reroll
from samplers.runners.stored import StoredReply, digest
from samplers.sources.base import LiveSource

KEPT_SECONDS = 7 * 24 * 3600  # For a run that is never taken up again.
_LENGTH_BYTES = 4


class Journal:
    """A disk that cannot be written costs only the resuming, so its errors are passed over."""

    def __init__(self, source: LiveSource, name: str) -> None:
        self._source, self._path = source, data_path("unfinished", name)
        with suppress(OSError):
            for other in self._path.parent.iterdir():
                if time.time() - other.stat().st_mtime > KEPT_SECONDS:
                    other.unlink()
        self._kept = dict(self._read())
        source.stored_replies.update(self._kept)

    def _read(self) -> Iterator[tuple[str, StoredReply]]:
        """As far as it is whole. What follows is cut off, so that later records can be found."""
        with suppress(OSError), self._path.open("r+b") as file:
            good = 0
            with suppress(msgspec.DecodeError):
                while size := int.from_bytes(file.read(_LENGTH_BYTES)):
                    yield msgspec.msgpack.decode(file.read(min(size, 1 << 24)), type=tuple[str, StoredReply])
                    good = file.tell()
            file.truncate(good)

    def add(self, finished: Iterable[Reroll]) -> None:
        named = ((digest(self._source, reroll.request), reroll) for reroll in finished)
        records = [msgspec.msgpack.encode((key, StoredReply.of(one))) for key, one in named if key not in self._kept]
        if records:
            with suppress(OSError):
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with self._path.open("ab") as file:
                    file.write(b"".join(len(record).to_bytes(_LENGTH_BYTES) + record for record in records))

    def close(self) -> None:
        """The run has ended."""
        with suppress(OSError):
            self._path.unlink()
