"""A dump's files as they were when it was opened, so that rows of two versions never mix."""

import time
from collections.abc import Sequence
from pathlib import Path

from samplers.errors import LabError
from samplers.sources.base import fingerprint

CLOCK_TICK_SECONDS = 0.01  # A file's time can be this coarse.


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


class OpenedFiles:
    def __init__(self, paths: Sequence[Path]) -> None:
        """The first path holds the logits."""
        if abs(time.time() - paths[0].stat().st_mtime) < CLOCK_TICK_SECONDS:
            time.sleep(CLOCK_TICK_SECONDS)  # Or a second write within the same tick would leave no trace.
        self._stamps = {path: _stamp(path) for path in paths}
        self.fingerprint = fingerprint(paths[0])

    def check_unchanged(self) -> None:
        for path, stamp in self._stamps.items():
            if (now := _stamp(path)) != stamp:
                raise LabError(f"{path.name} has {'changed on' if now else 'gone from the'} disk. Open it again.")
