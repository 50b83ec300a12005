"""One browser tab: its workspace with the steps to undo, its source, and its jobs."""

import secrets
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

from samplers.errors import LabError
from samplers.experiments.spec import LETTERS, MOST_IN_THE_APP, Spec, as_data
from samplers.formats.link import preset_from_link
from samplers.notebook.entry import Entry
from samplers.notebook.store import Notebook, SavedTab
from samplers.notebook.workspace import NEW_SOURCE, Workspace
from samplers.preset import Preset
from samplers.runners.stored import StoredReply
from samplers.sources import SAMPLES
from samplers.sources.base import LiveSource, Progress, Source
from samplers.sources.model import Model
from samplers.sources.spec import SourceSpec
from samplers.ui import source_pool
from samplers.ui.jobs import ExperimentJob, Job

SETTLE_SECONDS, NOTICE_SECONDS = 0.3, 8
COSTLY_KINDS = ("goal", "verify", "cost", "recommend", "loop_fix")  # They take long, and need no open source to show.
UNDO_STEPS = 100
RETRY_SAVING_SECONDS = 5


@dataclass(frozen=True)
class Notice:
    text: str
    is_error: bool = False
    shown: float = field(default_factory=time.monotonic)

    @property
    def expired(self) -> bool:
        """A confirmation goes away by itself. An error waits to be closed."""
        return not self.is_error and time.monotonic() - self.shown > NOTICE_SECONDS


