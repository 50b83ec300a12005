"""The Adaptive-p page."""

from typing import Any

import htpy as h

from samplers.engines import engine_of
from samplers.engines.editing import on_engine, set_value
from samplers.experiments.adaptive import is_adaptive
from samplers.experiments.spec import LETTERS
from samplers.registry import EXPERIMENTS
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.panels.panel import Pace
from samplers.ui.session import Notice
from samplers.views.view import View

PACES: dict[str, Pace] = {"first_token": "instant", "adaptive_worth": "settled"}


class Adaptive(ControlsPanel):
    page = "adaptive"

    def entered(self) -> None:
        running = [index for index, preset in enumerate(self.workspace.presets) if is_adaptive(preset)]
        if running and self.workspace.focus not in running:
            self.session.adjust(focus=running[0])

    def body(self) -> h.Node:
        main = (
            self._main()
            if is_adaptive(self.workspace.preset)
            else w.empty_state(
                f"Adaptive-p is not running in preset {LETTERS[self.workspace.focus]}. "
                "It favours tokens near a target probability, and steers by a moving average of its picks.",
                w.button("Turn it on", "turn_on", class_="primary"),
            )
        )
        return h.div(".split")[self.controls(), h.div(".stack.grow")[main]]

    def _main(self) -> h.Node:
        course = self.experiment("adaptive")
        kind = next(
            kind
            for kind, one in EXPERIMENTS.items()
            if (one.page, one.tab) == (self.page, self.tab) and kind != "adaptive"
        )
        lower = self.experiment(kind, PACES.get(kind))

        def along(_: Any, view: View) -> h.Node:
            return [self.chart(chart, "step", "Click a point to select its step.") for chart in view.charts[:1]]

        def at_step(_: Any, view: View) -> h.Node:
            return [self.chart(chart) for chart in view.charts[1:]]

        def beside(_: Any, view: View) -> h.Node:
            tables = [
                h.div(".stack.scroll", tabindex=0)[w.view_table(table)]
                for table in view.tables
                if table.audience == "all"
            ]
            return [[self.chart(chart) for chart in view.charts], tables]

        def answer(_: Any, view: View) -> h.Node:
            return [
                w.verdict(view.verdict),
                h.p(style="flex: none")[" ".join(view.sentences), " ", h.span(".muted.small")[view.footnote]],
            ]

        own_caveats = course.outcome.view.caveats if course.outcome else []
        caveats = [text for text in lower.outcome.view.caveats if text not in own_caveats] if lower.outcome else []
        return [
            self.outcome(lower, answer, notes=False) if kind == "adaptive_worth" and lower.outcome else None,
            self.outcome(course, along),
            h.div(".row")[
                w.tabs(self.tabs, self.tab, "tab"),
                h.span(".grow"),
                self.first_row_box(),
                w.number("Step", course.result.step if course.result else 0, "step"),
                w.number("Seed", self.workspace.seed, "whole", "seed", "The seed"),
            ],
            h.div(".columns.fill")[
                self.outcome(course, at_step, notes=False) if kind == "first_token" and course.outcome else None,
                self.outcome(lower, beside, notes=False),
            ],
            [h.p(".small.caveat")[text] for text in caveats],
        ]

    def on_step(self, step: Any, *_: Any) -> None:
        self.on_set_field("step", max(w.to_whole(step, "The step"), 0))

    def on_turn_on(self) -> None:
        preset = self.workspace.preset
        if "adaptive_target" not in engine_of(preset).keys:
            self.session.notice = Notice(f"{preset.engine} has no adaptive-p, so this preset is now for llama.cpp.")
            preset = on_engine(preset, "llama.cpp")
        settings = engine_of(preset).settings(preset)
        for key, value in {
            "mirostat": 0,
            "temperature": settings["temperature"] or 1.0,
            "min_p": settings["min_p"] or 0.05,
            "adaptive_target": 0.45,
        }.items():
            preset = set_value(preset, key, value)
        self.edit(self.workspace.focus, preset)
