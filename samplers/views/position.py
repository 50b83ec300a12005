"""Presets at one position."""

import math
from typing import Any

from samplers.analysis.occupancy import Occupancy
from samplers.experiments.inspection import Inspection
from samplers.experiments.position import PositionResult, Side
from samplers.experiments.spec import LETTERS, label
from samplers.figures.distribution import before_and_after, bucket_occupancy
from samplers.figures.style import PRESET_COLOURS, visible
from samplers.parameters import STAGES
from samplers.views.view import Cell, Chart, Table, View
from samplers.words import counted, percent

SHOWN_TOKENS = 40


def _funnel(found: Inspection) -> str:
    """How many tokens each stage leaves."""
    if not found.odds.listed_are_exact:
        return "Only the model's own odds are shown: what the preset does to them is unknown."
    steps, left = [], found.size
    for step in found.funnel:
        if step.tokens is not None and step.tokens != left:
            steps.append(f"{STAGES[step.stage].word} leaves {step.tokens:,}")
        left = step.tokens
    start = f"Of {found.size:,} tokens, " if found.size else "Of all tokens, "
    cuts = (
        start + ", ".join(steps) + "."
        if steps
        else f"All {found.size:,} tokens stay."
        if left and not found.odds.doubt
        else ""
    )
    coins = [outcome.coins for outcome in found.odds.traces[0].outcomes if outcome.coins]
    if len(coins) == 1:
        return f"{cuts} XTC's coin {'fell' if any(coins[0]) else 'did not fall'} here."
    return f"{cuts} Averaged over XTC's coin." if coins else cuts


def _about_buckets(found: Occupancy, missing: str, found_all: bool) -> str:
    if missing:
        return missing
    if not found.buckets.relative:
        return f"By logit. The top bucket holds {counted(int(found.counts[-1]), 'token')}."
    filled = f" The kept tokens fill {(found.kept_counts > 0).sum()} of {(found.counts > 0).sum()} buckets."
    return "By logits below the best." + (filled if found_all else "")


def _known_part(side: Side) -> str:
    """A sentence on what a partial row lists; empty for a whole one."""
    row, doubt = side.inspection.odds.row, side.inspection.odds.doubt
    if row.floored:
        known = f"{row.floored:,} tokens are clamped to the file's floor."
    elif row.unseen_mass:
        known = f"{len(row.logits):,} tokens are listed; {percent(row.unseen_mass)} of the mass is unseen."
    elif row.offset_known:
        return (
            f"Only the {len(row.logits):,} listed logits are known, and they are taken as the whole vocabulary."
            * row.partial
        )
    else:
        known = "These are log-probabilities."
    return f"{known} Not exact: {doubt.reason}." if doubt else f"{known} The result is exact all the same."


def word_sentence(result: PositionResult) -> str:
    if isinstance(result.found, str) or not result.found:
        return str(result.found or "")
    letters = [LETTERS[index] for index, side in enumerate(result.sides) if isinstance(side, Side)]
    fates = "; ".join(f"{letter}: {fate.outcome}" for letter, fate in zip(letters, result.found, strict=True))
    return f"{visible(result.found[0].text, 20)} {percent(result.found[0].p_original)} → {fates}"


def view(result: PositionResult) -> View:
    spec, sentences, charts, rows = result.spec, [word_sentence(result)], [], list[list[Cell]]()
    for index, side in enumerate(result.sides):
        name, colour = label(index, spec.pair[index]), PRESET_COLOURS[index]
        if isinstance(side, str):
            sentences.append(f"{name} cannot be run. {side}")
            continue
        found = side.inspection
        rows.append([name, found.kept, found.mass_kept, found.entropy, found.same_token])
        sentences.append("" if found.odds.doubt else _known_part(side))
        about_buckets = _about_buckets(side.buckets, result.missing_buckets, not found.odds.doubt)
        charts += [
            Chart(
                f"{name}: original (pale) and after the preset",
                before_and_after(found, colour, spec.log_scale),
                _funnel(found),
            ),
            Chart(f"{name}: bucket occupancy", bucket_occupancy(side.buckets, colour), about_buckets),
        ]
    columns = ["preset", "tokens kept", "mass kept", "entropy (bits)", "same token"]
    tables = [Table("At this position", columns, rows, ["", ",.0f", "%", ".2f", "%"])]
    if len(result.sides) == 1 and isinstance(only := result.sides[0], Side):
        tables.insert(0, _survivors(only.inspection))
    return View(sentences=list(dict.fromkeys(filter(None, sentences))), tables=tables, charts=charts)


def _survivors(found: Inspection) -> Table:
    odds = found.odds
    ids = (
        odds.traces[0].distribution.likeliest(SHOWN_TOKENS).ids
        if odds.doubt is None
        else odds.notable_ids(SHOWN_TOKENS)
    )
    rows: list[list[Cell]] = [[str(t.id), repr(t.text), t.p_original, t.p] for t in odds.fates(ids, with_causes=False)]
    return Table("The likeliest tokens", ["id", "token", "original", "after"], rows, ["", "", ".2%", ".2%"], "people")


def as_json(result: PositionResult) -> dict[str, Any]:
    side = result.sides[0]
    assert isinstance(side, Side)
    odds = side.inspection.odds
    tokens = [{"id": t.id, "text": t.text, "p_original": t.p_original, "p": t.p} for t in odds.survivors()]
    kept = side.inspection.kept
    return {
        "tokens": tokens,
        "tokens_kept": None if math.isnan(kept) else kept,
        "unseen_mass": odds.row.unseen_mass,
        "note": _known_part(side),
    }
