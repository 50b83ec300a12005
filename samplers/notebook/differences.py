"""What differs between two entries, and whether a re-run reproduced one."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from samplers.engines import engine_of
from samplers.errors import LabError
from samplers.experiments.spec import LETTERS, Monitor
from samplers.notebook.entry import Entry, Part, current_versions
from samplers.notebook.sharing import public_form
from samplers.preset import Preset
from samplers.registry import experiment
from samplers.sources.base import Progress, Source, no_progress
from samplers.views.view import Cell, Table, Text
from samplers.words import counted, listed

PRESET_FIELDS = ("preset", "presets", "pair", "focus")


class Difference(NamedTuple):
    what: str
    first: str
    second: str


def _settings(name: str, preset: Preset) -> dict[str, Any]:
    engine = engine_of(preset)
    values = {key: value for key, value in engine.given(preset).items() if key in (*engine.keys, "samplers")}
    return {f"{name} {key}": value for key, value in (values | {"engine": preset.engine}).items()}


def _facts(entry: Entry) -> dict[str, Any]:
    facts = {f"source {key}": value for key, value in entry.source.items()}
    facts |= {f"{key} version": number for key, number in entry.versions.items()}
    facts["experiments"] = ", ".join(
        part.kind + ("" if part.status == "done" else f" ({part.status})") for part in entry.parts
    )
    for index, preset in entry.lettered.items():
        facts |= _settings(LETTERS[index], preset)
    for part in entry.parts:
        for field, value in public_form(part.spec_data).items():
            if field not in ("source", *PRESET_FIELDS) and value is not None:
                facts[field.replace("_", " ")] = (
                    value if isinstance(value, str | int | float) else msgspec.json.encode(value).decode()
                )
    return facts


def _shown(value: Any) -> str:
    return "none" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)[:300]


def setup_differences(first: Entry, second: Entry) -> list[Difference]:
    ours, theirs = _facts(first), _facts(second)
    return [
        Difference(key, _shown(ours.get(key)), _shown(theirs.get(key)))
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]


def _text_name(part: Part, text: Text) -> str:
    prompt = f", prompt {text.prompt + 1}" if text.prompt else ""
    return f"{'branch' if part.kind == 'branch' else 'text'} of {LETTERS[text.preset]}, seed {text.seed}{prompt}"


def _cells(table: Table) -> Iterator[tuple[str, Cell]]:
    """Each cell under a name that it has in any run of the experiment."""
    names: set[str] = set()
    for number, row in enumerate(table.rows, 1):
        # A preset's name is left out: renaming one changes no result.
        words = [
            cell.partition(": ")[0] if column == "preset" else cell
            for column, cell in zip(table.columns[:2], row, strict=False)
            if isinstance(cell, str) and cell
        ]
        name = " ".join(words) if row and isinstance(row[0], str) else f"row {number}"
        names.add(name := f"{name}, row {number}" if name in names else name)
        for column, cell in zip(table.columns, row, strict=False):
            if column != "preset":
                yield f"{name}: {column}", cell


def _results(entry: Entry, only_texts: bool = False) -> dict[tuple[str, str], Cell]:
    found: dict[tuple[str, str], Cell] = {}
    for part in entry.parts:
        found |= {(part.kind, _text_name(part, text)): text.text for text in part.view.texts}
        tables = [table for table in part.view.tables if table.audience != "people"]
        for table in tables if part.status == "done" or not only_texts else ():
            found |= {(f"{part.kind} {table.columns[0]}", name): cell for name, cell in _cells(table)}
    return found


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-6)
    return bool(first == second)


def _differing(ours: dict[tuple[str, str], Cell], theirs: dict[tuple[str, str], Cell], keys: Any) -> list[Difference]:
    return [
        Difference(key[1], _shown(ours.get(key)), _shown(theirs.get(key)))
        for key in keys
        if not _same(ours.get(key), theirs.get(key))
    ]


def result_differences(first: Entry, second: Entry) -> list[Difference]:
    ours, theirs = _results(first), _results(second)
    return _differing(ours, theirs, ours | theirs)


class Rerun(NamedTuple):
    reproduced: bool | None  # None where the entry holds nothing that a second run can be checked against.
    sentence: str
    changes: list[Difference]  # In the source and the versions, then in the results.


def rerun(entry: Entry, source: Source, progress: Progress = no_progress) -> Rerun:
    source.forget()  # Remembered rerolls would prove nothing.
    try:
        results = [experiment(part.kind).run(source, part.spec, Monitor(progress)) for part in entry.parts]
    except LabError as error:
        if source.identity() == entry.source:
            raise
        raise LabError(f"The source is not the same as when this entry was kept. {error}") from error
    parts = [
        msgspec.structs.replace(part, view=experiment(part.kind).view(result))
        for part, result in zip(entry.parts, results, strict=True)
    ]
    again = msgspec.structs.replace(entry, source=source.identity(), versions=current_versions(), parts=parts)
    causes = setup_differences(entry, again)
    changed = listed([cause.what for cause in causes]) if causes else ""
    if not experiment(entry.parts[0].kind).repeats:
        return Rerun(False, f"Timings never repeat exactly. Now: {parts[0].view.verdict}", causes)
    # A run that ended early has whole texts, but its numbers rest on less than a full run's.
    then, now = (_results(Entry.from_json(one.to_json()), only_texts=True) for one in (entry, again))
    is_whole = all(part.status == "done" for part in entry.parts)
    if effects := _differing(then, now, then):
        why = f"These changed: {changed}." if causes else "Nothing that the entry records has changed."
        if source.identity().get("server") and source.identity()["width"] > 1:
            why += " A server is expected to repeat only when used one request at a time (--width 1); this one was not."
        return Rerun(
            False,
            f"It did not reproduce: {counted(len(effects), 'result differs', 'results differ')}. {why}",
            causes + effects,
        )
    if not then and not is_whole:
        return Rerun(None, "This entry's run ended early, so it holds nothing to check a full run against.", causes)
    same = (
        "every text and number is the same"
        if is_whole
        else "all that had finished when its run ended early is the same"
    )
    return Rerun(True, f"It reproduced: {same}" + (f", although these changed: {changed}." if causes else "."), causes)
