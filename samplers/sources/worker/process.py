"""The app's end of a model's process."""

import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from samplers.data import Floats
from samplers.errors import LabError
from samplers.sources.worker.wire import receive, send

_IMPORT_ROOT = Path(__file__).parents[3]
_TUNING = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # Huge pages are read faster.


def _end(process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()
    log.close()


class WorkerProcess:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Not multiprocessing, which would run the Streamlit script again.
        self.process = subprocess.Popen(
            [sys.executable, "-m", "samplers.sources.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=_IMPORT_ROOT,
            env={**_TUNING, **os.environ},
            pipesize=1 << 20,
        )
        self.stop = weakref.finalize(self, _end, self.process, self._log)

    def call(self, *request: Any, progress: Callable[[Any], None] = lambda _: None) -> tuple[Any, list[Floats]]:
        """The result, and any rows that came with it."""
        self.ask(*request)
        return self.answer(progress)

    @contextmanager
    def _talking(self) -> Iterator[Any]:
        try:
            yield self.process
        except (EOFError, BrokenPipeError):
            raise self._crash() from None
        except BaseException:
            self.stop()  # Its reply is still to come, and would be taken for the next request's.
            raise

    def ask(self, *request: Any) -> None:
        """The answer must be read before the next request."""
        with self._talking() as pipes:
            send(pipes.stdin, request)

    def answer(self, progress: Callable[[Any], None] = lambda _: None) -> tuple[Any, list[Floats]]:
        with self._talking() as pipes:
            (kind, value), rows = receive(pipes.stdout)
            while kind == "progress":
                progress(value)
                (kind, value), rows = receive(pipes.stdout)
        if kind == "error":
            raise LabError(value)
        return value, rows

    def _crash(self) -> LabError:
        code = self.process.wait()
        self._log.seek(0)
        lines = [line for line in self._log.read().decode(errors="replace").splitlines() if line.strip()]
        self.stop()
        cause = "was killed, perhaps for lack of memory" if code == -9 else f"crashed with code {code}"
        last_words = next((line for line in lines if "GGML_ASSERT" in line), lines[-1] if lines else "")
        return LabError(f"The model's process {cause}. It restarts when you try again. {last_words[:200]}".strip())
