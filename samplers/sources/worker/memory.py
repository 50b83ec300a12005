"""How a model's cache is laid out, and what it will cost, from a load that allocates nothing."""

import re

import llama_cpp as lib
import psutil

from samplers.sources.memory_plan import MemoryPlan, Pool
from samplers.sources.spec import SourceSpec
from samplers.sources.worker import ggml, log
from samplers.sources.worker.decoder import CHUNK, TILE, Decoder, Layout
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.shapes import STEP_SIZES

DEFAULT_WIDTH = 8
SEQUENCES = 96  # Two steps' worth of replies being written, and finished ones to go back to.
SPARE_SEQUENCES = 4  # Beside the width, where each sequence has a cost of its own.
USUAL_CONTEXT = 4096  # Separate caches are made narrow enough to hold this much each.
MEASURED_CELLS = 65_536  # Costs are measured at this size at most. Even a dry cache of millions of cells is slow.
MIB = 1 << 20
PROCESS_BYTES = 200 * MIB  # Python, Numba and llama.cpp themselves.


def _context_limit(llama: Llama) -> tuple[int, int]:
    """The longest text; and, where the cache's size selects the model's arithmetic, the size at which it changes."""
    trained = lib.llama_model_n_ctx_train(llama.model)
    switch = llama.fact("rope.scaling.original_context_length") or trained
    switch = switch if "rope_factors_long" in llama.load_log else 0
    return llama.spec.context or switch or trained or USUAL_CONTEXT, switch


def _shared_layout(llama: Llama, width: int) -> Layout:
    window = llama.window
    # On a GPU, texts of other lengths sit a step out, and padding takes their places.
    spare = max(SPARE_SEQUENCES, width + 2 if llama.gpu_layers else 0)
    sequences = width + spare if window or llama.is_recurrent else SEQUENCES
    # A window that ends inside a tile cannot be moved without changing the bits.
    return Layout(sequences, True, 0 if window % TILE else window, CHUNK + TILE * bool(window))


def _dry_context(llama: Llama, layout: Layout, limit: int) -> str:
    Decoder(llama, layout, min(limit, MEASURED_CELLS)).free()
    return log.text()


def _bytes(pattern: str, text: str) -> int:
    return round(MIB * sum(map(float, re.findall(pattern, text))))


def _gpu_share(llama: Llama) -> float:
    devices = re.findall(r"layer +\d+ assigned to device (\w+)", llama.load_log)
    return sum(device != "CPU" for device in devices) / max(len(devices), 1)


def _costed(llama: Llama, layout: Layout, width: int, limit: int, fewest: int, text: str) -> MemoryPlan:
    share, weights = _gpu_share(llama), lib.llama_model_size(llama.model)
    on_gpu = round(share * (weights - _bytes(r"\((\d+) MiB \w+\) buffer type overridden", llama.load_log)))
    caches = re.findall(r"llama_kv_cache: size = +([\d.]+) MiB \( *(\d+) cells", text)
    per_cell = [(MIB * float(size) / int(cells), int(cells)) for size, cells in caches]
    states = _bytes(r"size = +([\d.]+) MiB", text) - _bytes(r"(?:buffer|kv_cache:) size = +([\d.]+) MiB", text)
    working = _bytes(r"(?:compute|output) buffer size = +([\d.]+) MiB", text)
    host_working = _bytes(r"(?:CPU|Host) +(?:compute|output) buffer size = +([\d.]+) MiB", text)
    host = psutil.virtual_memory()
    pools = [Pool(False, host.available, host.total, weights - on_gpu, host_working + PROCESS_BYTES, 1 - share)]
    if share:
        pools.append(Pool(True, *ggml.gpu_memory(), on_gpu, working - host_working, share))
    return MemoryPlan(
        limit=limit,
        trained=lib.llama_model_n_ctx_train(llama.model),
        width=width,
        shared=layout.shared,
        fewest_cells=fewest,
        cell_bytes=sum(size for size, cells in per_cell if cells >= min(limit, MEASURED_CELLS)),
        windows=[(size, cells) for size, cells in per_cell if cells < min(limit, MEASURED_CELLS)],
        state_bytes=states,
        pools=pools,
        cache_type=llama.spec.cache_type,
        has_gpu_experts=bool(share and llama.has_experts and not llama.spec.cpu_experts),
    )


def _can_share(llama: Llama, width: int) -> bool:
    """Width 1 is llama-server's arithmetic, which attends to a lone sequence in a way of its own.

    A wholly recurrent model has no cells to share, and an indexer picks among cells in ways that nothing here tests.
    """
    has_indexer = any(".indexer." in key for key in llama.metadata)
    return 1 < width <= max(STEP_SIZES) and not lib.llama_model_is_recurrent(llama.model) and not has_indexer


def _planned(llama: Llama) -> tuple[MemoryPlan, Layout]:
    limit, switch = _context_limit(llama)
    width, fewest = llama.spec.width or DEFAULT_WIDTH, switch + 1 if limit > switch > 0 else 0
    if _can_share(llama, width) and limit > switch:
        text = _dry_context(llama, layout := _shared_layout(llama, width), limit)
        if "over K/V rows enabled" in text:  # Otherwise the logits would depend on where in the pool the cells lie.
            return _costed(llama, layout, width, limit, fewest, text), layout
    while True:
        layout = Layout(width, shared=False)
        plan = _costed(llama, layout, width, limit, fewest, _dry_context(llama, layout, limit))
        # By total memory, not free memory, because the width must be the same at every start.
        pool = plan.pools[-1]
        fits = plan.cache_bytes(llama.spec.context or min(limit, USUAL_CONTEXT)) <= (pool.total - pool.weights) / 2
        if fits or width == 1 or llama.spec.width:
            return plan, layout
        width //= 2


def plan_memory(path: str, spec: SourceSpec) -> tuple[MemoryPlan, Layout]:
    llama = Llama(path, spec, dry=True)
    try:
        if not llama.writes:
            raise llama.not_a_writer()
        return _planned(llama)
    finally:
        llama.free()
