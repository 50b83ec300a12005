"""A comparison on tasks: the verdict, the grid of tasks by presets, and where replies went wrong."""

from collections import Counter
from typing import Any, NamedTuple

from samplers.analysis.blame import Blame
from samplers.analysis.comparison import Comparison
from samplers.analysis.grading import Sign
from samplers.analysis.ranking import LOOKS, MARGIN
from samplers.experiments.spec import LETTERS
from samplers.experiments.tasks import Fault, TasksResult
from samplers.runners.reroll import Reroll
from samplers.views import compare, verdicts
from samplers.views.replies import texts_of
from samplers.views.view import Cell, Table, View
from samplers.words import counted, listed

TASKS_LISTED, TITLE_LENGTH = 10, 60
_SIGNS: dict[Sign, str] = {
    "check": "It leaves the right answer at the boxed token.",
    "loop": "It starts to repeat at the boxed token.",
    "start": "The boxed token is where the answer begins, with a pick that was not the model's favourite.",
    "sure": "The check points to no one token. The boxed one is the first to pass over one that the model was sure of.",
    "unlikely": "The check points to no one token. The boxed one is its least likely pick.",
}


class Score(NamedTuple):
    """One preset's finished replies to one task."""

    wrong: int  # They fail a check, or loop.
    looped: int
    count: int  # type: ignore[assignment]

    @property
    def in_words(self) -> str:
        loops = f", {self.looped} looped" * bool(self.looped)
        return f"{self.count - self.wrong} of {self.count}{loops}" if self.count else "…"


def scores(result: TasksResult) -> dict[int, list[Score]]:
    """By task and preset. The tasks with the most failures come first."""
    found = {}
    for task, (rows, grader) in enumerate(zip(result.replies.grid, result.graders, strict=True)):
        columns = ([reroll for reroll in column if reroll.whole] for column in zip(*rows, strict=True))
        found[task] = [
            Score(sum(map(grader.went_wrong, own)), sum(grader.grade(one).looped for one in own), len(own))
            for own in columns
        ]
    return {
        task: own for task, own in sorted(found.items(), key=lambda item: -sum(one.wrong for one in item[1])) if own
    }


def where_it_went_wrong(sign: Sign | None, blame: Blame | None) -> str:
    why = blame.sentence if blame else "This source does not give the odds there."
    return f"{_SIGNS[sign]} {why}" if sign else why


def _example(fault: Fault) -> str:
    reroll: Reroll = fault.reroll
    before = " ".join(reroll.vocabulary.decode(reroll.tokens[: fault.token]).split())[-40:]
    place = f"after “…{before}”" if before else "at its first token"
    return f"In task {fault.task + 1}, seed {reroll.request.seed}, {place}: {fault.blame.sentence}"


def _causes(result: TasksResult) -> list[str]:
    """Only of failures whose token is known, rather than guessed at."""
    sentences = []
    for letter, traced in zip(LETTERS, result.faults, strict=False):
        faults = [fault for fault in traced if fault.sign in ("check", "loop") or fault.blame.model_was_right]
        start = f"Of {counted(len(faults), 'failure')} of {letter} traced to a token,"
        if culprits := Counter(fault.blame.culprit for fault in faults if fault.blame.stage).most_common():
            example = next(fault for fault in faults if fault.blame.culprit == culprits[0][0])
            counts = listed([f"{count} came from {culprit}" for culprit, count in culprits])
            sentences.append(f"{start} {counts}. {_example(example)}")
        elif faults:
            sentences.append(f"{start} none could be laid to a stage.")
    return sentences


