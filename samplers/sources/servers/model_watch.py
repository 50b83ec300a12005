"""Notices when another model answers at a connected address."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from samplers.errors import LabError
from samplers.sources.servers.connection import Connection, Missing

RECHECK_SECONDS = 1.0  # Less than a server takes to restart with another model.


class ModelWatch:
    def __init__(self, connection: Connection, name: str, ask_facts: Callable[[], dict[str, Any]]) -> None:
        self._connection, self._name, self._ask_facts = connection, name, ask_facts
        self.facts = ask_facts()
        self.fingerprint = hashlib.sha256(msgspec.json.encode(self.facts, order="sorted")).hexdigest()[:16]
        self._checked_at = -math.inf
        self._name_in_answers: Any = None

    def check(self) -> None:
        """A server that cannot be asked passes: what it gave earlier still stands."""
        self._checked_at = -math.inf
        try:
            with self._connection.reading():
                facts = self._ask_facts()
        except Missing:  # Another kind of server has the address now.
            raise self._swapped() from None
        except LabError:
            return
        if facts != self.facts:
            raise self._swapped()
        self._checked_at = time.monotonic()

    def vouch_for(self, named_model: Any) -> None:
        """Call this once an answer has come and before learning from it, with the model that it names, if any."""
        is_first_named = named_model and not self._name_in_answers
        if is_first_named or time.monotonic() - self._checked_at > RECHECK_SECONDS:
            self.check()
        self._name_in_answers = self._name_in_answers or named_model
        if named_model and named_model != self._name_in_answers:
            raise self._swapped()

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Names the swap where that is why a request failed, as when the new model refuses the old one's ids."""
        try:
            yield
        except LabError:
            self.check()
            raise

    def _swapped(self) -> LabError:
        return self._connection.failure(
            f"has changed its model: it no longer runs {self._name} as it did when you connected. Connect again"
        )
