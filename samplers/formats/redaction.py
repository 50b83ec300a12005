"""Puts a placeholder in place of each key or password in a file, before anything else reads it."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from samplers.errors import LabError
from samplers.formats.text_edits import Edit, as_json, with_edits
from samplers.preset import is_setting
from samplers.text_files import parse_json, refuse_deep_nesting

PLACEHOLDER = "YOUR_KEY_HERE"  # A plain word to every shell, to YAML and to .ini files.
_SECRET_NAME = re.compile(
    r"api_?keys?(_|$)|_key$|^hft$|(^|_)(token|passw(or)?d|passphrase|secrets?|authorization|credentials?|cookie)$"
)
_HARMLESS_NAME = re.compile(
    r"_(file|path|env)$|(cache|model|preset)_key$"
    r"|(^|_)(bos|eos|eot|eom|pad|unk|sep|cls|mask|stop|start|end|special|image|first|last|next|per|max|min)_token$"
)
_NAME = re.compile(r"(?<![\w.-])-{0,2}[A-Za-z_][\w.-]*+")
_VARIABLE = r"\$\{?(?:env[.:])?(?P<unix>[A-Za-z_][\w-]*)\}?|%(?P<windows>\w+)%"
_NO_SECRET = re.compile(rf"{_VARIABLE}|\$\((?!echo ).*\)|true|false|null|none|\[\]|\{{\}}|", re.I)

_SCHEME = r"(?:(?:Bearer|Basic) +)?"
_PLAIN = r"""[^\s"'\\;&|<>,\]})]"""
_QUOTED = rf"""(?P<quote>\\?["']){_SCHEME}(?P<quoted>(?:\\.|[^\\\r\n])*?)(?P=quote)"""
# A closing bracket or comma at the end belongs to the YAML or the shell around the word.
_WORD = rf"""{_SCHEME}(?P<bare>(?:\$\{{[^}}\n]{{,200}}+\}}|\$\([^)\n]{{,200}}+\)|\\[^\s"'n]|[,\]}})]*+{_PLAIN})++)"""
_AFTER_FLAG = re.compile(
    rf"""(?:=|["'],\s*|["']?(?:[ \t]*[\\^`][ \t]*\r?\n\s*|[ \t]*\r?\n(?:[ \t]*-)?[ \t]+|[ \t]+))"""
    rf"(?!--)(?:{_QUOTED}|{_WORD})"
)
_AFTER_EQUALS = re.compile(rf"(?:[ \t]+=[ \t]*|:?=|:-)(?:{_QUOTED}|{_WORD})")
_AFTER_COLON = re.compile(rf"""(?:\\?["'])?[ \t]*:[ \t]*\[?(?:{_QUOTED}|{_WORD})""")
_REST_OF_LINE = re.compile(
    rf"(?:&\w+ +)?(?:{_QUOTED}|{_SCHEME}(?P<bare>[^\s#](?:[ \t]*+(?:(?<![ \t])[#;]|[^\s#;]))*+))"
)
_LINE_LEAD = re.compile(r"""(?P<indent>[ \t]*)[-#;/ \t]*(?P<quote>["']?)""")
_LINE_SEPARATOR = re.compile(r"[ \t]*(?::(?=\s)|=(?=[ \t]|\S+[ \t\r]*$)|(?<=[ \t])=)[ \t]*", re.M)
_BLOCK_OPENING = re.compile(r"(?:[|>][-+\d]*|\[)?[ \t]*(?:#.*)?\r?\n")
_BLOCK_LINE = re.compile(r"(?P<indent>[ \t]*+)(?P<dash>- +)?(?:[\w.-]+:(?:[ \t]+|(?=\s)))?(?P<rest>.*)\n?")
_BY_SHAPE = re.compile(
    r"""://[^\s/:@"']*+:(?P<password>[^\s/"']+)@|\bBearer +(?P<bearer>[\w.~+/=-]{12,})"""
    r"|(?<![\w-])(?P<prefixed>sk-[\w-]{20,}|hf_[A-Za-z0-9]{30,})"
)


def redacted(text: str) -> str:
    with suppress(LabError):
        refuse_deep_nesting(text)
        document = parse_json(text)
        cleaned = _redacted_json(document)
        return text if cleaned == document else as_json(cleaned, like=text)
    return _redacted_text(text)


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name.lstrip("-")).lower()
    return name == "KEY" or bool(_SECRET_NAME.search(words) and not _HARMLESS_NAME.search(words))


