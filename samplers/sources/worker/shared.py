"""One pool of cells for all texts, so that a prompt, or any other common start, is held once.

Attention adds up a text's cells in the order in which they lie. So that this is always the order of the text, new
cells only ever go on top: a dropped text's are handed to a keeper, and the gaps are closed when the pool is full.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from samplers.sources.memory_plan import PAGE, MemoryPlan
from samplers.sources.prefix import Prefix
from samplers.sources.worker.cache import PADDING, Cache, CacheFullError, Logits, RepackedError, Text
from samplers.sources.worker.decoder import TILE, Entry, Layout
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.shapes import STEP_SIZES, Shapes

KEEPER = 0
PROBE_SECONDS = 0.3


def _cells_of(texts: Iterable[Text]) -> int:
    return len(np.unique(np.frombuffer(b"".join(text.cells for text in texts), np.int64)))


class SharedCache(Cache):
    def __init__(self, llama: Llama, plan: MemoryPlan, layout: Layout) -> None:
        super().__init__(llama, plan, layout)
        most = max(STEP_SIZES)
        self.at_once = plan.width if llama.window or llama.is_recurrent else 2 * most
        self.shapes = Shapes(llama, plan.width, min(self.at_once, most))
        self.shapes.probe_for(PROBE_SECONDS, llama.work.seconds)
        self._no_windows = self.decoder.save(window_only=True)
        self._serial = 0

    def clear(self) -> None:
        super().clear()
        self._top = self._window_top = 0  # The cells in use, in full layers and sliding-window ones.

    def _window_cells(self) -> int:
        """As llama.cpp sizes the sliding-window layers' pool."""
        own = self.layout.window * self.layout.sequences + self.layout.batch
        return own if self.layout.window and own < self.decoder.cells else self.decoder.cells

    def reserve(self, text: Text, count: int) -> None:
        self._make_room(count)

    def _make_room(self, count: int) -> None:
        if self._top + count <= self.decoder.cells:
            return
        tokens = _cells_of(self.in_hand) + count
        # Several texts must leave some room over, or they would be repacked at every step.
        if tokens + PAGE * (len(self.in_hand) > 1) > max(self.plan.most_cells, self.decoder.cells):
            raise CacheFullError(self.plan.refusal(tokens))
        cells = max(self.plan.cells_for(tokens), self.decoder.cells)
        idle = sorted((text for text in self.texts if text not in self.in_hand), key=self._worth, reverse=True)
        while idle and (idle[-1].is_repeat or _cells_of(self.texts) + count > tokens + (cells - tokens) // 3):
            self._drop(idle.pop())
        self.decoder.trim(KEEPER)
        self._repack(tokens)
        # llama.cpp now looks for room from the bottom, and would take cells that a lone text's window has left behind.
        for text in self.texts:
            self.decoder.share(text.id, KEEPER)
        self._top = _cells_of(self.texts)
        if self._window_cells() == self.decoder.cells:
            self._window_top = min(self._window_top, self._top)
        raise RepackedError

    def _repack_windows(self) -> None:
        """Leaves each text its last window, and nothing older, in the sliding-window layers."""
        windows = [self.decoder.save(text.id, window_only=True) for text in self.texts]
        self.decoder.restore(self._no_windows, window_only=True)
        for text, state in zip(self.texts, windows, strict=True):
            self.decoder.restore(state, text.id, window_only=True)
        self._window_top = sum(min(text.length, self.llama.window) for text in self.texts)

    def _worth(self, text: Text) -> tuple[bool, bool, int]:
        is_start = text.is_checkpoint and any(text.prefix.root == other.prefix.root for other in self.in_hand)
        return not text.is_repeat, is_start, text.used

    def _drop(self, text: Text) -> None:
        self.decoder.share(text.id, KEEPER)
        self.decoder.trim(text.id)
        self.texts.remove(text)

    def _free_ids(self, count: int, sparing: Text | None = None) -> list[int]:
        while len(self.texts) + count >= self.layout.sequences:
            idle = (text for text in self.texts if text not in self.in_hand and text is not sparing)
            self._drop(min(idle, key=self._worth))
        return sorted(set(range(1, self.layout.sequences)) - {text.id for text in self.texts})[:count]

    def can_resume(self, text: Text, length: int) -> bool:
        in_window = not self.layout.window or self.decoder.oldest(text.id) <= max(length - self.llama.window, 0)
        return length == text.length or (self.rewinds and in_window)

    def branch(self, donor: Text | None, length: int, prefix: Prefix) -> Text:
        text = Text(self._free_ids(1, donor)[0], prefix, length)
        if donor:
            self.decoder.share(donor.id, text.id, length)
            text.cells = donor.cells[:length]
        self.texts.append(text)
        return text

    def checkpoint(self, text: Text) -> None:
        if self.layout.window or not self.rewinds:
            kept = self.branch(text, text.length, text.prefix)
            kept.is_checkpoint, kept.used = True, text.used

    def _decode(self, parts: Sequence[tuple[Text, int]], padding: list[Entry], outputs: int, lead: int = 0) -> Logits:
        """Padding comes last, so that its cells are on top and can be freed. The first `lead` of it come first."""
        entries = [
            (text.id, position, token)
            for text, count in parts
            for position, token in enumerate(text.next_tokens(count), text.length)
        ]
        self._make_room(len(entries) + len(padding))
        if self._window_top + len(entries) + len(padding) > self._window_cells():
            self._repack_windows()
            raise RepackedError
        rows = self.decoder.decode(padding[:lead] + entries + padding[lead:], outputs)
        if lead:
            self.decoder.share(padding[0][0], KEEPER)
        for sequence, position in {sequence: position for sequence, position, _ in reversed(padding)}.items():
            self.decoder.trim(sequence, position if sequence == parts[0][0].id else 0)
        for text, count in parts:
            text.cells.extend(range(self._serial, self._serial + count))
            text.length, self._serial = text.length + count, self._serial + count
        self._top, self._window_top = self._top + len(entries) + lead, self._window_top + len(entries) + lead
        return rows

    def read(self, text: Text, count: int) -> Logits:
        padding = []
        if self.llama.window and text.length >= self.llama.window and count >= TILE and not self.llama.gpu_layers:
            # Tiles of cells are counted from the first cell in any token's window. These tokens move that to a whole
            # tile from the text's start, where it lies in a cache that is not shared. Two equal parts would not mix.
            start = (text.length - self.llama.window + 1) // TILE * TILE + self.llama.window - 1
            sequence = self._free_ids(1)[0]
            padding = [(sequence, start + at, PADDING) for at in range(TILE * (1 + (count == TILE)))]
        return self._decode([(text, count)], padding, int(text.written + count == 0), len(padding))

    def step(self, texts: Sequence[Text]) -> dict[Text, Logits]:
        if self.llama.gpu_layers:  # A GPU splits every text's attention by the pages of the longest in the batch.
            page = min(text.length for text in texts) // PAGE
            texts = [text for text in texts if text.length // PAGE == page]
        size = self.shapes.step_size(len(texts))
        missing = size - len(texts := texts[:size])
        # Where ids are scarce, padding shares one, rather than pushing out texts that may be wanted again.
        shares = missing > 1 and self.at_once == self.plan.width and self.shapes.run_size(missing)
        ids = self._free_ids(1 if shares else missing) if missing > 0 else []
        padding = [(ids[at % len(ids)], at // len(ids), PADDING) for at in range(missing)]
        return dict(zip(texts, self._decode([(text, 1) for text in texts], padding, size), strict=False))

    def run(self, text: Text, count: int, since: int) -> Logits | None:
        if not (size := self.shapes.run_size(count)):
            return None
        count = min(count, size)
        padding = [(text.id, text.length + at, PADDING) for at in range(count, size)]
        return self._decode([(text, count)], padding, size * (text.written + count >= since))[:count]
