"""Changing a file's text while keeping its layout."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def with_edits(text: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap."""
    pieces, done = [], 0
    for edit in sorted(edits):
        pieces += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join([*pieces, text[done:]])


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def lines_added(text: str, after: int, lines: Iterable[str]) -> Edit:
    """New lines below the one that holds the position `after`."""
    end = after + len(re.split(r"\r?\n", text[after:], maxsplit=1)[0])
    return Edit(end, end, "".join(newline_of(text) + line for line in lines))


def as_json(document: Any, like: str = "{\n  }\n") -> str:
    """With the indentation and line endings of `like`."""
    indent = re.match(r"\s*\{[ \t\r]*\n\s*?([ \t]*)\S", like)
    text = json.dumps(document, indent=indent[1] if indent else None, ensure_ascii=like.isascii())
    text = text.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair; UTF-8 cannot.
    return text.replace("\n", newline_of(like)) + like[len(like.rstrip()) :]