class Session:
    def __init__(self, saved: SavedTab) -> None:
        self.tab, self.workspace, self.undo_steps = saved.id, saved.workspace, list(saved.undo)
        self.token, self.lock, self.notebook = "", RLock(), Notebook()
        self.is_connected: Callable[[], bool] = lambda: False
        self.notice: Notice | None = None
        self.source: Source | None = None
        self.api_keys: dict[str, str] = {}  # By address. Never saved.
        self.loading: Job | None = None
        self.jobs: dict[str, ExperimentJob] = {}
        self.asked: set[str] = set()  # Slots whose experiment is to start again, whatever it last ran.
        self.panels: dict[str, Any] = {}
        self.added_stages: set[str] = set()
        self.named_presets: dict[str, Preset] | None = None  # Read from the notebook when first needed.
        self.last_seen, self.unsaved = time.monotonic(), True
        self._replies, self._identity = dict(saved.replies), dict[str, Any]()
        self._gesture: Hashable = None
        self._edited = self._changed = self._next_save = 0.0
        self._opening_own_source = False

    def attach(self, is_connected: Callable[[], bool]) -> None:
        self.token, self.is_connected, self.last_seen = secrets.token_urlsafe(24), is_connected, time.monotonic()

    def adjust(self, **changes: Any) -> None:
        """A change of view or of a number, which replaces nothing of the person's."""
        with self.lock:
            if (adjusted := self.workspace.but(**changes)) != self.workspace:
                self._set(adjusted)

    def change(self, gesture: Hashable = None, **changes: Any) -> None:
        self.replace(self.workspace.but(**changes), gesture)

    def replace(self, workspace: Workspace, gesture: Hashable = None) -> None:
        """A change that can be undone. One drag of one slider, named by `gesture`, is one step."""
        with self.lock:
            fields = [f for f in Workspace.__struct_fields__ if getattr(workspace, f) is not getattr(self.workspace, f)]
            before = {
                f: old for f in fields if (old := as_data(getattr(self.workspace, f))) != as_data(getattr(workspace, f))
            }
            if not before:
                return
            if before.keys() & {"source", "prompt", "more_prompts"}:  # Places in the new text must not outlive it.
                before |= {f: as_data(getattr(self.workspace, f)) for f in NEW_SOURCE}
            now = time.monotonic()
            if gesture is None or gesture != self._gesture or now - self._edited > 1:
                self.undo_steps = [*self.undo_steps[1 - UNDO_STEPS :], before]
            self._gesture, self._edited = gesture, now if gesture else 0.0
            self._set(workspace)

    def _set(self, workspace: Workspace) -> None:
        self.workspace, self.unsaved, self._changed = workspace, True, time.time()

    def set_presets(self, presets: Sequence[Preset]) -> None:
        self.replace(self.workspace.with_presets(presets))

    def set_preset(self, index: int, preset: Preset, gesture: Hashable = None) -> None:
        self.replace(self.workspace.with_preset(index, preset), gesture)

    def undo(self) -> None:
        if self.undo_steps:
            before, self._gesture = self.undo_steps.pop(), None
            self._set(Workspace.from_data(as_data(self.workspace) | before))
            if "source" in before:
                self.open_own_source()

    def take_link(self, packed: str) -> None:
        """The link's preset becomes A, and the person's own A moves to a free letter."""
        try:
            preset, (own, *others) = preset_from_link(packed), self.workspace.presets
        except LabError as error:
            self.notice = Notice(str(error), True)
            return
        moves = own != preset and own not in others and len(others) + 1 < MOST_IN_THE_APP
        if own != preset:
            self.replace(self.workspace.with_presets((preset, *others, *[own] * moves)).but(focus=0))
            where = f"Yours is now {LETTERS[len(others) + 1]}." if moves else "Undo brings yours back."
            self.notice = Notice(f"The link's preset is now A. {where}")

    @property
    def settled(self) -> bool:
        return time.monotonic() - self._edited > SETTLE_SECONDS

    def start(self, slot: str, kind: str, source: Source, spec: Spec) -> ExperimentJob:
        """A run that the person stopped stays stopped, showing what it had finished, until they ask for it again."""
        stopped = self.workspace.stopped
        was_stopped = slot in stopped and slot not in self.asked and stopped[slot] == spec.digest()
        if slot in stopped and not was_stopped:
            self.adjust(stopped={other: digest for other, digest in stopped.items() if other != slot})
        self.asked.discard(slot)
        if previous := self.jobs.get(slot):
            self._gather_replies()
            previous.discard()
        self.jobs[slot] = ExperimentJob(kind, source, spec, previous, was_stopped)
        return self.jobs[slot]

    def stop(self, slot: str) -> None:
        if (job := self.jobs.get(slot)) and job.running:
            job.stop()
            self.adjust(stopped=self.workspace.stopped | {slot: job.spec.digest()})

    def drop_jobs(self, keep_costly: bool = False) -> None:
        self._gather_replies()
        for slot, job in list(self.jobs.items()):
            if not (keep_costly and job.result and job.kind in COSTLY_KINDS):
                self.jobs.pop(slot).discard()

    def _gather_replies(self) -> None:
        for slot, job in self.jobs.items():
            # Until a run has ended, it may not yet have looked up all that was stored for it.
            replies = (self._replies.get(slot, {}) if job.running else {}) | job.replies
            if replies and replies.keys() != self._replies.get(slot, {}).keys():
                self._replies[slot], self.unsaved = replies, True

    def _hand_over_replies(self) -> None:
        if isinstance(self.source, LiveSource):
            for replies in self._replies.values():
                self.source.stored_replies.update(replies)

    def bring_back_stopped(self, slot: str, spec: Spec, replies: dict[str, StoredReply]) -> None:
        """The slot shows these replies, and waits for Resume."""
        self._replies[slot] = replies
        self.asked.discard(slot)
        self.adjust(stopped=self.workspace.stopped | {slot: spec.digest()})
        if self.source:
            self.source.forget()  # It may have finished more of them since.
        self._hand_over_replies()

    def saved(self) -> SavedTab:
        with self.lock:
            self._gather_replies()
            return SavedTab(self.tab, self.workspace, list(self.undo_steps), dict(self._replies))

    def forget(self, entry: Entry) -> None:
        """An erased entry must not come back to the notebook with this tab's next save."""
        with self.lock:
            self.drop_jobs(keep_costly=True)
            left = self.saved().without(entry)
            self.undo_steps, self._replies, self.unsaved = left.undo, left.replies, True

    def save(self) -> None:
        with self.lock:
            saved, is_due = self.saved(), self.unsaved and time.monotonic() >= self._next_save
            self.unsaved = self.unsaved and not is_due
        if is_due:
            try:
                self.notebook.keep_tab(saved, self._changed)
            except BaseException as error:
                is_news, self.unsaved, self._next_save = (
                    not self._next_save,
                    True,
                    time.monotonic() + RETRY_SAVING_SECONDS,
                )
                if not isinstance(error, LabError):
                    raise
                if is_news and not self.notice:
                    self.notice = Notice(f"These settings will not survive a restart. {error}", True)

    def load(self, find: Callable[[Progress], SourceSpec], adopt: bool = True) -> None:
        """Opens a source behind the page; `adopt` makes it the workspace's. If that fails, the present one stays."""

        def work(job: Job) -> None:
            spec = find(job)
            source = source_pool.take(spec, self.api_keys.get(spec.location, ""), job)
            job(1, "")
            self._use(source, adopt)

        if self.loading:
            self.loading.discard()
        self.loading, self._opening_own_source = Job(work, self.loading), False

    def open_own_source(self) -> None:
        self.load(lambda _: self.workspace.source, adopt=False)
        self._opening_own_source = True

    def _use(self, source: Source, adopt: bool) -> None:
        with self.lock:
            is_same, self._identity = source.identity() == self._identity, source.identity()
            if source is not self.source:
                self.drop_jobs(keep_costly=is_same)
            if self.source and self.source.spec == source.spec and not is_same:  # Its file has been written again.
                self.adjust(**NEW_SOURCE)
            self.source = source
            self._hand_over_replies()
            if adopt:
                moved = source.spec.location != self.workspace.source.location
                self.change(source=source.spec, **(NEW_SOURCE if moved else {}))
            if isinstance(source, LiveSource):
                self.adjust(**{"last_server" if source.engine else "last_model": source.spec})
            if isinstance(source, Model) and not source.has_template and self.workspace.prompt.raw is None:
                self.notice = Notice(f"{source.name} has no chat template, so it gets the prompt as plain text.")

    def ensure_source(self) -> None:
        loading = self.loading
        if loading and not loading.running:
            self.loading = None
            self.notice = Notice(loading.error, True) if loading.error else self.notice
            failed_own = self._opening_own_source and (loading.error or loading.stopped)
            # The workspace keeps its own source, to try again at the next start.
            if (self.source is None or failed_own) and self.workspace.source.location not in SAMPLES:
                self.load(lambda _: SourceSpec(), adopt=False)
        elif self.source is None and not loading:
            self.open_own_source()

    @property
    def stands_in(self) -> bool:
        """Whether the open source is only a stand-in for the workspace's own, which did not open."""
        return self.source is not None and self.source.spec.location != self.workspace.source.location

    def release(self) -> None:
        """For a tab that has gone. If it comes back, its source is opened again and its work goes on."""
        if self.source or self.loading:
            with self.lock:
                jobs = [*self.jobs.values(), *filter(None, [self.loading])]
                for job in jobs:
                    job.stop()
            for job in jobs:
                job.wait(1)
            with self.lock:
                self.drop_jobs(keep_costly=True)
                self.source = self.loading = None
                for panel in self.panels.values():
                    panel.on_screen = []
