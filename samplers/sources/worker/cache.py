"""The texts that a model holds, in a cache that grows with them. Its two layouts are in the files beside this one."""

from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import psutil
from numpy.typing import NDArray

from samplers.errors import LabError
from samplers.sources.memory_plan import MemoryPlan
from samplers.sources.prefix import Prefix
from samplers.sources.worker.decoder import Decoder, Layout, NoMemoryError
from samplers.sources.worker.llama import Llama

PADDING = 0  # The token that fills a batch.
Logits = NDArray[np.float32]


@dataclass(eq=False)
class Text:
    """One of llama.cpp's sequences. It holds the first `length` tokens of a prefix, its prompt included."""

    id: int
    prefix: Prefix
    length: int = 0
    used: int = 0  # When it was last needed.
    is_checkpoint: bool = False  # It stays where it is, for others to go on from.
    is_repeat: bool = False  # Another text holds the same tokens.
    cells: "array[int]" = field(default_factory=lambda: array("q"))  # A serial number for each token's cell.

    @property
    def written(self) -> int:
        """How many tokens of the reply it holds. Negative inside the prompt."""
        return self.length - len(self.prefix.context.tokens)

    def next_tokens(self, count: int) -> Sequence[int]:
        if (written := self.written) < 0:
            return self.prefix.context.tokens[self.length : self.length + count]
        return self.prefix.span(written, written + count)


class CacheFullError(LabError):
    """The texts in hand do not fit together."""


class RepackedError(Exception):
    """Making room has changed what the cache holds, so the step must be planned again."""


class Cache:
    at_once: int  # The most texts that can be in hand.
    rewinds: bool

    def __init__(self, llama: Llama, plan: MemoryPlan, layout: Layout) -> None:
        self.llama, self.plan, self.layout = llama, plan, layout
        self.texts: list[Text] = []
        self.in_hand: Collection[Text] = ()  # These must stay.
        self.decoder = self._allocate(1)
        self._empty = self.decoder.save()
        if not self.decoder.decode([(0, 0, PADDING)], 1).any():
            raise llama.not_a_writer()
        self.rewinds = not llama.is_recurrent
        self.clear()

    def clear(self) -> None:
        self.texts.clear()
        self.decoder.restore(self._empty)

    def _allocate(self, tokens: int) -> Decoder:
        try:
            return Decoder(self.llama, self.layout, self.plan.cells_for(tokens))
        except NoMemoryError as error:
            raise LabError(f"{error} {self.plan.advice()}") from error

    def _repack(self, tokens: int, keeps: bool = True) -> None:
        """Closes the gaps between cells, in a cache large enough for `tokens`. Short of memory, it drops the texts."""
        keeps = keeps and bool(self.texts) and self.decoder.state_size() < psutil.virtual_memory().available / 2
        state = self.decoder.save() if keeps else None
        if self.plan.cells_for(tokens) > (cells := self.decoder.cells):
            self.decoder.free()  # First, since the device may have no room for both.
            try:
                self.decoder = self._allocate(tokens)
            except LabError:
                self.decoder = Decoder(self.llama, self.layout, cells)
                raise
        if state is None:
            self.clear()
        else:
            self.decoder.restore(state)

    def reserve(self, text: Text, count: int) -> None:
        """Make room for that many more tokens of a text."""
        raise NotImplementedError

    def can_resume(self, text: Text, length: int) -> bool:
        return length == text.length or self.rewinds

    def branch(self, donor: Text | None, length: int, prefix: Prefix) -> Text:
        """A text that holds the donor's first `length` tokens."""
        raise NotImplementedError

    def checkpoint(self, text: Text) -> None:
        """Keep this point within reach, if going back to it later would not work."""
        raise NotImplementedError

    def read(self, text: Text, count: int) -> Logits:
        """Decode a chunk of the prompt. Returns the row after it, if it is the last."""
        raise NotImplementedError

    def step(self, texts: Sequence[Text]) -> dict[Text, Logits]:
        """Decode the next token of as many of the texts as can share a batch, and return the row after each."""
        raise NotImplementedError

    def run(self, text: Text, count: int, since: int) -> Logits | None:
        """Decode up to `count` tokens of a reply at once, if that gives the same bits.

        Returns the row after each, or no rows if the reply is still shorter than `since`.
        """
        return None
