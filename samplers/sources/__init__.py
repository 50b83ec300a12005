"""Logits and token texts from GGUF models, dumps and servers."""

import os
from pathlib import Path

from msgspec.structs import replace

from samplers.errors import LabError
from samplers.paths import APP_FOLDER, typed_path
from samplers.sources.base import LiveSource, Progress, Source, live, no_progress
from samplers.sources.gguf_header import is_gguf
from samplers.sources.memory_plan import MemoryPlan
from samplers.sources.spec import SourceSpec

SAMPLES = {
    "story": "A story opening",
    "fact": "A fact",
    "prose": "Mid-sentence prose",
    "code": "Python code",
    "chat": "A long chat",
    "empty": "An empty context",
}


def sample_path(name: str) -> Path:
    return APP_FOLDER / "sample_logits" / f"{name}.npz"


def anchored(spec: SourceSpec) -> SourceSpec:
    """The same source under a name that works from any folder, or an error if there is no such source."""
    if spec.is_server:
        from samplers.sources.servers.connection import clean_address

        return replace(spec, location=clean_address(spec.location))
    if spec.location in SAMPLES:
        return spec
    path = typed_path(spec.location)
    if not spec.location.strip() or not path.exists():
        raise LabError(
            f"There is no file {spec.location!r}. Give a GGUF, a dump, a URL or a sample: {', '.join(SAMPLES)}."
        )
    return replace(spec, location=str(path), vocabulary=spec.vocabulary and str(typed_path(spec.vocabulary)))


def open_source(
    spec: SourceSpec | str | os.PathLike[str], progress: Progress = no_progress, api_key: str = ""
) -> Source:
    """Open a GGUF, a dump, a bundled sample by name, or a server by URL. A key may be in the environment."""
    spec = anchored(spec if isinstance(spec, SourceSpec) else SourceSpec(os.fspath(spec)))
    if spec.is_server:
        from samplers.sources.servers import connect

        return connect(spec, api_key or os.environ.get("SAMPLER_LAB_API_KEY", ""))
    path = sample_path(spec.location) if spec.location in SAMPLES else Path(spec.location)
    if path.suffix.lower() == ".gguf" or is_gguf(path):
        from samplers.sources.model import Model

        return Model(path, spec, progress)
    from samplers.sources.dumps import open_dump

    return open_dump(path, spec)


def plan_for(spec: SourceSpec) -> MemoryPlan:
    """What loading a GGUF would take, without loading it."""
    from samplers.sources.model import memory_plan

    if spec.is_server or not (path := typed_path(spec.location)).is_file():
        raise LabError("Only a GGUF has a memory plan, and that is not the path of a file.")
    return memory_plan(replace(spec, location=str(path)))


def open_live(spec: SourceSpec | str, progress: Progress = no_progress) -> LiveSource:
    """Open a source that must be able to write."""
    return live(open_source(spec, progress), "This needs")
