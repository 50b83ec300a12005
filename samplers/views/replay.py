"""A replayed reply, and the search for a setting that leaves its loop."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import Any

from samplers.analysis.families import changes_between
from samplers.analysis.overruling import stage_in_words
from samplers.analysis.pasted_reply import Continued
from samplers.experiments.loop_fix import LEAVES, Fix, LoopFixResult
from samplers.experiments.replay import ReplayResult
from samplers.experiments.spec import LETTERS, label
from samplers.figures.recommending import leaving_by_cycle
from samplers.figures.style import visible
from samplers.views.view import Cell, Chart, Table, View, preset_as_json
from samplers.words import counted, listed, percent

OVERRULED_LISTED = 40


def _by_cycle(result: ReplayResult, preset: int) -> list[float]:
    """From the first repeat to the cycle after the reply's end."""
    edges = [*result.cycle_starts[1:], len(result.tokens), len(result.tokens) + result.period]
    return [result.replayed[preset].leaving(start, end) for start, end in pairwise(edges)]


def _overruled_in_words(result: ReplayResult, index: int) -> str:
    by_stage, own = defaultdict(list), result.replayed[index]
    for position, stage in own.overruled.items():
        by_stage[stage].append(position)
    clauses = []
    for stage, positions in by_stage.items():
        digits = sum(result.texts[at].strip().isdigit() for at in positions)
        others = counted(len(positions) - digits, "other token" if digits else "token")
        what = [counted(digits, "digit")] * bool(digits) + [others] * (digits < len(positions))
        clauses.append(f"{stage_in_words(stage, result.spec.presets[index])} overruled {listed(what)}")
    if not clauses:
        return f"In {LETTERS[index]}, no stage overruled the model{' where the odds are known' if own.doubt else ''}."
    looping = sum(at >= result.cycle_starts[1] for at in own.overruled) if result.period else 0
    return f"In {LETTERS[index]}, {listed(clauses)}" + (
        f" ({looping} in the repeats, where that helps)." if looping else "."
    )


def _left(continued: Continued) -> str:
    return f"{continued.left_loop} of {continued.count}"


def _loop_verdict(result: ReplayResult) -> str:
    start = f"This reply ends in a loop of {counted(result.period, 'token')}."
    clauses = []
    for at, (letter, own) in enumerate(zip(LETTERS, result.continued, strict=False)):
        if own is None:
            clauses.append(
                f"for {letter}, the chance of leaving its text in one more cycle is {percent(result.escape(at))}"
            )
            continue
        share = own.left_loop / own.count
        does = "gets out of it" if share >= LEAVES else "stays in it" if share <= 1 - LEAVES else "sometimes gets out"
        clauses.append(f"{letter} {does} ({_left(own)} real continuations got out)")
    return f"{start} {(text := '; '.join(clauses))[0].upper()}{text[1:]}."


def view(result: ReplayResult) -> View:
    presets, count = result.spec.presets, len(result.tokens)
    overruled = [_overruled_in_words(result, index) for index in range(len(presets))]
    meaning = "A token is overruled when the model gave it over 90%, and the preset under 50%."
    end = result.cycle_starts[1] if result.period else count  # In the repeats, overruling the model is the point.
    early = [[(at, stage) for at, stage in own.overruled.items() if at < end] for own in result.replayed]
    rows: list[list[Cell]] = [
        [
            LETTERS[index],
            at,
            visible("".join(result.texts[max(at - 6, 0) : at]), 40),
            visible(result.texts[at], 20),
            float(own.p_original[at]),
            float(own.p[at]),
            stage_in_words(stage, presets[index]),
        ]
        for index, own in enumerate(result.replayed)
        for at, stage in early[index][:OVERRULED_LISTED]
    ]
    columns = ["preset", "position", "after", "token", "model", "preset gives", "stage"]
    is_cut = any(len(own) > OVERRULED_LISTED for own in early)
    title = (
        "Overruled tokens"
        + " before the repeats" * bool(result.period)
        + f", the first {OVERRULED_LISTED} of each preset" * is_cut
    )
    tables = [Table(title, columns, rows, ["", "", "", "", "%", "%", ""])] if rows else []
    totals: list[list[Cell]] = [[LETTERS[at], count, len(own.overruled)] for at, own in enumerate(result.replayed)]
    tables.append(Table("Tokens overruled", ["preset", "tokens", "overruled"], totals, audience="machines"))
    if not result.period:
        return View(" ".join(["This reply does not end in a loop.", *overruled]), [meaning], tables)
    leaving: list[list[Cell]] = [
        [
            label(at, preset),
            result.escape(at),
            *((f"{own.left_text} of {own.count}", _left(own)) if (own := result.continued[at]) else (None, None)),
        ]
        for at, preset in enumerate(presets)
    ]
    columns = [
        "preset",
        "chance of leaving the text in one more cycle",
        "continuations that did",
        "that got out of looping",
    ]
    chart = Chart(
        "The chance of leaving the text in each cycle",
        leaving_by_cycle([_by_cycle(result, at) for at in range(len(presets))]),
        "The last point is the cycle after the reply's end. A reply can leave the text, and loop in other words.",
    )
    return View(
        _loop_verdict(result),
        [*overruled, meaning],
        [Table("The loop", columns, leaving, ["", "%", "", ""]), *tables],
        [chart],
    )


