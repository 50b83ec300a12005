"""What all servers share: they write whole replies, and list the likeliest tokens at any position."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from samplers.data import Row, Tokens
from samplers.errors import LabError, blaming
from samplers.sources.base import Context, LiveSource, SourceSpec
from samplers.sources.dumps.listings import GrowingVocabulary, ListedRow
from samplers.sources.dumps.responses import new_steps
from samplers.sources.prompt import MAX_REPLY_TOKENS, Prompt
from samplers.sources.servers.connection import Connection

Body = dict[str, Any]
# Servers do not say which tokens end a reply. They print them as nothing, or under these names.
_END_TOKEN = re.compile(rb"|</s>|<eos>|<end_of_turn>|<\|(im_end|endoftext|eot_id|end_of_text|end|return)\|>")
MALFORMED = (TypeError, LookupError, AttributeError, ValueError)


class StreamedToken(NamedTuple):
    """A token of a reply. `index` 0 after others means that the reply starts over."""

    index: int  # type: ignore[assignment]
    token: int
    row: Row | None


class Server(LiveSource):
    """Without token ids, a prompt is known by its number in `Context.start`, and a reply is sent as text."""

    kind: str
    listed = 20  # How many tokens a row lists.
    vocabulary: GrowingVocabulary

    def __init__(self, connection: Connection, spec: SourceSpec, name: str, slots: int) -> None:
        super().__init__()
        self.connection, self.spec, self.name = connection, spec, name
        self.width = min(spec.width or slots, 32)
        self.vocabulary = GrowingVocabulary(awaits_texts=True)
        self._prompts: list[Prompt] = []

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        """The path and body that continue a reply."""
        raise NotImplementedError

    def encode(self, prompt: Prompt) -> Context:
        if prompt not in self._prompts:
            self._prompts.append(prompt)
        return Context((), self._prompts.index(prompt))

    def prompt_and_reply(self, context: Context, reply: Tokens) -> tuple[Prompt, str]:
        prompt = self._prompts[context.start]
        return prompt, (prompt.reply_start if prompt.raw is None else "") + self.vocabulary.decode(reply)

    def lead_in(self, context: Context) -> str:
        prompt, start = self.prompt_and_reply(context, ())
        return prompt.last_text + ("" if prompt.raw is not None else f"\n{start}")

    def room(self, context: Context) -> int:
        return MAX_REPLY_TOKENS

    def row_of(self, step: ListedRow) -> Row:
        if len(step.alternatives) < 2:
            raise self.connection.failure("lists no alternatives for its tokens, so there is no distribution to tune")
        row = self.vocabulary.row(step)
        ends = (
            self.vocabulary.learn(e.id, e.piece)
            for e in step.alternatives
            if e.piece is not None and _END_TOKEN.fullmatch(e.piece)
        )
        self.vocabulary.end_tokens = self.vocabulary.end_tokens.union(ends)
        return row

    def steps(self, document: Body, seen: int = 0) -> list[ListedRow]:
        with blaming(f"The answer of {self.connection.address} cannot be read", *MALFORMED):
            return [step for part in document.get("choices", [document]) for step in new_steps(part, seen)]

    def probe_settings(self) -> list[Body]:
        """Settings to try in turn for a row. A server lists nothing when its pick ends the reply."""
        return [{"temperature": 0}, *({"temperature": 2, "top_p": 1, "seed": seed} for seed in (1, 2, 3))]

    def fetch_row(self, context: Context, reply: Tokens, listed: int) -> Row:
        for settings in self.probe_settings():
            path, body = self.request(context, reply, settings, 1, listed)
            if steps := self.steps(self.connection.ask(path, body | {"stream": False})):
                return self.rows.put((context, reply), self.row_of(steps[0]._replace(chosen=None)))
        raise self.connection.failure("returned no log-probabilities here")

    def advance(self, context: Context, replies: Sequence[Tokens]) -> dict[Tokens, Row]:
        with ThreadPoolExecutor(self.width) as pool:
            return dict(
                zip(replies, pool.map(lambda reply: self.fetch_row(context, reply, self.listed), replies), strict=True)
            )

    def write(self, context: Context, settings: Body, max_tokens: int) -> Iterator[StreamedToken]:
        """The server's own reply, token by token."""
        index, text = 0, False
        for chunk in self.connection.stream(*self.request(context, (), settings, max_tokens, self.listed)):
            for step in self.steps(chunk, index):
                assert step.chosen
                yield StreamedToken(index, self.vocabulary.learn(step.chosen.id, step.chosen.piece), self.row_of(step))
                index += 1
            text = text or has_text(chunk)
            if is_last(chunk):
                if text and not index:
                    raise self.connection.failure("returned no log-probabilities")
                return
        raise self.dropped()

    def dropped(self) -> LabError:
        return self.connection.failure("dropped the connection before it had finished")

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "server": self.kind, "width": self.width}

    def describe(self) -> str:
        repeats = "seeds may not repeat, as it batches requests" if self.width > 1 else "one request at a time"
        return f"{self.kind} at {self.connection.address}, top {self.listed} tokens, {repeats}"


def is_last(chunk: Body) -> bool:
    return (
        chunk.get("stop") is True
        or bool(chunk.get("done"))
        or any(choice.get("finish_reason") for choice in chunk.get("choices", ()))
    )


def has_text(chunk: Body) -> bool:
    parts = [chunk, *chunk.get("choices", ())]
    return any(
        part.get("text") or part.get("response") or (part.get("delta") or part.get("message") or part).get("content")
        for part in parts
    )
