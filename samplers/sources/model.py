"""A local GGUF, run by llama.cpp in a process of its own."""

import math
import re
import weakref
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

import msgspec
import numpy as np

from samplers.data import NOT_NUMBERS, Floats, Head, Row, Vocabulary
from samplers.errors import LabError
from samplers.sources.base import LiveSource, Progress, fingerprint, is_for_thinking, no_progress
from samplers.sources.gguf_header import read_metadata
from samplers.sources.memory_plan import MemoryPlan
from samplers.sources.prefix import Context, Demand
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.process import WorkerProcess
from samplers.sources.worker.wire import RecentPrefixes, Work, loaded_head_kernel
from samplers.words import counted

SPLIT_PART = re.compile(r"-(\d{5})(-of-(\d{5})\.gguf)$")


def first_part(path: Path) -> Path:
    """llama.cpp opens a split GGUF by its first part, whichever part was picked."""
    split = SPLIT_PART.search(path.name)
    if not split:
        return path
    parts = [path.with_name(f"{path.name[: split.start()]}-{n + 1:05}{split[2]}") for n in range(int(split[3]))]
    if missing := next((part for part in parts if not part.exists()), None):
        raise LabError(f"This model is split into {len(parts)} files, and {missing.name} is missing.")
    return parts[0] if parts else path


def _ask_once(request: str, path: Path, *arguments: Any) -> Any:
    worker = WorkerProcess()
    try:
        return worker.call(request, str(first_part(path)), *arguments)[0]
    finally:
        worker.stop()


def gguf_vocabulary(path: Path) -> Vocabulary:
    facts = _ask_once("vocabulary", path)
    return Vocabulary(facts["pieces"], end_tokens=facts["end_tokens"])


def memory_plan(spec: SourceSpec) -> MemoryPlan:
    return msgspec.convert(_ask_once("plan", Path(spec.location), spec), MemoryPlan)


