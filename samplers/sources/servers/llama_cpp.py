"""llama-server, which speaks in token ids and can list the whole vocabulary."""

from contextlib import closing
from functools import lru_cache

import msgspec
import numpy as np

from samplers.data import Row, Tokens, empty_row
from samplers.errors import LabError
from samplers.sources.base import Spelling
from samplers.sources.dumps.dump import MAX_VOCABULARY
from samplers.sources.dumps.listings import PLACEHOLDER, ListedRow
from samplers.sources.prefix import Context
from samplers.sources.prompt import MAX_REPLY_TOKENS, Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.endings import END_TOKEN_NAMES, Ending, ending_of, is_last
from samplers.sources.servers.llama_family import LlamaFamilyServer
from samplers.sources.servers.server import NO_ALTERNATIVES, Body, ReplyStream, StreamedToken
from samplers.sources.spec import SourceSpec


class _Alternative(msgspec.Struct, gc=False):
    id: int
    logprob: float | None
    bytes: msgspec.Raw  # Decoded only for a token that is new.


class _Position(msgspec.Struct):
    top_logprobs: list[_Alternative] = []


class _RowAnswer(msgspec.Struct):
    """Only what a row needs, because a whole vocabulary is megabytes of JSON."""

    completion_probabilities: list[_Position] = []
    model: str | None = None


