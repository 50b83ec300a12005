"""What the app can ask of a model's process."""

from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import msgspec

from samplers.data import HEAD_SIZES, UNSEEN, Floats
from samplers.errors import LabError
from samplers.sources.prefix import Context, Demand, Prefix
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.memory import plan_memory
from samplers.sources.worker.scheduler import Scheduler
from samplers.sources.worker.separate import SeparateCache
from samplers.sources.worker.shapes import STEP_SIZES
from samplers.sources.worker.shared import SharedCache
from samplers.sources.worker.wire import RecentPrefixes, loaded_head_kernel

Answer = tuple[Any, list[Floats]]


class Service:
    """Each public method answers the request of its name."""

    def __init__(self, report: Callable[[Any], None]) -> None:
        self._report, self._recent = report, RecentPrefixes()

    def vocabulary(self, path: str) -> Answer:
        return Llama(path, None).facts(), []

    def plan(self, path: str, spec: dict[str, Any]) -> Answer:
        return plan_memory(path, msgspec.convert(spec, SourceSpec))[0], []

    def load(self, path: str, fields: dict[str, Any]) -> Answer:
        self._head = ThreadPoolExecutor(1).submit(loaded_head_kernel)
        spec = msgspec.convert(fields, SourceSpec)
        plan, layout = plan_memory(path, spec)
        summary = " ".join(plan.sentences())
        try:
            llama = self._llama = Llama(path, spec, lambda share: self._report((share, summary)))
        except LabError as error:
            raise LabError(f"{error} {summary}" if "alloc" in str(error) else str(error)) from error
        cache = (SharedCache if layout.shared else SeparateCache)(llama, plan, layout)
        self._scheduler = Scheduler(cache)
        settings = {"context": plan.limit, "width": plan.width, "threads": llama.threads}
        return llama.facts() | {
            "settings": settings | {"gpu_layers": llama.gpu_layers},
            "plan": plan,
            "at_once": cache.at_once,
            "full_step": min(cache.at_once, max(STEP_SIZES)) if layout.shared else cache.at_once,
            "revisits_cheaply": layout.shared and cache.rewinds,
        }, []

    def tokenize(self, text: str) -> Answer:
        return self._llama.tokenize(text), []

    def encode(self, prompt: dict[str, Any]) -> Answer:
        return self._llama.encode(prompt), []

    def work(self) -> Answer:
        return self._llama.work, []

    def forget(self) -> Answer:
        self._scheduler.forget()
        return None, []

    def _prefix(self, start: bytes | list[int], rest: Any) -> Prefix:
        """From a recent prefix's key and perhaps one more token; or from a prompt and a reply's bytes."""
        if rest is None:
            return self._recent[cast(bytes, start)]
        if isinstance(start, bytes):
            prefix, lowest, highest = self._recent[start].then(rest), rest, rest
        else:
            prefix = Prefix(Context(tuple(start)), reply := array("i", rest))
            lowest, highest = min(every := [*start, *reply]), max(every)
        if lowest < 0 or highest >= self._llama.size:
            raise LabError(f"A token id is outside this model's vocabulary of {self._llama.size:,}.")
        return prefix

    def advance(self, lines: list[tuple[Any, Any, int, bool]]) -> Answer:
        demands = [Demand(self._prefix(start, rest), since, whole) for start, rest, since, whole in lines]
        self._recent.add(demand.prefix for demand in demands)
        head, rows, whole = self._head.result(), [], []
        for at, length, row in self._scheduler.advance(demands):
            # A prompt's own row is always sent whole, since reading the prompt again would be slow.
            if is_whole := demands[at].whole or not length:
                whole.append(row)
            ids, logits, best, log_total = head(row, UNSEEN, HEAD_SIZES[0])
            rows.append((at, length, is_whole, ids.tobytes(), logits.tobytes(), best, log_total))
        return (rows, self._scheduler.activity, self._scheduler.admitted), whole
