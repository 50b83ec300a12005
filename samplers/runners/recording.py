"""Records the rows along a text as a dump."""

from collections.abc import Iterator
from pathlib import Path

from samplers.data import Row, Tokens
from samplers.errors import LabError
from samplers.sources.base import LiveSource, Progress, no_progress
from samplers.sources.dumps.arrays import write_dump
from samplers.sources.prefix import Context, Prefix


def record(source: LiveSource, context: Context, tokens: Tokens, path: Path, progress: Progress = no_progress) -> None:
    if not tokens:
        raise LabError("There is no text to record.")
    if len(tokens) > source.room(context):
        raise LabError(f"The text is {len(tokens):,} tokens, and the context has room for {source.room(context):,}.")

    def rows() -> Iterator[Row]:
        for index, row in enumerate(source.rows_along(Prefix(context, tokens[:-1]), progress)):
            progress(index / len(tokens), "Recording")
            yield row

    write_dump(
        path, rows(), context.tokens, tokens, source.vocabulary, {"model": source.name, "source": source.identity()}
    )
