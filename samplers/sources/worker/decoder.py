"""One llama.cpp context: it decodes batches, and holds each sequence's past in the cells of its cache."""

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llama_cpp as lib
import numpy as np
from numpy.typing import NDArray

from samplers.errors import LabError
from samplers.sources.worker import log
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.wire import Work

CHUNK = 512  # Prompts are read in whole chunks of this size, because a batch's shape changes the logits.
TILE = 64  # From this many tokens of one sequence in a batch, the CPU attends to this many cells at a time.
EVERY_SEQUENCE = -1
Entry = tuple[int, int, int]  # A sequence, a position and a token.
State = NDArray[np.uint8]


class Layout(NamedTuple):
    sequences: int
    shared: bool  # One pool of cells for all sequences, rather than as many cells again for each.
    window: int = 0  # If set, sliding-window layers have only this many cells for each sequence.
    batch: int = CHUNK


class NoMemoryError(LabError):
    pass


class Decoder:
    def __init__(
        self, llama: Llama, layout: Layout, cells: int, watch: Callable[[int, bool, Any], bool] | None = None
    ) -> None:
        """`watch` is llama.cpp's callback for looking at tensors as they are computed."""
        params = lib.llama_context_default_params()
        params.n_batch = params.n_ubatch = layout.batch
        params.n_threads = params.n_threads_batch = llama.threads
        params.n_ctx, params.n_seq_max = cells * (1 if layout.shared else layout.sequences), layout.sequences
        params.n_outputs_max = max(TILE, layout.sequences)
        params.kv_unified, params.swa_full = layout.shared, not layout.window
        params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.type_k = params.type_v = getattr(lib, f"GGML_TYPE_{llama.spec.cache_type.upper()}")
        if watch:
            params.cb_eval = self._watch = lib.ggml_backend_sched_eval_callback(watch)
        log.clear()
        self.ctx = lib.llama_init_from_model(llama.model, params)
        if not self.ctx:
            kind = NoMemoryError if "alloc" in log.complaint() else LabError
            raise kind(f"llama.cpp cannot set up the cache of {llama.name}: {log.complaint()}.")
        self.cells, self._llama, self._memory = cells, llama, lib.llama_get_memory(self.ctx)
        # The batch points into these, so that filling it takes a few array assignments.
        self._columns, self._outputs = np.ones((4, layout.batch), np.int32), np.zeros(layout.batch, np.int8)
        self._sequence_lists = self._columns.ctypes.data + 4 * np.arange(layout.batch, dtype=np.uintp)
        self._batch, self._address = lib.llama_batch(), 0
        self._rows: NDArray[np.float32] = np.empty(0, np.float32)  # llama.cpp's output buffer, at that address.
        arrays: dict[str, NDArray[Any]] = {"seq_id": self._sequence_lists, "logits": self._outputs}
        arrays |= dict(zip(("pos", "token", "n_seq_id"), self._columns[1:], strict=True))
        for name, values in arrays.items():
            setattr(self._batch, name, values.ctypes.data_as(type(getattr(self._batch, name))))

    def free(self) -> None:
        lib.llama_free(self.ctx)
        self.ctx = None

    def decode(self, entries: Sequence[Entry], outputs: int) -> NDArray[np.float32]:
        """The logits of the last `outputs` entries, as a view that is good until the next decode."""
        count = self._batch.n_tokens = len(entries)
        self._columns.T[:count, :3] = entries
        self._outputs[: count - outputs], self._outputs[count - outputs : count] = 0, 1
        log.clear()
        started = time.perf_counter()
        if lib.llama_decode(self.ctx, self._batch):
            raise LabError(f"llama.cpp could not run the model: {log.complaint()}.")
        values = lib.llama_get_logits(self.ctx) if outputs else None
        self._llama.work += Work(1, count, time.perf_counter() - started)
        if not values:
            return np.empty((0, self._llama.size), np.float32)
        if (address := ctypes.addressof(values.contents)) != self._address or outputs > len(self._rows):
            self._address, self._rows = address, np.ctypeslib.as_array(values, (outputs, self._llama.size))
        return self._rows[:outputs]

    def trim(self, sequence: int, length: int = 0) -> bool:
        """False if this kind of cache cannot go back."""
        return lib.llama_memory_seq_rm(self._memory, sequence, length, -1)

    def share(self, source: int, target: int, length: int = -1) -> None:
        """In a shared cache this copies nothing."""
        lib.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def oldest(self, sequence: int) -> int:
        """The first position that every layer still holds."""
        return lib.llama_memory_seq_pos_min(self._memory, sequence)

    def state_size(self, sequence: int = EVERY_SEQUENCE, window_only: bool = False) -> int:
        return lib.llama_state_seq_get_size_ext(self.ctx, sequence, window_only)

    def save(self, sequence: int = EVERY_SEQUENCE, window_only: bool = False) -> State:
        state = np.empty(self.state_size(sequence, window_only), np.uint8)
        lib.llama_state_seq_get_data_ext(self.ctx, np.ctypeslib.as_ctypes(state), len(state), sequence, window_only)
        return state

    def restore(self, state: State, sequence: int = EVERY_SEQUENCE, window_only: bool = False) -> None:
        """The saved cells keep their order, and take the lowest free places."""
        log.clear()
        data = np.ctypeslib.as_ctypes(state)
        if not lib.llama_state_seq_set_data_ext(self.ctx, data, len(state), sequence, window_only):
            raise LabError(f"llama.cpp could not move its cache: {log.complaint()}.")
