"""Servers that name tokens by text. The ids are ours, a prompt is known by a digest, and a reply is sent as text."""

import hashlib
from contextlib import closing
from itertools import count

import msgspec

from samplers.data import Row, Tokens
from samplers.sources.base import Spelling
from samplers.sources.dumps.listings import Listed, ListedRow
from samplers.sources.prefix import Context
from samplers.sources.prompt import Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.endings import END_TOKEN_NAMES, ending_of, is_last
from samplers.sources.servers.garbled_tokens import LONGEST_RUN, is_garbled, mended
from samplers.sources.servers.server import NO_ALTERNATIVES, Body, ReplyStream, Server, StreamedToken
from samplers.sources.spec import SourceSpec

# Settings to try in turn for a row. A server may list nothing when its pick ends the reply.
PROBES: list[Body] = [{"temperature": 0}, *({"temperature": 2, "top_p": 1, "seed": seed} for seed in (1, 2, 3))]


def _text_of(chunk: Body) -> str:
    return "".join(
        part.get("text")
        or part.get("response")
        or (part.get("delta") or part.get("message") or part).get("content")
        or ""
        for part in [chunk, *chunk.get("choices", ())]
    )


class TextServer(Server):
    def __init__(self, connection: Connection, spec: SourceSpec, name: str, slots: int) -> None:
        super().__init__(connection, spec, name, slots)
        self.vocabulary.invented = True
        self._prompts: dict[int, Prompt] = {}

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
        raise self.connection.failure("returned no log-probabilities here")

    def lists_raw_odds(self, settings: Body) -> bool:
        """Whether the rows that come with a reply under these settings are the model's own."""
        return True

    def write(self, context: Context, settings: Body, max_tokens: int) -> ReplyStream:
        positions, entries = count(), 0
        waiting: list[ListedRow] = []  # For the text that gives their true bytes, which may come in a later chunk.
        text, has_text, is_raw = "", False, self.lists_raw_odds(settings)
        request = self.request(context, (), settings, max_tokens, self.listed)
        with self.connection.reading(), closing(self.stream(*request)) as chunks:
            for chunk in chunks:
                steps = self.steps(chunk, entries)
                if steps and not entries and len(steps[0].alternatives) < 2:
                    raise self.connection.failure(NO_ALTERNATIVES)
                entries, waiting, text = entries + len(steps), waiting + steps, text + _text_of(chunk)
                has_text = has_text or bool(text)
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
                    if has_text and not entries:
                        raise self.connection.failure("returned no log-probabilities")
                    yield ending_of(chunk, entries, max_tokens)
                    return
        raise self.connection.dropped()
