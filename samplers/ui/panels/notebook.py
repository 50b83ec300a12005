"""The Notebook page."""

import re
from functools import lru_cache
from typing import Any

import htpy as h

from samplers.errors import LabError
from samplers.notebook.differences import Difference, Rerun, rerun, result_differences, setup_differences
from samplers.notebook.entry import Entry
from samplers.notebook.report import entry_body, html_report, measures_csv, summary_of
from samplers.notebook.results import KINDS
from samplers.preset import Preset
from samplers.sources import anchored
from samplers.sources.base import SourceSpec
from samplers.ui import source_pool
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.panel import Panel
from samplers.ui.session import NOTEBOOK, Notice

MOST_LISTED = 100
_entry = lru_cache(maxsize=4)(NOTEBOOK.entry)


def _differences(found: list[Difference], first: str, second: str) -> h.Node:
    return w.table(
        ["", first, second], ([d.what, h.span(".prose")[d.first], h.span(".prose")[d.second]] for d in found[:200])
    )


class Entries(Panel):
    views = ("Entries", "Presets and prompt sets", "Deleted")
    needs_source = False
    search = ""
    chosen: int | None = None
    other: int | None = None
    deleted: tuple[Any, ...] | None = None  # What Undo would bring back.

    def body(self) -> h.Node:
        undo = w.button("Undo delete", "undelete") if self.deleted else None
        top = h.div(".row")[
            w.tabs(self.views, self.view, "view"),
            undo,
            h.span(".grow"),
            w.button("Import a report", "open", "importing"),
        ]
        return h.div(".stack.fill")[top, self._named() if self.view == self.views[1] else self._entries()]

    def _entries(self) -> h.Node:
        in_bin = self.view == "Deleted"
        listed = NOTEBOOK.entries(self.search, MOST_LISTED + 1, deleted=in_bin)
        if not listed and not self.search:
            text = (
                "Nothing has been deleted."
                if in_bin
                else "The notebook is empty. Press Keep on any page to save what it shows, with a name and a note."
            )
            return w.empty_state(text, w.button("Go to Tune", "open", "tune"))
        if listed and self.chosen not in [entry.id for entry in listed]:
            self.chosen, self.other = listed[0].id, None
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
        entry, job = _entry(self.chosen), self.job("rerun")
        job = job if job and job.key[0] == self.chosen else None  # type: ignore[index]
        link = f"lab/{self.session.token}/{type(self).__name__}/{self.chosen}"
        others = {"": "Compare with…"} | {e.id: e.name[:60] for e in listed if e.id != self.chosen}
        tools = h.div(".row")[
            w.button("Restore into its page", "restore", class_="primary"),
            w.button("Re-run", "rerun"),
            w.select("Compare with another entry", others, self.other or "", "other", style="width: 11em"),
            h.a(".button", href=f"{link}.html", download=True)["HTML report"],
            h.a(".button", href=f"{link}.csv", download=True)["CSV"],
            w.button("Bring back" if in_bin else "Delete", "delete", not in_bin),
            w.progress(job, "rerun") if job and job.running else None,
        ]
        if self.other:
            other = _entry(self.other)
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
        outcome: Rerun | None = job.result if job else None
        report = outcome and [
            h.p(".card.verdict", role="status")[h.b[outcome.sentence]],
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
            [name, (preset := Preset.from_dict(data)).engine, summary_of(preset), tools("preset", name)]
            for name, data in NOTEBOOK.named("preset").items()
        ]
        sets = [
            [name, " · ".join(text[:60] for text in texts[:4]), tools("prompts", name)]
            for name, texts in NOTEBOOK.named("prompts").items()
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
        entry = NOTEBOOK.entry(int(number) if number.isdecimal() else 0)
        name = re.sub("[^A-Za-z0-9]+", "-", entry.name).strip("-")[:60] or "entry"
        return (f"{name}.csv", measures_csv(entry)) if ending == "csv" else (f"{name}.html", html_report(entry))

    def _source_of(self, entry: Entry) -> SourceSpec:
        """The entry's own source or, if that is not on this machine, the one that is open."""
        try:
            return anchored(entry.setup.source if entry.source == self.source.identity() else entry.source_spec())
        except LabError:
            return self.setup.source

    def on_search(self, text: str) -> None:
        self.search = text

    def on_choose(self, number: int) -> None:
        self.chosen, self.other = number, None

    def on_other(self, number: str) -> None:
        self.other = int(number) if number else None

    def on_delete(self, deleted: bool) -> None:
        if self.chosen:
            NOTEBOOK.set_deleted(self.chosen, deleted)
            self.deleted = (self.chosen,) if deleted else None

    def on_drop_named(self, kind: str, name: str) -> None:
        self.deleted, self.session.saved_presets = (kind, name, NOTEBOOK.named(kind)[name]), None
        NOTEBOOK.drop_named(kind, name)

    def on_undelete(self) -> None:
        match self.deleted:
            case (number,):
                NOTEBOOK.set_deleted(number, False)
                self.chosen = number
            case (kind, name, value):
                NOTEBOOK.keep_named(kind, name, value)
        self.deleted = self.session.saved_presets = None

    def on_use_named(self, kind: str, name: str) -> None:
        value = NOTEBOOK.named(kind)[name]
        if kind == "preset":
            self.session.set_preset(0, Preset.from_dict(value))
        else:
            self.session.update(prompt=self.setup.prompt.asking(value[0]), more_prompts=tuple(value[1:]), path=())
        self.request = "tune" if kind == "preset" else "compare"

    def on_restore(self) -> None:
        entry, session = _entry(self.chosen), self.session
        setup, spec = entry.setup, self._source_of(entry)
        found = spec.location == setup.source.location or entry.source == self.source.identity()
        session.set_presets(setup.presets + self.setup.presets[len(setup.presets) : 2])
        skipped = ("presets", "source", *(() if found else ("position", "path")))
        session.update(**{field: getattr(setup, field) for field in setup.__struct_fields__ if field not in skipped})
        session.imported.clear()
        session.load(
            lambda _: spec, session.api_key if spec.location == session.setup.source.location else "", keep_place=True
        )
        session.notice = (
            None
            if found
            else Notice(f"{entry.source.get('name', 'Its source')} is not on this machine, so the open source stays.")
        )
        self.request = KINDS.get(entry.kind, ("tune",))[0]

    def on_rerun(self) -> None:
        entry, session = _entry(self.chosen), self.session
        spec = self._source_of(entry)
        api_key = session.api_key if spec.location == session.setup.source.location else ""

        def work(job: Job) -> Rerun:
            with source_pool.borrowed(spec, api_key, job.progress) as source:
                return rerun(entry, source, job.progress)

        self.work("rerun", (self.chosen, object()), work, 0)
