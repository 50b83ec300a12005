"""What every live panel does: take actions, render regions, and send only those that changed."""

import zlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import htpy as h
import msgspec

from samplers.errors import LabError, explain
from samplers.experiments.place import Place
from samplers.experiments.setup import LETTERS, Setup
from samplers.experiments.track import Track, track_of
from samplers.figures.style import PRESET_COLOURS, Figure
from samplers.notebook.entry import Results
from samplers.sources import SAMPLES
from samplers.sources.base import Source, SourceSpec
from samplers.sources.starter import get_starter, starter_path
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.session import Notice, Session


class Keepable(NamedTuple):
    """What the Keep button would save. Without `results`, they are worked out from the setup."""

    kind: str
    setup: Setup
    results: Results | None = None
    votes: tuple[tuple[int, int], ...] = ()


class Panel:
    views: tuple[str, ...] = ()
    needs_source = True

    def __init__(self, session: Session) -> None:
        self.session = session
        self.view = self.views[0] if self.views else ""
        self.request = ""  # A page or a dialog for Streamlit to open.
        self._regions: dict[str, dict[str, Any]] = {}
        self._busy = False
        self.forget_source()

    def forget_source(self) -> None:
        """Drop whatever belongs to the source that has just been replaced."""

    def entered(self) -> None:
        """Called when the person arrives on the page."""

    def body(self) -> h.Node:
        raise NotImplementedError

    def keepable(self) -> Keepable:
        raise LabError("There is nothing to keep on this page. Keep an experiment from the page that shows it.")

    @property
    def setup(self) -> Setup:
        return self.session.setup

    @property
    def source(self) -> Source:
        if self.session.source is None:
            raise LabError("The source is still loading.")
        return self.session.source

    @property
    def colour(self) -> str:
        return PRESET_COLOURS[self.setup.focus]

    def exchange(self, actions: list[tuple[str, list[Any]]], known: dict[str, int]) -> dict[str, Any]:
        session = self.session
        if session.source is None and (loading := session.jobs.get("load")):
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
            self._regions, self._busy = {}, False
            self._regions["page"] = {"html": "".join(h.fragment[self._page()].iter_chunks())}
            digests = {name: zlib.crc32(msgspec.json.encode(region)) for name, region in self._regions.items()}
            changed = {
                name: None if known.get(name) == digests[name] else region | {"digest": digests[name]}
                for name, region in self._regions.items()
            }
            request, self.request = self.request, ""
            return {"regions": changed, "busy": self._busy or "load" in session.jobs, "request": request}

    def _page(self) -> h.Node:
        session = self.session
        session.ensure_source()
        body = (
            self.guarded(self.body) if session.source or not self.needs_source else w.empty_state("Opening the source…")
        )
        status, notice = self._status(), session.notice
        if not notice:
            return [status, body]
        shown = h.div(
            class_=["notice row", {"error": notice.is_error, "passing": notice.passing}],
            data_key=str(notice.shown),
            role="alert",
        )[h.p(".grow")[notice.text], w.button("Close", "dismiss")]
        return [status, body, shown]

    def guarded(self, render: Callable[[], h.Node]) -> h.Node:
        """A part of the page, or why it cannot be shown."""
        try:
            return render()
        except Exception as error:
            return w.problem(explain(error))

    def _status(self) -> h.Node:
        source, loading = self.session.source, self.session.jobs.get("load")
        if loading and loading.running:
            return h.div(".row.status")[w.progress(loading, "load")]
        if source is None:
            return h.div(".row.status")
        sample = source.spec.location if source.spec.location in SAMPLES else None
        name = (
            w.select("Sample", SAMPLES, sample, "sample")
            if sample
            else h.b(".clip", style="flex: none; max-width: 24em")[source.name]
        )
        extra: h.Node = self.starter_button() if not source.writes else None
        if source.engine:
            verifying = self.job("verify")
            extra = (
                w.progress(verifying, "verify")
                if verifying and verifying.running
                else w.button(f"Verify {LETTERS[self.setup.focus]} on my server", "verify")
            )
        return h.div(".row.status")[name, h.span(".muted.clip.grow")[source.describe()], extra]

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

    def chart(self, title: str, figure: Figure, caption: h.Node, on_click: str = "") -> h.Element:
        plot = self.plot(title, figure, title, w.action(on_click) if on_click else None)
        return h.figure(".fill")[h.h3[title], plot, h.figcaption[caption]]

    def job(self, slot: str) -> Job | None:
        job = self.session.jobs.get(slot)
        self._busy |= bool(job and job.running)
        return job

    def work(self, slot: str, key: Hashable, work: Callable[[Job], Any], patience: float = 0.04) -> Job:
        job = self.session.work(slot, key, work, patience)
        self._busy |= job.running
        return job

    def settled_work(self, slot: str, key: Hashable, work: Callable[[Job], Any], pausable: bool = True) -> Job:
        """Work that follows the sliders once they settle, unless that is paused."""
        job = self.job(slot)
        if job and job.key != key and isinstance(job.key, tuple):
            if pausable and not self.session.follows:
                return job
            if not self.session.settled:
                self._busy = True
                return job
        return self.work(slot, key, work, patience=0)

    def result(self, job: Job, slot: str, render: Callable[[Any], h.Node]) -> h.Node:
        if job.error:
            return w.problem(job.error, w.button("Try again", "retry", slot))
        return (
            w.empty_state(job.activity or "Working…", w.progress(job, slot))
            if job.latest is None
            else render(job.latest)
        )

    def place(self) -> Job:
        source, setup = self.source, self.setup
        return self.work(
            "place",
            (setup.prompt, setup.position, setup.path, setup.path_seed),
            lambda job: Place.of(source, setup, job.progress),
        )

    def track(self) -> Job:
        source, setup = self.source, self.setup

        def work(job: Job) -> Track:
            return track_of(source, setup, job.progress)

        if source.writes:
            return self.settled_work(
                "track", (setup.prompt, setup.preset, setup.seed, setup.positions), work, pausable=False
            )
        start = source.encode(setup.prompt, setup.position_in(source)).start
        return self.work("track", (start, setup.positions), work)

    def tip(self, *_: Any) -> str:
        return ""

    def on_view(self, view: str) -> None:
        self.view = view

    def on_open(self, page_or_dialog: str) -> None:
        self.request = page_or_dialog

    def on_dismiss(self) -> None:
        pass

    def on_stop(self, slot: str) -> None:
        if job := self.session.jobs.get(slot):
            job.stop()

    def on_retry(self, slot: str) -> None:
        if slot == "place":  # The position itself may be what no longer fits the source.
            self.session.update(position=None, path=())
        self.session.forget(slot)

    def on_whole(self, field: str, what: str, text: str) -> None:
        self.session.update(**{field: w.to_whole(text, what)})

    def on_sample(self, name: str) -> None:
        self.session.load(lambda _: SourceSpec(name))

    def on_starter(self) -> None:
        self.session.load(lambda progress: SourceSpec(str(get_starter(progress))))

    def on_verify(self) -> None:
        from samplers.experiments.verification import verify

        session, source, setup = self.session, self.source, self.setup

        def work(job: Job) -> None:
            try:
                verdict = verify(source, setup.prompt, setup.preset, job.progress)
                session.notice = Notice("\n".join(verdict.sentences), not verdict.fits)
            except LabError as error:
                session.notice = Notice(str(error), True)

        self.work("verify", object(), work, 0)
