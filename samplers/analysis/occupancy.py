"""How a row's tokens fall into logit buckets, and what llama.cpp's bucket sort has to do with them."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from samplers.data import Floats, Ints, Row
from samplers.engines.trace import Trace
from samplers.errors import LabError, require_within
from samplers.stages.candidates import HEAP_LIMIT
from samplers.stages.cumulative import HEAD


class BucketRange(Struct, frozen=True):
    count: int = 128
    low: float = -10.0
    high: float = 10.0
    relative: bool = False  # Measured from the best logit.

    def __post_init__(self) -> None:
        require_within("The number of buckets", self.count, 1, 4096)
        if not -1e6 < self.low <= self.high - 0.001 < 1e6:
            raise LabError(
                f"The buckets' range must rise by 0.001 or more, within ±1,000,000, not go from {self.low:g} to "
                f"{self.high:g}."
            )


LLAMA_CPP = BucketRange()
NEAR_BEST = BucketRange(48, -24.0, 0.0, relative=True)
RANGES = {"llama.cpp's 128": LLAMA_CPP, "The first proposal's 100": BucketRange(100), "Below the best logit": NEAR_BEST}
PERPLEXITY_DEPTH = 16


class Occupancy(NamedTuple):
    """NaN stands for a count or a mass that unlisted tokens could change."""

    buckets: BucketRange
    counts: Floats
    mass: Floats
    kept_counts: Floats
    kept_mass: Floats
    below: float  # Tokens outside the range, which the end buckets hold as well.
    above: float
    floored: int  # Tokens that a perplexity file clamped, and the bucket where they pile up.
    floor_bucket: int

    @property
    def centres(self) -> Floats:
        count, low, high = self.buckets.count, self.buckets.low, self.buckets.high
        return low + (np.arange(count) + 0.5) * (high - low) / count


def _shifted(row: Row, buckets: BucketRange) -> Floats:
    return row.logits - np.float32(row.best) if buckets.relative else row.logits


def bucket_of(logits: Floats, buckets: BucketRange) -> Ints:
    scale = np.float32(buckets.count / (buckets.high - buckets.low))
    return np.clip(scale * logits + np.float32(-buckets.low) * scale, 0, buckets.count - 1).astype(np.intp)


@lru_cache(maxsize=8)
def raw_probabilities(row: Row) -> Floats:
    return row.probabilities()


@lru_cache(maxsize=8)
def _whole(row: Row, buckets: BucketRange) -> tuple[Ints, Occupancy]:
    logits = _shifted(row, buckets)
    index = bucket_of(logits, buckets)
    counts, mass = (np.bincount(index, weights, buckets.count) * 1.0 for weights in (None, raw_probabilities(row)))
    floor_bucket = int(index.min())
    counts[floor_bucket] += row.floored
    below, above = float(np.count_nonzero(logits < buckets.low)), float(np.count_nonzero(logits > buckets.high))
    below += row.floored if logits.min() < buckets.low else 0
    if not row.offset_known and not buckets.relative:
        counts[:] = mass[:] = below = above = np.nan
    elif row.unseen_mass and not row.floored:
        ceiling = np.float32(row.unseen_ceiling - row.best)
        reached = int(bucket_of(np.array([ceiling]), buckets)[0]) + 1
        counts[:reached] = mass[:reached] = below = np.nan
        above = above if ceiling <= buckets.high else np.nan
    return index, Occupancy(
        buckets, counts, mass, counts * np.nan, mass * np.nan, below, above, row.floored, floor_bucket
    )


def occupancy(row: Row, buckets: BucketRange, kept_ids: Ints | None = None) -> Occupancy:
    index, whole = _whole(row, buckets)
    if kept_ids is None:
        return whole
    at = row.positions(kept_ids)
    at = at[at >= 0]
    counts, mass = (np.bincount(index[at], weights, buckets.count) for weights in (None, raw_probabilities(row)[at]))
    known = whole.counts * 0
    return whole._replace(kept_counts=counts + known, kept_mass=mass + known)


def what_is_missing(row: Row, buckets: BucketRange) -> str:
    """Why some or all of the buckets are unknown; empty if none is."""
    if not row.offset_known and not buckets.relative:
        return (
            "These buckets are unknown: the source gives log-probabilities, which have lost the logits' common "
            "offset. Measure from the best logit instead, or load the GGUF itself."
        )
    if row.unseen_mass and not row.floored:
        return f"The lower buckets are unknown: only {len(row.logits):,} tokens are listed."
    return ""


def clamped(row: Row) -> Row:
    """The row as llama-perplexity would save it."""
    return replace(row, logits=np.maximum(row.logits, np.float32(row.best - PERPLEXITY_DEPTH)))


def buckets_holding(amounts: Floats | Ints, wanted: float) -> int:
    """How many buckets, from the top, it takes to hold `wanted`."""
    return min(int(np.searchsorted(amounts[::-1].cumsum(), wanted)) + 1, len(amounts))


class SortWork(NamedTuple):
    sentences: list[str]
    buckets: int  # How many, from the top, have to be sorted.


def sort_work(row: Row, buckets: BucketRange, trace: Trace, top_k: int, top_p: float) -> SortWork:
    """What the first stage that ranks the vocabulary has to sort, with these buckets. The row is whole."""
    found = occupancy(row, buckets)
    first = next((stage for stage in trace.stages if stage in ("top_k", "top_p")), None)
    if first is None:
        return SortWork(["With top-k and top-p off, neither sorts anything."], 0)
    at = trace.stages.index(first)
    given, size = len(trace.outcomes[0].flow[at]), int(found.counts.sum())
    if given <= 1024 and given < len(row.logits):
        return SortWork([f"Earlier stages leave only {given:,} tokens, so there is next to nothing to sort."], 0)

    def work(count: int) -> str:
        held = int(found.counts[-count:].sum())
        return f"the top {f'{count} buckets' if count > 1 else 'bucket'}, {held:,} tokens"

    if first == "top_k":
        needed = buckets_holding(found.counts, top_k)
        if top_k <= HEAP_LIMIT:
            return SortWork(
                [
                    f"Top-k {top_k} takes llama.cpp's shortcut, a partial sort up to k = 128. "
                    f"By buckets it would sort {work(needed)}."
                ],
                needed,
            )
        return SortWork([f"Top-k {top_k} is above 128, so llama.cpp uses buckets, and sorts {work(needed)}."], needed)
    nucleus, by_mass = len(trace.outcomes[0].flow[at + 1]), buckets_holding(found.mass, top_p)
    needed = buckets_holding(found.counts, HEAD) if nucleus < HEAD else buckets.count
    shortcut = (
        f"Top-p {top_p:g} needs {nucleus:,} tokens, so llama.cpp's shortcut holds: "
        f"for the top 256 it sorts {work(needed)}."
        if nucleus < HEAD
        else (
            f"Top-p {top_p:g} needs {nucleus:,} tokens, beyond the top 256 that llama.cpp tries first, "
            f"so it sorts all {size:,}."
        )
    )
    saved = int(found.counts[-needed:].sum() - found.counts[-by_mass:].sum())
    return SortWork(
        [shortcut, f"Stopping by the mass in each bucket would sort {work(by_mass)}: {max(saved, 0):,} fewer."], needed
    )
