"""One browser tab's state: its setup, its source and its jobs."""

import os
import secrets
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from samplers.errors import LabError
from samplers.experiments.setup import Setup
from samplers.formats import Imported
from samplers.notebook.store import Notebook
from samplers.preset import Preset
from samplers.sources.base import Progress, Source, SourceSpec
from samplers.ui import source_pool
from samplers.ui.jobs import Job

SETTLE_SECONDS, NOTICE_SECONDS = 0.3, 8
SESSIONS: "WeakValueDictionary[str, Session]" = WeakValueDictionary()  # By the token that their panel sends.
NOTEBOOK = Notebook()
_recent: LRUCache[str, tuple[Setup, str, dict[int, Imported]]] = LRUCache(64)  # What a reload picks up, by tab.


@dataclass(frozen=True)
class Notice:
    text: str
    is_error: bool = False
    shown: float = field(default_factory=time.monotonic)

    @property
    def passing(self) -> bool:
        """A one-line confirmation goes away by itself. Errors and reports wait to be closed."""
        return not self.is_error and "\n" not in self.text

    @property
    def expired(self) -> bool:
        return self.passing and time.monotonic() - self.shown > NOTICE_SECONDS


class Session:
    """A reload or a duplicated tab starts from a copy of `previous_tab`, so that no two tabs share anything."""

    def __init__(self, previous_tab: str, is_connected: Callable[[], bool]) -> None:
        self.token, self.tab = secrets.token_urlsafe(24), secrets.token_hex(4)
        self.is_connected, self.lock = is_connected, RLock()
        self.notice: Notice | None = None
        self.source: Source | None = None
        self.jobs: dict[str, Job] = {}
        self.panels: dict[str, Any] = {}
        self.added_stages: set[str] = set()
        self.saved_presets: dict[str, Any] | None = None  # Read from the notebook when first needed.
        self.history: deque[tuple[Hashable, tuple[Preset, ...]]] = deque(maxlen=200)
        self.follows, self.edited, self.unsaved = True, 0.0, False
        self.setup, self.api_key, imported = _recent.get(previous_tab) or (self._stored(previous_tab), "", {})
        self.imported = dict(imported)  # The file that each preset came from.
        self._remember()
        SESSIONS[self.token] = self

    def _stored(self, tab: str) -> Setup:
        try:
            stored = NOTEBOOK.workspace(tab)
            setup = Setup.from_data(stored) if stored else Setup()
        except LabError as error:
            self.notice, setup = Notice(str(error), True), Setup()
        asked = os.environ.get("SAMPLER_LAB_SOURCE", setup.source.location)
        return setup if asked == setup.source.location else setup.but(source=SourceSpec(asked), position=None, path=())

    def _remember(self) -> None:
        _recent[self.tab] = (self.setup, self.api_key, self.imported)

    def update(self, **changes: Any) -> None:
        with self.lock:
            self.setup, self.unsaved = self.setup.but(**changes), True
            self._remember()

    def set_presets(self, presets: tuple[Preset, ...], gesture: Hashable = None) -> None:
        """One drag of one slider, named by `gesture`, is one step to undo."""
        if [p.to_dict() for p in presets] == [p.to_dict() for p in self.setup.presets]:
            return
        now = time.monotonic()
        if gesture is None or not self.history or self.history[-1][0] != gesture or now - self.edited > 1:
            self.history.append((gesture, self.setup.presets))
        self.edited = now
        self.update(presets=presets, focus=min(self.setup.focus, len(presets) - 1))

    def set_preset(self, index: int, preset: Preset, gesture: Hashable = None) -> None:
        self.set_presets(self.setup.with_preset(index, preset).presets, gesture)
        self.update(focus=index)

    def undo(self) -> None:
        if self.history:
            presets = self.history.pop()[1]
            self.update(presets=presets, focus=min(self.setup.focus, len(presets) - 1))

    @property
    def settled(self) -> bool:
        return time.monotonic() - self.edited > SETTLE_SECONDS

    def save(self) -> None:
        if self.unsaved:
            self.unsaved = False
            try:
                NOTEBOOK.keep_workspace(self.tab, self.setup.to_data())
            except LabError as error:
                self.notice = self.notice or Notice(f"These settings will not survive a restart. {error}", True)

    def work(self, slot: str, key: Hashable, work: Callable[[Job], Any], patience: float = 0.04) -> Job:
        """The job for `key`, started now in place of the slot's last one if need be. Quick work is waited for."""
        with self.lock:
            job = self.jobs.get(slot)
            if job is None or job.key != key:
                if job:
                    job.stop()
                job = self.jobs[slot] = Job(key, work, job)
                job.wait(patience)
            return job

    def forget(self, slot: str) -> None:
        """Makes the slot's next `work` start again, whatever its key."""
        if job := self.jobs.get(slot):
            job.key = object()

    def load(self, find: Callable[[Progress], SourceSpec], api_key: str = "", keep_place: bool = False) -> None:
        """Opens a source behind the page. If that fails, the present one stays."""

        def work(job: Job) -> None:
            spec = find(job.progress)
            source = source_pool.take(spec, api_key or os.environ.get("SAMPLER_LAB_API_KEY", ""), job.progress)
            job.progress(1, "")
            self._use(source, api_key, keep_place)

        self.work("load", object(), work, patience=0)

    def _use(self, source: Source, api_key: str, keep_place: bool) -> None:
        with self.lock:
            self._drop_work()
            self.source, self.api_key = source, api_key
            self.update(source=source.spec, **({} if keep_place else {"position": None, "path": ()}))
            prompt = self.setup.prompt
            if prompt.raw is None and not getattr(source, "has_template", True):
                self.update(prompt=prompt.as_raw())
                self.notice = Notice(f"{source.name} has no chat template, so the prompt is now plain text.")

    def _drop_work(self) -> None:
        for slot in [slot for slot in self.jobs if slot not in ("load", "rerun")]:
            self.jobs.pop(slot).stop()
        for panel in self.panels.values():
            panel.forget_source()

    def ensure_source(self) -> None:
        loading = self.jobs.get("load")
        if loading and not loading.running:
            del self.jobs["load"]
            self.notice = Notice(loading.error, True) if loading.error else self.notice
            if self.source is None and self.setup.source != SourceSpec():
                self.load(lambda _: SourceSpec())
        elif self.source is None and not loading:
            self.load(lambda _: self.setup.source, self.api_key, keep_place=True)

    def release(self) -> None:
        """For a tab that has gone. If it comes back, its source is opened again."""
        with self.lock:
            self._drop_work()
            for job in self.jobs.values():
                job.stop()
            self.source, self.jobs = None, {}
