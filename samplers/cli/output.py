"""Printing for people and for scripts."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from samplers.views.view import View

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, error: bool = False) -> None:
    """Control characters in a model's text would otherwise drive the terminal."""
    click.echo(_CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text), err=error)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def say_json(data: Any) -> None:
    click.echo(json.dumps(_finite(data)))


def say_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], error: bool = False) -> None:
    cells = [list(headings), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells)
    say("\n".join(lines), error)


def say_view(view: "View", error: bool = False) -> None:
    """Its tables, or its texts if it has no verdict on them; and then its sentences."""
    for table in view.tables:
        if table.audience != "machines":
            say(f"{table.title}:", error)
            say_table(table.columns, table.shown_rows(), error)
            say("", error)
    if view.texts and not view.verdict:
        say("\n\n".join(f"[seed {text.seed}] {text.marked or text.text}" for text in view.texts), error)
    say_sentences(view, error or bool(view.texts and not view.verdict))


def say_sentences(view: "View", error: bool) -> None:
    for sentence in filter(None, (view.verdict, *view.sentences, *view.caveats, view.footnote)):
        say(sentence, error)


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """On stderr, once the work has taken long enough to need one."""
    from tqdm import tqdm

    with tqdm(
        total=1,
        bar_format="{desc} {percentage:3.0f}%|{bar:30}| {elapsed}",
        leave=False,
        delay=0.7,
        miniters=0,
        mininterval=0.25,
    ) as bar:

        def report(share: float, activity: str) -> None:
            bar.set_description_str(activity, refresh=False)
            bar.update(min(share, 1) - bar.n)

        yield report
