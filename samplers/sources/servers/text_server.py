"""Servers that name tokens by text. The ids are ours, a prompt is known by a digest, and a reply is sent as text."""

import hashlib
from collections.abc import Generator
from contextlib import closing
from itertools import count

import msgspec

from samplers.data import Row, Tokens
from samplers.errors import LabError
from samplers.sources.base import Spelling
from samplers.sources.dumps.listings import Listed, ListedRow
from samplers.sources.prefix import Context
from samplers.sources.prompt import Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.endings import END_TOKEN_NAMES, ending_of, is_last
from samplers.sources.servers.garbled_tokens import LONGEST_RUN, is_garbled, mended
from samplers.sources.servers.server import NO_ALTERNATIVES, NO_ODDS, Body, ReplyStream, Server, StreamedToken
from samplers.sources.spec import SourceSpec

# Settings to try in turn for a row. A server may list nothing when its pick ends the reply.
PROBES: list[Body] = [{"temperature": 0}, *({"temperature": 2, "top_p": 1, "seed": seed} for seed in (1, 2, 3))]


def _text_of(chunk: Body, fields: tuple[str, ...] = ("text", "response", "content")) -> str:
    parts = (part.get("delta") or part.get("message") or part for part in [chunk, *chunk.get("choices", ())])
    return "".join(next((part[field] for field in fields if part.get(field)), "") for part in parts)


class _ThinkingTags:
    """Puts back the tags around a model's thinking, where a server sends that in a field of its own without them."""

    def __init__(self) -> None:
        self._is_thinking, self._last = False, b""

    def before(self, thought: str, said: str, pieces: list[bytes]) -> bytes:
        tag = b"<think>" if thought and not self._is_thinking else b"</think>" if said and self._is_thinking else b""
        self._is_thinking ^= bool(tag)
        is_there = tag in self._last + b"".join(pieces)
        self._last = b"".join(pieces).strip() or self._last
        return b"" if is_there else tag


class TextServer(Server):
    def __init__(self, connection: Connection, spec: SourceSpec, name: str, slots: int) -> None:
        super().__init__(connection, spec, name, slots)
        self.vocabulary.invented = True
        self._prompts: dict[int, Prompt] = {}
        self._takes_logprobs = True

    def context_of(self, prompt: Prompt) -> Context:
        text = msgspec.json.encode((prompt.messages, prompt.raw, prompt.reply_start, prompt.thinking))
        digest = int.from_bytes(hashlib.sha256(text).digest()[:6])  # Short enough for any JSON reader's integers.
        self._prompts[digest] = prompt
        return Context((), digest)

    def prompt_and_reply(self, context: Context, reply: Tokens) -> tuple[Prompt, str]:
        prompt = self._prompts[context.start]
        return prompt, (prompt.reply_start if prompt.raw is None else "") + self.vocabulary.decode(reply)

    def lead_in(self, context: Context) -> str:
        prompt, start = self.prompt_and_reply(context, ())
        return prompt.last_text + ("" if prompt.raw is not None else f"\n{start}")

    def tokens_of(self, spelling: Spelling) -> Tokens:
        return tuple(map(self._token_of, spelling.pieces)) or spelling.tokens

    def _token_of(self, piece: bytes | None) -> int:
        if piece is None:
            raise self.connection.failure("lists its tokens without their texts. Turn off return-tokens-as-token-ids")
        token = self.vocabulary.learn(None, piece)
        if not piece or piece in END_TOKEN_NAMES:  # Some servers print an end token as nothing.
            self.vocabulary.learn_ends([token])
        return token

    def row_of(self, step: ListedRow) -> Row:
        def with_our_id(listed: Listed) -> Listed:
            """Even where the server gives one: its ids could clash with those given out by `tokens_of`."""
            return listed._replace(id=self._token_of(listed.piece))

        step = ListedRow(step.chosen and with_our_id(step.chosen), [*map(with_our_id, step.alternatives)], step.ranked)
        return self.vocabulary.row(step, cut_short=True, prompt_known=False)

    def first_step(self, path: str, body: Body) -> ListedRow | None:
        return next(iter(self.steps(self.ask(path, body | {"stream": False}))), None)

    def list_row(self, context: Context, reply: Tokens, listed: int) -> Row:
        for settings in PROBES:
            if step := self.first_step(*self.request(context, reply, settings, 1, listed)):
                if len(step.alternatives) < 2:
                    raise self.connection.failure(NO_ALTERNATIVES)
                return self.row_of(step)
        raise self.connection.failure(NO_ODDS)

    def lists_raw_odds(self, settings: Body) -> bool:
        """Whether the rows that come with a reply under these settings are the model's own."""
        return True

    def _chunks(self, context: Context, settings: Body, max_tokens: int) -> Generator[Body, None, None]:
        """A server that refuses to be asked for probabilities is asked again without."""
        path, body = self.request(context, (), settings, max_tokens, self.listed)
        if self._takes_logprobs:
            chunk = None
            try:
                with closing(self.stream(path, body)) as chunks:
                    for chunk in chunks:
                        yield chunk
                return
            except LabError as error:
                if chunk is not None or "logprob" not in str(error).lower():
                    raise
                self._takes_logprobs = False
        yield from self.stream(path, {key: value for key, value in body.items() if "logprobs" not in key})

    def write(self, context: Context, settings: Body, max_tokens: int) -> ReplyStream:
        positions, entries, tags = count(), 0, _ThinkingTags()
        waiting: list[ListedRow] = []  # For the text that gives their true bytes, which may come in a later chunk.
        text, is_bare, is_raw = "", False, self.lists_raw_odds(settings)

        def bare(*pieces: bytes) -> ReplyStream:
            yield from (StreamedToken(next(positions), self._token_of(one), None, 0, False) for one in pieces if one)

        with self.connection.reading(), closing(self._chunks(context, settings, max_tokens)) as chunks:
            for chunk in chunks:
                steps, said = self.steps(chunk, entries), _text_of(chunk)
                thought = _text_of(chunk, ("reasoning_content", "reasoning", "thinking"))
                if not entries and (said or thought or steps):
                    is_bare = is_bare or not steps or len(steps[0].alternatives) < 2
                if is_bare:
                    thinking, answer = thought.encode(errors="replace"), said.encode(errors="replace")
                    yield from bare(tags.before(thought, "", []), thinking, tags.before("", said, []), answer)
                    if is_last(chunk):  # Pieces are not tokens, so their count cannot show that the context ran out.
                        yield "length" if (ending := ending_of(chunk, 0, max_tokens)) == "context" else ending
                        return
                    continue
                yield from bare(tags.before(thought, said, [step.chosen.piece or b"" for step in steps if step.chosen]))
                entries, waiting, text = entries + len(steps), waiting + steps, text + thought + said
                found = mended(waiting, text.encode(errors="replace"))
                if not (found or is_last(chunk)) and 0 < len(waiting) < LONGEST_RUN and is_garbled(waiting[-1]):
                    continue
                unlisted, steps = found or (b"", waiting)
                waiting, text = [], ""
                if unlisted:  # ik_llama.cpp lists only a character's last token. Those before it count as one.
                    yield StreamedToken(next(positions), self._token_of(unlisted), None)
                for step in steps:
                    assert step.chosen
                    row = self.row_of(step) if is_raw else None
                    yield StreamedToken(next(positions), self._token_of(step.chosen.piece), row)
                if is_last(chunk):
                    yield ending_of(chunk, entries, max_tokens)
                    return
        raise self.connection.dropped()
