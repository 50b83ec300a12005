"""A prompt, and when its reply ends."""

import msgspec

from samplers.errors import LabError

MAX_REPLY_TOKENS = 8192


class Message(msgspec.Struct, frozen=True):
    role: str
    content: str


class Prompt(msgspec.Struct, frozen=True, omit_defaults=True):
    """A chat for the model's template or, when `raw` is set, text to continue as it is."""

    messages: tuple[Message, ...] = ()
    raw: str | None = None
    reply_start: str = ""
    thinking: bool | None = None  # None leaves it to the template.
    max_tokens: int = 64
    stop: tuple[str, ...] = ()
    drop_turns: bool = False  # Whether a chat that is too long for the model loses its oldest turns.

    def __post_init__(self) -> None:
        if not 1 <= self.max_tokens <= MAX_REPLY_TOKENS:
            raise LabError(f"The reply length must be between 1 and {MAX_REPLY_TOKENS} tokens, not {self.max_tokens}.")

    def asking(self, text: str) -> "Prompt":
        """The same prompt with other text: all of a raw prompt, or a chat's last user turn."""
        if self.raw is not None:
            return msgspec.structs.replace(self, raw=text)
        earlier = self.messages[:-1] if self.messages and self.messages[-1].role == "user" else self.messages
        return msgspec.structs.replace(self, messages=(*earlier, Message("user", text)))

    def ways_to_shorten(self) -> list[slice]:
        """The turns that could be dropped, fewest first. The system prompt stays, and a user's turn follows it."""
        roles = [] if self.raw is not None else [message.role for message in self.messages]
        first = next((at for at, role in enumerate(roles) if role not in ("system", "developer")), len(roles))
        return [slice(first, at) for at in range(first + 1, len(roles)) if roles[at] == "user"]

    def without(self, turns: slice) -> "Prompt":
        return msgspec.structs.replace(self, messages=self.messages[: turns.start] + self.messages[turns.stop :])

    def with_room_for(self, tokens: int) -> "Prompt":
        return msgspec.structs.replace(self, max_tokens=min(max(tokens, 1), MAX_REPLY_TOKENS))

    def as_raw(self) -> "Prompt":
        text = "\n\n".join(filter(None, (*(message.content for message in self.messages), self.reply_start)))
        return msgspec.structs.replace(self, raw=text if self.raw is None else self.raw)

    @property
    def last_text(self) -> str:
        return self.raw if self.raw is not None else self.messages[-1].content if self.messages else ""


STORY_PROMPT = Prompt().asking("Write the opening of a short story about a lighthouse keeper.")
