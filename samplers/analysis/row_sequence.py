"""Rows along fixed texts: a dump's own, or replies that a model wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from samplers.analysis.reply_position import ReplyPosition
from samplers.data import Row, Tokens
from samplers.errors import LabError
from samplers.preset import Preset
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Progress, Source
from samplers.sources.dumps.dump import Dump
from samplers.sources.prefix import Context, Prefix
from samplers.words import counted

MAX_HELD_BYTES = 256 << 20
LONG_LIST = 5000  # A server takes a good part of a second to list more tokens than this.
MOST_LONG_LISTS = 192


class Text(NamedTuple):
    context: Context
    tokens: Tokens  # Empty for a dump that did not record them.


@dataclass(eq=False)
class RowSequence:
    source: Source
    places: list[tuple[Text, int]]  # Each position's text, and its index in that text.
    basis: str  # What a measure of these rows rests on: "112 positions of the recording".
    held: dict[int, Row] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def row(self, number: int) -> Row:
        text, index = self.places[number]
        if isinstance(self.source, Dump):
            return self.source.row_at(text.context.start + index)
        if number not in self.held:
            self.held[number] = self.source.row(text.context, text.tokens[:index])
        return self.held[number]

    def deepen(self, number: int) -> bool:
        text, index = self.places[number]
        if longer := self.source.deeper(text.context, text.tokens[:index], self.row(number)):
            self.held[number] = longer
        return longer is not None


def spread(total: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `total`, evenly from the first to the last."""
    return np.linspace(0, total - 1, min(most, total)).round().astype(int).tolist()


def _chosen(total: int, most: int, unbroken: bool, where: str) -> tuple[Sequence[int], str]:
    available = f"{counted(total, 'position')} {where}"
    if total <= most:
        return range(total), available
    if unbroken:
        return range(most), f"the first {most:,} of {available}"
    return spread(total, most), f"{most:,} of the {available}, evenly spread"


@lru_cache(maxsize=4)
def along_dump(dump: Dump, start: int, most: int, unbroken: bool = False) -> RowSequence:
    """`unbroken` takes the first rows rather than a spread, for following a sampler's state."""
    dump.stretch_at(start)  # Refuses a row that the dump lacks.
    recorded, texts, places = dump.recording.tokens, dict[int, Text](), []
    numbers, basis = _chosen(dump.count - start, most, unbroken, "of the recording")
    for position in (start + number for number in numbers):
        passage = dump.passage(position)
        first = max(passage.start, start)
        if first not in texts:
            tokens = () if recorded is None else tuple(map(int, recorded[first : passage.end]))
            texts[first] = Text(Context(dump.history(first), first), tokens)
        places.append((texts[first], position - first))
    return RowSequence(dump, places, basis + (f", from row {start:,} on" if start else ""))


def needs_long_lists(source: LiveSource, context: Context, presets: Sequence[Preset]) -> bool:
    """Whether a server must list most of its vocabulary to settle what these presets do."""
    first = ReplyPosition.at(source, context)
    return bool(source.engine) and any(len(first.standing(preset).row.logits) > LONG_LIST for preset in presets)


def along_replies(
    source: LiveSource, rerolls: Sequence[Reroll], most: int, progress: Progress, unbroken: bool = False
) -> RowSequence:
    texts = [Text(reroll.request.context, reroll.tokens) for reroll in rerolls if reroll.whole]
    places = [(text, index) for text in texts for index in range(len(text.tokens))]
    if not places:
        raise LabError("The model wrote nothing, so there are no positions to measure. Try another prompt.")
    most = min(most, max(MAX_HELD_BYTES // source.row(texts[0].context).logits.nbytes, 1))
    numbers, basis = _chosen(len(places), most, unbroken, f"of {counted(len(texts), 'reply', 'replies')}")
    rows = RowSequence(source, [places[number] for number in numbers], basis)
    start = cache(Prefix)
    prefixes = [start(text.context).with_reply(text.tokens[:index]) for text, index in rows.places]
    rows.held = dict(enumerate(source.rows_at(prefixes, progress)))
    return rows
