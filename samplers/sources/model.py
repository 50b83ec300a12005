"""A local GGUF, run by llama.cpp in a process of its own."""

import re
import weakref
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

from samplers.data import Row, Tokens, Vocabulary
from samplers.errors import LabError
from samplers.sources.base import Context, LiveSource, Progress, SourceSpec, fingerprint, no_progress
from samplers.sources.gguf_header import read_metadata
from samplers.sources.prompt import Prompt
from samplers.sources.worker.process import WorkerProcess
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


def gguf_vocabulary(path: Path) -> Vocabulary:
    worker = WorkerProcess()
    try:
        facts, _ = worker.call("load", str(first_part(path)), None)
    finally:
        worker.stop()
    return Vocabulary(facts["pieces"], end_tokens=facts["end_tokens"])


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
        self.settings = {name: getattr(spec, name) for name in ("context", "threads", "gpu_layers", "width")}
        self._lock = RLock()
        self._fingerprint = fingerprint(self.path)
        facts = self._start(progress)
        self.settings, self.width = facts["settings"], facts["settings"]["width"]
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
        self.worker = WorkerProcess()
        try:
            return self.worker.call(
                "load", str(self.path), self.settings, progress=lambda share: progress(share, activity)
            )[0]
        except LabError:
            self.worker.stop()
            raise

    def _ask(self, *request: Any) -> Any:
        with self._lock:
            if not self.worker.stop.alive:
                if fingerprint(self.path) != self._fingerprint:
                    raise LabError(f"{self.path.name} has changed on disk. Open it again.")
                self._start(no_progress)
            return self.worker.call(*request)

    def encode(self, prompt: Prompt) -> Context:
        tokens, limit = self._answer("encode", prompt), self.settings["context"]
        if len(tokens) >= limit:
            raise LabError(
                f"The prompt is {len(tokens):,} tokens, and the context holds {limit:,}. "
                "Shorten it, or load the model with a larger context."
            )
        return Context(tokens)

    def room(self, context: Context) -> int:
        return self.settings["context"] - len(context.tokens)

    def advance(self, context: Context, replies: Sequence[Tokens]) -> dict[Tokens, Row]:
        if any(len(reply) >= self.room(context) for reply in replies):
            raise LabError(f"The text has filled the context of {self.settings['context']:,} tokens.")
        (reached, done), rows = self._ask("advance", context.tokens, replies)
        total = len(context.tokens)
        self.activity = f"Reading the prompt: {done:,} of {total:,} tokens" if done < total else ""
        return {
            replies[at]: self.rows.put((context, replies[at]), Row(row)) for at, row in zip(reached, rows, strict=True)
        }

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "fingerprint": self._fingerprint, "llama-cpp-python": self._build, **self.settings}

    def describe(self) -> str:
        device = "GPU" if self.settings["gpu_layers"] else counted(self.settings["threads"], "thread")
        return f"context {self.settings['context']:,}, {counted(self.width, 'reroll')} at once, {device}"

    def close(self) -> None:
        with self._lock:
            self.worker.stop()
        super().close()
