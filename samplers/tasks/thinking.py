"""Telling a model's answer from the thinking before it."""

import re

_OPENS = r"<(?:think|thinking|thought|reasoning|seed:think)>|\[THINK\]|◁think▷|<\|channel\|>analysis|<\|channel>thought"
_CLOSES = (
    r"</(?:think|thinking|thought|reasoning|seed:think)>|\[/THINK\]|◁/think▷|<channel\|>"
    r"|<\|channel\|>final.{0,40}?<\|message\|>"
)


def opens_thinking(prompt_end: str) -> bool:
    """Whether a chat template has begun the thinking for the model."""
    return re.search(rf"(?:{_OPENS})\s*\Z", prompt_end, re.IGNORECASE) is not None


def answer_start(reply: str, already_thinking: bool = False) -> int:
    """Where the answer begins. A reply that never stops thinking has an empty one, at its end."""
    closed = max((tag.end() for tag in re.finditer(_CLOSES, reply, re.IGNORECASE)), default=0)
    if (already_thinking and not closed) or re.match(rf"\s*(?:{_OPENS})", reply[closed:], re.IGNORECASE):
        return len(reply)
    return len(reply) - len(reply[closed:].lstrip())
