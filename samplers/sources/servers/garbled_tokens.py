"""Servers that list tokens by text garble the parts of a character. The reply's own text has their true bytes."""

import re
from collections.abc import Sequence

from samplers.sources.dumps.listings import Listed, ListedRow

LONGEST_RUN = 12  # Tokens that are mended together. A failing match takes exponential time in this.
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}".encode()
_LONE_BYTE = re.compile(rb"byte: \\x([0-9a-f]{2})")  # How ik_llama.cpp prints one.
_REPLACED = rb"(?:[\x80-\xbf]|[\xc0-\xff][\x80-\xbf]{0,2})"  # What a decoder gives one replacement character for.


def _piece(step: ListedRow) -> bytes:
    return (step.chosen and step.chosen.piece) or b""


def is_garbled(step: ListedRow) -> bool:
    return _REPLACEMENT in _piece(step) or _LONE_BYTE.fullmatch(_piece(step)) is not None


def _pattern(step: ListedRow) -> bytes:
    if lone := _LONE_BYTE.fullmatch(_piece(step)):
        return rb"(\x%b)" % lone[1]
    return b"(%b)" % _REPLACED.join(map(re.escape, _piece(step).split(_REPLACEMENT)))


def _respelled(step: ListedRow, piece: bytes) -> ListedRow:
    garbled = step.chosen
    assert garbled

    def is_chosen(rival: Listed) -> bool:
        """ik_llama.cpp gives the chosen token no value, so only a text that names its byte identifies it."""
        return rival == garbled or (rival.piece == garbled.piece and _REPLACEMENT not in _piece(step))

    def renamed(listed: list[Listed]) -> list[Listed]:
        """Only once, since rivals can have the same garbled text and the same value."""
        at = next((at for at, rival in enumerate(listed) if is_chosen(rival)), None)
        return listed if at is None else [*listed[:at], listed[at]._replace(piece=piece), *listed[at + 1 :]]

    return ListedRow(garbled._replace(piece=piece), renamed(step.alternatives), step.ranked and renamed(step.ranked))


def mended(steps: Sequence[ListedRow], text: bytes) -> tuple[bytes, list[ListedRow]] | None:
    """The start of `text` that no step accounts for, and the steps with their true bytes. None if they do not fit."""
    if len(steps) > LONGEST_RUN or not any(map(is_garbled, steps)):
        return None
    if not (match := re.fullmatch(b"(.*?)" + b"".join(map(_pattern, steps)), text, re.DOTALL)):
        return None
    return match[1], list(map(_respelled, steps, match.groups()[1:]))
