"""What every live panel does: take actions, show experiments, and send only the regions that changed."""

import time
import zlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import htpy as h
import msgspec

from samplers.errors import LabError, explain
from samplers.experiments.spec import LETTERS
from samplers.figures.style import Figure
from samplers.notebook.entry import Entry, Part, new_entry
from samplers.notebook.workspace import Workspace
from samplers.registry import experiment, tabs_of
from samplers.sources import SAMPLES
from samplers.sources.base import LiveSource, Progress, Source, live, no_progress
from samplers.sources.spec import SourceSpec
from samplers.sources.starter import get_starter, starter_path
from samplers.ui import widgets as w
from samplers.ui.jobs import ExperimentJob, Outcome
from samplers.ui.session import Notice, Session
from samplers.views.view import Chart, View

# At once; when the sliders have settled, unless that is paused; or only when the person asks.
Pace = Literal["instant", "settled", "asked"]
PATIENCE = {"instant": 0.15, "settled": 0.03, "asked": 0.03}  # Quick work is waited for, so that nothing flickers.


class Shown(NamedTuple):
    """An experiment as it stands on the page."""

    kind: str
    slot: str
    pace: Pace
    job: ExperimentJob | None
    outcome: Outcome | None
    is_stale: bool  # The outcome's Spec is not the current one.
    is_behind: bool  # Nor is the job's.
    running: bool

    @property
    def result(self) -> Any:
        return self.outcome.result if self.outcome else None


