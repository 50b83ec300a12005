"""The one exception whose message is written for people."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from samplers.paths import data_path

MAX_LOG_BYTES = 2 << 20


class LabError(ValueError):
    """Bad input, or a failure outside the program. The message names the cause in one line."""


def require_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise LabError(f"{name} must be between {low:,} and {high:,}, not {value}.")


def _logged(error: BaseException) -> str:
    """Writes the traceback down, and says where."""
    path = data_path("errors.log")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old.log"))
        with path.open("a", encoding="utf-8", errors="backslashreplace") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {''.join(traceback.format_exception(error))}\n")
    except OSError:
        return f"The details could not be written to {path}."
    return f"The details are in {path}."


def explain(error: BaseException) -> str:
    """One line about any failure, so that no traceback has to reach a user."""
    if isinstance(error, LabError):
        text = str(error)
    elif isinstance(error, UnicodeEncodeError):
        text = (
            f"This is not valid text; save or type it as UTF-8: {error.object[max(error.start - 20, 0) : error.end]!a}."
        )
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    else:
        text = f"Unexpected {type(error).__name__}: {str(error).rstrip('.')}. {_logged(error)}"
    return " ".join(text.split())


@contextmanager
def blaming(subject: str, *kinds: type[BaseException]) -> Iterator[None]:
    """Report a library's complaints about some input as a LabError that names the input."""
    try:
        yield
    except LabError:
        raise
    except kinds as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise LabError(f"{subject}: {' '.join(cause.split())[:300].rstrip('.')}.") from error
