"""Token texts and rows of logits: what every source provides."""

import codecs
import math
import mmap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samplers.errors import LabError

Floats = NDArray[Any]
Ints = NDArray[Any]
Tokens = tuple[int, ...]

UNSEEN = 1 << 22  # Ids from here up stand in for the tokens that a partial row does not list.
THIN_TAIL = 2048
NOT_NUMBERS = "The logits hold NaN or +infinity, or nothing finite, so they are no distribution."


@lru_cache(maxsize=8)
def all_ids(size: int) -> NDArray[np.int32]:
    return np.arange(size, dtype=np.int32)


def empty_row(size: int) -> NDArray[np.float32]:
    """Memory for a row that will be cached. It is mapped, so that dropping the row gives it back to the system.

    malloc keeps a pool for each thread, and a cache filled by many threads would hold several times its budget.
    """
    return np.frombuffer(mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY), np.float32)


class Vocabulary:
    """The bytes of each token. An id without a text shows as its number."""

    def __init__(
        self,
        pieces: Iterable[bytes | str] = (),
        *,
        end_tokens: Iterable[int] = (),
        suppressed: Iterable[int] = (),
        tokenizer: Callable[[str], Sequence[int]] | None = None,
    ) -> None:
        listed = (piece.encode(errors="replace") if isinstance(piece, str) else piece for piece in pieces)
        self.pieces = dict(enumerate(listed))
        self.end_tokens = frozenset(end_tokens)
        self.suppressed = tuple(suppressed)
        self._tokenizer = tokenizer

    def __len__(self) -> int:
        return len(self.pieces)

    @property
    def has_texts(self) -> bool:
        return bool(self.pieces)

    def piece(self, token: int) -> bytes:
        known = self.pieces.get(token)
        if known is not None:
            return known
        return "‹unseen›".encode() if token >= UNSEEN else f"‹{token}›".encode()

    def text(self, token: int) -> str:
        return self.piece(token).decode(errors="backslashreplace")

    def decode(self, tokens: Iterable[int]) -> str:
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def texts(self, tokens: Iterable[int]) -> list[str]:
        """One text a token. A character split across tokens goes, whole, to the last of them."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        return [decoder.decode(self.piece(token)) for token in tokens]

    @cached_property
    def ids(self) -> dict[bytes, int]:
        return {piece: token for token, piece in reversed(self.pieces.items())}

    @cached_property
    def newline(self) -> int | None:
        return self.ids.get(b"\n")

    def tokenize(self, text: str) -> Tokens:
        """Tokens for `text`: by the model's tokenizer, or by longest match where a dump brings none."""
        if self._tokenizer:
            return tuple(self._tokenizer(text))
        rest, tokens = text.encode(), []
        while rest:
            length = next((n for n in range(min(len(rest), 64), 0, -1) if rest[:n] in self.ids), 0)
            if not length:
                raise LabError(f"No token of this source spells {text[:40]!r}.")
            tokens.append(self.ids[rest[:length]])
            rest = rest[length:]
        return tuple(tokens)


@dataclass(frozen=True, eq=False)
class Row:
    """The logits at one position. A partial row lists some tokens, by rising id, and the mass of the rest."""

    logits: NDArray[np.float32]
    listed_ids: NDArray[np.int32] | None = None
    unseen_mass: float = 0.0
    offset_known: bool = True  # False for log-probabilities, which have lost the logits' common offset.
    floored: int = 0  # How many of the unlisted tokens a perplexity file clamped to its floor.

    def __post_init__(self) -> None:
        if not self.logits.size or not math.isfinite(self.best):
            raise LabError(NOT_NUMBERS)

    @classmethod
    def from_log_probabilities(
        cls, ids: Sequence[int] | Ints, values: Sequence[float] | Floats, floored: int = 0
    ) -> "Row":
        order = np.argsort(ids)
        with np.errstate(over="ignore"):
            logits = np.asarray(values, np.float32)[order]
            seen = float(np.exp(logits, dtype=np.float64).sum())
        if seen > 1.02:
            raise LabError(f"A row's probabilities add up to {seen:.3g}, which is more than 1.")
        unseen = 1 - seen if seen < 1 - 1e-7 else 0.0
        return cls(logits, np.asarray(ids, np.int32)[order], unseen, offset_known=False, floored=floored)

    @property
    def partial(self) -> bool:
        return self.listed_ids is not None

    @property
    def ids(self) -> NDArray[np.int32]:
        return all_ids(len(self.logits)) if self.listed_ids is None else self.listed_ids

    @cached_property
    def best(self) -> float:
        return float(self.logits.max())

    @cached_property
    def log_total(self) -> float:
        seen = float(np.exp(self.logits - np.float32(self.best)).sum())
        return self.best + math.log(seen) - math.log1p(-min(self.unseen_mass, 1 - 1e-15))

    def probabilities(self) -> Floats:
        """The model's own probability for each listed token."""
        return np.exp(self.logits - np.float32(self.log_total))

    def positions(self, tokens: Ints) -> Ints:
        """Where each token stands in this row, or −1."""
        if self.listed_ids is None:
            return np.where(tokens < len(self.logits), tokens, -1)
        at = np.minimum(np.searchsorted(self.listed_ids, tokens), len(self.logits) - 1)
        return np.where(self.listed_ids[at] == tokens, at, -1)

    def probabilities_of(self, tokens: Ints) -> Floats:
        at = self.positions(tokens)
        return np.where(at >= 0, np.exp(self.logits[at].astype(np.float64) - self.log_total), 0.0)

    def with_tail(self, thick: bool = False) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Ids and logits, with stand-in tokens that carry the unseen mass.

        No unseen token is likelier than the least likely listed one. The thick tail is as few tokens as that
        allows and the thin tail is many, so a result that both give does not depend on what is missing.
        """
        if not self.unseen_mass:
            return self.ids, self.logits
        least = float(self.logits[np.isfinite(self.logits)].min())
        log_mass = math.log(self.unseen_mass) + self.log_total
        fewest = math.floor(math.exp(min(log_mass - least, math.log(1 << 18)))) + 1
        count = fewest if thick else max(fewest, THIN_TAIL)
        tail = np.full(count, min(log_mass - math.log(count), least - 1e-4), np.float32)
        return np.concatenate([self.ids, UNSEEN + np.arange(count, dtype=np.int32)]), np.concatenate(
            [self.logits, tail]
        )
