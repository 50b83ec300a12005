"""The Adaptive-p page."""

from collections.abc import Callable, Hashable
from typing import Any

import htpy as h
import numpy as np

from samplers.engines import engine_of
from samplers.engines.editing import on_engine, set_value
from samplers.engines.sampler import Sampler
from samplers.experiments import adaptive
from samplers.experiments.adaptive import Course
from samplers.experiments.setup import LETTERS
from samplers.experiments.track import Track
from samplers.figures import adaptive as charts
from samplers.figures.style import percent, visible
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.panels.panel import Keepable

PATIENCE = 0.08


class Adaptive(ControlsPanel):
    views = ("This step and the first", "Decays and reach", "llama.cpp against ik", "Beside other samplers")

    def forget_source(self) -> None:
        self.step: int | None = None

    def entered(self) -> None:
        running = [index for index, preset in enumerate(self.setup.presets) if adaptive.is_adaptive(preset)]
        if running and self.setup.focus not in running:
            self.session.update(focus=running[0])

    def keepable(self) -> Keepable:
        return Keepable("adaptive", self.setup)

    def body(self) -> h.Node:
        if adaptive.is_adaptive(self.setup.preset):
            main = self.result(self.track(), "track", self._main)
        else:
            main = w.empty_state(
                f"Adaptive-p is not running in preset {LETTERS[self.setup.focus]}. "
                "It favours tokens near a target probability, and steers by a moving average of its picks.",
                w.button("Turn it on", "turn_on", class_="primary"),
            )
        return h.div(".split")[self.controls(), h.div(".stack.grow")[main]]

    def _computed(
        self, slot: str, key: Hashable, compute: Callable[[], Any], render: Callable[[Any], h.Node]
    ) -> h.Node:
        return self.result(self.work(slot, key, lambda _: compute(), PATIENCE), slot, render)

    def _main(self, track: Track) -> h.Node:
        preset, seed = self.setup.preset, self.setup.seed

        def page(course: Course) -> h.Node:
            busiest = int(course.column("candidates")[:24].argmax())
            step = busiest if self.step is None else min(self.step, len(course.moments) - 1)
            forced = int((course.column("candidates") == 1).sum())
            wanted = course.column("wanted")
            caption = (
                f"The picks average {percent(course.reached)} against a target of {percent(course.target)}. "
                f"{forced} of {len(wanted)} steps are forced, "
                f"and the target is clamped on {int(((wanted < 0) | (wanted > 1)).sum())}. "
                "Click a point to select its step."
            )
            lower = dict(zip(self.views, (self._step, self._decays, self._forks, self._others), strict=True))[self.view]
            return [
                self.chart(
                    "Along the text",
                    charts.along_the_text(course, track.vocabulary, self.colour, step),
                    caption,
                    "step",
                ),
                h.div(".row")[
                    w.tabs(self.views, self.view, "view"),
                    h.span(".grow"),
                    w.number("Step", step, "step"),
                    w.number("Seed", seed, "whole", "seed", "The seed"),
                ],
                h.div(".columns.fill")[lower(track, course, step)],
            ]

        return self._computed("course", (track, preset, seed), lambda: adaptive.courses(track, [preset], seed)[0], page)

    def _step(self, track: Track, course: Course, step: int) -> h.Node:
        moment, preset, first = course.moments[step], course.preset, track.at(0)
        found = adaptive.transform_at(moment)
        chosen = visible(track.vocabulary.text(moment.token), 20)
        about_step = (
            f"The adapted target (dotted) is {percent(found.target)}. Candidates: {moment.candidates:,}. Drawn: "
            f"{chosen}"
        )

        def cliff_chart(cliff: adaptive.Cliff) -> h.Node:
            now, worst = cliff.at(course.target), cliff.chances.argmax()
            caption = (
                f"Two rerolls start alike {percent(now)} of the time at this target, "
                f"{percent(cliff.off)} with it off, and {percent(cliff.chances[worst])} at {cliff.targets[worst]:g}."
            )
            return self.chart(
                "The chance of a shared first token",
                charts.first_token_cliff(cliff, course.target, self.colour),
                caption,
            )

        any_target = preset.updated(adaptive_target=0.5, adaptive_decay=None)
        sampler = Sampler(any_target, 1, vocabulary=track.vocabulary, history=first.history or ())
        return [
            self.chart(
                "The transform at this step", charts.transform_curve(found, track.vocabulary, self.colour), about_step
            ),
            self._computed(
                "cliff", (track, any_target), lambda: adaptive.first_token_cliff(sampler, first.row), cliff_chart
            ),
        ]

    def _decays(self, track: Track, course: Course, _step: int) -> h.Node:
        preset, seed = course.preset, self.setup.seed

        def overlay(found: list[Course]) -> h.Node:
            named = {f"decay {engine_of(one.preset).given(one.preset)['adaptive_decay']:g}": one for one in found}
            swings = ", ".join(
                f"±{one.column('average').std():.0%} at {name.split()[1]}" for name, one in named.items()
            )
            return self.chart(
                "Several decays",
                charts.averages(named, self.colour),
                f"A low decay oscillates, and a high one is sluggish. The average swings {swings}.",
            )

        def reach(found: tuple[Any, Any]) -> h.Node:
            caption = (
                f"Behind this preset's cuts, the picks can average only {percent(found[1].min())} to "
                f"{percent(found[1].max())} on this text."
            )
            outside = "" if found[1].min() <= course.target <= found[1].max() else " Your target is out of reach."
            return self.chart(
                "What a target really reaches", charts.reach(*found, course.target, self.colour), caption + outside
            )

        any_target = preset.updated(adaptive_target=0.5)
        return [
            self._computed(
                "decays",
                (track, preset, seed),
                lambda: adaptive.courses(track, adaptive.with_decays(preset), seed),
                overlay,
            ),
            self._computed("reach", (track, any_target, seed), lambda: adaptive.reach(track, any_target, seed), reach),
        ]

    def _forks(self, track: Track, course: Course, _step: int) -> h.Node:
        preset, seed = course.preset, self.setup.seed

        def overlay(found: tuple[list[Course], float]) -> h.Node:
            (mainline, ik), cut = found
            gap = np.abs(mainline.column("average") - ik.column("average")).mean()
            caption = (
                f"The averages lie {gap * 100:.1f} points apart. "
                f"The stages before adaptive-p cut {percent(cut)} of the mass: ik counts it, and llama.cpp does not."
            )
            return self.chart(
                "The same logits on both",
                charts.averages({"llama.cpp": mainline, "ik_llama.cpp": ik}, self.colour),
                caption,
            )

        def compute() -> tuple[list[Course], float]:
            found = adaptive.courses(track, adaptive.on_both_forks(preset), seed)
            return found, adaptive.cut_mass(track, found[0])

        def errors(found: list[adaptive.TailError]) -> h.Node:
            rows = ([f"{e.threshold:g}", f"{e.tokens:,.0f}", f"{e.mean:.1e}", f"{e.worst:.1e}"] for e in found)
            partial = (
                " This source lists only part of each row, so the tail is an estimate."
                if track.at(0).row.partial
                else ""
            )
            return h.div(".stack")[
                h.h3["ik's tail threshold"],
                w.table(["Logits below the best", "Tokens counted", "Mean error", "Worst error"], rows),
                h.p(".muted.small")[
                    "ik leaves out tokens below its threshold, "
                    f"so the probability that it feeds the average is too high by this share.{partial}"
                ],
            ]

        return [
            self._computed("forks", (track, preset, seed), compute, overlay),
            self._computed("tail", track, lambda: adaptive.tail_errors(track), errors),
        ]

    def _others(self, track: Track, course: Course, _step: int) -> h.Node:
        def histogram(found: dict[str, Any]) -> h.Node:
            shares = "; ".join(f"{name.lower()}, {percent(values[:2].sum())}" for name, values in found.items())
            return self.chart(
                "Which tokens get picked",
                charts.pick_histograms(found, self.colour),
                f"Picks of tokens under 1%: {shares}.",
            )

        seed = self.setup.seed
        return self._computed(
            "others",
            (track, course.preset, seed),
            lambda: adaptive.beside_others(track, course.preset, seed),
            histogram,
        )

    def on_step(self, step: Any, *_: Any) -> None:
        self.step = max(w.to_whole(step, "The step"), 0)

    def on_turn_on(self) -> None:
        preset = self.setup.preset
        preset = preset if "adaptive_target" in engine_of(preset).keys else on_engine(preset, "llama.cpp")
        settings = engine_of(preset).settings(preset)
        for key, value in {
            "mirostat": 0,
            "temperature": settings["temperature"] or 1.0,
            "min_p": settings["min_p"] or 0.05,
            "adaptive_target": 0.45,
        }.items():
            preset = set_value(preset, key, value)
        self._edit(self.setup.focus, preset)
