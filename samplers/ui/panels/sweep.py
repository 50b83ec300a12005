"""The Sweep page."""

from dataclasses import replace as replace_fields
from typing import Any

import htpy as h
from msgspec.structs import replace

from samplers.analysis.search import Goal
from samplers.analysis.survey import ROW_MEASURES
from samplers.analysis.variation import slider_range, variable_keys, varied
from samplers.engines.summary import summary_of
from samplers.errors import LabError
from samplers.experiments.goal import GoalResult
from samplers.experiments.recommend import RecommendResult
from samplers.experiments.spec import LETTERS, MOST_IN_THE_APP
from samplers.experiments.sweep import Axis
from samplers.parameters import MAIN_KEYS, PARAMETERS
from samplers.preset import Preset
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.session import Notice
from samplers.views.view import View
from samplers.words import counted

AIMS = {"goals": "Reach goals", "like": "Behave like another preset", "carry": "Carry it from another model"}
RELATIONS = {
    "=": "is",
    "<": "is under",
    ">": "is over",
    "max": "is as high as possible",
    "min": "is as low as possible",
}
LABELS = {name: about.label for name, about in ROW_MEASURES.items()}
USUAL_VALUES = {"tokens_kept": 10, "mass_kept": 0.9, "entropy": 1.5, "unlikely": 0.01, "surprise": 2}


