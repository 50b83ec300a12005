"""Open sources, shared between tabs so that a model is in memory once."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from samplers.sources import SAMPLES, anchored, open_source
from samplers.sources.base import Progress, Source
from samplers.sources.spec import SourceSpec

_open: dict[Hashable, Source] = {}
_borrowed: list[Source] = []
_opening: defaultdict[Hashable, Lock] = defaultdict(Lock)


def take(spec: SourceSpec, api_key: str, progress: Progress) -> Source:
    spec = anchored(spec)
    if spec.is_server:
        return open_source(spec, progress, api_key)  # Not shared: the key is one tab's, and the model may have changed.
    stat = None if spec.location in SAMPLES else Path(spec.location).stat()
    key = (spec, stat and (stat.st_mtime_ns, stat.st_size))
    with _opening[key]:
        if key not in _open:
            _open[key] = open_source(spec, progress)
        return _open[key]


@contextmanager
def borrowed(spec: SourceSpec, api_key: str, progress: Progress) -> Iterator[Source]:
    """A source that stays open meanwhile, although no tab shows it."""
    source = take(spec, api_key, progress)
    _borrowed.append(source)
    try:
        yield source
    finally:
        _borrowed.remove(source)


def close_all_but(used: Collection[Source | None]) -> None:
    for key, source in list(_open.items()):
        if source not in (*used, *_borrowed):
            del _open[key]
            source.close()
