"""The Sweep page."""

from typing import Any

import htpy as h
import numpy as np
from msgspec.structs import replace

from samplers.errors import LabError
from samplers.experiments import tuner
from samplers.experiments.setup import LETTERS, Axis
from samplers.experiments.sweep import ROW_MEASURES, Sweep, variable_keys, varied
from samplers.experiments.track import Track
from samplers.experiments.tuner import Confirmation, Goal, Search
from samplers.figures.sweep import sweep_chart
from samplers.notebook.results import from_sweep
from samplers.parameters import MAIN_KEYS, PARAMETERS
from samplers.preset import Preset
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.panels.panel import Keepable
from samplers.ui.session import Session

AIMS = {
    "value": "Reach a value",
    "limit": "Push a measure, under a limit",
    "like": "Behave like another preset",
    "carry": "Carry it from another model",
}
LABELS = {name: about.label for name, about in ROW_MEASURES.items()}


def _shown(name: str, value: float) -> str:
    return ROW_MEASURES[name].style.format(value) if name in ROW_MEASURES else f"{value:.2%}"


class Sweeps(ControlsPanel):
    views = ("Sweep", "Tune to a goal")

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.form = {"aim": "value", "measure": "entropy", "value": "1.5", "direction": "max"}
        self.form |= {"limited": "unlikely", "limit": "1%", "like": "0", "origin": "story"}
        self.varied = ["temperature"]

    def keepable(self) -> Keepable:
        job = self.session.jobs.get("sweep" if self.view == "Sweep" else "search")
        if not job or not job.result:
            raise LabError("There is nothing to keep yet. Run a sweep or a search first.")
        if self.view != "Sweep":
            return Keepable(
                "tune", self.setup.but(presets=(job.result.preset, job.result.best()[0].preset.named("Tuned")))
            )
        setup = self.setup.but(positions=max(job.result.done, 1))
        return Keepable("sweep", setup, from_sweep(setup, job.result))

    def body(self) -> h.Node:
        main = self.result(self.track(), "track", self._sweep if self.view == "Sweep" else self._goal)
        return h.div(".split")[self.controls(), h.div(".stack.grow")[w.tabs(self.views, self.view, "view"), main]]

    def _axis_row(self, index: int) -> h.Node:
        axes, keys = self.setup.axes, {key: PARAMETERS[key].label for key in variable_keys(self.setup.preset)}
        axis = axes[index] if index < len(axes) else None
        name = ("Across", "Up")[index]
        fields: Any = axis and [
            w.number(label, getattr(axis, field), "axis", index, field)
            for label, field in (("from", "low"), ("to", "high"), ("steps", "steps"))
        ]
        chooser = w.select(
            f"Parameter {name.lower()}",
            ({"": "nothing"} if index else {}) | keys,
            axis.key if axis else "",
            "axis_key",
            index,
            style="width: 9em",
        )
        return h.div(".row")[h.label[h.b[name], chooser], fields]

    def _sweep(self, track: Track) -> h.Node:
        setup = self.setup

        def work(job: Job) -> Sweep:
            job.result = Sweep(track, setup.preset, setup.axes, setup.unlikely, setup.seed)
            return job.result.complete(job.progress)

        def chart(sweep: Sweep) -> h.Node:
            grid, about = sweep.grid(setup.measure), ROW_MEASURES[setup.measure]
            origin = "one reroll of this preset" if self.source.writes else "the recorded text"
            refused = " Blank cells are settings that the engine refuses." if np.isnan(grid).any() else ""
            span = f"from {about.style.format(np.nanmin(grid))} to {about.style.format(np.nanmax(grid))}"
            caption = (
                f"{about.meaning} It runs {span} here, over {sweep.done} positions of {origin}. "
                f"Click a cell to load it into Tune.{refused}"
            )
            return self.chart(about.label, sweep_chart(sweep, setup.measure, self.colour), caption, "cell")

        job = self.settled_work(
            "sweep",
            (track, setup.preset.without(axis.key for axis in setup.axes), setup.axes, setup.unlikely),
            work,
            pausable=False,
        )
        return [
            h.div(".row.wrap", style="gap: 6px 24px")[self._axis_row(0), self._axis_row(1)],
            h.div(".row")[
                h.label[h.b["Measure"], w.select("Measure", LABELS, setup.measure, "measure")],
                w.number("Positions, at most", setup.positions, "whole", "positions", "The number of positions"),
                w.progress(job, "sweep"),
            ],
            self.result(job, "sweep", chart),
        ]

    def _goal_fields(self) -> h.Node:
        form = self.form

        def choice(label: str, field: str, options: dict[Any, str]) -> h.Node:
            return w.select(label, options, form[field], "form", field)

        def box(label: str, field: str, width: int = 5) -> h.Node:
            return w.text_box(label, form[field], "form", field, style=f"width: {width}em")

        if form["aim"] == "value":
            return ["until", choice("Measure to reach", "measure", LABELS), "is", box("Value", "value")]
        if form["aim"] == "limit":
            direction = choice("Direction", "direction", {"max": "as high as possible", "min": "as low as possible"})
            return [
                "to make",
                choice("Measure to push", "measure", LABELS),
                direction,
                "while",
                choice("Measure to limit", "limited", LABELS),
                "is under",
                box("Limit", "limit"),
            ]
        if form["aim"] == "like":
            others = {
                str(index): f"{self.setup.label(index)} ({preset.engine})"
                for index, preset in enumerate(self.setup.presets)
            }
            return ["until it draws like", choice("Preset to match", "like", others)]
        return ["until it behaves here as it does on", box("A GGUF, a dump or a sample", "origin", 24)]

    def _goal(self, _track: Track) -> h.Node:
        job, confirming = self.job("search"), self.job("confirm")
        keys = [
            key for key in variable_keys(self.setup.preset) if key in (*MAIN_KEYS, *self.shown_keys([self.setup.focus]))
        ]
        search: Search | None = job.result if job else None
        results: h.Node = h.p(".muted")[
            "The search runs on recorded logits, without the model. Choose a goal, and press Find."
        ]
        if job and job.error:
            results = w.problem(job.error)
        elif job and search and search.trials:
            results = [
                h.p(".card.verdict", role="status")[
                    h.b["Best so far. " if job.running or job.stopped else "", search.outcome()]
                ],
                self._trials(search, confirming),
            ]
        return w.scrolling(
            "Tune to a goal",
            w.tabs(AIMS, self.form["aim"], "form", "aim"),
            h.div(".row.wrap", style="gap: 4px 12px")[
                h.b[f"In preset {LETTERS[self.setup.focus]}, vary"],
                [w.checkbox(PARAMETERS[key].label, key in self.varied, "vary", key) for key in keys],
            ],
            h.div(".row.wrap")[self._goal_fields()],
            h.div(".row")[
                w.button("Find", "find", class_="primary"), w.progress(job, "search") if job and job.running else None
            ],
            results,
        )

    def _trials(self, search: Search, confirming: Job | None) -> h.Node:
        trials = search.best(tuner.CONFIRMED)
        observed: dict[Preset, Confirmation] = {
            one.preset: one for one in (confirming.result if confirming else None) or ()
        }
        names = list(ROW_MEASURES) if observed else list(trials[0].values)
        rows: list[list[h.Node]] = []
        for index, trial in enumerate(trials):
            seen = observed.get(trial.preset)
            values = seen.predicted if seen else trial.values
            rows.append(
                [
                    search.settings(trial.preset),
                    *(_shown(name, values[name]) if name in values else "" for name in names),
                    w.button("Use on Tune", "use", index),
                ]
            )
            rows += (
                [[h.i["observed in real rerolls"], *(h.i[_shown(name, seen.observed[name])] for name in names), ""]]
                if seen
                else []
            )
        note = "Recorded logits do not show where a preset's own text would wander."
        confirm = w.button("Confirm with real rerolls", "confirm") if self.source.writes else self.starter_button()
        return [
            w.table(["Predicted for", *(LABELS.get(name, "Draws that differ") for name in names), ""], rows),
            h.div(".row")[
                h.span(".muted")[note],
                w.progress(confirming, "confirm") if confirming and confirming.running else confirm,
            ],
            w.problem(confirming.error) if confirming and confirming.error else None,
        ]

    def on_measure(self, name: str) -> None:
        self.session.update(measure=name)

    def on_axis_key(self, index: int, key: str) -> None:
        axes = list(self.setup.axes)
        axes[index : index + 1] = [Axis(key, *(PARAMETERS[key].slider or (0, 1))[:2])] if key else []
        self.session.update(axes=tuple(axes))

    def on_axis(self, index: int, field: str, text: str) -> None:
        axes = list(self.setup.axes)
        value = w.to_whole(text, "The number of steps") if field == "steps" else w.to_number(text, "The range")
        axes[index] = replace(axes[index], **{field: value})
        self.session.update(axes=tuple(axes))

    def on_cell(self, x: float, y: float) -> None:
        keys = [axis.key for axis in self.setup.axes]
        self._into_tune(varied(self.setup.preset, keys, (x, y)[: len(keys)]))

    def _into_tune(self, preset: Preset) -> None:
        self._edit(min(self.setup.focus, 1), preset)
        self.request = "tune"

    def on_form(self, field: str, value: str) -> None:
        self.form[field] = value

    def on_vary(self, key: str, wanted: bool) -> None:
        self.varied = [other for other in self.varied if other != key] + [key] * wanted

    def on_find(self) -> None:
        form, setup, track = dict(self.form), self.setup, self.track().latest
        texts = {
            "value": [f"{form['measure']}={form['value']}"],
            "limit": [f"{form['measure']}={form['direction']}", f"{form['limited']}<{form['limit']}"],
        }
        goals = [Goal.parse(text) for text in texts.get(form["aim"], ())]
        like = setup.presets[min(int(form["like"]), len(setup.presets) - 1)] if form["aim"] == "like" else None
        keys = [key for key in self.varied if key in variable_keys(setup.preset)]

        def work(job: Job) -> Search:
            wanted = tuner.character_on(form["origin"], setup, job.progress) if form["aim"] == "carry" else goals
            job.result = Search(track, setup.preset, keys, wanted, like, setup.unlikely)
            return job.result.run(job.progress)

        self.on_stop("confirm")
        self.session.jobs.pop("confirm", None)
        self.work("search", object(), work, 0)

    def on_confirm(self) -> None:
        search, source, setup = self.session.jobs["search"].result, self.source, self.setup
        self.work("confirm", object(), lambda job: tuner.confirm(search, source, setup, job.progress), 0)

    def on_use(self, index: int) -> None:
        self._into_tune(self.session.jobs["search"].result.best(tuner.CONFIRMED)[index].preset)
