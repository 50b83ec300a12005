"""Servers that list at most 20 tokens, by text: OpenAI-compatible ones, and Ollama."""

from functools import lru_cache

import msgspec

from samplers.data import Tokens
from samplers.sources.prefix import Context
from samplers.sources.prompt import Prompt
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.server import Body
from samplers.sources.servers.text_server import TextServer
from samplers.sources.spec import SourceSpec

UNSTATED_SLOTS = 4
BATCHING_SLOTS = {"vllm": 64, "sglang": 64}  # They batch more than this by default, and queue what does not fit.
# Others may take a half-written reply for a finished turn, and list the odds for a new one without a word.
CONTINUES_REPLIES = ("vllm", "sglang")


class OpenAiServer(TextServer):
    engine, kind = "vllm", "OpenAI-compatible server"

    def __init__(self, connection: Connection, spec: SourceSpec, model_id: str) -> None:
        self.model_id = model_id
        super().__init__(connection, spec, model_id, UNSTATED_SLOTS)
        self.continues_replies = self.watch.facts.get("owned_by") in CONTINUES_REPLIES
        self.width = spec.width or BATCHING_SLOTS.get(str(self.watch.facts.get("owned_by")), self.width)

    def model_facts(self) -> Body:
        for model in self.connection.ask("/v1/models")["data"] or ():
            if str(model["id"]) == self.model_id:
                return {key: model.get(key) for key in ("id", "owned_by", "root", "max_model_len", "meta")}
        return {}

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        prompt, text = self.prompt_and_reply(context, reply)
        body: Body = settings | {"model": self.model_id, "max_tokens": max_tokens}
        if prompt.raw is not None:
            return "/v1/completions", body | {"prompt": prompt.raw + text, "logprobs": listed}
        body |= {"messages": list(msgspec.to_builtins(prompt.messages)), "logprobs": True, "top_logprobs": listed}
        if text:
            if not self.continues_replies:
                raise self.connection.failure(
                    "is not known to continue a half-written chat reply. Use a raw-text prompt, "
                    "or a vllm preset and no branch"
                )
            body["messages"].append({"role": "assistant", "content": text})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        body |= {} if prompt.thinking is None else {"chat_template_kwargs": {"enable_thinking": prompt.thinking}}
        return "/v1/chat/completions", body


class OllamaServer(TextServer):
    """Through its own API, because its /v1 drops top-k, min-p and the repetition penalty."""

    engine, kind = "ollama", "Ollama"

    def __init__(self, connection: Connection, spec: SourceSpec, model_id: str) -> None:
        self.model_id = model_id
        super().__init__(connection, spec, model_id, UNSTATED_SLOTS)
        self.render = lru_cache(maxsize=64)(self._render)

    def model_facts(self) -> Body:
        models = self.connection.ask_if_there("/api/tags").get("models") or ()
        return {"digests": [model.get("digest") for model in models if model.get("name") == self.model_id]}

    def _render(self, prompt: Prompt) -> str:
        """Many of its templates close a half-written reply, so a chat is rendered once and continued as raw text."""
        if prompt.raw is not None:
            return prompt.raw
        body = {"model": self.model_id, "messages": msgspec.to_builtins(prompt.messages), "stream": False}
        body |= {"_debug_render_only": True} | ({} if prompt.thinking is None else {"think": prompt.thinking})
        rendered = (self.ask("/api/chat", body).get("_debug_info") or {}).get("rendered_template")
        if not isinstance(rendered, str):
            raise self.connection.failure("does not show its rendered chat template. Update Ollama, or use raw text")
        return rendered

    def prompt_end(self, context: Context) -> str:
        prompt, start = self.prompt_and_reply(context, ())
        return (self.render(prompt) + start)[-100:]

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        prompt, text = self.prompt_and_reply(context, reply)
        body = {
            "model": self.model_id,
            "prompt": self.render(prompt) + text,
            "raw": True,
            "logprobs": True,
            "top_logprobs": listed,
        }
        return "/api/generate", body | {"options": settings | {"num_predict": max_tokens}}
