"""A GGUF's weights and vocabulary, through llama.cpp's low-level calls."""

import ctypes
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import llama_cpp as lib
import msgspec
import psutil
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from samplers.errors import LabError, blaming
from samplers.sources.gguf_header import read_metadata
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.worker import ggml, log
from samplers.sources.worker.wire import Work

SMALL_FILE = 512 << 20  # Read into huge pages, which takes a moment. A larger one is mapped, so that it can give way.


def default_threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 512
    return min(allowed, max(psutil.cpu_count(logical=False) or 1, min(psutil.cpu_count() or 1, 4)))


class Llama:
    def __init__(
        self, path: str, spec: SourceSpec | None, progress: Callable[[float], None] | None = None, dry: bool = False
    ) -> None:
        """Without `spec`, only the vocabulary is loaded. A `dry` load allocates nothing."""
        log.listen()
        lib.llama_backend_init()
        self.name, self.metadata = Path(path).name, read_metadata(Path(path))
        params = lib.llama_model_default_params()
        params.vocab_only, params.no_alloc = spec is None, dry
        self.spec = spec = spec or SourceSpec()
        self.threads = spec.threads or default_threads()
        params.n_gpu_layers = self.gpu_layers = spec.gpu_layers if lib.llama_supports_gpu_offload() else 0
        if dry or (Path(path).stat().st_size < SMALL_FILE and not self.metadata.get("split.count")):
            params.load_mode = lib.LLAMA_LOAD_MODE_NONE
        if spec.cpu_experts:
            params.tensor_buft_overrides = ctypes.addressof(ggml.EXPERTS_ON_THE_CPU)
        if progress:
            params.progress_callback = lib.llama_progress_callback(lambda share, _: progress(share) or True)
        log.clear()
        self.model = lib.llama_model_load_from_file(os.fsencode(path), params)
        if not self.model:
            raise LabError(f"llama.cpp cannot load {self.name}: {log.complaint()}.")
        self.load_log, self.work = log.text(), Work()
        self.vocab = lib.llama_model_get_vocab(self.model)
        self.size = lib.llama_vocab_n_tokens(self.vocab)

    def free(self) -> None:
        lib.llama_model_free(self.model)

    def fact(self, key: str) -> Any:
        return self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}")

    @property
    def window(self) -> int:
        """How many tokens its sliding-window layers see, if it has any."""
        return lib.llama_model_n_swa(self.model)

    @property
    def has_experts(self) -> bool:
        return bool(self.fact("expert_count"))

    @property
    def is_recurrent(self) -> bool:
        """In whole or in part. Such a model cannot go back in a text."""
        return lib.llama_model_is_recurrent(self.model) or lib.llama_model_is_hybrid(self.model)

    @property
    def writes(self) -> bool:
        is_encoder = lib.llama_model_has_encoder(self.model) or self.fact("attention.causal") is False
        return not (is_encoder or self.fact("pooling_type"))

    def not_a_writer(self) -> LabError:
        return LabError(f"{self.name} is an embedding or encoder model: it has no next-token logits.")

    def piece(self, token: int) -> bytes:
        if not 0 <= token < self.size:
            return b""
        buffer = ctypes.create_string_buffer(4096)
        length = lib.llama_token_to_piece(self.vocab, token, buffer, len(buffer), 0, True)
        return buffer[: max(length, 0)]  # type: ignore[return-value]

    def facts(self) -> dict[str, Any]:
        count = ctypes.c_int32()
        suppressed = lib.llama_vocab_get_suppress_tokens(self.vocab, ctypes.byref(count))
        return {
            "pieces": [self.piece(token) for token in range(self.size)],
            "end_tokens": [token for token in range(self.size) if lib.llama_vocab_is_eog(self.vocab, token)],
            "suppressed": suppressed[: count.value] if count.value else [],
            "llama_cpp_python": lib.__version__,
        }

    def tokenize(self, text: str, special: bool = False) -> list[int]:
        data = text.encode()
        tokens = (lib.llama_token * (3 * len(data) + 8))()  # A space can become three byte tokens.
        return tokens[: lib.llama_tokenize(self.vocab, data, len(data), tokens, len(tokens), special, special)]

    @cached_property
    def _formatter(self) -> Jinja2ChatFormatter:
        eos, bos = (
            self.piece(token(self.vocab)).decode(errors="replace")
            for token in (lib.llama_vocab_eos, lib.llama_vocab_bos)
        )
        return Jinja2ChatFormatter(self.metadata["tokenizer.chat_template"], eos, bos)

    def _render(self, prompt: Prompt) -> str:
        if not self.metadata.get("tokenizer.chat_template"):
            raise LabError(f"{self.name} has no chat template. Use a raw-text prompt (--raw on the command line).")
        options = {} if prompt.thinking is None else {"enable_thinking": prompt.thinking}
        with blaming("The model's chat template refused these messages", Exception):
            return self._formatter(messages=msgspec.to_builtins(prompt.messages), **options).prompt

    def encode(self, fields: dict[str, Any]) -> list[int]:
        prompt = msgspec.convert(fields, Prompt)
        text = prompt.raw if prompt.raw is not None else self._render(prompt) + prompt.reply_start
        tokens, bos = self.tokenize(text, special=True), lib.llama_vocab_bos(self.vocab)
        if tokens[:2] == [bos, bos] and lib.llama_vocab_get_add_bos(self.vocab):
            del tokens[0]  # The template wrote one as well.
        return tokens or [bos if bos >= 0 else max(lib.llama_vocab_eos(self.vocab), 0)]
