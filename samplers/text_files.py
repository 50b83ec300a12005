"""Reading small text files that people bring: size and nesting limits, and JSON errors that say where."""

import codecs
import json
import re
from itertools import accumulate
from pathlib import Path
from typing import Any

from samplers.errors import LabError, blaming

MAX_NESTING = 64
MEGABYTE = 1 << 20


def within(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise LabError(f"{what} is too large: the limit is {limit // MEGABYTE:,} MB.")


def read_limited(path: Path, limit: int) -> bytes:
    with blaming(f"Cannot read {path}", OSError), path.open("rb") as file:
        data = file.read(limit + 1)
    within(len(data), limit, path.name)
    return data


def decoded(data: bytes | str) -> str:
    if isinstance(data, str):
        return data.removeprefix(codecs.BOM_UTF8.decode())
    with blaming("This is not UTF-8 text; save it as UTF-8", UnicodeDecodeError):
        return data.decode("utf-8-sig")


def unwrapped(text: str) -> str:
    """Without the code fence that a forum puts around it, or comment lines above JSON."""
    lines = text.strip().split("\n", 1)
    if len(lines) == 2 and lines[0].startswith("```") and lines[1].endswith("```"):
        text = lines[1].removesuffix("```")
    above = re.match(r"(?:\s*+(?://|#)[^\n]*+\n)++\s*+(?=\{|\[\s*[{\[])", text)
    return text[above.end() :] if above else text


def refuse_deep_nesting(text: str) -> None:
    brackets = re.findall(r"[\[\]{}]", re.sub(r'"(?:[^"\\\n]++|\\.)*+"?', "", text))
    if max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0) > MAX_NESTING:
        raise LabError(f"This is nested more than {MAX_NESTING} levels deep.")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise LabError(f"This is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError as error:
        raise LabError(f"This is not valid JSON: {error}.") from error


def json_documents(text: str) -> list[Any]:
    """The documents of a JSON file, a JSON Lines file or a captured event stream."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if events := [line[5:].strip() for line in lines if line.startswith("data:")]:
        lines = [event for event in events if event != "[DONE]"]
    elif len(lines) < 2 or not (lines[0].startswith("{") and lines[0].endswith("}")):
        return [parse_json(text)]
    documents = []
    for number, line in enumerate(lines, 1):
        try:
            documents.append(parse_json(line))
        except LabError as error:
            raise LabError(f"Record {number} of {len(lines)} is cut or damaged. {error}") from error
    return documents