class Model(LiveSource):
    def __init__(self, path: Path, spec: SourceSpec, progress: Progress = no_progress) -> None:
        super().__init__()
        self.path, self.spec = first_part(path), spec
        metadata = read_metadata(self.path)
        is_blob = path.name.startswith("sha256-")
        self.name = (
            str(metadata.get("general.name", path.name))
            if is_blob
            else SPLIT_PART.sub("", path.name).removesuffix(".gguf")
        )
        self.has_template = bool(metadata.get("tokenizer.chat_template"))
        self.thinks = is_for_thinking(metadata.get("tokenizer.chat_template"))
        self._lock = RLock()
        self._served: list[bytes] | LabError = []
        self._fingerprint = fingerprint(self.path)
        facts = self._start(progress)
        self.settings, self.plan = facts["settings"], msgspec.convert(facts["plan"], MemoryPlan)
        self.width, self.context_size = self.plan.width, self.plan.limit
        self.at_once, self.full_step = facts["at_once"], facts["full_step"]
        # Where a row would be slow to decode again, it is kept whole from the start.
        self._wants_whole = not facts["revisits_cheaply"]
        self._build = facts["llama_cpp_python"]
        # Weak, because cached sampler chains hold the vocabulary and must not keep a model in memory.
        ask = weakref.WeakMethod(self._ask)
        self._answer = answer = lru_cache(maxsize=256)(lambda *request: tuple(ask()(*request)[0]))  # type: ignore[misc]
        self.vocabulary = Vocabulary(
            facts["pieces"],
            end_tokens=facts["end_tokens"],
            suppressed=facts["suppressed"],
            tokenizer=lambda text: answer("tokenize", text),
        )

    def _start(self, progress: Progress) -> dict[str, Any]:
        activity = f"Loading {self.name}"
        progress(0, activity)
        self.worker, self._recent = WorkerProcess(), RecentPrefixes()
        self._begun: Sequence[Demand] = ()

        def report(news: tuple[float, str]) -> None:
            progress(news[0], f"{activity}. {news[1]}")

        try:
            self.worker.ask("load", str(self.path), self.spec)
            loaded_head_kernel()
            return self.worker.answer(report)[0]
        except LabError:
            self.worker.stop()
            raise

    def _free_worker(self) -> WorkerProcess:
        """Running, and with no answer outstanding."""
        self._collect()
        if not self.worker.stop.alive:
            if fingerprint(self.path) != self._fingerprint:
                raise LabError(f"{self.path.name} has changed on disk. Open it again.")
            self._start(no_progress)
        return self.worker

    def _ask(self, *request: Any) -> Any:
        with self._lock:
            return self._free_worker().call(*request)

    def context_of(self, prompt: Prompt) -> Context:
        return Context(self._answer("encode", prompt))

    def ways_to_hold(self, tokens: int) -> list[str]:
        most = self.plan.trained
        return [f"load the model with a larger context size (--context), up to {most:,}"] * (tokens < most)

    def room(self, context: Context) -> int:
        return self.context_size - len(context.tokens)

    def _line(self, demand: Demand) -> tuple[Any, ...]:
        prefix, since, whole = demand
        if prefix.length >= self.room(prefix.context):
            raise LabError(f"The text has filled the context of {self.context_size:,} tokens.")
        name = (
            (prefix.key, None)
            if prefix.key in self._recent
            else (prefix.parent_key, prefix.last)
            if prefix.parent_key in self._recent
            else (prefix.context.tokens, prefix.span().tobytes())
        )
        return *name, since, whole or self._wants_whole

    def begin(self, demands: Sequence[Demand]) -> None:
        with self._lock:
            self._free_worker().ask("advance", [self._line(demand) for demand in demands])
            self._recent.add(demand.prefix for demand in demands)
            self._begun, self._served = demands, []

    def _collect(self) -> None:
        """Caches the rows of the step that was begun. Whoever needs the process next does this, if nobody has."""
        demands, self._begun = self._begun, ()
        if not demands or not self.worker.stop.alive:
            return
        try:
            (rows, self.activity, self.at_once), whole = self.worker.answer()
            self._served = self._keep(demands, rows, whole)
        except LabError as error:
            self._recent, self._served = RecentPrefixes(), error

    def _keep(self, demands: Sequence[Demand], rows: list[Any], whole: list[Floats]) -> list[bytes]:
        served = {}
        # Backwards, so that the rows which are needed first are the last to be dropped.
        for at, length, is_whole, ids, logits, best, log_total in reversed(rows):
            if not math.isfinite(best):
                raise LabError(NOT_NUMBERS)
            prefix = served[at] = demands[at].prefix
            key = prefix.cut(length).key
            arrays = np.frombuffer(bytearray(ids), np.int32), np.frombuffer(bytearray(logits), np.float32)
            self.heads.put(key, Head(*arrays, best, log_total))
            if is_whole:
                self.rows.put(key, Row.with_sums(whole.pop(), best, log_total))
        return [prefix.key for prefix in reversed(served.values())]

    def finish(self) -> list[bytes]:
        with self._lock:
            self._collect()
            served, self._served = self._served, []
        if isinstance(served, LabError):
            raise served
        return served

    def identity(self) -> dict[str, Any]:
        chosen = msgspec.to_builtins(SourceSpec(cache_type=self.spec.cache_type, cpu_experts=self.spec.cpu_experts))
        file = {"name": self.name, "fingerprint": self._fingerprint, "llama-cpp-python": self._build}
        return file | self.settings | chosen

    def describe(self) -> str:
        device = "GPU" if self.settings["gpu_layers"] else counted(self.settings["threads"], "thread")
        return f"context {self.context_size:,}, width {self.width}, {device}"

    def work(self) -> Work:
        return msgspec.convert(self._ask("work")[0], Work)

    def forget(self) -> None:
        if self.worker.stop.alive:
            self._ask("forget")
        super().forget()

    def close(self) -> None:
        with self._lock:
            self.worker.stop()
        self.heads.clear()
        super().close()
