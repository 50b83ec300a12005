"""What differs between two entries, and whether a re-run reproduced one."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from samplers.engines import engine_of
from samplers.experiments.setup import LETTERS
from samplers.notebook.entry import Entry, current_versions
from samplers.notebook.results import TIMINGS, results_of
from samplers.sources.base import Progress, Source, no_progress


class Difference(NamedTuple):
    what: str
    first: str
    second: str


def _facts(entry: Entry) -> dict[str, Any]:
    setup = entry.setup
    facts = {f"source {key}": value for key, value in entry.source.items()} | {
        f"{key} version": v for key, v in entry.versions.items()
    }
    facts |= {"prompt": msgspec.json.encode(setup.prompt).decode(), "seed": setup.seed, "position": setup.position}
    for letter, preset in zip(LETTERS, setup.presets, strict=False):
        engine = engine_of(preset)
        facts |= {
            f"{letter} {key}": value for key, value in engine.given(preset).items() if key in (*engine.keys, "samplers")
        }
        facts[f"{letter} engine"] = preset.engine
    return facts


def _shown(value: Any) -> str:
    return "none" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)[:300]


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-8)
    return bool(first == second)


def setup_differences(first: Entry, second: Entry) -> list[Difference]:
    ours, theirs = _facts(first), _facts(second)
    return [
        Difference(key, _shown(ours.get(key)), _shown(theirs.get(key)))
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]


def _result_differences(first: Entry, second: Entry) -> Iterator[Difference]:
    texts = {(text.prompt, text.preset, text.seed): text for text in second.results.texts}
    for text in first.results.texts:
        other = texts.get((text.prompt, text.preset, text.seed))
        if other is None or other.text != text.text:
            yield Difference(
                f"text of {LETTERS[text.preset]}, seed {text.seed}", text.text, other.text if other else "none"
            )
    for table, other_table in zip(first.results.tables, second.results.tables, strict=False):
        if table.columns == other_table.columns and table.title != TIMINGS:
            for row, other_row in zip(table.rows, other_table.rows, strict=False):
                name = " ".join(cell for cell in row[:2] if isinstance(cell, str)) or _shown(row[0])
                for column, ours, theirs in zip(table.columns, row, other_row, strict=False):
                    if not _same(ours, theirs):
                        yield Difference(f"{name}: {column}", _shown(ours), _shown(theirs))


def result_differences(first: Entry, second: Entry) -> list[Difference]:
    return list(_result_differences(first, second))


class Rerun(NamedTuple):
    reproduced: bool
    sentence: str
    changes: list[Difference]  # In the source and the versions, then in the results.


def rerun(entry: Entry, source: Source, progress: Progress = no_progress) -> Rerun:
    source.finished.clear()  # Remembered rerolls would prove nothing.
    source.rows.clear()
    results = results_of(entry.kind, source, entry.setup, progress)
    again = Entry.from_json(
        msgspec.structs.replace(entry, source=source.identity(), versions=current_versions(), results=results).to_json()
    )
    causes, effects = setup_differences(entry, again), result_differences(entry, again)
    changed = ", ".join(cause.what for cause in causes)
    if entry.kind == "cost":
        return Rerun(False, f"Timings never repeat exactly. Now: {results.sentences[0]}", causes)
    if not effects:
        return Rerun(
            True,
            "It reproduced: every text and number is the same"
            + (f", although these changed: {changed}." if causes else "."),
            causes,
        )
    why = (
        f"These changed: {changed}."
        if causes
        else "Nothing recorded has changed, so the cause is in the machine or the server."
    )
    return Rerun(False, f"It did not reproduce: {len(effects)} results differ. {why}", causes + effects)
