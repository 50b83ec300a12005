"""Buckets, at one position and along a text."""

import math
from typing import Any

import numpy as np

from samplers.experiments.buckets import BucketsAlongResult, BucketsResult
from samplers.figures import cost as charts
from samplers.figures.distribution import bucket_occupancy
from samplers.views.view import Cell, Chart, Table, View, colour_of
from samplers.words import counted


def _whole(count: float) -> int | None:
    return None if math.isnan(count) else int(count)


def view(result: BucketsResult) -> View:
    found, colour, work = result.occupancy, colour_of(result.spec), result.work
    if np.isnan(found.counts).all():
        return View()
    columns = (found.centres.tolist(), map(_whole, found.counts), found.mass.tolist())
    rows: list[list[Cell]] = [list(row) for row in zip(*columns, strict=True)]
    styles, headings = [".2f", ",", ".3%"], ["logit", "tokens", "mass"]
    tables = [
        Table("Buckets that hold tokens", headings, [row for row in rows if row[1]], styles, "people"),
        Table("Buckets", headings, rows, styles, "machines"),
    ]
    sentences = list(work.sentences) if work else []
    if not math.isnan(found.below):
        sentences.append(
            f"The end buckets also hold {counted(int(found.below), 'token')} below the range and {found.above:,.0f} "
            "above it."
        )
    caption = (
        "Grey is cut; a dotted box marks what must be sorted."
        if work
        else "Kept tokens are in colour, where they are known."
    )
    shown = [Chart("Occupancy at this position", bucket_occupancy(found, colour, work.buckets if work else 0), caption)]
    if result.after_clamp:
        caption = (
            "llama-perplexity raises everything 16 or more below the best to that floor: "
            f"here {counted(result.piled, 'token')}."
        )
        caption += " This dump was saved with a clamp already." if found.floored else ""
        shown.append(
            Chart(
                "What a perplexity file's clamp does", charts.clamp_effect(found, result.after_clamp, colour), caption
            )
        )
    return View("", sentences, tables, shown)


def as_json(result: BucketsResult) -> dict[str, Any]:
    found = result.occupancy
    return {
        "counts": list(map(_whole, found.counts)),
        "mass": found.mass.tolist(),
        "below": _whole(found.below),
        "above": _whole(found.above),
        "unseen_mass": result.unseen_mass,
        "caveats": [f"{found.floored:,} tokens are counted at the file's floor, and lie there or lower."]
        * bool(found.floored),
    }


def along(result: BucketsAlongResult) -> View:
    top = np.array([found.counts[-1] for found in result.rows])
    if np.isnan(top).any():
        return View()
    least, most = int(top.min()), int(top.max())
    held = f"always holds {counted(most, 'token')}" if least == most else f"holds from {least:,} to {most:,} tokens"
    table = Table("Tokens in the top bucket", ["least", "most"], [[least, most]], audience="machines")
    return View(
        tables=[table],
        charts=[Chart("Occupancy along the text", charts.occupancy_along(result.rows), f"The top bucket {held}.")],
    )
