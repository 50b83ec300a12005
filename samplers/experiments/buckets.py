"""What llama.cpp's bucket sort meets: at one position, and along a text."""

from dataclasses import dataclass

import numpy as np

from samplers.analysis.occupancy import (
    PERPLEXITY_DEPTH,
    BucketRange,
    Occupancy,
    SortWork,
    clamped,
    occupancy,
    sort_work,
    what_is_missing,
)
from samplers.engines import engine_of
from samplers.engines.exactness import doubt_about
from samplers.experiments.spec import AlongRows, Monitor, OfOnePreset, Result, locate, place_in_words
from samplers.sources.base import Source, Spelling

MOST_CELLS = 40_000


class BucketsSpec(OfOnePreset, frozen=True, kw_only=True):
    position: int | None = None
    path: Spelling = Spelling()
    buckets: BucketRange = BucketRange()


@dataclass(frozen=True, kw_only=True)
class BucketsResult(Result[BucketsSpec]):
    occupancy: Occupancy
    unseen_mass: float
    work: SortWork | None  # None unless every token's bucket is known.
    after_clamp: Occupancy | None
    piled: int  # Tokens at a perplexity file's floor.


def run(source: Source, spec: BucketsSpec, progress: Monitor) -> BucketsResult:
    at = locate(source, spec.prompt, spec.position, spec.path, 1, progress)
    row, sampler = at.row, at.fresh_sampler(spec.preset)
    while spec.buckets.relative and row.unseen_mass and (longer := source.deeper(at.context, at.path, row)):
        row = longer
    trace, doubt, missing = sampler.trace(row), doubt_about(sampler, row), what_is_missing(row, spec.buckets)
    settings = engine_of(spec.preset).settings(spec.preset)
    is_whole = not missing and not row.unseen_mass and not doubt
    caveats = [missing] if missing else []
    caveats += [doubt.about("Which tokens the preset keeps is")] if doubt and not doubt.listed_are_exact else []
    return BucketsResult(
        spec=spec,
        occupancy=occupancy(row, spec.buckets, trace.distribution.ids if not doubt or doubt.listed_are_exact else None),
        unseen_mass=row.unseen_mass,
        work=sort_work(row, spec.buckets, trace, settings["top_k"], settings["top_p"]) if is_whole else None,
        after_clamp=None if missing else occupancy(clamped(row), spec.buckets),
        piled=int(np.count_nonzero(row.logits <= row.best - PERPLEXITY_DEPTH)) + row.floored,
        basis=place_in_words(at),
        caveats=caveats,
    )


class BucketsAlongSpec(AlongRows, frozen=True, kw_only=True):
    buckets: BucketRange = BucketRange()


@dataclass(frozen=True, kw_only=True)
class BucketsAlongResult(Result[BucketsAlongSpec]):
    rows: list[Occupancy]


def run_along(source: Source, spec: BucketsAlongSpec, progress: Monitor) -> BucketsAlongResult:
    most = min(spec.positions, MOST_CELLS // spec.buckets.count)
    rows, found = spec.but(positions=most).rows(source, progress, unbroken=True), []
    for number in range(len(rows)):
        progress(number / len(rows), "Counting")
        found.append(occupancy(rows.row(number), spec.buckets))
    missing = what_is_missing(rows.row(0), spec.buckets)
    return BucketsAlongResult(spec=spec, rows=found, basis=rows.basis, caveats=[missing] if missing else [])
