"""llama.cpp's log, which is the only place where it says why it failed and what it allocated."""

import sys
from collections import deque
from typing import Any

import llama_cpp as lib

_ERROR_LEVEL = 4
_errors: list[str] = []
_lines: deque[str] = deque(maxlen=100_000)


@lib.llama_log_callback
def _hear(level: int, text: bytes, _: Any) -> None:
    _lines.append(text.decode(errors="replace"))
    if level == _ERROR_LEVEL:
        _errors.append(_lines[-1].strip())
        print(_errors[-1], file=sys.stderr, flush=True)


def listen() -> None:
    lib.llama_log_set(_hear, None)


def clear() -> None:
    _errors.clear()
    _lines.clear()


def text() -> str:
    return "".join(_lines)


def complaint() -> str:
    return _errors[0].split(": ", 1)[-1] if _errors else "it gave no reason"
