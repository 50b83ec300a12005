"""The Cost page."""

from typing import Any

import htpy as h
from msgspec.structs import replace

from samplers.analysis.occupancy import RANGES
from samplers.experiments.timings import TimingsResult
from samplers.sources.dumps.dump import Dump
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.views.view import View


class Costs(ControlsPanel):
    page = "cost"

    def body(self) -> h.Node:
        return self.beside_controls(self._buckets() if self.tab == "Buckets" else self._timings())

    def _buckets(self) -> h.Node:
        chosen, source, position = self.workspace.buckets, self.source, self.workspace.position
        here, along = self.experiment("buckets", "instant"), self.experiment("buckets_along", "settled")
        named = next((name for name, known in RANGES.items() if known == chosen), "")

        def at_position(_: Any, view: View) -> h.Node:
            summary = h.p(".card", style="flex: none")[" ".join(view.sentences)] if view.sentences else None
            return [[self.chart(chart) for chart in view.charts[:1]], summary]

        return [
            h.div(".row.wrap")[
                w.select("Buckets", {"": "Your own", **{name: name for name in RANGES}}, named, "range"),
                w.number("Count", chosen.count, "bucket", "count"),
                w.number("from", chosen.low, "bucket", "low"),
                w.number("to", chosen.high, "bucket", "high"),
                w.checkbox("from the best logit", chosen.relative, "bucket", "relative"),
                w.number("Position", source.opening_position if position is None else position, "position")
                if isinstance(source, Dump)
                else None,
            ],
            self.outcome(here, at_position),
            h.div(".columns.fill")[
                self.outcome(
                    along,
                    lambda _, view: [self.chart(c, hint=" ".join([view.footnote, *view.caveats])) for c in view.charts],
                    notes=False,
                ),
                self.outcome(here, lambda _, view: [self.chart(c) for c in view.charts[1:]], notes=False)
                if here.outcome
                else None,
            ],
        ]

    def _timings(self) -> h.Node:
        shown = self.experiment("cost", "settled")

        def measured(result: TimingsResult, view: View) -> h.Node:
            is_usable = result.advice and not shown.is_stale
            advice = (
                w.button(f"Use {result.advice.change}", "take_advice", class_="primary")
                if result.advice and is_usable
                else None
            )
            sentences = [h.p[sentence] for sentence in view.sentences]
            return w.scrolling(
                "Timings",
                w.verdict(view.verdict, advice),
                sentences,
                h.div(".tiles.large")[map(self.chart, view.charts)],
            )

        speed = w.number("Your model's tokens a second", self.workspace.tokens_per_second, "speed")
        again = None if shown.running else w.button("Measure again", "ask", "cost")
        return [h.div(".row")[speed, again], self.outcome(shown, measured)]

    def on_range(self, name: str) -> None:
        self.on_set_field("buckets", RANGES.get(name, self.workspace.buckets))

    def on_bucket(self, field: str, text: str | bool) -> None:
        read = {"relative": lambda checked, _: checked, "count": w.to_whole}.get(field, w.to_number)
        value = read(text, "The count" if field == "count" else "The range")
        self.on_set_field("buckets", replace(self.workspace.buckets, **{field: value}))

    def on_position(self, text: str) -> None:
        position = w.to_whole(text, "The position")
        if isinstance(self.source, Dump):
            self.source.stretch_at(position)  # Refuses a row that the dump lacks.
            self.session.adjust(position=position, cursor=None)

    def on_speed(self, text: str) -> None:
        self.on_set_field("tokens_per_second", w.to_number(text, "The speed"))

    def on_take_advice(self) -> None:
        shown = self.on_screen[0]
        if not shown.is_stale and shown.result.advice:
            self.edit(self.workspace.focus, shown.result.advice.preset)
