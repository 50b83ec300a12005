"""Records the rows along a text as a dump."""

from collections.abc import Iterator
from pathlib import Path

from samplers.data import Row, Tokens
from samplers.errors import LabError
from samplers.sources.base import Context, LiveSource, Progress, no_progress
from samplers.sources.dumps.arrays import write_dump


def record(source: LiveSource, context: Context, tokens: Tokens, path: Path, progress: Progress = no_progress) -> None:
    if not tokens:
        raise LabError("There is no text to record.")
    if len(tokens) > source.room(context):
        raise LabError(f"The text is {len(tokens):,} tokens, and the context has room for {source.room(context):,}.")

    def rows() -> Iterator[Row]:
        for index in range(len(tokens)):
            progress(index / len(tokens), "Recording")
            yield source.row(context, tokens[:index])

    write_dump(
        path, rows(), context.tokens, tokens, source.vocabulary, {"model": source.name, "source": source.identity()}
    )
