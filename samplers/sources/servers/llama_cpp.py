"""llama-server, which speaks in token ids, and ik_llama.cpp's server, whose probabilities have only texts."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import PureWindowsPath

import msgspec

from samplers.data import Row, Tokens
from samplers.errors import LabError, blaming
from samplers.sources.base import Context, Source, SourceSpec
from samplers.sources.prompt import MAX_REPLY_TOKENS, Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.server import MALFORMED, Body, Server, StreamedToken, is_last

MOST_LISTED = 25_600


class IkServer(Server):
    engine, kind, listed = "ik_llama.cpp", "ik_llama.cpp server", 100

    def __init__(self, connection: Connection, spec: SourceSpec, props: Body) -> None:
        name = PureWindowsPath(str(props.get("model_path", "model"))).stem  # Reads both kinds of path.
        super().__init__(connection, spec, name, int(props.get("total_slots") or 1))
        self.context_size = int(props["default_generation_settings"].get("n_ctx") or 0)
        self._model_field = {"model": spec.model} if spec.model else {}
        self.render = lru_cache(maxsize=64)(self._render)

    def _ask(self, path: str, body: Body) -> Body:
        return self.connection.ask(path, body | self._model_field)

    def _render(self, prompt: Prompt) -> str:
        if prompt.raw is not None:
            return prompt.raw
        options = {} if prompt.thinking is None else {"chat_template_kwargs": {"enable_thinking": prompt.thinking}}
        return (
            self._ask("/apply-template", {"messages": msgspec.to_builtins(prompt.messages), **options})["prompt"]
            + prompt.reply_start
        )

    def prompt_for(self, context: Context, reply: Tokens) -> str | list[int]:
        return self.render(self.prompt_and_reply(context, ())[0]) + self.vocabulary.decode(reply)

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        # A cached prompt changes the logits, so a server used one request at a time goes without, and repeats.
        cached = self.width > 1 or max_tokens == 1
        body = {
            "prompt": self.prompt_for(context, reply),
            "n_predict": max_tokens,
            "n_probs": listed,
            "cache_prompt": cached,
        }
        return "/completion", settings | body | {"return_tokens": True} | self._model_field

    def deeper(self, context: Context, reply: Tokens, row: Row) -> Row | None:
        if len(row.logits) > MOST_LISTED / 2:
            return None
        deeper = self.fetch_row(context, reply, min(16 * len(row.logits), MOST_LISTED))
        return deeper if len(deeper.logits) > len(row.logits) else None


class LlamaServer(IkServer):
    engine, kind = "llama.cpp", "llama-server"

    def __init__(self, connection: Connection, spec: SourceSpec, props: Body) -> None:
        super().__init__(connection, spec, props)
        self.tokenize = lru_cache(maxsize=64)(self._tokenize)
        self.vocabulary._tokenizer = lambda text: self.tokenize(text, False)
        self._start = str(props.get("bos_token") or "")
        ends = self.tokenize(str(props.get("eos_token") or ""), True)
        self.vocabulary.end_tokens = frozenset(ends[-1:] if props.get("eos_token") else ())
        self._ascii_token = self.tokenize("a", False)[-1]

    def _tokenize(self, text: str, special: bool) -> Tokens:
        body = {"content": text, "add_special": special, "parse_special": special, "with_pieces": True}
        with blaming(f"The answer of {self.connection.address} cannot be read", *MALFORMED):
            found = self._ask("/tokenize", body)["tokens"]
            return tuple(
                self.vocabulary.learn(
                    t["id"], t["piece"].encode() if isinstance(t["piece"], str) else bytes(t["piece"])
                )
                for t in found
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

    def room(self, context: Context) -> int:
        return self.context_size - len(context.tokens) if self.context_size else MAX_REPLY_TOKENS

    def lead_in(self, context: Context) -> str:
        return Source.lead_in(self, context)

    def prompt_for(self, context: Context, reply: Tokens) -> list[int]:
        return [*context.tokens, *reply]

    def probe_settings(self) -> list[Body]:
        # A pick that is part of a character gets no entry, so an ASCII one is forced. The raw probabilities stand.
        return [
            {"temperature": 0, "samplers": ["temperature"], "mirostat": 0, "logit_bias": [[self._ascii_token, 1000]]}
        ]

    def write(self, context: Context, settings: Body, max_tokens: int) -> Iterator[StreamedToken]:
        path, body = self.request(context, (), settings, max_tokens, self.listed)
        index = 0
        for chunk in self.connection.stream(path, body):
            steps = [] if is_last(chunk) else self.steps(chunk)
            if chunk.get("tokens_predicted", index + len(steps)) != index + len(steps):
                break  # A token that is part of a character was never sent. Only an unstreamed answer names it.
            for step in steps:
                assert step.chosen
                yield StreamedToken(index, self.vocabulary.learn(step.chosen.id, step.chosen.piece), self.row_of(step))
                index += 1
            if is_last(chunk):
                return
        else:
            raise self.dropped()
        answer = self.connection.ask(path, body)
        listed = self.steps(answer)[::-1]
        for index, token in enumerate(answer["tokens"]):
            row = None
            if listed and (chosen := listed[-1].chosen) and chosen.id == token:
                # After a token that is part of a character, the next one is given the whole character's bytes.
                row = self.row_of(listed.pop()._replace(chosen=chosen._replace(piece=None)))
            yield StreamedToken(index, token, row)
