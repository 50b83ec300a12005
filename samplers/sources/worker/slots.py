"""Decodes replies side by side, so that a row depends on its own tokens alone.

Batch shape changes llama.cpp's logits, so the shape never varies: a prompt is decoded alone in whole chunks,
and every reply token in a step that holds exactly one token for every slot.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from samplers.errors import LabError
from samplers.sources.worker.llama import CHUNK, Llama

DUMMY = 0
WORTH_A_COPY = 2  # Steps saved. Copying a sequence costs less than one.


@dataclass(eq=False)
class Slot:
    prompt: list[int] = field(default_factory=list)  # As much of it as is decoded.
    first_row: np.ndarray | None = None  # Set once the prompt is complete.
    reply: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.prompt) + len(self.reply)

    def holds(self, prompt: list[int]) -> bool:
        return self.first_row is not None and self.prompt == prompt


def _shared(first: list[int], second: list[int]) -> int:
    differing = (at for at, (ours, theirs) in enumerate(zip(first, second, strict=False)) if ours != theirs)
    return next(differing, min(len(first), len(second)))


class Slots:
    def __init__(self, llama: Llama) -> None:
        self.llama = llama
        self.slots = [Slot() for _ in range(llama.width)]
        # Recurrent models cannot rewind, so they go back to a saved state of the prompt.
        self.saved: tuple[Slot, np.ndarray] | None = None

    def advance(self, prompt: list[int], replies: list[list[int]]) -> tuple[tuple[list[int], int], list[np.ndarray]]:
        """One step of work. Returns which replies it reached and the prompt tokens done; then those replies' rows."""
        if not all(min(tokens) >= 0 and max(tokens) < self.llama.size for tokens in (prompt, *replies) if tokens):
            raise LabError(f"A token id is outside this model's vocabulary of {self.llama.size:,}.")
        try:
            holder = self._holder(prompt)
            if holder is None:
                holder = self._decode_chunk(prompt)
            elif all(replies):
                rows = self._step(prompt, replies)
                return (list(rows), len(prompt)), list(rows.values())
            if holder.first_row is None or all(replies):
                return ([], len(holder.prompt)), []
            return ([replies.index([])], len(prompt)), [holder.first_row]
        except LabError:
            for sequence in range(len(self.slots)):
                self._clear(sequence)
            raise

    def _holder(self, prompt: list[int]) -> Slot | None:
        candidates = self.slots if self.llama.trims else [self.saved[0]] if self.saved else []
        return next((slot for slot in candidates if slot.holds(prompt)), None)

    def _clear(self, sequence: int) -> None:
        self.llama.forget(sequence, 0)
        self.slots[sequence] = Slot()

    def _decode_chunk(self, prompt: list[int]) -> Slot:
        def reusable(slot: Slot) -> int:
            done = _shared(slot.prompt, prompt[:-1]) // CHUNK * CHUNK
            return done if self.llama.trims or done == len(slot) else 0

        sequence = max(range(len(self.slots)), key=lambda i: (reusable(self.slots[i]), -len(self.slots[i])))
        start = reusable(self.slots[sequence])
        if start < len(self.slots[sequence]):
            self.llama.forget(sequence, start)
        end = min(start + CHUNK, len(prompt))
        self.llama.decode([(sequence, at, prompt[at], at == len(prompt) - 1) for at in range(start, end)])
        slot = self.slots[sequence] = Slot(
            prompt[:end], self.llama.logits(end - start - 1).copy() if end == len(prompt) else None
        )
        if slot.first_row is not None and not self.llama.trims:
            self.saved = (replace(slot, reply=[]), self.llama.save(sequence))
        return slot

    def _usable(self, slot: Slot, prompt: list[int], reply: list[int]) -> int:
        """How many of the reply's tokens the slot can skip, or −1 if it cannot even skip the prompt."""
        if not slot.holds(prompt):
            return -1
        shared = _shared(slot.reply, reply[:-1])
        return shared if self.llama.trims or shared == len(slot.reply) else -1

    def _assign(self, prompt: list[int], replies: list[list[int]]) -> dict[int, int]:
        """Give each reply the slot that is furthest along it, copying another slot where that saves steps."""
        next_in = {tuple(slot.reply): at for at, slot in enumerate(self.slots) if slot.holds(prompt)}
        following = {next_in.get(tuple(reply[:-1]), -1): index for index, reply in enumerate(replies)}
        if len(following) == len(replies) and -1 not in following:  # The usual step: each goes on where it was.
            return following
        usable = np.array([[self._usable(slot, prompt, reply) for slot in self.slots] for reply in replies])
        reply_in: dict[int, int] = {}
        for flat in np.argsort(-usable, axis=None, kind="stable").tolist():
            index, sequence = divmod(flat, len(self.slots))
            if sequence not in reply_in and index not in reply_in.values():
                reply_in[sequence] = index
        donors = {
            sequence: int(usable[index].argmax()) if usable[index].max() >= 0 else None
            for sequence, index in reply_in.items()
            if usable[index, sequence] < 0 or usable[index].max() - usable[index, sequence] >= WORTH_A_COPY
        }
        copies = {i: self.saved if i is None else (self.slots[i], self.llama.save(i)) for i in set(donors.values())}
        for sequence, donor in donors.items():
            copy = copies[donor]
            assert copy is not None
            self.llama.restore(sequence, copy[1])
            self.slots[sequence] = replace(copy[0], reply=list(copy[0].reply))
        return reply_in

    def _step(self, prompt: list[int], replies: list[list[int]]) -> dict[int, np.ndarray]:
        reply_in = self._assign(prompt, replies)
        entries = []
        for sequence, slot in enumerate(self.slots):
            if sequence in reply_in:
                reply = replies[reply_in[sequence]]
                kept = self._usable(slot, prompt, reply)
                if kept < len(slot.reply):
                    self.llama.forget(sequence, len(prompt) + kept)
                slot.reply = reply[: kept + 1]
                entries.append((sequence, len(slot) - 1, slot.reply[-1], True))
            else:
                entries.append((sequence, len(slot), DUMMY, True))
        self.llama.decode(entries)
        rows = {}
        for sequence, slot in enumerate(self.slots):
            if sequence in reply_in:
                if slot.reply == replies[reply_in[sequence]]:
                    rows[reply_in[sequence]] = self.llama.logits(sequence)
            elif self.llama.trims:
                self.llama.forget(sequence, len(slot))
            else:
                self._clear(sequence)
        return rows