def _unfinished(result: TasksResult, found: Comparison) -> list[str]:
    graded = zip(result.replies.grid, result.graders, strict=True)
    replies = [(grader, one) for rows, grader in graded for row in rows[: found.seeds] for one in row]
    thinking = sum(grader.grade(one).only_thought for grader, one in replies)
    if thinking:
        return [
            f"{counted(thinking, 'reply', 'replies')} ended while still thinking, with no answer to pass. "
            "Raise the reply length."
        ]
    cut = [at for at in range(len(found.estimates)) if found.value(at, "cut_off") > found.value(at, "looped") + MARGIN]
    shares = verdicts.shares_of(found, "cut_off", cut) if cut else ""
    return [f"Replies cut off at the length limit are checked as far as they got: {shares}."] * bool(cut)


def _saving(result: TasksResult, found: Comparison) -> list[str]:
    a_seed = len(result.spec.presets) * len(result.spec.tasks)
    if result.spec.task_seeds or result.status != "done" or found.seeds == LOOKS[-1]:
        return []
    why = (
        "These presets do not use their seed, so one was enough"
        if found.seeds == 1
        else f"It was settled after {found.seeds} seeds"
    )
    return [f"{why}. Stopping there saved {(LOOKS[-1] - found.seeds) * a_seed:,} of {LOOKS[-1] * a_seed:,} replies."]


def verdict(result: TasksResult) -> str:
    if result.status == "running":
        return "The verdict comes when the run ends."
    if (found := result.comparison) is None and result.status == "done":
        return "No verdict: the context ran out before the replies could end."
    if found is None:
        return "No verdict: the run ended before every task had enough replies. Run it again to go on from here."
    has_checks = "passed" in found.estimates[0]
    advice = [] if has_checks or result.best is not None else verdicts.prose_advice(found)
    missing = "" if has_checks else "whether replies are correct, "
    missing += "how well they read" if not result.judgements else "how a person would rate them"
    return " ".join(
        [*advice, verdicts.which_to_use(result, found), f"Not measured: {missing}, and other kinds of task."]
    )


def _grid(result: TasksResult) -> list[Table]:
    failing = [(task, own) for task, own in scores(result).items() if any(score.wrong for score in own)]
    rows: list[list[Cell]] = [
        [f"{task + 1}. {result.spec.tasks[task].title[:TITLE_LENGTH]}", *(score.in_words for score in own)]
        for task, own in failing[:TASKS_LISTED]
    ]
    title = f"Good replies, on the {counted(len(rows), 'task')} with the most failures"
    return [Table(title, ["task", *LETTERS[: len(result.spec.presets)]], rows, audience="people")] if rows else []


def view(result: TasksResult) -> View:
    texts = texts_of(result.replies) if result.status != "running" else []
    if (found := result.comparison) is None:
        return View(verdict(result), texts=texts)
    has_checks = "passed" in found.estimates[0]
    shown = (
        ("passed", "empty", "looped", "cut_off", "draws_changed")
        if has_checks
        else ("empty", "looped", "derailed", "sameness", "tired", "cut_off")
    )
    sentences = [
        *verdicts.breadth(found),
        *verdicts.against_the_first(result, found, of_replies=False),
        *_causes(result),
        *verdicts.judged(result.judge_name, result.judgements),
        *_unfinished(result, found),
        *_saving(result, found),
    ]
    tables = [
        *compare.measure_tables(result, found, shown),
        *([] if has_checks else compare.habits_table(result, found)),
    ]
    return View(verdict(result), sentences, [*tables, *_grid(result)], texts=texts)


def as_json(result: TasksResult) -> dict[str, Any]:
    found = result.comparison
    faults = [
        {
            "preset": preset,
            "task": fault.task,
            "seed": fault.reroll.request.seed,
            "position": fault.token,
            "token": fault.reroll.vocabulary.text(fault.reroll.tokens[fault.token]),
            "stage": fault.blame.stage or None,
            "found_by": fault.sign,
            "message": fault.blame.sentence,
        }
        for preset, own in enumerate(result.faults)
        for fault in own
    ]
    ties = found.ranking.ties if found and found.ranking else None
    return compare.as_json(result, view(result)) | {
        "tie": ties,
        "seeds": found.seeds if found else 0,
        "failures": faults,
    }
