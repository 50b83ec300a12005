"""vLLM's request body: OpenAI's, with top_k, min_p and repetition_penalty added."""

from samplers.formats.base import Document, KeyedFormat, bias_by_id, same_names
from samplers.formats.llama_server import OPENAI_FIELDS
from samplers.preset import Preset


class VllmRequest(KeyedFormat):
    name, label, filename = "vllm", "vLLM request", "vllm.json"
    engines = ("vllm",)
    names = same_names("temperature top_p top_k min_p presence_penalty frequency_penalty logit_bias") | {
        "repetition_penalty": "repeat_penalty"
    }
    signature = frozenset({"stop_token_ids", "prompt_logprobs", "min_tokens", "include_stop_str_in_output"})
    expected = OPENAI_FIELDS | signature | {"ignore_eos", "skip_special_tokens", "spaces_between_special_tokens"}

    def settings(self, preset: Preset) -> Document:
        return super().settings(preset) | {"logit_bias": bias_by_id(preset, -100)}
