"""What llama-server and ik_llama.cpp's server share: /props, /apply-template and /completion."""

from functools import lru_cache
from pathlib import PureWindowsPath

import msgspec

from samplers.data import Tokens
from samplers.sources.base import is_for_thinking
from samplers.sources.prefix import Context
from samplers.sources.prompt import Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.server import Body, Server
from samplers.sources.spec import SourceSpec


class LlamaFamilyServer(Server):
    listed = 100

    def __init__(self, connection: Connection, spec: SourceSpec, props: Body) -> None:
        name = PureWindowsPath(str(props.get("model_path", "model"))).stem  # Reads both kinds of path.
        super().__init__(connection, spec, name, int(props.get("total_slots") or 1))
        self.model_field = {"model": spec.model} if spec.model else {}
        self.thinks = is_for_thinking(props.get("chat_template"))
        self.render = lru_cache(maxsize=64)(self._render)

    def model_facts(self) -> Body:
        props = self.connection.ask("/props")
        context_size = (props.get("default_generation_settings") or {}).get("n_ctx")
        return {key: props.get(key) for key in ("model_path", "chat_template", "role")} | {"n_ctx": context_size}

    def _render(self, prompt: Prompt) -> str:
        if prompt.raw is not None:
            return prompt.raw
        body = {"messages": msgspec.to_builtins(prompt.messages)} | self.model_field
        body |= {} if prompt.thinking is None else {"chat_template_kwargs": {"enable_thinking": prompt.thinking}}
        with self.connection.reading():
            return self.ask("/apply-template", body)["prompt"] + prompt.reply_start

    def prompt_for(self, context: Context, reply: Tokens) -> str | list[int]:
        raise NotImplementedError

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        # A cached prompt changes the logits, so a server used one request at a time goes without, and repeats.
        # Only a row inside a reply is spared that, since a branch would read its whole prompt for every token.
        cached = self.width > 1 or bool(reply)
        body = {
            "prompt": self.prompt_for(context, reply),
            "n_predict": max_tokens,
            "n_probs": listed,
            "cache_prompt": cached,
        }
        return "/completion", settings | body | {"return_tokens": True} | self.model_field
