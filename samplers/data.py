"""Token texts and rows of logits: what every source provides."""

import codecs
import math
import mmap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samplers.errors import LabError

Floats = NDArray[Any]
Ints = NDArray[Any]
Tokens = tuple[int, ...]

UNSEEN = 1 << 22  # Ids from here up stand in for the tokens that a partial row does not list.
USUAL_TAIL = 2048
LARGEST_TAIL = 1 << 18
ROUNDING = 2e-6  # Probabilities that miss 1 by less than this leave nothing out.
SUM_ERROR = 1e-4  # How far a server's float32 sum over the vocabulary can be off, and the unseen mass with it.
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

    invented = False  # True when the ids are ours, because the source named its tokens only by text.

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
    ceiling: float | None = None  # No unlisted token is above this. None stands for the lowest listed logit.
    prompt_known: bool = True  # False from a server that gives no ids for the prompt, which penalties look at.

    def __post_init__(self) -> None:
        if not self.logits.size or not math.isfinite(self.best):
            raise LabError(NOT_NUMBERS)

    @classmethod
    def from_log_probabilities(
        cls, ids: Sequence[int] | Ints, values: Sequence[float] | Floats, cut_short: bool = False, **facts: Any
    ) -> "Row":
        """`cut_short` says that tokens are missing even if the listed ones add up to 1."""
        order = np.argsort(ids)
        with np.errstate(over="ignore"):
            logits = np.asarray(values, np.float32)[order]
            seen = float(np.exp(logits, dtype=np.float64).sum())
        if seen > 1.02:
            raise LabError(f"A row's probabilities add up to {seen:.3g}, which is more than 1.")
        # A short list that runs down to tiny probabilities is the top of a longer one, whatever it adds up to.
        least = float(logits[np.isfinite(logits)].min(initial=0))
        cut_short = cut_short or 1 - seen > ROUNDING or (least < math.log(10 * ROUNDING) and len(logits) < 1000)
        unseen = max(1 - seen, min(math.exp(least), 1e-9), 1e-300) if cut_short else 0.0
        return cls(logits, np.asarray(ids, np.int32)[order], unseen, offset_known=False, **facts)

    @classmethod
    def with_sums(cls, logits: NDArray[np.float32], best: float, log_total: float) -> "Row":
        """A whole row that shares its head's figures, so that a probability is the same from either."""
        row = cls(logits)
        vars(row).update(best=best, log_total=log_total)
        return row

    @property
    def size_in_memory(self) -> int:
        return self.logits.nbytes * (1 + self.partial) + 1024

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

    @cached_property
    def unseen_ceiling(self) -> float:
        return float(self.logits[np.isfinite(self.logits)].min()) if self.ceiling is None else self.ceiling

    @cached_property
    def depth(self) -> float:
        """How many of the likeliest tokens it lists. A token that is listed from further down does not count."""
        return int((self.logits >= np.float32(self.unseen_ceiling)).sum()) if self.partial else math.inf

    def with_tail(self, count: int = USUAL_TAIL) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Ids and logits, with the unseen mass spread over at least `count` stand-ins, each under the ceiling."""
        if not self.unseen_mass:
            return self.ids, self.logits
        log_mass = math.log(self.unseen_mass) + self.log_total
        count = max(count, self._stand_ins_for(log_mass) + 1)
        return self._followed_by(np.full(count, min(log_mass - math.log(count), self.unseen_ceiling - 1e-4)))

    def with_heaviest_tail(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The same, with each stand-in as likely as an unlisted token can be."""
        top, mass = self.unseen_ceiling - 1e-5, (self.unseen_mass + SUM_ERROR) * math.exp(self.log_total)
        count = self._stand_ins_for(math.log(mass))
        rest = math.log(max(mass - count * math.exp(top), 1e-300))
        return self._followed_by(np.append(np.full(count, top), min(rest, top)))

    def _stand_ins_for(self, log_mass: float) -> int:
        return math.floor(math.exp(min(log_mass - self.unseen_ceiling, math.log(LARGEST_TAIL))))

    def _followed_by(self, tail: Floats) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        ids = np.concatenate([self.ids, UNSEEN + np.arange(len(tail), dtype=np.int32)])
        return ids, np.concatenate([self.logits, tail], dtype=np.float32)


HEAD_SIZES = (256, 1024, 4096)  # The usual top-k is well below the first. The others are for flat rows.


class Head(NamedTuple):
    """A few hundred of a row's likeliest tokens, by rising id. Most presets need no more to draw from it.

    The last entry, with the id UNSEEN, stands in for the rest: none of them has a higher logit.
    """

    ids: NDArray[np.int32]
    logits: NDArray[np.float32]
    best: float
    log_total: float  # Of the whole row.

    @property
    def depth(self) -> int:
        return len(self.ids)

    @property
    def size_in_memory(self) -> int:
        return 2 * self.logits.nbytes + 1024

    def as_row(self) -> Row:
        seen = float(np.exp(self.logits[:-1].astype(np.float64) - self.log_total).sum())
        return Row(self.logits[:-1], self.ids[:-1], max(1 - seen, 1e-9), ceiling=float(self.logits[-1]))
