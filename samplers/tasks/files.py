"""Task files: JSON Lines, JSON, YAML, and CSV as spreadsheets save it."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from samplers.errors import LabError, blaming
from samplers.formats.yaml_text import parse_yaml, root_node
from samplers.paths import typed_path
from samplers.tasks.built_in import SETS, built_in
from samplers.tasks.task import MOST_TASKS, Task, WrittenNumber, field_name, task_of
from samplers.text_files import MEGABYTE, decoded, parse_json, read_limited, refuse_deep_nesting, unwrapped, within

MAX_BYTES = 50 * MEGABYTE
TITLE_ROWS = 30
Placed = Iterator[tuple[int, Any]]  # Each task's first line, and its fields.
_BETWEEN_TASKS = re.compile(r"(?:[\s,]++|(?:#|//)[^\n]*+)*+")


def _from_json(text: str) -> Placed:
    """One after another, or in a list."""
    refuse_deep_nesting(text)
    opening = re.match(r'\s*+(?:\{\s*+"tasks"\s*+:\s*+)?\[', text)
    at, line, counted_to = opening.end() if opening else 0, 1, 0
    while (at := _BETWEEN_TASKS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, at), at
        if opening and text[at] == "]":
            parse_json(text)  # Refuses anything after the list.
            return
        try:
            fields, at = json.JSONDecoder(parse_float=WrittenNumber).raw_decode(text, at)
        except ValueError as error:
            raise LabError(f"Line {line} is not valid JSON: {getattr(error, 'msg', error)}.") from None
        yield line, fields
    if opening:
        raise LabError(f"The list of tasks is cut short after line {line}.")


def _as_written(node: yaml.Node, value: Any) -> Any:
    """YAML would make 83 of 0123, and false of no."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    return [*map(_as_written, node.value, value)] if isinstance(node, yaml.SequenceNode) else value


def _from_yaml(text: str) -> Placed:
    document = parse_yaml(text, most_values=20 * MOST_TASKS)
    node: Any = root_node(text)
    if isinstance(document, dict) and list(document) == ["tasks"]:
        document, node = document["tasks"], node.value[0][1]
    if not isinstance(document, list | dict):
        raise LabError("This is not a task file. A table needs a header row with a column named prompt.")
    for fields, item in zip(document, node.value, strict=True) if isinstance(document, list) else [(document, node)]:
        if isinstance(fields, dict):
            written = [(key.value, value) for key, value in item.value if key.value in fields]
            if len(dict(written)) < len(written):
                raise LabError(f"The task at line {item.start_mark.line + 1} has one field twice.")
            fields = fields | {key: _as_written(value, fields[key]) for key, value in written}
        yield item.start_mark.line + 1, fields


def _header(text: str) -> tuple[str, int] | None:
    """The separator, and the number of the header's record."""
    for delimiter in ",\t;|":
        opening = csv.reader(io.StringIO(text[:50_000], newline=""), delimiter=delimiter)
        for number, cells in enumerate(islice(opening, TITLE_ROWS)):
            if {"prompt", "messages"} & set(map(field_name, cells)):
                return delimiter, number
    return None


def _refuse_spreadsheet_damage(fields: dict[str, str], delimiter: str, line: int) -> None:
    for name, cell in fields.items():
        if re.fullmatch(r"\d[.,]\d+E\+[1-9]\d", cell):
            raise LabError(f"Line {line}, field {name}: a spreadsheet has rounded this. Format the column as text.")
        # Semicolons come from countries where the point may mark thousands.
        if delimiter == ";" and field_name(name) == "number" and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell):
            raise LabError(f"Line {line}, field {name}: {cell} could be thousands. Use a decimal comma, or no point.")


def _from_table(text: str, delimiter: str, header: int) -> Placed:
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    names, line = next(islice(reader, header, None)), reader.line_num + 1
    if twice := next((name for at, name in enumerate(names) if name.strip() and name in names[:at]), None):
        raise LabError(f"The header has the column {twice} twice.")
    while True:
        with blaming(f"Line {line} has a quote that is not closed, or text after a closing quote", csv.Error):
            if (cells := next(reader, None)) is None:
                return
        if any(cell.strip() and not name.strip() for name, cell in zip(names + [""] * len(cells), cells, strict=False)):
            raise LabError(
                f"Line {line} has a cell under no heading. Put quotes around a text that holds {delimiter!r}."
            )
        fields = {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        _refuse_spreadsheet_damage(fields, delimiter, line)
        if any(fields.values()):
            yield line, fields
        line = reader.line_num + 1


def read_tasks(data: bytes | str) -> tuple[Task, ...]:
    within(len(data), MAX_BYTES, "This task file")
    if isinstance(data, bytes) and data.startswith(b"PK\3\4"):
        raise LabError("This is a spreadsheet's own file. Save it as CSV, in UTF-8.")
    text = re.sub(r"\r\n?", "\n", decoded(data))
    text = unwrapped(text) if text.lstrip().startswith("```") else text
    first = text[_BETWEEN_TASKS.match(text).end() :][:200]  # type: ignore[union-attr]
    if re.match(r'\{\s*"|\[\s*[{\]]', first):
        placed = _from_json(text)
    elif not re.match(r"-|tasks:", first) and (header := _header(text)):
        placed = _from_table(text, *header)
    elif re.search(r"(?im)^[ \t{-]*+\"?(prompt|messages)\"?:", text):
        placed = _from_yaml(text)
    else:
        raise LabError(
            "There is no task here. Each needs a field, or a column under a header, named prompt or messages."
        )
    return limited([task_of(fields, f"Line {line}") for line, fields in islice(placed, MOST_TASKS + 1)])


def limited(tasks: list[Task]) -> tuple[Task, ...]:
    if not 1 <= len(tasks) <= MOST_TASKS:
        raise LabError(f"There are more than {MOST_TASKS:,} tasks." if tasks else "There is no task here.")
    return tuple(tasks)


def load_tasks(name: Any) -> tuple[Task, ...]:
    """From a file, a built-in set such as `sums` or `sums:2`, or a list of each task's fields."""
    if isinstance(name, list | tuple):
        return limited([one if isinstance(one, Task) else task_of(one, f"Task {at}") for at, one in enumerate(name, 1)])
    path, (kind, _, variant) = typed_path(name), str(name).lower().partition(":")
    if not path.is_file() and kind in SETS and re.fullmatch(r"\d{0,9}", variant):
        return built_in(kind, int(variant or 1))
    if not path.exists():
        raise LabError(f"There is no file {str(name)!r}. Give a task file, or a built-in set: {', '.join(SETS)}.")
    data = read_limited(path, MAX_BYTES)
    try:
        return read_tasks(data)
    except LabError as error:
        raise LabError(f"{path.name}: {error}") from None
