"""Servers that apply the chat template themselves and list at most 20 tokens: OpenAI-compatible ones, and Ollama."""

from typing import Any

import msgspec

from samplers.data import Tokens
from samplers.sources.base import Context
from samplers.sources.prompt import Prompt
from samplers.sources.servers.server import Body, Server


def _messages(prompt: Prompt, reply: str) -> list[Any]:
    return [*msgspec.to_builtins(prompt.messages), *([{"role": "assistant", "content": reply}] if reply else [])]


class OpenAiServer(Server):
    engine, kind = "vllm", "OpenAI-compatible server"

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        prompt, text = self.prompt_and_reply(context, reply)
        body = settings | {"model": self.name, "max_tokens": max_tokens}
        if prompt.raw is not None:
            return "/v1/completions", body | {"prompt": prompt.raw + text, "logprobs": listed}
        body |= {"messages": _messages(prompt, text), "logprobs": True, "top_logprobs": listed}
        body |= {"continue_final_message": True, "add_generation_prompt": False} if text else {}
        body |= {} if prompt.thinking is None else {"chat_template_kwargs": {"enable_thinking": prompt.thinking}}
        return "/v1/chat/completions", body


class OllamaServer(Server):
    """Through its own API, because its /v1 drops top-k, min-p and the repetition penalty."""

    engine, kind = "ollama", "Ollama"

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        prompt, text = self.prompt_and_reply(context, reply)
        body = {
            "model": self.name,
            "options": settings | {"num_predict": max_tokens},
            "logprobs": True,
            "top_logprobs": listed,
        }
        if prompt.raw is not None:
            return "/api/generate", body | {"prompt": prompt.raw + text, "raw": True}
        return "/api/chat", body | {"messages": _messages(prompt, text)} | (
            {} if prompt.thinking is None else {"think": prompt.thinking}
        )