def _is_token_id(name: str, value: object) -> bool:
    return name.lower() == "token" and str(value).isdecimal() and len(str(value)) < 8


def _redacted_json(value: Any, is_secret: bool = False) -> Any:
    if isinstance(value, dict):
        label = str(value.get("key") or value.get("name"))  # A header or field as {"name": …, "value": …}.
        return {
            key: member
            if is_setting(key) or _is_token_id(key, member)  # A bias may well be on the word "password".
            else _redacted_json(member, is_secret or _is_secret_name(label if key == "value" else key))
            for key, member in value.items()
        }
    if isinstance(value, list):
        follows_flag = [isinstance(item, str) and item.startswith("-") and _is_secret_name(item) for item in value]
        return [
            _redacted_json(item, is_secret or flagged)
            for item, flagged in zip(value, [False, *follows_flag], strict=False)
        ]
    if is_secret and not _NO_SECRET.fullmatch(str(value)):
        return f"Bearer {PLACEHOLDER}" if str(value).startswith("Bearer ") else PLACEHOLDER
    return _redacted_text(value) if isinstance(value, str) else value


def _redacted_text(text: str) -> str:
    values = list(_named_values(text))
    # In `--api-key $MINE` the variable stays, so that the line runs; the secret is where MINE is set.
    used = (re.fullmatch(_VARIABLE, text[start:end]) for start, end in values)
    if variables := {found["unix"] or found["windows"] for found in used if found}:
        values = list(_named_values(text, variables))
    values += [found.span(str(found.lastgroup)) for found in _BY_SHAPE.finditer(text)]
    edits: list[Edit] = []
    for start, end in sorted(values):
        is_literal = text[start - 1 : start + 1] == "'$" and text[start + 1 : start + 2] != "{"
        if (is_literal or not _NO_SECRET.fullmatch(text[start:end])) and (not edits or start >= edits[-1].end):
            edits.append(Edit(start, end, PLACEHOLDER))
    return with_edits(text, edits)


def _named_values(text: str, variables: Collection[str] = ()) -> Iterator[tuple[int, int]]:
    """Where the values of secret flags, variables and fields are."""
    done = 0
    for found in _NAME.finditer(text):
        name = found[0]
        if found.start() < done:
            continue
        lead = text[max(0, found.start() - 200) : found.start()].rpartition("\n")[2]
        if _is_secret_name(name) or name in variables or (name == "key" and lead.endswith(("?", "&"))):
            for start, done in _values_after(text, found, lead):
                if not _is_token_id(name, text[start:done]):
                    yield start, done


def _span(found: re.Match[str] | None) -> list[tuple[int, int]]:
    return [found.span("bare" if found["quote"] is None else "quoted")] if found else []


def _values_after(text: str, name: re.Match[str], lead: str) -> list[tuple[int, int]]:
    """`lead` is what stands before the name on its line."""
    at = name.end()
    if name[0].startswith("-") or lead.strip().upper() in ("PARAMETER", "ENV"):
        return _span(_AFTER_FLAG.match(text, at))
    line = _LINE_LEAD.fullmatch(lead)
    if line and text.startswith(line["quote"], at) and (gap := _LINE_SEPARATOR.match(text, at + len(line["quote"]))):
        if ":" in gap[0] and (opening := _BLOCK_OPENING.match(text, gap.end())):
            return list(_block_values(text, opening.end(), len(lead) - len(line["quote"])))
        value = _REST_OF_LINE.match(text, gap.end())
        # "Secret: she is a spy" is a line of a system prompt.
        is_prose = value and name[0].lower() in ("secret", "secrets", "token") and " " in (value["bare"] or "")
        if value and re.fullmatch(r"\[.+\]", value["bare"] or ""):
            return [(value.start("bare") + 1, value.end() - 1)]
        return [] if is_prose else _span(value)
    in_a_mapping = lead.rstrip().endswith(("{", ",", '"', "'"))
    return _span(_AFTER_EQUALS.match(text, at) or (_AFTER_COLON.match(text, at) if in_a_mapping else None))


def _block_values(text: str, at: int, column: int) -> Iterator[tuple[int, int]]:
    """The values in the YAML lines under a key that starts in `column`."""
    for line in _BLOCK_LINE.finditer(text, at):
        if line[0].strip()[:1] not in ("", "#") and len(line["indent"]) + bool(line["dash"]) <= column:
            return
        if line["rest"].strip() != "]":
            yield from _span(_REST_OF_LINE.match(text, line.start("rest")))
