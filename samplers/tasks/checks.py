"""Every kind of check, once: how its value is read, whether an answer passes, and where a failure begins."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from fractions import Fraction
from functools import cache, lru_cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import regex
from rapidfuzz.distance import Prefix

from samplers.errors import LabError, blaming
from samplers.formats.yaml_text import members
from samplers.text_files import parse_json

REGEX_SECONDS, MOST_DIGITS = 1, 1000
MOST_REPEATS = 100_000  # Compiling a pattern writes its counted repeats out.
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])[-−][$€£]?)?(?<![A-Za-z\d^])"
    r"(?P<size>(?:\d{1,3}(?:(?:,|\{,\})\d{3})+(?!\d)|\d+)(?:/[1-9]\d*|(?:\.\d+)?(?:[eE][-+]?\d{1,2}\b)?)|(?<!\.)\.\d+)"
)
_FENCED = re.compile(r"```\w*[ \t]*\n(.*?)\s*```", re.DOTALL)


def _anywhere(_answer: str, _value: str) -> None:
    return None


class CheckKind(NamedTuple):
    passes: Callable[[str, str], bool]  # Given the answer and the check's value.
    wants: str  # Completes "The answer must", with {} for the value.
    read: Callable[[str], str] = str  # Refuses a bad value, before anything runs.
    fails_at: Callable[[str, str], int | None] = _anywhere  # The first wrong character, if one can be named.
    can_point: Callable[[str, str, bool], bool] = lambda *_: (
        True
    )  # Given the answer, the prompt, and if it was cut off.


def _leaves_copy_at(answer: str, wanted: str) -> int | None:
    """Where the longest start of the wanted text breaks off."""
    length = 0
    while length < len(wanted) and wanted[: length + 1] in answer:
        length += 1
    if length >= (3 if any(map(str.isdigit, wanted)) else max(3, len(wanted) / 2)):  # Other words share short starts.
        return answer.index(wanted[:length]) + length
    return (wanted[0].isdigit() and Prefix.similarity(answer, wanted)) or None


def _read_number(text: str) -> str:
    text = re.sub(r"[\s']", "", text).replace("−", "-")
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise LabError(f"{text} could be a thousand times {text.replace(',', '.')}. Write it without the comma.")
    has_decimal_comma = text.count(",") == 1 and text.rfind(",") > text.rfind(".")
    plain = text.replace(".", "").replace(",", ".") if has_decimal_comma else text.replace(",", "")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", plain):
        raise LabError(f"{text[:40]!r} is not a number.")
    return plain


def _last_number(answer: str) -> re.Match[str] | None:
    return next(reversed(list(_NUMBER.finditer(answer))), None)


def _is_number(answer: str, wanted: str) -> bool:
    plain = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", answer).replace("**", "").replace("–", "-")
    plain = re.sub(r"\b(\d{1,9}) (\d{1,9})/(\d{1,9})\b", lambda m: f"{int(m[1]) * int(m[3]) + int(m[2])}/{m[3]}", plain)
    if (found := _last_number(plain)) is None or len(found["size"]) > MOST_DIGITS:
        return False
    return Fraction(re.sub("[,{}]", "", found["size"])) * (-1 if found["minus"] else 1) == Fraction(wanted)


def _has_one_result(answer: str, asked: str, was_cut: bool) -> bool:
    """Otherwise the mistake may lie in its working, or the last number may not be meant as the answer."""
    given = {found[0] for found in _NUMBER.finditer(asked)}
    own = [found for found in _NUMBER.finditer(answer) if found[0] not in given]
    return not was_cut and len(own) == 1 and not _NUMBER.search(answer, own[0].end())


def _number_fails_at(answer: str, wanted: str) -> int | None:
    found = _last_number(answer)
    if found is None:
        return None
    places = [at for at in range(*found.span()) if answer[at] != ","]
    return [*places, found.end()][Prefix.similarity(found[0].replace(",", ""), wanted)]


def _read_regex(pattern: str) -> str:
    nested = re.findall(r"\)\{(\d+)", pattern)
    if math.prod(map(int, nested)) * max(map(int, re.findall(r"(?<!\))\{(\d+)", pattern)), default=1) > MOST_REPEATS:
        raise LabError(f"This regex repeats something more than {MOST_REPEATS:,} times.")
    with blaming("This is not a valid regex", regex.error, RecursionError, ValueError):
        regex.compile(pattern)
    return pattern


def _matches(answer: str, pattern: str) -> bool:
    try:
        return regex.search(pattern, answer, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise LabError(f"the regex {pattern[:60]!r} was stopped after {REGEX_SECONDS} second on one reply") from None


def _refuse_misspelling(schema: Any, keywords: Collection[str]) -> None:
    """A schema ignores the keywords that it does not know, and so would pass anything."""
    from referencing.jsonschema import DRAFT202012

    if isinstance(schema, dict) and not isinstance(schema.get("items"), list):
        for key in schema.keys() - {*keywords, "minContains", "maxContains", "$defs", "$dynamicAnchor"}:
            if near := get_close_matches(key, keywords, 1, 0.75):
                raise LabError(f"A schema has no keyword {key}. Did you mean {near[0]}?")
        for part in DRAFT202012.subresources_of(schema):
            _refuse_misspelling(part, keywords)


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Any:
    import jsonschema
    from referencing import Registry

    def pattern(_validator: Any, wanted: str, value: Any, _schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _matches(value, wanted):
            yield jsonschema.ValidationError("no match")

    schema = parse_json(schema_text)
    if not isinstance(schema, dict):
        raise LabError("It must be true, or a JSON schema.")
    for key, value in members(schema):
        if key == "patternProperties":
            raise LabError("patternProperties cannot be stopped if it runs for ever. Use propertyNames with a pattern.")
        if key == "$ref" and isinstance(value, str) and not value.startswith("#"):
            raise LabError("A $ref must point inside the schema, since nothing is fetched.")
        if key == "pattern" and isinstance(value, str):
            _read_regex(value)
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    if problem := next(kind(kind.META_SCHEMA).iter_errors(schema), None):
        raise LabError(f"This is not a valid JSON schema: {problem.message[:200]}.")
    if schema and not schema.keys() & {*kind.VALIDATORS, "$schema"}:
        raise LabError("This has no keyword of a JSON schema, such as type or required, so it would check nothing.")
    _refuse_misspelling(schema, kind.VALIDATORS)
    # With `$schema` left in, a reference to the root would go back to the validator that has no time limit.
    schema.pop("$schema", None)
    return jsonschema.validators.extend(kind, {"pattern": pattern})(
        schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER
    )


def _read_schema(text: str) -> str:
    if text.strip().lower() in ("true", "yes", "1"):
        return ""
    _validator(text)
    return text


def _json_span(answer: str) -> tuple[int, str]:
    fenced = _FENCED.fullmatch(answer)
    return (fenced.start(1), fenced[1]) if fenced else (0, answer)


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


def _is_json(answer: str, schema: str) -> bool:
    try:
        document = json.loads(_json_span(answer)[1], parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return False
    return not schema or _validator(schema).is_valid(document)


def _json_fails_at(answer: str, _schema: str) -> int | None:
    start, text = _json_span(answer)
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and not error.msg.startswith("Unterminated"):
            return start + error.pos
    return None


_BUILT_IN = {
    "equals": CheckKind(str.__eq__, "be “{}”", str.strip, Prefix.similarity),
    "contains": CheckKind(str.__contains__, "contain “{}”", fails_at=_leaves_copy_at),
    "regex": CheckKind(_matches, "match {}", _read_regex),
    "number": CheckKind(_is_number, "have {} as its last number", _read_number, _number_fails_at, _has_one_result),
    "json": CheckKind(_is_json, "be JSON {}", _read_schema, _json_fails_at),
}


def _from_entry_point(entry: Any) -> CheckKind:
    def read(value: str) -> str:
        with blaming(f"The check {entry.name} cannot be loaded", Exception):
            entry.load()
        return value

    def passes(answer: str, value: str) -> bool:
        if isinstance(outcome := entry.load()(answer, value), str | tuple | list | dict):
            raise LabError(f"its {entry.name} check returned {outcome!r:.40}, rather than True or False")
        return bool(outcome)

    return CheckKind(passes, f"pass {entry.name} with “{{}}”", read)


@cache
def check_kinds() -> dict[str, CheckKind]:
    """Other packages add theirs in the entry-point group `sampler_lab.checks`."""
    added = {entry.name.lower(): _from_entry_point(entry) for entry in entry_points(group="sampler_lab.checks")}
    return _BUILT_IN | added | _BUILT_IN
