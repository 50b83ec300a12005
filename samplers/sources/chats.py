"""Long chats from files: OpenAI-style messages, SillyTavern chats, and the requests that front ends send."""

from typing import Any, NamedTuple

from samplers.errors import LabError, blaming
from samplers.sources.prompt import MAX_REPLY_TOKENS, Message, Prompt
from samplers.text_files import MEGABYTE, decoded, json_documents, unwrapped, within

MAX_BYTES = 20 * MEGABYTE
_LENGTH_KEYS = ("n_predict", "max_tokens", "max_completion_tokens", "max_new_tokens", "max_length", "num_predict")


class Chat(NamedTuple):
    prompt: Prompt
    request: dict[str, Any]  # The rest of a request body, which may hold samplers.


def message_of(entry: dict[str, Any]) -> Message:
    if "mes" in entry:
        narrator = (entry.get("extra") or {}).get("type") == "narrator"
        return Message(
            "system" if narrator else "user" if entry.get("is_user") else "assistant", str(entry["mes"] or "")
        )
    content = entry.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    role = entry["role"].lower()
    return Message("system" if role == "developer" else role, str(content))


def _from_request(body: dict[str, Any], max_tokens: int) -> Prompt:
    options = body | (body.get("options") or {})
    stop = next((options[key] for key in ("stop", "stop_sequence", "stopping_strings") if options.get(key)), ())
    length = next(
        (options[key] for key in _LENGTH_KEYS if isinstance(options.get(key), int) and options[key] > 0), max_tokens
    )
    limits: dict[str, Any] = {
        "max_tokens": min(length, MAX_REPLY_TOKENS),
        "stop": (stop,) if isinstance(stop, str) else tuple(map(str, stop)),
    }
    if "messages" not in body:
        if not isinstance(body.get("prompt"), str):
            raise LabError("This file has neither messages nor a prompt as text.")
        return Prompt(raw=str(body.get("memory") or "") + body["prompt"], **limits)
    messages = [message_of(entry) for entry in body["messages"]]
    start = messages.pop().content if messages and messages[-1].role == "assistant" else ""
    thinking = (body.get("chat_template_kwargs") or {}).get("enable_thinking", body.get("think"))
    return Prompt(
        tuple(messages), reply_start=start, thinking=thinking if isinstance(thinking, bool) else None, **limits
    )


def read_chat(data: bytes | str, max_tokens: int = 64) -> Chat:
    """A saved chat that ends in a reply loses that reply, so that it can be rerolled."""
    within(len(data), MAX_BYTES, "This chat")
    documents = json_documents(unwrapped(decoded(data)))
    entries = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    with blaming(
        "This is not a list of messages, a SillyTavern chat or a request body", TypeError, LookupError, AttributeError
    ):
        if len(entries) == 1 and not entries[0].keys() & {"role", "mes"}:
            request = {key: value for key, value in entries[0].items() if key not in ("messages", "prompt", "memory")}
            return Chat(_from_request(entries[0], max_tokens), request)
        # SillyTavern's first line describes the chat, and is_system marks turns hidden from the model.
        turns = [
            entry
            for entry in entries
            if not entry.get("is_system") and not entry.keys() & {"chat_metadata", "user_name"}
        ]
        messages = [message_of(entry) for entry in turns]
    if len(messages) > 1 and messages[-1].role == "assistant":
        messages.pop()
    if not messages:
        raise LabError("This chat has no messages.")
    return Chat(Prompt(tuple(messages), max_tokens=max_tokens), {})
