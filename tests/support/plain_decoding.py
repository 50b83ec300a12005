"""The arithmetic that kept seeds depend on, done plainly: one text, in the first of `width` separate caches."""

import os
from contextlib import contextmanager

import llama_cpp as lib
import numpy as np


@contextmanager
def plain_decoder(path, width, threads, cells, cache_type="f16"):
    """Gives a function from a prompt and a reply to the row before each token of the reply, and after the last."""
    lib.llama_backend_init()
    model = lib.llama_model_load_from_file(os.fsencode(path), lib.llama_model_default_params())
    params = lib.llama_context_default_params()
    params.n_batch = params.n_ubatch = 512
    params.n_threads = params.n_threads_batch = threads
    params.kv_unified, params.swa_full, params.flash_attn_type = False, True, lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
    params.type_k = params.type_v = getattr(lib, f"GGML_TYPE_{cache_type.upper()}")
    params.n_ctx, params.n_seq_max = cells * width, width
    context, batch = lib.llama_init_from_model(model, params), lib.llama_batch_init(512, 0, 1)
    memory, size = lib.llama_get_memory(context), lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))

    def decode(entries):
        batch.n_tokens = len(entries)
        for at, (sequence, position, token, wanted) in enumerate(entries):
            batch.token[at], batch.pos[at], batch.logits[at] = token, position, wanted
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, sequence
        assert lib.llama_decode(context, batch) == 0

    def row(at):
        return np.ctypeslib.as_array(lib.llama_get_logits_ith(context, at), (size,)).copy()

    def rows(prompt, reply):
        lib.llama_memory_clear(memory, False)
        entries = [(0, at, token, at == len(prompt) - 1) for at, token in enumerate(prompt)]
        for start in range(0, len(prompt), 512):
            decode(entries[start : start + 512])
        found = [row(-1)]
        for at, token in enumerate(reply, len(prompt)):
            decode([(0, at, token, True), *((sequence, 0, 0, True) for sequence in range(1, width))])
            found.append(row(0))
            for sequence in range(1, width):
                lib.llama_memory_seq_rm(memory, sequence, 0, -1)
        return found

    try:
        yield rows
    finally:
        lib.llama_batch_free(batch)
        lib.llama_free(context)
        lib.llama_model_free(model)
