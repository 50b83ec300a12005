"""Rows, or their heads, within a memory budget."""

from collections.abc import Hashable
from operator import attrgetter
from threading import Lock
from typing import Generic, TypeVar

from cachetools import LRUCache

from samplers.data import Head, Row

ROW_CACHE_BYTES, HEAD_CACHE_BYTES = 400 << 20, 300 << 20
Kept = TypeVar("Kept", Row, Head)


class RowCache(Generic[Kept]):
    """What it drops is computed or read again."""

    def __init__(self, budget: int = ROW_CACHE_BYTES) -> None:
        self._rows: LRUCache[Hashable, Kept] = LRUCache(budget, attrgetter("size_in_memory"))
        self._lock = Lock()

    def get(self, key: Hashable) -> Kept | None:
        if key not in self._rows:  # Each new token asks, and is spared the lock.
            return None
        with self._lock:
            return self._rows.get(key)

    def put(self, key: Hashable, row: Kept) -> Kept:
        """Returns the row that is kept: a deeper one that is there already stays."""
        with self._lock:
            if key in self._rows and (known := self._rows[key]).depth > row.depth:
                return known
            self._rows[key] = row
        return row

    def clear(self) -> None:
        with self._lock:
            self._rows.clear()
