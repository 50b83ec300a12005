"""The Notebook page."""

import re
from functools import lru_cache
from typing import Any

import htpy as h

from samplers.engines.summary import summary_of
from samplers.errors import LabError
from samplers.notebook.differences import Difference, Rerun, rerun, result_differences, setup_differences
from samplers.notebook.entry import Entry
from samplers.notebook.report import entry_body, html_report, measures_csv
from samplers.notebook.store import Notebook
from samplers.notebook.workspace import NEW_SOURCE, NO_PLACE, Workspace, merged_votes
from samplers.sources import anchored
from samplers.sources.spec import SourceSpec
from samplers.ui import source_pool, tabs
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.panel import Panel
from samplers.ui.session import Notice, Session

MOST_LISTED = 100
ENDED_EARLY = "This entry's run had ended early. It now runs to its end, so its result may differ from the one kept."


def _differences(found: list[Difference], first: str, second: str) -> h.Node:
    return w.table(
        ["", first, second], ([d.what, h.span(".prose")[d.first], h.span(".prose")[d.second]] for d in found[:200])
    )


class Entries(Panel):
    page, needs_source = "notebook", False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.notebook: Notebook = session.notebook
        self.opened = lru_cache(maxsize=4)(self.notebook.entry)
        self.search, self.chosen, self.other = "", 0, 0
        self.deleted: tuple[Any, ...] | None = None  # What Undo would bring back.
        self.erasing = 0  # The entry whose erasing waits for a second press.
        self.rerun: tuple[int, Job] | None = None

    @property
    def tabs(self) -> tuple[str, ...]:
        return ("Entries", "Presets and prompt sets", "Deleted")

    def body(self) -> h.Node:
        undo = w.button("Undo delete", "undelete") if self.deleted else None
        top = h.div(".row")[
            w.tabs(self.tabs, self.tab, "tab"),
            undo,
            h.span(".grow"),
            w.button("Import a report", "open", "importing"),
        ]
        return h.div(".stack.fill")[top, self._named() if self.tab == self.tabs[1] else self._entries()]

    def _entries(self) -> h.Node:
        in_bin = self.tab == "Deleted"
        listed = self.notebook.entries(self.search, MOST_LISTED + 1, deleted=in_bin)
        if not listed and not self.search:
            text = (
                "Nothing has been deleted."
                if in_bin
                else "The notebook is empty. Press Keep on any page to save what it shows, with a name and a note."
            )
            return w.empty_state(text, w.button("Go to Tune", "open", "tune"))
        if listed and self.chosen not in [entry.id for entry in listed]:
            self.chosen, self.other = listed[0].id, 0
        items = [
            h.li[
                w.button(
                    [
                        h.b(".clip", style="display: block")[e.name],
                        h.span(".muted.small.clip", style="display: block")[f"{e.kind}, {e.created[:10]}, {e.source}"],
                    ],
                    "choose",
                    e.id,
                    aria_pressed=str(e.id == self.chosen).lower(),
                )
            ]
            for e in listed[:MOST_LISTED]
        ]
        more = (
            h.p(".muted.small")[f"The newest {MOST_LISTED} are shown. Search to find others."]
            if len(listed) > MOST_LISTED
            else None
        )
        side = h.aside(".stack", aria_label="Entries", style="gap: 6px")[
            w.text_box("Search names, notes, models and prompts", self.search, "search", **{"data-live": "1"}),
            h.ul(".entries.stack.fill.scroll")[items],
            more,
        ]
        main = (
            self.guarded(lambda: self._entry(listed, in_bin))
            if listed
            else w.empty_state("No entry has all of those words.")
        )
        return h.div(".split")[side, h.div(".stack.grow")[main]]

    def _entry(self, listed: list[Any], in_bin: bool) -> h.Node:
        entry, job = self.opened(self.chosen), self.rerun[1] if self.rerun and self.rerun[0] == self.chosen else None
        running = bool(job and job.running)
        self._busy |= running
        erase = (
            w.button("Yes, erase it for good", "erase", self.chosen, class_="primary")
            if self.erasing == self.chosen
            else w.button("Erase for good…", "ask_to_erase")
        )
        link = f"lab/{self.session.token}/{type(self).__name__}/{self.chosen}"
        others = {"": "Compare with…"} | {e.id: e.name[:60] for e in listed if e.id != self.chosen}
        tools = h.div(".row.wrap")[
            w.button("Restore into its page", "restore", class_="primary"),
            w.button("Re-run", "rerun"),
            w.select("Compare with another entry", others, self.other or "", "other", style="width: 11em"),
            h.a(".button", href=f"{link}.html", download=True)["HTML report"],
            h.a(".button", href=f"{link}.csv", download=True)["CSV"],
            w.button("Bring back" if in_bin else "Delete", "delete", self.chosen, not in_bin),
            erase if in_bin else None,
            w.progress(job, "stop_rerun") if job and running else None,
        ]
        if self.other:
            other = self.opened(self.other)
            found = setup_differences(entry, other) + result_differences(entry, other)
            table = (
                _differences(found, entry.name, other.name)
                if found
                else h.p["The two are the same in every setting and result."]
            )
            return [
                tools,
                w.scrolling(
                    "Two entries",
                    h.h2["What differs"],
                    table,
                    h.div(".columns")[self._body(entry, "first"), self._body(other, "second")],
                ),
            ]
        outcome: Rerun | None = job.result if job and not running else None
        report = outcome and [
            w.verdict(outcome.sentence),
            _differences(outcome.changes, "Then", "Now") if outcome.changes else None,
        ]
        return [
            tools,
            w.scrolling("Entry", w.problem(job.error) if job and job.error else report, self._body(entry, "only")),
        ]

    def _body(self, entry: Entry, name: str) -> h.Node:
        return h.div(".stack")[
            entry_body(
                entry, lambda index, chart: self.plot(f"{name} {entry.created} {index}", chart.figure, chart.title)
            )
        ]

    def _named(self) -> h.Node:
        def tools(kind: str, name: str) -> h.Node:
            return h.div(".row")[w.button("Use", "use_named", kind, name), w.button("Delete", "drop_named", kind, name)]

        presets = [
            [name, preset.engine, summary_of(preset), tools("preset", name)]
            for name, preset in self.notebook.named_presets().items()
        ]
        sets = [
            [name, " · ".join(text[:60] for text in texts[:4]), tools("prompts", name)]
            for name, texts in self.notebook.named("prompts").items()
        ]
        return w.scrolling(
            "Presets and prompt sets",
            h.h2["Named presets"],
            w.table(["Name", "Engine", "Settings", ""], presets)
            if presets
            else h.p(".muted")["None yet. On the Presets page, name a preset and press “Save by name”."],
            h.h2["Prompt sets"],
            w.table(["Name", "Prompts", ""], sets)
            if sets
            else h.p(".muted")["None yet. Under Prompt, add more prompts and give the set a name."],
        )

    def download(self, what: str) -> tuple[str, str]:
        number, _, ending = what.partition(".")
        entry = self.notebook.entry(int(number) if number.isdecimal() else 0)
        name = re.sub("[^A-Za-z0-9]+", "-", entry.name).strip("-")[:60] or "entry"
        return (f"{name}.csv", measures_csv(entry)) if ending == "csv" else (f"{name}.html", html_report(entry))

    def _source_of(self, entry: Entry) -> SourceSpec | None:
        """The entry's model, with its settings: the open file if that is the same model, or else where it was."""
        source = self.session.source
        if source and source.identity() == entry.source:
            return source.spec
        is_open = source and source.identity().get("fingerprint") == entry.source.get("fingerprint", "")
        try:
            return anchored(entry.source_spec(source.spec.location if source and is_open else None))
        except LabError:
            return None

    def on_search(self, text: str) -> None:
        self.search = text

    def on_choose(self, number: int) -> None:
        self.chosen, self.other = number, 0

    def on_other(self, number: str) -> None:
        self.other = int(number) if number else 0

    def on_delete(self, number: int, deleted: bool) -> None:
        self.notebook.set_deleted(number, deleted)
        self.deleted = (number,) if deleted else None

    def on_ask_to_erase(self) -> None:
        self.erasing = self.chosen

    def on_erase(self, number: int) -> None:
        if number == self.erasing:
            entry = self.notebook.erase(number)
            for session in tabs.sessions():
                session.forget(entry)
            self.opened.cache_clear()
            self.erasing, self.deleted, self.rerun = 0, None, None

    def on_drop_named(self, kind: str, name: str) -> None:
        self.deleted, self.session.named_presets = (kind, name, self.notebook.named(kind)[name]), None
        self.notebook.drop_named(kind, name)

    def on_undelete(self) -> None:
        match self.deleted:
            case (number,):
                self.notebook.set_deleted(number, False)
                self.chosen = number
            case (kind, name, value):
                self.notebook.keep_named(kind, name, value)
        self.deleted = self.session.named_presets = None

    def on_use_named(self, kind: str, name: str) -> None:
        if kind == "preset":
            self.session.set_preset(0, self.notebook.named_presets()[name])
        else:
            first, *more = self.notebook.named(kind)[name]
            self.session.change(prompt=self.workspace.prompt.asking(first), more_prompts=tuple(more), **NO_PLACE)
        self.request = "tune" if kind == "preset" else "compare"

    def on_restore(self) -> None:
        entry, session, now = self.opened(self.chosen), self.session, self.workspace
        spec, start = self._source_of(entry), now
        if entry.workspace:
            kept = Workspace.from_data(entry.workspace)
            start = kept.but(
                source=now.source,
                last_model=now.last_model,
                last_server=now.last_server,
                tabs=now.tabs,
                votes=merged_votes(now.votes, kept.votes),
            )
        restored = start.restoring(entry.specs).but(tabs=now.tabs | {entry.page: entry.tab})
        if any(part.status != "done" and not part.packed_replies for part in entry.parts):
            session.notice = Notice(ENDED_EARLY, True)
        if spec:
            session.replace(restored.but(source=spec))
        else:
            session.replace(restored.but(**NEW_SOURCE))
            session.notice = Notice(
                f"{entry.source.get('name', 'Its source')} is not on this machine, so the open source stays."
            )
        session.drop_jobs()
        session.asked |= {part.kind for part in entry.parts}
        for part in entry.parts:
            if spec and part.packed_replies:
                session.bring_back_stopped(part.kind, part.spec.but(source=spec), part.replies)
        if spec and (session.source is None or session.source.spec != spec):
            session.source = None  # So that nothing runs on it meanwhile.
            session.open_own_source()
        self.request = entry.page

    def on_rerun(self) -> None:
        entry, keys = self.opened(self.chosen), self.session.api_keys
        spec = self._source_of(entry) or self.source.spec

        def work(job: Job) -> Rerun:
            with source_pool.borrowed(spec, keys.get(spec.location, ""), job) as source:
                return rerun(entry, source, job)

        self.on_stop_rerun()
        self.rerun = (self.chosen, Job(work, self.rerun[1] if self.rerun else None))

    def on_stop_rerun(self) -> None:
        if self.rerun:
            self.rerun[1].stop()
