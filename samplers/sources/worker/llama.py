"""llama.cpp's low-level calls: load, tokenize, decode, and save or restore a sequence."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llama_cpp as lib
import msgspec
import numpy as np
import psutil
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from samplers.errors import LabError, blaming
from samplers.sources.gguf_header import read_metadata
from samplers.sources.prompt import Prompt

CHUNK = 512  # Prompts are decoded in whole chunks of this size, because batch shape changes the logits.
DEFAULT_CONTEXT, DEFAULT_WIDTH = 4096, 8
_ERROR_LEVEL = 4
_errors: list[str] = []


@lib.llama_log_callback
def _log(level: int, text: bytes, _: Any) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text.decode(errors="replace").strip())
        print(_errors[-1], file=sys.stderr, flush=True)


def _complaint() -> str:
    return _errors[0].split(": ", 1)[-1] if _errors else "it gave no reason"


def default_threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 512
    return min(allowed, max(psutil.cpu_count(logical=False) or 1, min(psutil.cpu_count() or 1, 4)))


class Llama:
    def __init__(self, path: str, settings: dict[str, int] | None, progress: Callable[[float], None]) -> None:
        """Without `settings`, only the vocabulary is loaded."""
        lib.llama_log_set(_log, None)
        lib.llama_backend_init()
        self.name, self.metadata = Path(path).name, read_metadata(Path(path))
        params = lib.llama_model_default_params()
        params.vocab_only = settings is None
        self.gpu_layers = settings["gpu_layers"] if settings and lib.llama_supports_gpu_offload() else 0
        params.n_gpu_layers = self.gpu_layers
        params.progress_callback = lib.llama_progress_callback(lambda share, _: progress(share) or True)  # type: ignore[func-returns-value]
        self.model = lib.llama_model_load_from_file(os.fsencode(path), params)
        if not self.model:
            raise LabError(f"llama.cpp cannot load {self.name}: {_complaint()}.")
        self.vocab = lib.llama_model_get_vocab(self.model)
        self.size = lib.llama_vocab_n_tokens(self.vocab)
        self.context = self.width = self.threads = 0
        if settings is not None:
            self._open_context(settings)

    def _open_context(self, settings: dict[str, int]) -> None:
        not_a_writer = LabError(f"{self.name} is an embedding or encoder model: it has no next-token logits.")
        if (
            lib.llama_model_has_encoder(self.model)
            or self._fact("attention.causal") is False
            or self._fact("pooling_type")
        ):
            raise not_a_writer
        self.context = settings["context"] or min(DEFAULT_CONTEXT, lib.llama_model_n_ctx_train(self.model))
        self.threads = settings["threads"] or default_threads()
        self.width = settings["width"] or self._width_that_fits()
        params = lib.llama_context_default_params()
        params.n_batch = params.n_ubatch = CHUNK
        params.n_threads = params.n_threads_batch = self.threads
        # Together these make a sequence's logits independent of its slot, its neighbours and past trims.
        params.kv_unified, params.swa_full, params.flash_attn_type = False, True, lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
        while True:
            params.n_ctx, params.n_seq_max = max(self.context, CHUNK) * self.width, self.width
            self.ctx = lib.llama_init_from_model(self.model, params)
            if self.ctx:
                break
            if settings["width"] or self.width == 1:
                raise LabError(f"No room for {self.width} × {self.context:,} tokens of context: {_complaint()}.")
            self.width //= 2
        self.memory = lib.llama_get_memory(self.ctx)
        self.batch = lib.llama_batch_init(CHUNK, 0, 1)
        self.trims = not (lib.llama_model_is_recurrent(self.model) or lib.llama_model_is_hybrid(self.model))
        self.decode([(0, 0, 0, True)])
        if not self.logits(0).any():
            raise not_a_writer
        self.forget(0, 0)

    def _fact(self, key: str) -> Any:
        return self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}")

    def _width_that_fits(self) -> int:
        """From the machine's total memory, not its free memory, so that it is the same at every start."""
        head = self._fact("attention.key_length") or lib.llama_model_n_embd(self.model) // max(
            lib.llama_model_n_head(self.model), 1
        )
        per_token = 4 * lib.llama_model_n_layer(self.model) * lib.llama_model_n_head_kv(self.model) * head
        spare = (psutil.virtual_memory().total - lib.llama_model_size(self.model)) / 2
        width = DEFAULT_WIDTH
        while width > 1 and width * self.context * per_token > spare:
            width //= 2
        return width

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
            "settings": {name: getattr(self, name) for name in ("context", "width", "threads", "gpu_layers")},
            "llama_cpp_python": lib.__version__,
        }

    def tokenize(self, text: str, special: bool = False) -> list[int]:
        data = text.encode()
        tokens = (lib.llama_token * (3 * len(data) + 8))()  # A space can become three byte tokens.
        return tokens[: lib.llama_tokenize(self.vocab, data, len(data), tokens, len(tokens), special, special)]

    def _render(self, prompt: Prompt) -> str:
        template = self.metadata.get("tokenizer.chat_template")
        if not template:
            raise LabError(f"{self.name} has no chat template. Use a raw-text prompt (--raw on the command line).")
        eos, bos = (
            self.piece(token(self.vocab)).decode(errors="replace")
            for token in (lib.llama_vocab_eos, lib.llama_vocab_bos)
        )
        options = {} if prompt.thinking is None else {"enable_thinking": prompt.thinking}
        with blaming("The model's chat template refused these messages", Exception):
            return Jinja2ChatFormatter(template, eos, bos)(
                messages=msgspec.to_builtins(prompt.messages), **options
            ).prompt

    def encode(self, fields: dict[str, Any]) -> list[int]:
        prompt = msgspec.convert(fields, Prompt)
        text = prompt.raw if prompt.raw is not None else self._render(prompt) + prompt.reply_start
        tokens, bos = self.tokenize(text, special=True), lib.llama_vocab_bos(self.vocab)
        if tokens[:2] == [bos, bos] and lib.llama_vocab_get_add_bos(self.vocab):
            del tokens[0]  # The template wrote one as well.
        return tokens or [bos if bos >= 0 else max(lib.llama_vocab_eos(self.vocab), 0)]

    def decode(self, entries: Sequence[tuple[int, int, int, bool]]) -> None:
        """Each entry is a sequence, a position, a token, and whether its logits are wanted."""
        batch = self.batch
        batch.n_tokens = len(entries)
        for i, (sequence, position, token, wanted) in enumerate(entries):
            batch.token[i], batch.pos[i], batch.logits[i] = token, position, wanted
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, sequence
        _errors.clear()
        if lib.llama_decode(self.ctx, batch):
            raise LabError(f"llama.cpp could not run the model: {_complaint()}.")

    def logits(self, entry: int) -> np.ndarray:
        """A view, good until the next decode."""
        return np.ctypeslib.as_array(lib.llama_get_logits_ith(self.ctx, entry), (self.size,))

    def forget(self, sequence: int, start: int) -> None:
        if not lib.llama_memory_seq_rm(self.memory, sequence, start, -1):
            self.trims = False
            raise LabError(f"{self.name} cannot rewind a text. Try again: saved states will be used instead.")

    def save(self, sequence: int) -> np.ndarray:
        state = np.empty(lib.llama_state_seq_get_size(self.ctx, sequence), np.uint8)
        lib.llama_state_seq_get_data(self.ctx, np.ctypeslib.as_ctypes(state), len(state), sequence)
        return state

    def restore(self, sequence: int, state: np.ndarray) -> None:
        self.forget(sequence, 0)
        if not lib.llama_state_seq_set_data(self.ctx, np.ctypeslib.as_ctypes(state), len(state), sequence):
            raise LabError(f"llama.cpp could not copy a sequence: {_complaint()}.")
