"""The Presets page."""

import htpy as h

from samplers.data import Row, Vocabulary
from samplers.engines import ENGINES
from samplers.engines.checks import Finding, check, hidden_defaults
from samplers.engines.starters import STARTERS
from samplers.engines.translation import active_stages, translate
from samplers.experiments.across_engines import (
    WORKED_CASES,
    EngineResult,
    conversion_distance,
    on_every_engine,
    worked_case,
)
from samplers.experiments.place import Place
from samplers.experiments.setup import LETTERS
from samplers.experiments.track import Track
from samplers.figures.distribution import engines_grid
from samplers.figures.style import percent
from samplers.notebook.report import summary_of
from samplers.parameters import PARAMETERS, STAGES
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.panels.panel import Keepable
from samplers.ui.session import NOTEBOOK, Notice

CURRENT = "The current logits"


class Presets(ControlsPanel):
    views = ("Check", "The same numbers on every engine", "Convert", "Engines")
    case = CURRENT
    target = "vllm"

    def keepable(self) -> Keepable:
        return Keepable("engines", self.setup)

    def body(self) -> h.Node:
        render = dict(zip(self.views, (self._check, self._every_engine, self._convert, self._profiles), strict=True))[
            self.view
        ]
        return h.div(".split")[
            self.controls(), h.div(".stack.grow")[w.tabs(self.views, self.view, "view"), self.guarded(render)]
        ]

    def _findings(self) -> list[Finding]:
        imported = self.session.imported.get(self.setup.focus)
        return imported.findings(self.setup.preset) if imported else check(self.setup.preset)

    def _check(self) -> h.Node:
        preset, name, findings = self.setup.preset, LETTERS[self.setup.focus], self._findings()
        imported, defaults = self.session.imported.get(self.setup.focus), hidden_defaults(preset)
        cards = [
            h.div(".card.error.row.finding")[
                h.p(".grow")[finding.message],
                w.button(finding.remedy, "fix", finding.message) if finding.fix else h.span(".muted")[finding.remedy],
            ]
            for finding in findings
        ]
        chain = " → ".join(STAGES[stage].label for stage in active_stages(preset)) or "no sampler at all"
        others = imported.reading.other_keys if imported else []
        starters = (
            [
                h.b[title],
                purpose,
                h.span(".muted.small")[summary_of(starter)],
                w.button(f"Load into {name}", "load_preset", self.setup.focus, f"starter:{title}"),
            ]
            for title, (starter, purpose) in STARTERS.items()
        )
        return w.scrolling(
            "Check",
            h.div(".row")[
                w.text_box("Name this preset", preset.name, "rename", style="width: 18em"),
                w.button("Save by name", "save_preset"),
                h.span(".grow"),
                w.button("Import a file or paste", "open", "importing"),
                w.button("Export", "open", "exporting"),
            ],
            h.p[f"On {preset.engine}, preset {name} runs: ", h.b[chain], "."],
            h.p(".muted")[
                "It leaves out, so the engine sets: "
                f"{', '.join(f'{key} {value:g}' for key, value in defaults.items())}."
            ]
            if defaults
            else None,
            h.p(".muted")[
                f"Its {imported.reading.format.label} also holds these, which an export in that format keeps: "
                f"{', '.join(others[:60])}."
            ]
            if imported and others
            else None,
            h.div(".stack")[cards or h.p(".card")["No findings: every setting does what it says."]],
            h.h3(style="margin-top: 10px")["Presets to start from"],
            w.table(["Preset", "What it is for", "Settings", ""], starters),
        )

    def _every_engine(self) -> h.Node:
        chooser = w.tabs([CURRENT, *WORKED_CASES], self.case, "case")
        if self.case != CURRENT:
            sampler, row = worked_case(self.case)
            odds = ", ".join(f"{p:g}" for p in WORKED_CASES[self.case][0])
            results = on_every_engine(sampler.with_preset, sampler.preset, row)
            return [
                chooser,
                self._engines(results, row, sampler.vocabulary, sampler.preset.engine, f"Four tokens at {odds}. "),
            ]
        preset = self.setup.preset

        def at(place: Place) -> h.Node:
            lead = f"At the position chosen on Tune, after “…{place.text_before(30)}”. "
            job = self.work(
                "engines",
                (place, preset),
                lambda _: (on_every_engine(place.sampler, preset, place.row), place.row),
                0.08,
            )
            return self.result(
                job,
                "engines",
                lambda found: self._engines(found[0], found[1], self.source.vocabulary, preset.engine, lead),
            )

        return [chooser, self.result(self.place(), "place", at)]

    def _engines(
        self, results: list[EngineResult], row: Row, vocabulary: Vocabulary, reference: str, lead: str = ""
    ) -> h.Node:
        rows = (
            [
                h.b[r.engine],
                f"{len(r.final.ids):,}",
                f"{r.entropy:.2f}",
                percent(r.distance) if r.cause else "same",
                r.cause,
            ]
            if r.final
            else [h.b[r.engine], "", "", "refused", r.cause]
            for r in results
        )
        caption = f"{lead}Each cell is a token's chance in percent; an empty cell is a token that the engine cuts."
        return [
            self.chart("What survives on each engine", engines_grid(results, row, vocabulary, self.colour), caption),
            w.scrolling(
                "Differences",
                w.table(["Engine", "Kept", "Entropy", "Draws changed", f"Why it differs from {reference}"], rows),
            ),
        ]

    def _convert(self) -> h.Node:
        preset = self.setup.preset
        target = (
            self.target if self.target != preset.engine else next(name for name in ENGINES if name != preset.engine)
        )
        moved, changed, lost = translate(preset, target)

        def measured(track: Track) -> h.Node:
            job = self.work("distance", (track, preset, moved), lambda _: conversion_distance(track, preset, moved))
            return self.result(
                job, "distance", lambda sentence: h.p(class_=["card", {"stale": job.running}])[h.b[sentence]]
            )

        return w.scrolling(
            "Convert",
            h.div(".row")[
                f"Carry preset {LETTERS[self.setup.focus]} from {preset.engine} to",
                w.select(
                    "Engine to convert to", {name: name for name in ENGINES if name != preset.engine}, target, "target"
                ),
            ],
            w.table(
                ["Engine", "Settings, in order"], [[preset.engine, summary_of(preset)], [target, summary_of(moved)]]
            ),
            [h.p[h.b["Changed: "], text] for text in changed],
            [h.p[h.b["Lost: "], text] for text in lost] or h.p["Nothing is lost."],
            self.result(self.track(), "track", measured),
            h.div(".row")[
                w.button(f"Make {LETTERS[self.setup.focus]} the {target} preset", "convert", target, class_="primary"),
                h.span(".muted")[
                    "To close a gap, use “Behave like another preset” on the Sweep page." if lost else None
                ],
            ],
        )

    def _profiles(self) -> h.Node:
        rows = (
            [
                [h.b[engine.name], h.p(".muted.small")[engine.version]],
                [
                    ", ".join(STAGES[stage].label for stage in engine.order),
                    h.p(".muted.small")[
                        "Can be reordered. " if engine.movable else "Fixed order. ", engine.ties, " ", engine.notes
                    ],
                ],
                ", ".join(f"{key} {value:g}" for key, value in engine.defaults.items() if PARAMETERS[key].on) or "none",
                engine.evidence,
                "Seeds" if engine.seeds_carry else "Only distributions",
            ]
            for engine in ENGINES.values()
        )
        return w.scrolling(
            "Engines", w.table(["Engine", "Order", "Hidden defaults", "How it is known", "What carries over"], rows)
        )

    def on_fix(self, message: str) -> None:
        fix = next((finding.fix for finding in self._findings() if finding.message == message), None)
        self._edit(self.setup.focus, self.setup.preset.updated(**fix or {}))

    def on_rename(self, name: str) -> None:
        self.session.set_preset(self.setup.focus, self.setup.preset.named(name.strip()[:100]))

    def on_save_preset(self) -> None:
        name = NOTEBOOK.keep_named("preset", self.setup.preset.name, self.setup.preset.to_dict())
        self.session.saved_presets, self.session.notice = (
            None,
            Notice(f"Saved as “{name}”. It is now in each preset's menu."),
        )

    def on_case(self, case: str) -> None:
        self.case = case

    def on_target(self, engine: str) -> None:
        self.target = engine

    def on_convert(self, engine: str) -> None:
        self._edit(self.setup.focus, translate(self.setup.preset, engine).preset)
        self.view = self.views[0]