class LlamaServer(LlamaFamilyServer):
    engine, kind = "llama.cpp", "llama-server"
    deeper_lists = (1600, MAX_VOCABULARY)

    def __init__(self, connection: Connection, spec: SourceSpec, props: Body) -> None:
        super().__init__(connection, spec, props)
        self.context_size = int(props["default_generation_settings"].get("n_ctx") or 0)
        self.tokenize = lru_cache(maxsize=64)(self._tokenize)
        self.vocabulary._tokenizer = lambda text: self.tokenize(text, False)
        self._start = str(props.get("bos_token") or "")
        self._learn_end_tokens(str(props.get("eos_token") or ""))
        self._ascii_token = self.tokenize("a", False)[-1]

    def model_facts(self) -> Body:
        """With the model's sizes, which show another file under the same name. A router lists many models."""
        facts = super().model_facts()
        models = () if facts["role"] == "router" else self.connection.ask_if_there("/v1/models").get("data") or ()
        return facts | {"meta": [model.get("meta") for model in models]}

    def _learn_end_tokens(self, eos: str) -> None:
        """By name, because the server lists every control token as an empty text."""
        names = END_TOKEN_NAMES | {eos.encode()}
        tokens = self.tokenize(b"\n".join(sorted(names)).decode(), True)
        found = {piece: token for token in tokens if (piece := self.vocabulary.piece(token)) in names}
        if b"<|return|>" in found:  # gpt-oss, where <|end|> closes only a part of the reply.
            found.pop(b"<|end|>", None)
        self.vocabulary.learn_ends(found.values())

    def _tokenize(self, text: str, special: bool) -> Tokens:
        body = {"content": text, "add_special": special, "parse_special": special, "with_pieces": True}
        with self.connection.reading():
            return tuple(
                self.vocabulary.learn(
                    t["id"], t["piece"].encode() if isinstance(t["piece"], str) else bytes(t["piece"])
                )
                for t in self.ask("/tokenize", body | self.model_field)["tokens"]
            )

    def encode(self, prompt: Prompt) -> Context:
        tokens = self.tokenize(self.render(prompt) or self._start, True)
        if len(tokens) > 1 and tokens[0] == tokens[1] and self.vocabulary.text(tokens[0]) == self._start:
            tokens = tokens[1:]
        if self.context_size and len(tokens) >= self.context_size:
            raise LabError(
                f"The prompt is {len(tokens):,} tokens, and the server's context holds {self.context_size:,}."
            )
        return Context(tokens)

    def tokens_of(self, spelling: Spelling) -> Tokens:
        for token, piece in zip(spelling.tokens, spelling.pieces, strict=False):
            if piece != self.vocabulary.piece(token):  # This also leaves out the stand-in for an unknown text.
                self.vocabulary.learn(token, piece)
        return spelling.tokens

    def room(self, context: Context) -> int:
        return self.context_size - len(context.tokens) if self.context_size else MAX_REPLY_TOKENS

    def prompt_for(self, context: Context, reply: Tokens) -> list[int]:
        return [*context.tokens, *reply]

    def list_row(self, context: Context, reply: Tokens, listed: int) -> Row:
        # A pick that is part of a character gets no entry, so an ASCII one is forced. The raw probabilities stand.
        forcing = {
            "temperature": 0,
            "samplers": ["temperature"],
            "mirostat": 0,
            "logit_bias": [[self._ascii_token, 1000]],
        }
        with self.watch.explaining_failures(), self.connection.reading():
            data = self.connection.fetch(*self.request(context, reply, forcing | {"stream": False}, 1, listed))
            answer = msgspec.json.decode(data, type=_RowAnswer)
            self.watch.vouch_for(answer.model)
            if not answer.completion_probabilities:
                raise self.connection.failure("returned no log-probabilities here")
            return self._row_from(answer.completion_probabilities[0].top_logprobs, listed)

    def _row_from(self, alternatives: list[_Alternative], asked_for: int) -> Row:
        if len(alternatives) < 2:
            raise self.connection.failure(NO_ALTERNATIVES)
        known = self.vocabulary.pieces
        for new in (listed for listed in alternatives if listed.id not in known):
            self.vocabulary.learn(new.id, bytes(msgspec.json.decode(new.bytes, type=list[int])))
        ids = np.array([listed.id for listed in alternatives])
        values = np.array([listed.logprob for listed in alternatives], np.float64)
        usable = values > PLACEHOLDER  # A probability that underflowed has lost its logit.
        if len(ids) < asked_for and usable.all() and np.bincount(ids).all():
            logits = empty_row(len(ids))
            logits[ids] = values
            return Row(logits, offset_known=False)
        return Row.from_log_probabilities(ids[usable], values[usable], cut_short=True)

    def _streamed(self, context: Context, tokens: list[int], position: int, step: ListedRow | None) -> StreamedToken:
        """Parts of characters and drafted tokens come without alternatives, so their rows are asked for."""
        if step and len(step.alternatives) > 1:
            row = self.vocabulary.row(step, cut_short=True)
        else:
            row = self.listed_row(context, tuple(tokens[:position]))
        return StreamedToken(position, tokens[position], row)

    def _ending(self, last_chunk: Body, tokens: list[int], max_tokens: int) -> Ending:
        ending = ending_of(last_chunk, len(tokens), max_tokens)
        if ending == "end" and tokens and not self.vocabulary.piece(tokens[-1]):
            self.vocabulary.learn_ends(tokens[-1:])
        return ending

    def write(self, context: Context, settings: Body, max_tokens: int) -> ReplyStream:
        request = self.request(context, (), settings, max_tokens, self.listed)
        tokens: list[int] = []
        with self.connection.reading(), closing(self.stream(*request)) as chunks:
            for chunk in chunks:
                steps = [] if is_last(chunk) else self.steps(chunk)
                if chunk.get("tokens_predicted", len(tokens) + len(steps)) != len(tokens) + len(steps):
                    break  # A token that is part of a character was never sent. Only an unstreamed answer names it.
                for step in steps:
                    assert step.chosen
                    tokens.append(self.vocabulary.learn(step.chosen.id, step.chosen.piece))
                    yield self._streamed(context, tokens, len(tokens) - 1, step)
                if is_last(chunk):
                    yield self._ending(chunk, tokens, max_tokens)
                    return
            else:
                raise self.connection.dropped()
        yield from self._write_unstreamed(context, self.ask(*request), max_tokens)

    def _write_unstreamed(self, context: Context, answer: Body, max_tokens: int) -> ReplyStream:
        with self.connection.reading():
            tokens, steps = [self.vocabulary.learn(token, None) for token in answer["tokens"]], self.steps(answer)[::-1]
            for position, token in enumerate(tokens):
                step = None
                if steps and (chosen := steps[-1].chosen) and chosen.id == token:
                    # After a token that is part of a character, the next one is given the whole character's bytes.
                    step = steps.pop()._replace(chosen=chosen._replace(piece=None))
                streamed = self._streamed(context, tokens, position, step)
                if token not in self.vocabulary.pieces:  # Drawn from below the list, which alone has true bytes.
                    self._learn_piece(context, tuple(tokens[:position]), streamed)
                yield streamed
            yield self._ending(answer, tokens, max_tokens)

    def _learn_piece(self, context: Context, reply: Tokens, streamed: StreamedToken) -> None:
        row: Row | None = streamed.row
        while row and streamed.token not in self.vocabulary.pieces:
            row = self.deeper(context, reply, row)