def records(result: ReplayResult) -> list[dict[str, Any]]:
    return [
        {
            "preset": index,
            "position": at,
            "id": token,
            "text": text,
            "p_original": float(own.p_original[at]),
            "p": float(own.p[at]),
            "overruled_by": own.overruled.get(at),
        }
        for index, own in enumerate(result.replayed)
        for at, (token, text) in enumerate(zip(result.tokens, result.texts, strict=True))
    ]


def as_json(result: ReplayResult) -> dict[str, Any]:
    rows, count = records(result), len(result.tokens)

    def loop(index: int) -> dict[str, Any]:
        continued = own._asdict() if (own := result.continued[index]) else None
        return {
            "period": result.period,
            "escape": result.escape(index),
            "cycles": _by_cycle(result, index)[:-1],
            "continuations": continued,
        }

    presets = [
        {
            "name": preset.name,
            "tokens": [
                {key: row[key] for key in ("id", "text", "p_original", "p")}
                for row in rows[index * count : (index + 1) * count]
            ],
            "overruled": list(result.replayed[index].overruled),
            "stages": list(result.replayed[index].overruled.values()),
            "loop": loop(index) if result.period else None,
        }
        for index, preset in enumerate(result.spec.presets)
    ]
    shown = view(result)
    unlisted = any(math.isnan(row["p_original"]) for row in rows) and not result.caveats
    caveats = [
        "The server does not list some of the reply's tokens, so the model's odds for them are unknown."
    ] * unlisted
    return {"presets": presets, "verdict": shown.verdict, "sentences": shown.sentences, "caveats": caveats}


def _fix_verdict(result: LoopFixResult) -> str:
    own, found = result.own, result.found
    assert own.continued
    text = "the good reply" if result.spec.spared.strip() else "the text before the repeats"
    if found is own:
        return f"Nothing needs to change: this preset gets out in {_left(own.continued)} real continuations."
    if found and found.continued:
        return (
            f"Set {changes_between(own.preset, found.preset)}. It gets out of the loop in {_left(found.continued)} "
            f"real continuations, against {_left(own.continued)} now. It changes {percent(found.changed)} of the draws "
            f"in {text}, and overrules no more of its tokens."
        )
    return (
        f"This preset gets out in {_left(own.continued)} real continuations. No setting tried was shown to do better, "
        f"get out nine times in ten, and spare {text}."
    )


def fix_view(result: LoopFixResult) -> View:
    def row(fix: Fix) -> list[Cell]:
        left = _left(fix.continued) if fix.continued else "not tried"
        return [
            changes_between(result.own.preset, fix.preset) or "as it is",
            fix.escape,
            left,
            fix.changed,
            fix.overruled,
        ]

    columns = ["setting", "leaves the text", "got out of looping", "draws changed", "newly overruled"]
    table = Table(
        "The mildest value of each setting, or its nearest miss",
        columns,
        [*map(row, (result.own, *result.fixes))],
        ["", "%", "", "%", ""],
    )
    cautions = ["This rests on one loop. Compare the two presets on your tasks to see what else it changes."]
    if not result.spec.spared.strip():
        cautions.append(
            "No good reply was given, so it may well damage what has to be repeated, such as numbers or code."
        )
    return View(_fix_verdict(result), cautions * (result.found not in (None, result.own)), [table])


def fix_as_json(result: LoopFixResult) -> dict[str, Any]:
    found = result.found
    measures = (
        {"escape": found.escape, "draws_changed": found.changed}
        if found
        else dict.fromkeys(("escape", "draws_changed"))
    )
    continued = found.continued._asdict() if found and found.continued else None
    return {
        "preset": preset_as_json(result.preset),
        "reached": found is not None,
        "measures": measures,
        "continuations": continued,
        "message": _fix_verdict(result),
    }
