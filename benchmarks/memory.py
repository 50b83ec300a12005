"""What a long chat costs the model's process, on random weights with an 8B's cache."""

import psutil

from benchmarks.common import ENDLESS, Bench, report_alone
from benchmarks.size import random_tokens
from samplers.runners import Run, requests_for
from samplers.sources.model import Model
from samplers.sources.prefix import Context
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from tests.support.tiny_models import CACHE_OF_AN_8B, write_tiny_model


def run(bench: Bench) -> None:
    shape = CACHE_OF_AN_8B
    one_copy = 16_384 * shape.layers * 2 * shape.kv_heads * shape.head * 2
    path = write_tiny_model(bench.folder / "8b.gguf", shape=shape)
    with Model(path, SourceSpec(str(path))) as model:
        process = psutil.Process(model.worker.process.pid)
        without_cache = process.memory_info().rss - model.plan.cache_bytes(model.plan.cells_for(1))
        Run(model, requests_for(Context(random_tokens(16_384, 259)), Prompt(), [ENDLESS], range(8))).complete()
        copies = (process.memory_info().rss - without_cache) / one_copy
    report_alone("memory for 8 rerolls of a 16k chat, in copies of the prompt's cache", f"{copies:.2f}", "1.25")