class Panel:
    page: str
    needs_source = True

    def __init__(self, session: Session) -> None:
        self.session = session
        self.request = ""  # A page or a dialog for Streamlit to open.
        self.on_screen: list[Shown] = []
        self._regions: dict[str, dict[str, Any]] = {}
        self._busy = self._eager = False

    def entered(self) -> None:
        """Called when the person arrives on the page."""

    def body(self) -> h.Node:
        raise NotImplementedError

    @property
    def tabs(self) -> tuple[str, ...]:
        return tabs_of(self.page)

    @property
    def tab(self) -> str:
        chosen = self.workspace.tabs.get(self.page)
        return chosen if chosen in self.tabs else self.tabs[0]

    @property
    def workspace(self) -> Workspace:
        return self.session.workspace

    @property
    def source(self) -> Source:
        if self.session.source is None:
            raise LabError("The source is still loading.")
        return self.session.source

    @property
    def model(self) -> LiveSource:
        return live(self.source, "This needs")

    @property
    def can_write(self) -> bool:
        return isinstance(self.session.source, LiveSource)

    def exchange(self, actions: list[tuple[str, list[Any]]], known: dict[str, int]) -> dict[str, Any]:
        session = self.session
        if session.source is None and (loading := session.loading):
            loading.wait(0.3)  # Outside the lock, which the job needs. A sample opens within this.
        with session.lock:
            if actions or (session.notice and session.notice.expired):
                session.notice = None
            if not known:
                self.entered()
            for name, arguments in actions:
                try:
                    getattr(self, f"on_{name}")(*arguments)
                except Exception as error:
                    session.notice = Notice(explain(error), True)
            self._render()
            digests = {name: zlib.crc32(msgspec.json.encode(region)) for name, region in self._regions.items()}
            changed = {
                name: None if known.get(name) == digests[name] else region | {"digest": digests[name]}
                for name, region in self._regions.items()
            }
            request, self.request = self.request, ""
            return {"regions": changed, "busy": self._busy, "request": request}

    def _render(self) -> None:
        session = self.session
        session.ensure_source()
        self._regions, self._busy, self.on_screen = {}, session.loading is not None, []
        ready = not self.needs_source or (session.source and not (session.loading and session.stands_in))
        body = self.guarded(self.body) if ready else w.empty_state("Opening the source…")
        page = [self._status(), body, self._notice(session.notice) if session.notice else None]
        self._regions["page"], self._eager = {"html": "".join(h.fragment[page].iter_chunks())}, False

    def _notice(self, notice: Notice) -> h.Node:
        classes = ["notice row", "error" if notice.is_error else "passing"]
        return h.div(class_=classes, data_key=str(notice.shown), role="alert")[
            h.p(".grow")[notice.text], w.button("Close", "dismiss")
        ]

    def guarded(self, render: Callable[[], h.Node]) -> h.Node:
        """A part of the page, or why it cannot be shown."""
        try:
            return render()
        except Exception as error:
            return w.problem(explain(error))

    def _status(self) -> h.Node:
        source, loading = self.session.source, self.session.loading
        if loading and loading.running:
            return h.div(".row.status")[w.progress(loading, "stop_loading")]
        if source is None:
            return h.div(".row.status")
        sample = source.spec.location if source.spec.location in SAMPLES else None
        name = (
            w.select("Sample", SAMPLES, sample, "sample")
            if sample
            else h.b(".clip", style="flex: none; max-width: 24em")[source.name]
        )
        next_step: h.Node = None if self.can_write else self.starter_button()
        if self.session.stands_in:
            next_step = w.button("Open my own source again", "reopen", class_="primary")
        elif getattr(source, "engine", ""):
            next_step = w.button(f"Verify {LETTERS[self.workspace.focus]} on my server", "verify")
        return h.div(".row.status")[name, h.span(".muted.clip.grow")[source.describe()], self._work_status(), next_step]

    def _work_status(self) -> h.Node:
        """One place says whether the page is current, for all of its experiments."""
        if running := next((shown.job for shown in self.on_screen if shown.running), None):
            return w.progress(running, "stop")
        if behind := [
            shown.job for shown in self.on_screen if shown.job and shown.is_behind and shown.pace == "settled"
        ]:
            seconds = w.seconds(sum(job.seconds for job in behind))
            update = None if self._busy else w.button(f"Update (about {seconds})", "retry", class_="primary")
            return [h.b(".small")["Out of date."], update]
        if any(shown.job and shown.job.stopped and not shown.is_behind for shown in self.on_screen):
            return [h.b(".small")["Stopped."], w.button("Resume", "retry")]
        return None

    def starter_button(self) -> h.Node:
        text = "Load the starter model" if starter_path().exists() else "Get the starter model (270 MB)"
        return w.button(
            text, "starter", class_="primary", title="SmolLM2-135M-Instruct: small, and enough to watch samplers write."
        )

    def needs_model(self, reason: str) -> h.Node:
        return w.empty_state(
            f"{reason} A dump holds one recorded text, and cannot continue another.",
            self.starter_button(),
            w.button("Choose a model or server", "open", "source"),
        )

    def region(self, name: str, html: str) -> dict[str, str]:
        """Attributes for an element whose content is sent only when it changes."""
        self._regions[name] = {"html": html}
        return {"data-region": name}

    def plot(self, name: str, figure: Figure, label: str, attributes: dict[str, str] | None = None) -> h.Element:
        self._regions[name] = {"figure": figure}
        return h.div({"data-region": name, "data-figure": "", **(attributes or {})}, role="img", aria_label=label)

    def chart(self, chart: Chart, on_click: str = "", hint: str = "") -> h.Element:
        plot = self.plot(chart.title, chart.figure, chart.title, w.action(on_click) if on_click else None)
        return h.figure(".fill")[h.h3[chart.title], plot, h.figcaption[f"{chart.caption} {hint}".strip()]]

    def experiment(self, kind: str, pace: Pace | None = None, slot: str = "", **overrides: Any) -> Shown:
        """Keeps an experiment running on the current Spec. Without a pace, it is instant unless a model must write."""
        session, source, slot = self.session, self.source, slot or kind
        pace = pace or ("settled" if self.can_write else "instant")
        spec = self.workspace.spec(experiment(kind).spec, **overrides).fitted_to(source)
        job = session.jobs.get(slot)
        is_behind = job is None or not job.spec.same_as(spec)
        may_start = pace == "instant" or (pace == "settled" and (job is None or self._eager))
        if is_behind and pace == "settled" and not may_start and self.workspace.follows:
            may_start = session.settled
            self._busy |= not may_start
        if slot in session.asked or (is_behind and may_start):
            job, is_behind = session.start(slot, kind, source, spec), False
            job.wait(PATIENCE[pace])
        running = bool(job and job.running)
        outcome = job.outcome if job else None
        self._busy |= running
        is_stale = outcome is not None and not outcome.spec.same_as(spec)
        self.on_screen.append(Shown(kind, slot, pace, job, outcome, is_stale, is_behind, running))
        return self.on_screen[-1]

    def outcome(self, shown: Shown, render: Callable[[Any, View], h.Node], notes: bool = True) -> h.Node:
        """Dimmed when out of date. With `notes`, followed by its caveats and what it rests on."""
        job, outcome = shown.job, shown.outcome
        problem = (
            w.problem(job.error, w.button("Try again", "retry")) if job and job.error and not shown.is_behind else None
        )
        if outcome is None:
            waiting = (job.activity or "Working…") if job and shown.running else "Nothing has been measured yet."
            return problem or w.empty_state(waiting)
        content = [
            self.guarded(lambda: render(outcome.result, outcome.view)),
            self.notes(outcome.view) if notes else None,
        ]
        return [
            problem,
            h.div(class_=["outcome", {"stale": shown.is_stale}], aria_busy=str(shown.is_stale).lower())[content],
        ]

    def notes(self, view: View) -> h.Node:
        caveats = [h.p(".small.caveat")[caveat] for caveat in view.caveats]
        return [caveats, h.p(".muted.small", style="flex: none")[view.footnote] if view.footnote else None]

    def entry(self, name: str, note: str = "", progress: Progress = no_progress) -> Entry:
        """What is on the page, once its running work has ended."""
        while True:
            with self.session.lock:
                self._render()
                shown, is_busy = [one for one in self.on_screen if one.slot != "chosen"], self._busy
            if not is_busy:
                break
            job = next((one.job for one in self.on_screen if one.running), None)
            progress(job.share if job else 0, job.activity if job else "")
            job.wait(0.2) if job else time.sleep(0.05)
        if any(one.is_stale for one in shown):
            raise LabError("What this page shows is out of date. Bring it up to date first, and then keep it.")
        if not any(one.outcome for one in shown):
            raise LabError("There is nothing to keep here. Keep an experiment from the page that shows its result.")
        parts = [Part.of(one.kind, one.result, one.job.replies) for one in shown if one.job and one.outcome]
        return new_entry(name, parts, self.source.identity(), note, self.page, self.tab)

    def tip(self, *_: Any) -> str:
        return ""

    def hurry(self) -> None:
        """The person has asked for something new, so it does not wait for the sliders."""
        self._eager = True

    def on_tab(self, tab: str) -> None:
        self.session.adjust(tabs=self.workspace.tabs | {self.page: tab})

    def on_open(self, page_or_dialog: str) -> None:
        self.request = page_or_dialog

    def on_dismiss(self) -> None:
        pass

    def on_stop(self) -> None:
        for shown in self.on_screen:
            self.session.stop(shown.slot)

    def on_stop_loading(self) -> None:
        if self.session.loading:
            self.session.loading.stop()

    def on_retry(self) -> None:
        if not self.source.spec.is_server and any(shown.job and shown.job.error for shown in self.on_screen):
            self.session.load(lambda _: self.source.spec, adopt=False)  # Its file may have changed.
        for shown in self.on_screen:
            if shown.job and (shown.job.error or shown.job.stopped or (shown.is_behind and shown.pace != "asked")):
                self.session.asked.add(shown.slot)

    def on_ask(self, slot: str) -> None:
        self.session.asked.add(slot)

    def on_set_field(self, field: str, value: Any) -> None:
        self.session.adjust(**{field: value})
        self.hurry()

    def on_whole(self, field: str, what: str, text: str) -> None:
        self.on_set_field(field, w.to_whole(text, what))

    def on_sample(self, name: str) -> None:
        self.session.load(lambda _: SourceSpec(name))

    def on_reopen(self) -> None:
        self.session.open_own_source()

    def on_starter(self) -> None:
        self.session.load(lambda progress: SourceSpec(str(get_starter(progress))))

    def on_verify(self) -> None:
        self.session.adjust(tabs=self.workspace.tabs | {"presets": "Verify"})
        self.session.asked.add("verify")
        self.request = "" if self.page == "presets" else "presets"
