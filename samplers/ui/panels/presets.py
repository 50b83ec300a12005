"""The Presets page."""

from typing import Any

import htpy as h

from samplers.engines import ENGINES
from samplers.engines.starters import STARTERS
from samplers.engines.summary import summary_of
from samplers.experiments.check import CheckResult
from samplers.experiments.convert import ConvertSpec
from samplers.experiments.engines import WORKED_CASES
from samplers.experiments.spec import LETTERS
from samplers.formats import findings_of
from samplers.parameters import PARAMETERS, STAGES
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.session import Notice
from samplers.views.view import View


class Presets(ControlsPanel):
    page = "presets"

    @property
    def tabs(self) -> tuple[str, ...]:
        return (*super().tabs, "Engines")

    def body(self) -> h.Node:
        views = (self._check, self._every_engine, self._convert, self._verify, self._profiles)
        return self.beside_controls(self.guarded(views[self.tabs.index(self.tab)]))

    def _check(self) -> h.Node:
        def findings(result: CheckResult, view: View) -> h.Node:
            cards = [
                h.div(".card.error.row.finding")[
                    h.p(".grow")[found.message],
                    w.button(found.remedy, "fix", found.message) if found.fix else h.span(".muted")[found.remedy],
                ]
                for found in result.findings
            ]
            others = (
                f"Its {result.file_format} also holds these, which are not sampler settings: "
                f"{', '.join(result.other_keys[:60])}."
            )
            return [
                [h.p[sentence] for sentence in view.sentences],
                h.p(".muted")[others] if result.other_keys else None,
                h.div(".stack")[cards or h.p(".card")[view.verdict]],
            ]

        focus = self.workspace.focus
        starters = (
            [
                h.b[title],
                purpose,
                h.span(".muted.small")[summary_of(starter)],
                w.button(f"Load into {LETTERS[focus]}", "load_preset", focus, f"starter:{title}"),
            ]
            for title, (starter, purpose) in STARTERS.items()
        )
        return w.scrolling(
            "Check",
            h.div(".row")[
                w.text_box("Name this preset", self.workspace.preset.name, "rename", style="width: 18em"),
                w.button("Save by name", "save_preset"),
                h.span(".grow"),
                w.button("Import a file or paste", "open", "importing"),
                w.button("Export", "open", "exporting"),
            ],
            self.outcome(self.experiment("check", "instant"), findings),
            h.h3(style="margin-top: 10px")["Presets to start from"],
            w.table(["Preset", "What it is for", "Settings", ""], starters),
        )

    def _every_engine(self) -> h.Node:
        def engines(_: Any, view: View) -> h.Node:
            return [map(self.chart, view.charts), w.scrolling("Differences", w.view_table(view.tables[0]))]

        cases = {"": "The position chosen on Tune"} | {name: name for name in WORKED_CASES}
        shown = self.experiment("engines", "instant")
        return [w.tabs(cases, self.workspace.case, "set_field", "case"), self.outcome(shown, engines)]

    def _convert(self) -> h.Node:
        preset, letter = self.workspace.preset, LETTERS[self.workspace.focus]
        target = self.workspace.spec(ConvertSpec).engine

        def measured(_: Any, view: View) -> h.Node:
            advice = "To close a gap, use “Behave like another preset” on the Sweep page."
            has_losses = any(sentence.startswith("Lost") for sentence in view.sentences)
            sentences = [h.p[sentence] for sentence in (*view.sentences, *[advice] * has_losses)]
            return [w.view_table(view.tables[0]), sentences, w.verdict(view.verdict)]

        others = {name: name for name in ENGINES if name != preset.engine}
        return w.scrolling(
            "Convert",
            h.div(".row")[
                f"Carry preset {letter} from {preset.engine} to",
                w.select("Engine to convert to", others, target, "set_field", "target"),
                w.button(f"Make {letter} the {target} preset", "convert", class_="primary"),
            ],
            self.outcome(self.experiment("convert"), measured),
        )

    def _verify(self) -> h.Node:
        purpose = (
            "Verifying has your server write with this preset, and tests whether its choices fit what the app predicts."
        )
        if not getattr(self.source, "engine", ""):
            return w.empty_state(purpose, w.button("Connect to a server", "open", "source"))
        shown = self.experiment("verify", "asked")
        if shown.job is None:
            return w.empty_state(purpose, w.button("Verify", "ask", "verify", class_="primary"))
        again = w.button("Verify again", "ask", "verify", disabled=shown.running)
        return w.scrolling(
            "Verify",
            h.div(".row")[again, h.b["Out of date: the preset or the prompt has changed."] if shown.is_stale else None],
            self.outcome(shown, lambda _, view: [w.verdict(view.verdict), [h.p[text] for text in view.sentences]]),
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
        preset = self.workspace.preset
        fix = next((finding.fix for finding in findings_of(preset) if finding.message == message), None)
        self.edit(self.workspace.focus, preset.updated(**fix or {}))

    def on_rename(self, name: str) -> None:
        self.session.set_preset(self.workspace.focus, self.workspace.preset.named(name.strip()[:100]))

    def on_save_preset(self) -> None:
        name = self.session.notebook.keep_named("preset", self.workspace.preset.name, self.workspace.preset)
        self.session.named_presets = None
        self.session.notice = Notice(f"Saved as “{name}”. It is now in each preset's menu.")

    def on_convert(self) -> None:
        self.edit(self.workspace.focus, self.workspace.spec(ConvertSpec).translation().preset)
        self.on_tab("Check")
