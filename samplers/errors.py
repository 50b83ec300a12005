"""The one exception whose message is written for people."""

from collections.abc import Iterator
from contextlib import contextmanager


class LabError(ValueError):
    """Bad input, or a failure outside the program. The message names the cause in one line."""


def explain(error: BaseException) -> str:
    """One line about any failure, so that no traceback has to reach a user."""
    if isinstance(error, LabError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    else:
        text = f"Unexpected {type(error).__name__}: {error}"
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
