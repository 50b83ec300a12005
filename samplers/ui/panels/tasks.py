"""Compare's Tasks view: the verdict, the grid of tasks by presets, and the token at which a reply went wrong."""

from typing import Any, NamedTuple

import htpy as h

from samplers.analysis.blame import blame
from samplers.analysis.ranking import LOOKS
from samplers.experiments.position import Cursor
from samplers.experiments.spec import LETTERS
from samplers.experiments.tasks import TasksResult
from samplers.runners.reroll import Reroll
from samplers.tasks.built_in import SETS, built_in, set_name
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.replies import RepliesPanel
from samplers.ui.session import Session
from samplers.views.tasks import Score, scores, where_it_went_wrong
from samplers.views.view import View
from samplers.words import counted

TASKS_SHOWN = 60


class Opened(NamedTuple):
    task: int
    preset: int
    row: int | None = None  # None is its first failure.
    token: int | None = None  # None is where it went wrong.


class TasksView(RepliesPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.opened: Opened | None = None
        self._scored: tuple[TasksResult, dict[int, list[Score]]] | None = None
        self._tracing: tuple[tuple[Reroll, int], Job] | None = None

    def tasks_view(self) -> h.Node:
        workspace = self.workspace
        if not self.can_write:
            return self.beside_controls(self.needs_model("Tasks are prompts whose answers are checked."))
        if not workspace.tasks:
            return self.beside_controls(
                w.empty_state(
                    "Which preset should you use? Each one answers the same tasks, its answers are checked, and "
                    "the run goes on until there is a verdict.",
                    w.button("Find out on built-in tasks", "built_in", "mixed", class_="primary"),
                    w.button("Use my own tasks", "open", "tasks"),
                )
            )
        chosen = set_name(workspace.tasks)
        sets = {name: f"{one.label} ({len(built_in(name))})" for name, one in SETS.items()}
        own = {} if chosen else {"": f"Your {counted(len(workspace.tasks), 'task')}"}
        seeds = {count: counted(count, "seed") for count in sorted({*LOOKS, workspace.task_seeds} - {0})}
        shown = self.experiment("tasks", "settled")
        tools = h.div(".row.wrap")[
            w.select("Tasks", own | sets, chosen, "built_in"),
            w.button("Edit or load tasks", "open", "tasks"),
            w.select(
                "Seeds", {0: "Until it is settled"} | seeds, workspace.task_seeds, "whole", "task_seeds", "The seeds"
            ),
            h.span(".grow"),
            self.downloads(shown),
        ]
        return self.beside_controls(tools, self.outcome(shown, self._results), beside_tabs=self.run_controls(LOOKS[-1]))

    def _results(self, result: TasksResult, view: View) -> h.Node:
        if self._scored is None or self._scored[0] is not result:  # Thousands of tasks would slow every redraw.
            self._scored = result, scores(result)
        by_task = self._scored[1]
        presets = range(len(result.spec.presets))

        def cell(task: int, preset: int, score: Score) -> h.Node:
            is_open = self.opened is not None and self.opened[:2] == (task, preset)
            look = {"class_": "score", "style": f"--t: {round(45 * score.wrong / max(score.count, 1))}"}
            label = f"Task {task + 1}, preset {LETTERS[preset]}: {score.in_words}"
            return w.button(
                score.in_words, "open_cell", task, preset, aria_pressed=str(is_open).lower(), aria_label=label, **look
            )

        rows = [
            [h.div(".clip", title=title)[f"{task + 1}. {title}"], *(cell(task, at, own[at]) for at in presets)]
            for task, own in list(by_task.items())[:TASKS_SHOWN]
            for title in [result.spec.tasks[task].title[:300]]
        ]
        more = f" The {TASKS_SHOWN} of {len(by_task):,} with the most failures are shown." * (
            len(by_task) > TASKS_SHOWN
        )
        summary: h.Node = [
            [w.view_table(table) for table in view.tables if table.audience == "people" and table.columns[0] != "task"],
            [h.p(".small")[sentence] for sentence in view.sentences],
        ]
        return [
            w.verdict(view.verdict),
            w.scrolling(
                "Tasks",
                h.p(".muted.small")[
                    "Good replies: those that answer, pass their checks and do not loop. Red is more failures. Click "
                    f"a cell to see where a reply went wrong.{more}"
                ],
                h.div(".scores.scroll")[w.table(["Task", *map(w.letter, presets)], rows)],
                summary,
                self.prose_options(),
            ),
            self._opened_reply(result),
        ]

    def _opened_reply(self, result: TasksResult) -> h.Node:
        opened, grid = self.opened, result.replies.grid
        if not opened or opened.task >= len(grid) or opened.preset >= len(result.spec.presets):
            return None
        grader = result.graders[opened.task]
        replies = {at: row[opened.preset] for at, row in enumerate(grid[opened.task]) if row[opened.preset].whole}
        if not (order := sorted(replies, key=lambda at: not grader.went_wrong(replies[at]))):
            return None
        row = opened.row if opened.row is not None and opened.row in replies else order[0]
        reroll, start = replies[row], Cursor(opened.preset, row, 0, opened.task)
        self.texts, grade = {start: reroll}, grader.grade(reroll)
        wrong = grader.wrong_token(reroll) if grader.went_wrong(reroll) else None
        index = opened.token if opened.token is not None and opened.token < len(reroll.picks) else wrong and wrong[0]
        facts = (
            [f"The answer must {grade.failed.in_words}, and does not."] if grade.failed and grader.has_checks else []
        )
        facts += (
            ["It loops."] * grade.looped + ["It has no answer."] * grade.is_empty + ["It was cut off."] * reroll.was_cut
        )
        if index is not None:
            is_wrong_token = wrong is not None and index == wrong[0]
            job = self._traced(result, opened.task, reroll, index)
            why = where_it_went_wrong(wrong[1] if wrong and is_wrong_token else None, job.result)
            facts.append("Tracing the boxed token…" if job.running else why)
        elif grader.went_wrong(reroll) and reroll.has_odds and not reroll.was_cut:
            facts.append("Every token was the model's own favourite, so no stage is to blame.")
        seeds = {
            at: f"Seed {replies[at].request.seed}: {'failed' if grader.went_wrong(replies[at]) else 'good'}"
            for at in order
        }
        return h.div(".card.stack", style="flex: none; max-height: 42%")[
            h.div(".row")[
                w.letter(opened.preset),
                h.b(".grow.clip")[result.spec.tasks[opened.task].title[:300]],
                w.select("Reply", seeds, row, "open_row"),
                w.button("Close", "close_cell"),
            ],
            h.p(".small", style="flex: none")[" ".join(facts) or "This reply is good."],
            h.div(".scroll")[self.text(start, result.replies, picked=index)],
        ]

    def _traced(self, result: TasksResult, task: int, reroll: Reroll, index: int) -> Job:
        """Behind the page, since the model may be busy."""
        if self._tracing is None or self._tracing[0] != (reroll, index):
            earlier, source = self._tracing[1] if self._tracing else None, self.model
            is_right = result.graders[task].right_tokens(reroll, index)
            if earlier:
                earlier.discard()
            self._tracing = (reroll, index), Job(lambda job: blame(source, reroll, index, is_right, job), earlier)
            self._tracing[1].wait(0.15)
        self._busy |= self._tracing[1].running
        return self._tracing[1]

    def on_built_in(self, name: str) -> None:
        if name:
            self.opened = None
            self.session.change(tasks=built_in(name))
            self.hurry()

    def on_open_cell(self, task: int, preset: int) -> None:
        self.opened = Opened(task, preset)

    def on_open_row(self, row: str) -> None:
        self.opened = self.opened and self.opened._replace(row=int(row), token=None)

    def on_close_cell(self) -> None:
        self.opened = None

    def on_pick(self, preset: int, row: int, prompt: int, on_branch: bool, index: Any) -> None:
        if self.tab == "Tasks":
            self.opened = Opened(prompt, preset, row, max(index, 0))
        else:
            super().on_pick(preset, row, prompt, on_branch, index)
