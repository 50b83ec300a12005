"""Recorded rows, as a source."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from samplers.data import Ints, Row, Tokens, Vocabulary
from samplers.errors import LabError, blaming
from samplers.paths import public_model_name
from samplers.sources.base import Progress, Source, no_progress
from samplers.sources.dumps.opened_files import OpenedFiles
from samplers.sources.prefix import Context
from samplers.sources.spec import SourceSpec

STRETCH = 256  # Draws run over this many rows at most, so that any row of a huge dump is near a start.
MAX_VOCABULARY = 1 << 21


class Passage(NamedTuple):
    """A run of rows that follow one another in one text."""

    start: int
    end: int
    prompt: Tokens = ()
    prompt_text: str = ""  # For formats that have the prompt's text but not its tokens.


@dataclass
class Recording:
    """What a format's reader found. Rows are read on demand."""

    kind: str
    count: int
    read_row: Callable[[int], Row]
    tokens: Sequence[int] | Ints | None = None  # The token that followed each row.
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    vocabulary_size: int | None = None  # Known when rows are whole.
    passage_at: Callable[[int], Passage] | None = None
    about: dict[str, Any] = field(default_factory=dict)


def checked_size(size: int) -> int:
    if not 1 <= size <= MAX_VOCABULARY:
        raise LabError(f"A row of {size:,} logits is no vocabulary: the limit is {MAX_VOCABULARY:,}.")
    return size


class Dump(Source):
    """It holds one recorded text, and cannot write another."""

    def __init__(self, path: Path, spec: SourceSpec, recording: Recording, files: OpenedFiles) -> None:
        super().__init__()
        if not recording.count:
            raise LabError(f"{path.name} holds no rows of logits.")
        self.path, self.spec, self.recording, self._files = path, spec, recording, files
        self.name = str(recording.about.get("title", path.name))
        self.vocabulary, self.count = recording.vocabulary, recording.count
        self.row_at(0)

    @cached_property
    def opening_position(self) -> int:
        """An early row where about 14 tokens are plausible, and late enough for adaptive-p to have a past."""

        def dullness(position: int) -> int:
            row = self.row_at(position)
            return abs(int((row.logits > row.best + math.log(0.05)).sum()) - 14)

        try:
            return min(range(8, min(self.count, 32)), key=dullness) if self.count > 16 else 0
        except LabError:
            return 0

    def row_at(self, position: int) -> Row:
        self._check(position)
        try:
            row = self.rows.get(position) or self._read_row(position)
        finally:
            self.check_unchanged()  # After the read, and in place of any error that a change caused.
        return self.rows.put(position, row)

    def _read_row(self, position: int) -> Row:
        try:
            with blaming("It cannot be read", OSError):
                return self.recording.read_row(position)
        except LabError as error:
            raise LabError(f"Row {position} of {self.path.name}: {error}") from error

    def check_unchanged(self) -> None:
        self._files.check_unchanged()

    def _check(self, position: int) -> None:
        if not 0 <= position < self.count:
            raise LabError(f"position must be between 0 and {self.count - 1} in this dump, not {position}.")

    def passage(self, position: int) -> Passage:
        return self.recording.passage_at(position) if self.recording.passage_at else Passage(0, self.count)

    def history(self, position: int) -> Tokens:
        """The tokens before a row, as far as they were recorded."""
        self._check(position)
        passage, tokens = self.passage(position), self.recording.tokens
        return passage.prompt + (() if tokens is None else tuple(map(int, tokens[passage.start : position])))

    def stretch_at(self, position: int) -> Context:
        """The start of the run of rows along which draws reach this one."""
        self._check(position)
        start = position - (position - self.passage(position).start) % STRETCH
        return Context(self.history(start), start)

    def room(self, context: Context) -> int:
        return min(STRETCH, self.passage(context.start).end - context.start)

    def row(self, context: Context, reply: Tokens = (), progress: Progress = no_progress) -> Row:
        return self.row_at(context.start + len(reply))

    def recorded(self, context: Context, index: int) -> int | None:
        """The token that the text really had at this place in the stretch."""
        return None if self.recording.tokens is None else int(self.recording.tokens[context.start + index])

    def lead_in(self, context: Context) -> str:
        return self.passage(context.start).prompt_text + super().lead_in(context)

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "fingerprint": self._files.fingerprint}

    def describe(self) -> str:
        model = public_model_name(str(self.recording.about.get("model") or ""))
        rows = f"{self.count:,} recorded {'row' if self.count == 1 else 'rows'}"
        return f"{rows}{model and f' from {model}'} ({self.recording.kind})"