class Sweeps(ControlsPanel):
    page = "sweep"

    def body(self) -> h.Node:
        return self.beside_controls(
            {"Sweep": self._sweep, "Find a preset": self._recommend}.get(self.tab, self._goal)()
        )

    def _recommend(self) -> h.Node:
        workspace, letter = self.workspace, LETTERS[self.workspace.focus]
        if not self.can_write:
            return self.needs_model("Finding a preset compares the replies that many settings write.")
        on_tasks = workspace.on_tasks and bool(workspace.tasks)
        shown = self.experiment("recommend", "asked", on_tasks=on_tasks, tasks=workspace.tasks * on_tasks)
        places = {"": f"on my {counted(len(workspace.prompts), 'prompt')}"}
        places |= {"tasks": f"on my {counted(len(workspace.tasks), 'task')}"} if workspace.tasks else {}

        def found(result: RecommendResult, view: View) -> h.Node:
            ways = [w.button(f"Load into {letter}", "use"), w.button("Blind test", "blind")]
            tables = [w.view_table(table) for table in view.tables if table.audience == "all"]
            charts = [h.div(".stack", style="height: 24em")[self.chart(chart)] for chart in view.charts]
            return [
                w.verdict(view.verdict, ways if result.preset and not shown.is_stale else None),
                w.scrolling("Find a preset", charts, [h.p[sentence] for sentence in view.sentences], tables),
            ]

        about = (
            f"This writes real replies with about 25 settings in place of {letter}, from each family of samplers. "
            "It then checks the most promising on fresh seeds, and recommends one only if it holds up."
        )
        return [
            h.div(".row")[
                w.button(f"Find a better preset than {letter}", "ask", "recommend", class_="primary"),
                w.select("Where", places, "tasks" if on_tasks else "", "where"),
                w.button("Edit or load tasks", "open", "tasks"),
                h.b["Out of date: the preset, prompt or tasks have changed."]
                if shown.is_stale and shown.is_behind
                else None,
            ],
            self.outcome(shown, found) if shown.job else w.empty_state(about),
        ]

    def _axis_row(self, index: int) -> h.Node:
        axes, keys = self.workspace.axes, {key: PARAMETERS[key].label for key in variable_keys(self.workspace.preset)}
        axis = axes[index] if index < len(axes) else None
        name = ("Across", "Up")[index]
        fields: Any = axis and [
            w.number(label, getattr(axis, field), "axis", index, field)
            for label, field in (("from", "low"), ("to", "high"), ("steps", "steps"))
        ]
        options, chosen = ({"": "nothing"} if index else {}) | keys, axis.key if axis else ""
        chooser = w.select(f"Parameter {name.lower()}", options, chosen, "axis_key", index, style="width: 9em")
        return h.div(".row")[h.label[h.b[name], chooser], fields]

    def _sweep(self) -> h.Node:
        workspace = self.workspace
        hint = f"Click a cell to load it into preset {LETTERS[workspace.focus]}."
        return [
            h.div(".row.wrap", style="gap: 6px 24px")[self._axis_row(0), self._axis_row(1)],
            h.div(".row")[
                h.label[h.b["Measure"], w.select("Measure", LABELS, workspace.measure, "set_field", "measure")],
                w.number("Positions, at most", workspace.positions, "whole", "positions", "The number of positions"),
            ],
            self.outcome(self.experiment("sweep", "settled"), lambda _, view: self.chart(view.charts[0], "cell", hint)),
        ]

    def _goal_row(self, index: int, goal: Goal) -> h.Node:
        scale = 100 if goal.is_share else 1
        value: h.Node = [
            w.number("", goal.value * scale, "goal", index, "value", aria_label=f"Value {index + 1}"),
            "%" * goal.is_share,
        ]
        return h.div(".row")[
            "and" if index else "until",
            w.select(f"Measure {index + 1}", LABELS, goal.measure, "goal", index, "measure"),
            w.select(f"Relation {index + 1}", RELATIONS, goal.relation, "goal", index, "relation"),
            None if goal.relation in ("max", "min") else value,
            w.button("Remove", "drop_goal", index, class_="link")
            if index
            else w.button("Add a goal", "add_goal", class_="link"),
        ]

    def _aim_fields(self) -> tuple[str, h.Node]:
        workspace = self.workspace
        if workspace.like:
            options = {
                "": f"{workspace.like.name or 'Unnamed'}: {summary_of(workspace.like)} ({workspace.like.engine})"
            }
            options |= {
                str(i): f"{workspace.label(i)} ({p.engine})"
                for i, p in enumerate(workspace.presets)
                if p != workspace.like
            }
            return "like", h.div(".row")["until it draws like", w.select("Preset to match", options, "", "like")]
        if workspace.carry_from is not None:
            box = w.text_box(
                "A GGUF, a dump or a sample", workspace.carry_from, "set_field", "carry_from", style="width: 24em"
            )
            return "carry", h.div(".row")["until it behaves here as it does on", box]
        return "goals", [self._goal_row(index, goal) for index, goal in enumerate(workspace.goals)]

    def _goal(self) -> h.Node:
        workspace, (aim, fields) = self.workspace, self._aim_fields()
        possible = variable_keys(workspace.preset)
        offered = [key for key in possible if key in (*self.shown_keys([workspace.focus]), *MAIN_KEYS, *workspace.keys)]
        shown = self.experiment("goal", "asked", keys=tuple(key for key in workspace.keys if key in possible))

        def found(result: GoalResult, view: View) -> h.Node:
            is_usable = result.preset and not shown.is_stale and not shown.running
            use = (
                w.button("Use on Tune" if workspace.focus < 2 else f"Use in {LETTERS[workspace.focus]}", "use")
                if is_usable
                else None
            )
            tables = [w.view_table(table) for table in view.tables if table.audience == "all"]
            return [w.verdict(view.verdict, use), [h.p[sentence] for sentence in view.sentences], tables]

        method = (
            "It searches on the rows of a few replies, and then checks the result on new ones."
            if self.can_write
            else "It searches on the recorded rows. Load a model to have the result checked on real replies."
        )
        return w.scrolling(
            "Tune to a goal",
            w.tabs(AIMS, aim, "aim"),
            h.div(".row.wrap", style="gap: 4px 12px")[
                h.b[f"In preset {LETTERS[workspace.focus]}, vary"],
                [w.checkbox(PARAMETERS[key].label, key in workspace.keys, "vary", key) for key in offered],
            ],
            fields,
            h.div(".row")[
                w.button("Find", "find", class_="primary"),
                h.b["Out of date: the preset, prompt or goal has changed."]
                if shown.is_stale and shown.is_behind
                else h.span(".muted")[method],
            ],
            self.outcome(shown, found) if shown.job else None,
        )

    def on_axis_key(self, index: int, key: str) -> None:
        axes = list(self.workspace.axes)
        axes[index : index + 1] = [Axis(key, *slider_range(key))] if key else []
        self.on_set_field("axes", tuple(axes))

    def on_axis(self, index: int, field: str, text: str) -> None:
        axes = list(self.workspace.axes)
        value = w.to_whole(text, "The number of steps") if field == "steps" else w.to_number(text, "The range")
        axes[index] = replace(axes[index], **{field: value})
        self.on_set_field("axes", tuple(axes))

    def on_cell(self, x: float, y: float) -> None:
        shown = self.on_screen[0]
        if shown.is_stale:
            raise LabError("This sweep is out of date. Wait for the new one, or press Update.")
        keys = shown.result.spec.keys
        self._take(varied(self.workspace.preset, keys, (x, y)[: len(keys)]))

    def _take(self, preset: Preset) -> None:
        focus = self.workspace.focus
        self.edit(focus, preset)
        if focus < 2:
            self.request = "tune"
        else:
            self.session.notice = Notice(f"Preset {LETTERS[focus]} now has those settings.")

    def on_aim(self, aim: str) -> None:
        other = self.workspace.presets[self.workspace.focus == 0]
        self.session.adjust(
            like=other if aim == "like" else None,
            carry_from="story" if aim == "carry" else None,
            goals=self.workspace.goals or (Goal("entropy", "=", 1.5),),
        )

    def on_like(self, index: str) -> None:
        if index:
            self.session.adjust(like=self.workspace.presets[int(index)])

    def on_goal(self, index: int, field: str, text: str) -> None:
        goals = list(self.workspace.goals)
        if field == "value":
            value = w.to_number(text, "The value")
            if goals[index].is_share and not 0 <= value <= 100:
                raise LabError(f"The value must be between 0% and 100%, not {value:g}%.")
            goals[index] = replace(goals[index], value=value / (100 if goals[index].is_share else 1))
        elif field == "measure":
            goals[index] = replace(goals[index], measure=text, value=USUAL_VALUES.get(text, 0.5))
        else:
            goals[index] = replace(goals[index], relation=text)
        self.session.adjust(goals=tuple(goals))

    def on_add_goal(self) -> None:
        self.session.adjust(goals=(*self.workspace.goals, Goal("unlikely", "<", USUAL_VALUES["unlikely"])))

    def on_drop_goal(self, index: int) -> None:
        self.session.adjust(goals=self.workspace.goals[:index] + self.workspace.goals[index + 1 :])

    def on_vary(self, key: str, wanted: bool) -> None:
        self.session.adjust(keys=(*(other for other in self.workspace.keys if other != key), *[key] * wanted))

    def on_find(self) -> None:
        self.session.adjust(confirm=True)
        self.on_ask("goal")

    def on_use(self) -> None:
        shown = self.on_screen[0]
        if not shown.is_stale and (found := shown.result.preset):
            self._take(replace_fields(self.workspace.preset, engine=found.engine, values=found.values))

    def on_where(self, place: str) -> None:
        self.session.adjust(on_tasks=bool(place))

    def on_blind(self) -> None:
        """The recommendation gets a letter of its own, so that no preset is lost."""
        shown, workspace = self.on_screen[0], self.workspace
        if shown.is_stale or not (found := shown.result.preset):
            return
        presets = workspace.presets + (found.named("Recommended"),) * (found not in workspace.presets)
        if len(presets) > max(MOST_IN_THE_APP, len(workspace.presets)):
            raise LabError("Every letter is in use. Remove a preset, to make room for the recommended one.")
        duel, tabs = (workspace.focus, presets.index(found)), workspace.tabs | {"compare": "Blind test"}
        self.session.change(presets=presets, duel=duel, tabs=tabs, revealed=False)
        self.request = "compare"
