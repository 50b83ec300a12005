"""CSV and TSV tables of tokens with logits, log-probabilities or probabilities."""

import csv
import io
import math
import re
from contextlib import suppress
from itertools import islice

from samplers.errors import LabError, blaming
from samplers.sources.dumps.dump import Recording
from samplers.sources.dumps.listings import Listed, ListedRow, listed_recording, log_of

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


def _number(cell: str) -> float:
    cell = cell.strip().replace(",", ".").replace("−", "-")
    with suppress(ValueError):
        if not math.isnan(value := float(cell.removesuffix("%"))):
            return value / (100 if cell.endswith("%") else 1)
    raise ValueError(f"{cell[:20]!r} is not a number")


def _whole(cell: str) -> int:
    with blaming(f"{cell.strip()[:20]!r} must be a whole number", ValueError):
        return int(cell.strip().removesuffix(".0"))


def _without_padding(text: str, delimiter: str) -> str:
    """Without the one space after each separator. Quoted cells stay as they are."""
    cell_start = rf'(?:^|({re.escape(delimiter)})(?: ++(?=")| ?))("(?:[^"]|"")*+")?'
    return re.sub(cell_start, r"\1\2", text, flags=re.MULTILINE)


def _is_total(piece: bytes | None, value: float, values_above: list[float]) -> bool:
    """A spreadsheet's last line. "Total" can be a token too, so the sum must fit as well."""
    is_labelled = (piece or b"").strip(b" :").lower() in (b"total", b"sum")
    return is_labelled and len(values_above) > 1 and math.isclose(value, sum(values_above), rel_tol=1e-3)


def read(text: str) -> Recording:
    with blaming("This table cannot be read", csv.Error):
        delimiter, header, headings, columns = _find_header(text)
        # A token's leading space matters, so only the padding that the header shows is taken off.
        padded = all(heading.startswith(" ") for heading in headings[1:])
        aligned = padded and any(heading.startswith("  ") for heading in headings[1:])
        text = _without_padding(text, delimiter) if padded else text
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=aligned)
        records = [(reader.line_num, cells) for cells in reader]
    kind = next(name for name in VALUES if name in columns)
    if "token" in columns and not any(any(cells[columns["token"] :][:1]) for _, cells in records[header + 1 :]):
        del columns["token"]
    positions: dict[int, list[Listed]] = {}
    values: list[float] = []
    for line, cells in records[header + 1 :]:
        if not "".join(cells).strip() or cells == records[header][1]:
            continue
        try:
            if "".join(cells[len(headings) :]).strip() or len(cells) <= max(columns.values()):
                raise ValueError(f"it has {len(cells)} cells, and the header has {len(headings)}")
            value = _number(cells[columns[kind]])
            token = _whole(cells[columns["id"]]) if "id" in columns else None
            piece = cells[columns["token"]].encode() if "token" in columns else None
            if token is None and piece is None:
                raise ValueError("the token column is empty, and there is no id column")
            if token is None and _is_total(piece, value, values):
                raise ValueError("it looks like the total of the lines above, not a token. Delete it")
            values.append(value)
            position = _whole(cells[columns["position"]]) if "position" in columns else 0
            positions.setdefault(position, []).append(
                Listed(token, piece, log_of(value) if kind == "probability" else value)
            )
        except ValueError as error:
            raise LabError(f"Line {line} of the table: {str(error).rstrip('.')}.") from error
    for listed in positions.values():
        if "id" in columns and len({entry.id for entry in listed}) < len(listed):
            raise LabError("The table lists a token id twice at one position. Several rows need a position column.")
    steps = [ListedRow(None, listed) for _, listed in sorted(positions.items())]
    return listed_recording(f"table of {kind} values", [("", steps)], logits=kind == "logit")
