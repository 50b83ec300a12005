"""Finds the columns of a CSV or TSV table, and reads each into an array."""

import codecs
import csv
import io
import math
import re
from array import array
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from samplers.data import Floats
from samplers.errors import LabError, blaming
from samplers.sources.dumps.listings import log_of
from samplers.text_files import MEGABYTE, decoded

HEADINGS = {
    "position": ("position", "pos", "step", "row"),
    "id": ("id", "tokenid"),
    "token": ("token", "tokens", "text", "tokentext", "tokenstr", "piece", "word"),
    "logit": ("logit", "logits"),
    "logprob": ("logprob", "logprobs", "logprobability", "logprobabilities", "logp"),
    "probability": ("prob", "probs", "probability", "probabilities", "p"),
}
VALUES = ("logit", "logprob", "probability")
TITLE_ROWS = 30
OPENING_BYTES = 200_000  # Enough to recognise a format, and to find a header.
MAX_LINES = 10_000_000


class Columns(NamedTuple):
    kind: str  # One of VALUES. Probabilities are stored as their logarithms.
    arrays: dict[str, Floats]  # "value", and those of "position", "id" and "token" that the table has.
    texts: list[str]  # The token column holds places in this list.


def _find_header(text: str) -> tuple[str, int, list[str], dict[str, int]]:
    """The separator, the header's record number and cells, and where each known column is."""
    for delimiter in ",\t;|":
        for number, cells in enumerate(
            islice(csv.reader(io.StringIO(text[:50_000], newline=""), delimiter=delimiter), TITLE_ROWS)
        ):
            names = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
            columns = {
                column: names.index(name) for column, known in HEADINGS.items() for name in known if name in names
            }
            if columns.keys() & {"id", "token"} and columns.keys() & set(VALUES):
                return delimiter, number, cells, columns
    raise LabError(
        "This is not a GGUF or a logit dump in a known format. "
        "A table needs a header with token or id, and logit, logprob or probability."
    )


def _check_encoding(data: bytes) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), MEGABYTE):
            decoder.decode(data[start : start + MEGABYTE], final=start + MEGABYTE >= len(data))
    except UnicodeDecodeError:
        decoded(data)  # For its message, which gives the place in the whole file.


def _without_padding(data: bytes, delimiter: bytes) -> bytes:
    """Without the one space after each separator. Quoted cells stay as they are."""
    quoted = rb'(?:(?<=%b) ++|(?<![^%b\n]))("(?:[^"]++|"")*+"|(?="))' % ((re.escape(delimiter),) * 2)
    unpadded, start = io.BytesIO(), 0
    for cell in re.finditer(quoted, data):
        unpadded.write(data[start : cell.start()].replace(delimiter + b" ", delimiter) + cell[1])
        start = cell.end()
    unpadded.write(data[start:].replace(delimiter + b" ", delimiter))
    return unpadded.getvalue()


def _number(cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        cell = cell.strip().replace(",", ".").replace("−", "-")
        try:
            value = float(cell.removesuffix("%")) / (100 if cell.endswith("%") else 1)
        except ValueError:
            value = math.nan
    if math.isnan(value):
        raise ValueError(f"{cell.strip()[:20]!r} is not a number")
    return value


def _whole(cell: str) -> int:
    try:
        return int(cell.strip().removesuffix(".0"))
    except ValueError:
        raise LabError(f"{cell.strip()[:20]!r} must be a whole number.") from None


def _is_total(text: str, value: float, lines_above: int, sum_above: float) -> bool:
    """A spreadsheet's last line. "Total" can be a token too, so the sum must fit as well."""
    is_labelled = text.strip(" :").lower() in ("total", "sum")
    return is_labelled and lines_above > 1 and math.isclose(value, sum_above, rel_tol=1e-3)


def _gather(reader: Any, headings: list[str], columns: dict[str, int]) -> Columns:
    """`reader` stands just before the header."""
    header, width, needed = next(reader), len(headings), max(columns.values()) + 1
    kind = next(name for name in VALUES if name in columns)
    position_at, id_at, token_at = map(columns.get, ("position", "id", "token"))
    values, positions, ids, tokens = array("d"), array("q"), array("q"), array("i")
    texts: dict[str, int] = {}
    total = 0.0
    for cells in reader:
        if not "".join(cells).strip() or cells == header:
            continue
        try:
            if len(cells) != width and (len(cells) < needed or "".join(cells[width:]).strip()):
                raise ValueError(f"it has {len(cells)} cells, and the header has {width}")
            value = _number(cells[columns[kind]])
            if id_at is not None:
                ids.append(_whole(cells[id_at]))
            elif token_at is None:
                raise ValueError("the token column is empty, and there is no id column")
            elif _is_total(cells[token_at], value, len(values), total):
                raise ValueError("it looks like the total of the lines above, not a token. Delete it")
            if token_at is not None:
                tokens.append(texts.setdefault(cells[token_at], len(texts)))
            if position_at is not None:
                positions.append(_whole(cells[position_at]))
            values.append(log_of(value) if kind == "probability" else value)
            total += value
        except (ValueError, OverflowError) as error:
            raise LabError(f"Line {reader.line_num} of the table: {str(error).rstrip('.')}.") from error
    arrays: dict[str, Any] = {"value": values, "position": positions, "id": ids, "token": tokens}
    return Columns(kind, {name: np.asarray(column) for name, column in arrays.items() if column}, list(texts))


def read_columns(data: bytes) -> Columns:
    _check_encoding(data)
    data = data.removeprefix(codecs.BOM_UTF8)
    with blaming("This table cannot be read", csv.Error):
        delimiter, header, headings, columns = _find_header(data[:OPENING_BYTES].decode(errors="ignore"))
        if (lines := max(data.count(b"\n"), data.count(b"\r"))) > MAX_LINES:
            raise LabError(f"The table has {lines:,} lines, and the limit is {MAX_LINES:,}. Save it as an .npz.")
        # A token's leading space matters, so only the padding that the header shows is taken off.
        padded = all(heading.startswith(" ") for heading in headings[1:])
        aligned = padded and any(heading.startswith("  ") for heading in headings[1:])
        data = _without_padding(data, delimiter.encode()) if padded else data

        def reader_after(records: int) -> Any:
            text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
            reader = csv.reader(text, delimiter=delimiter, skipinitialspace=aligned)
            list(islice(reader, records))
            return reader

        if "token" in columns and not any(any(cells[columns["token"] :][:1]) for cells in reader_after(header + 1)):
            del columns["token"]
        return _gather(reader_after(header), headings, columns)
