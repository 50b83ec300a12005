"""Rows that list their tokens by text, as responses and tables do."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from samplers.data import ROUNDING, Floats, Ints, Row, Vocabulary
from samplers.errors import LabError
from samplers.sources.dumps.dump import MAX_VOCABULARY, Passage, Recording

PLACEHOLDER = -9998.0  # vLLM and OpenAI write −9999, and llama-server the lowest float, for "no value".
SMALLEST_VOCABULARY = 256  # Every tokenizer has a token for each byte.


class Listed(NamedTuple):
    id: int | None
    piece: bytes | None
    value: float  # A log-probability.


class ListedRow(NamedTuple):
    chosen: Listed | None
    alternatives: list[Listed]
    ranked: list[Listed] | None = None  # The alternatives that outrank every unlisted token, if not all do.


def log_of(probability: float) -> float:
    if not 0 <= probability <= 1.0001:
        raise LabError(f"A probability must be between 0 and 1, not {probability}.")
    return math.log(probability) if probability else -math.inf


class GrowingVocabulary(Vocabulary):
    """Learns tokens as they are listed. Those that come without an id are numbered in order of appearance."""

    def __init__(self, awaits_texts: bool = False) -> None:
        super().__init__()
        self.awaits_texts = awaits_texts
        self.ids = {}
        self.invented = False
        self._lock = Lock()

    @property
    def newline(self) -> int | None:
        return self.ids.get(b"\n")

    @property
    def has_texts(self) -> bool:
        return self.awaits_texts or bool(self.pieces)

    def learn(self, token: int | None, piece: bytes | None) -> int:
        with self._lock:
            if token is None:
                self.invented = True
                token = self.ids.get(piece or b"", len(self.pieces))
            if not isinstance(token, int) or not 0 <= token < MAX_VOCABULARY:
                raise LabError(f"{token!r:.40} is not a token id.")
            if piece is not None:
                self.pieces.setdefault(token, piece)
                self.ids.setdefault(piece, token)
            return token

    def learn_ends(self, tokens: Iterable[int]) -> None:
        with self._lock:
            self.end_tokens = self.end_tokens.union(tokens)

    def values(self, step: ListedRow) -> dict[int, float]:
        """Each listed token's value. Tokens that share a text and have no id count as one."""
        values: dict[int, float] = {}
        for listed in step.alternatives:
            if not listed.value <= PLACEHOLDER:
                token = self.learn(listed.id, listed.piece)
                values[token] = float(np.logaddexp(values[token], listed.value)) if token in values else listed.value
        if step.chosen and step.chosen.value > PLACEHOLDER:
            values.setdefault(self.learn(step.chosen.id, step.chosen.piece), step.chosen.value)
        return values

    def row(self, step: ListedRow, cut_short: bool = False, prompt_known: bool = True) -> Row:
        """`cut_short` says that the list is the top of a longer one, unless it holds every id."""
        values = self.values(step)
        # Taken before tokens that share a text are merged, and without the chosen one, which can be of any rank.
        ranked = step.alternatives if step.ranked is None else step.ranked
        least = min((listed.value for listed in ranked if listed.value > PLACEHOLDER), default=None)
        return self.row_of(np.array(list(values)), list(values.values()), least, cut_short, prompt_known)

    def row_of(
        self,
        ids: Ints,
        values: Sequence[float] | Floats,
        least: float | None,
        cut_short: bool = False,
        prompt_known: bool = True,
    ) -> Row:
        """`least` is the lowest log-probability that outranks every unlisted token, if one does."""
        if not len(ids):
            raise LabError("A position lists no token with a usable probability.")
        row = Row.from_log_probabilities(ids, values, cut_short, prompt_known=prompt_known)
        has_every_id = not self.invented and ids.max() + 1 == len(ids) >= SMALLEST_VOCABULARY
        if has_every_id and row.unseen_mass < 1e-3:
            return Row(row.logits, offset_known=False, prompt_known=prompt_known)
        return replace(row, ceiling=float(np.float32(math.log(row.unseen_mass + ROUNDING) if least is None else least)))


def listed_recording(
    kind: str,
    passages: Iterable[tuple[str, Sequence[ListedRow]]],
    from_server: bool = False,
    model: str = "",
) -> Recording:
    """`passages` holds each text's prompt, if known, and its steps."""
    vocabulary, rows, tokens, passage_of = GrowingVocabulary(), list[Row](), [], []
    for prompt, steps in passages:
        passage_of += [Passage(len(rows), len(rows) + len(steps), prompt_text=prompt)] * len(steps)
        for step in steps:
            rows.append(vocabulary.row(step, cut_short=from_server, prompt_known=not from_server))
            if step.chosen:
                tokens.append(vocabulary.learn(step.chosen.id, step.chosen.piece))
    recorded = tokens if len(tokens) == len(rows) else None
    about = {"model": model} if model else {}
    return Recording(kind, len(rows), rows.__getitem__, recorded, vocabulary, None, passage_of.__getitem__, about)
