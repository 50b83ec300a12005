"""llama-server, which speaks in token ids and can list the whole vocabulary."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property, lru_cache, partial
from threading import Lock

import msgspec
import numpy as np

from samplers.data import Row, Tokens, empty_row
from samplers.sources.base import Spelling
from samplers.sources.dumps.dump import MAX_VOCABULARY
from samplers.sources.dumps.listings import PLACEHOLDER
from samplers.sources.prefix import Context
from samplers.sources.prompt import MAX_REPLY_TOKENS, Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.endings import END_TOKEN_NAMES, Ending, ending_of, is_last
from samplers.sources.servers.held_tokens import Speller
from samplers.sources.servers.llama_family import LlamaFamilyServer
from samplers.sources.servers.prompt_cache import ExactCache, SharedCache
from samplers.sources.servers.server import NO_ALTERNATIVES, NO_ODDS, Body, ReplyStream, StreamedToken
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


def _piece(entry: Body) -> bytes:
    return entry["piece"].encode() if isinstance(entry["piece"], str) else bytes(entry["piece"])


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
        # A pick that is part of a character gets no entry, or an error. The raw odds stand if another is forced.
        self._plain_pick: Body = {"temperature": 0, "samplers": ["temperature"], "mirostat": 0, "stream": False}
        self._plain_pick["logit_bias"] = [[self.tokenize("a", False)[-1], 1000]]
        self._speller: Speller | None = None
        self._speller_lock = Lock()
        self._exact_cache = ExactCache(self._read, partial(self.stream, "/completion"))
        self._shared_cache = SharedCache(self._read, int(props.get("total_slots") or 1))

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
            entries = self.ask("/tokenize", body | self.model_field)["tokens"]
            return tuple(self.vocabulary.learn(entry["id"], _piece(entry)) for entry in entries)

    def _pieces_of(self, tokens: list[int]) -> list[bytes]:
        """Through /tokenize, which takes ids too and needs no slot, so it answers while a reply streams."""
        body = {"content": tokens, "with_pieces": True}
        return [_piece(entry) for entry in self.ask("/tokenize", body | self.model_field)["tokens"]]

    @cached_property
    def _stated_size(self) -> int:
        """0 from a router, which does not say how large its model's vocabulary is."""
        return min((next(iter(self.watch.facts["meta"]), None) or {}).get("n_vocab", 0), MAX_VOCABULARY)

    def context_of(self, prompt: Prompt) -> Context:
        tokens = self.tokenize(self.render(prompt) or self._start, True)
        if len(tokens) > 1 and tokens[0] == tokens[1] and self.vocabulary.text(tokens[0]) == self._start:
            tokens = tokens[1:]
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

    def _read(self, prompt: list[int], slot: int) -> Body:
        body = {"prompt": prompt, "id_slot": slot, "n_predict": 1, "cache_prompt": True}
        return self.ask("/completion", self._plain_pick | body | self.model_field)

    def prepare(self, context: Context, replies: int) -> None:
        self._shared_cache.share(list(context.tokens), replies)

    def list_row(self, context: Context, reply: Tokens, listed: int) -> Row:
        with self.watch.explaining_failures(), self.connection.reading():
            data = self.connection.fetch(*self.request(context, reply, self._plain_pick, 1, listed))
            answer = msgspec.json.decode(data, type=_RowAnswer)
            self.watch.vouch_for(answer.model)
            if not answer.completion_probabilities:
                raise self.connection.failure(NO_ODDS)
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

    def _ending(self, last_chunk: Body, last_token: int | None, count: int, max_tokens: int) -> Ending:
        ending = ending_of(last_chunk, count, max_tokens)
        is_all_sent = last_chunk.get("tokens_predicted", count) == count
        if ending == "end" and is_all_sent and last_token is not None and not self.vocabulary.piece(last_token):
            self.vocabulary.learn_ends([last_token])
        return ending

    def _held_back(self, text: bytes, sent: int, count: int) -> tuple[Tokens, bool]:
        """The tokens that spell `text` together with `sent`, and whether no others could."""
        size = self._stated_size or max(self.vocabulary.pieces.copy()) + 1
        with self._speller_lock:
            if not self._speller or len(self._speller.pieces) < size:
                self._speller = Speller(self._pieces_of(list(range(size))))
            speller = self._speller
        ways = speller.spellings(text.removesuffix(self.vocabulary.piece(sent)), count)
        if not ways or not ways[0]:
            raise self.connection.failure("left tokens out of its stream, and its text does not show which")
        for token in ways[0]:
            self.vocabulary.learn(token, speller.pieces[token])
        return ways[0], bool(self._stated_size) and len(ways) == 1 and len(ways[0]) == count

    def _tokens_in(self, chunk: Body, position: int, held: int) -> Iterator[StreamedToken]:
        """The `held` tokens that came before the chunk's own, and then that one."""
        step = next(iter(self.steps(chunk)), None)  # A drafted token has none.
        chosen, row = step and step.chosen, None
        sent = self.vocabulary.learn(chosen.id if chosen else chunk["tokens"][0], None)
        text = (chosen.piece or b"") if chosen else chunk["content"].encode()
        if step and chosen and len(step.alternatives) > 1:
            # The chosen token's entry has all the text since the last chunk, and the list has its own bytes.
            row = self.vocabulary.row(step._replace(chosen=chosen._replace(piece=None)), cut_short=True)
        if sent not in self.vocabulary.pieces:
            self.vocabulary.learn(sent, self._pieces_of([sent])[0] if held or (text and not chosen) else text)
        before, is_certain = self._held_back(text, sent, held) if held else ((), True)
        for offset, token in enumerate(before):
            yield StreamedToken(position + offset, token, None)
        yield StreamedToken(position + len(before), sent, row, 0 if is_certain else len(before))

    def write(self, context: Context, settings: Body, max_tokens: int) -> ReplyStream:
        """A character that the end of the reply cuts short is left out, because the server never sends it."""
        _, body = self.request(context, (), settings, max_tokens, self.listed)
        position, count, last_token = 0, 0, None
        with self.connection.reading(), closing(self._exact_cache.stream(body)) as chunks:
            for chunk in chunks:
                if is_last(chunk):
                    yield self._ending(chunk, last_token, count, max_tokens)
                    return
                if chunk.get("tokens") or chunk.get("completion_probabilities"):
                    held = chunk.get("tokens_predicted", count + 1) - count - 1
                    for streamed in self._tokens_in(chunk, position, held):
                        yield streamed
                    position, count, last_token = streamed.position + 1, count + held + 1, streamed.token
        raise self.connection.dropped()
