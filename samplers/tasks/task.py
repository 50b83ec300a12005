"""A task, and how one is read from the fields that a person wrote."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from samplers.errors import LabError, blaming
from samplers.sources.chats import message_of
from samplers.sources.prompt import MAX_REPLY_TOKENS, Message, Prompt
from samplers.tasks.checks import CheckKind, check_kinds
from samplers.text_files import parse_json
from samplers.words import listed

MOST_TASKS = 100_000
_OWN_FIELDS = ("prompt", "messages", "system", "max_tokens", "name")
_ALIASES = {"expected": "contains", "id": "name"}
# For people. Any other unknown field is refused, since it may be a check that was meant to count.
_REMARKS = ("category", "comment", "description", "note", "remark", "tag")


class Check(Struct, frozen=True):
    name: str
    value: str

    @property
    def kind(self) -> CheckKind:
        if self.name not in check_kinds():
            raise LabError(f"The check {self.name!r} is not installed.")
        return check_kinds()[self.name]

    @property
    def in_words(self) -> str:
        return self.kind.wants.format(self.value[:200]).strip()


class Task(Struct, frozen=True, omit_defaults=True):
    """`prompt` takes the place of the last turn of the person's chat. `messages` are a chat of their own."""

    prompt: str = ""
    messages: tuple[Message, ...] = ()
    checks: tuple[Check, ...] = ()
    max_tokens: int = 0
    name: str = ""

    @property
    def title(self) -> str:
        asked = next((turn.content for turn in reversed(self.messages) if turn.role == "user"), self.prompt)
        return self.name or " ".join(asked[:2000].split())

    def asked_in(self, usual: Prompt) -> Prompt:
        if not self.messages:
            return usual.asking(self.prompt)
        has_system = self.messages[0].role == "system"
        turns = (*(turn for turn in usual.messages[:1] if turn.role == "system" and not has_system), *self.messages)
        start = turns[-1].content if turns[-1].role == "assistant" else ""
        return replace(
            usual, raw=None, messages=turns[:-1] if turns[-1].role == "assistant" else turns, reply_start=start
        )

    def fields(self) -> dict[str, str]:
        """As a row of a table, which `task_of` reads back."""
        row = {"name": self.name, "prompt": self.prompt, "max_tokens": str(self.max_tokens or "")}
        if self.messages:
            row["messages"] = _as_text([{"role": turn.role, "content": turn.content} for turn in self.messages])
        seen: Counter[str] = Counter()
        for check in self.checks:
            seen[check.name] += 1
            row[check.name + f" {seen[check.name]}" * (seen[check.name] > 1)] = check.value or "true"
        return {name: value for name, value in row.items() if value}


def field_name(written: Any) -> str:
    """A table can have one check several times, as "contains" and "contains 2"."""
    name = re.sub(r"[\s-]+", "_", str(written).strip().lower())
    name = once if (once := re.sub(r"_?\d+$", "", name)) in ("contains", "regex", "expected") else name
    return _ALIASES.get(name, name)


class WrittenNumber(float):
    """Keeps its spelling, since a text to be matched may be 1.10."""

    def __init__(self, text: str) -> None:
        self.text = text


def _as_text(value: Any) -> str:
    if isinstance(value, WrittenNumber):
        return value.text
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _messages(value: Any) -> tuple[Message, ...]:
    with blaming(
        "It must be a list of messages, each with a role and a content", TypeError, LookupError, AttributeError
    ):
        turns = tuple(map(message_of, parse_json(value) if isinstance(value, str) else value))
    if not any(turn.role == "user" and turn.content for turn in turns):
        raise LabError("It has no turn from the user.")
    return turns


def _checks(name: str, value: Any) -> list[Check]:
    if name == "json" and _as_text(value).strip().lower() in ("false", "no", "0"):
        return []
    values = value if isinstance(value, list) and name in ("contains", "regex") else [value]
    if name != "json" and any(isinstance(one, dict | list) or one in (None, "") for one in values):
        raise LabError("It must be a text or a number.")
    return [Check(name, check_kinds()[name].read(_as_text(one))) for one in values]


def _reply_length(value: Any) -> int:
    if not re.fullmatch(r"\d{1,5}", text := _as_text(value).strip()) or not 1 <= int(text) <= MAX_REPLY_TOKENS:
        raise LabError(f"It must be a whole number from 1 to {MAX_REPLY_TOKENS}.")
    return int(text)


def _unknown(name: str) -> LabError:
    known = [*_OWN_FIELDS, *check_kinds(), "expected"]
    if near := get_close_matches(name, known, 1, 0.7):
        return LabError(f"There is no such field. Did you mean {near[0]}?")
    return LabError(f"There is no such field. A task has {listed([*known, 'notes'], 'or')}.")


def task_of(fields: Any, place: str) -> Task:
    """`place` names it in an error: "Line 3". A field that is empty counts as left out."""
    if not isinstance(fields, Mapping):
        raise LabError(f"{place} is not a task: it needs fields, such as prompt and contains.")
    own: dict[str, Any] = {}
    checks: list[Check] = []
    for written, value in fields.items():
        name = field_name(written)
        if value is None or (isinstance(value, str) and not value.strip()) or name.removesuffix("s") in _REMARKS:
            continue
        try:
            if name in check_kinds():
                checks += _checks(name, value)
            elif name not in _OWN_FIELDS:
                raise _unknown(name)
            elif name in ("prompt", "system") and isinstance(value, list | dict):
                raise LabError("It must be a text. A chat goes in messages.")
            else:
                own[name] = {"messages": _messages, "max_tokens": _reply_length}.get(name, _as_text)(value)
        except LabError as error:
            raise LabError(f"{place}, field {str(written)[:40]}: {error}") from None
    if ("prompt" in own) == ("messages" in own):
        raise LabError(f"{place}: a task needs the field prompt or the field messages, and only one of them.")
    if system := own.pop("system", ""):
        own["messages"] = (Message("system", system), *(own.get("messages") or [Message("user", own.pop("prompt"))]))
    return Task(**own, checks=tuple(checks))
