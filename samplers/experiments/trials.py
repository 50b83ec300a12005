"""Presets' replies to tasks, written a few seeds at a time, graded, and kept on disk until the run ends."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from samplers.analysis.comparison import Comparison, compare_replies
from samplers.analysis.grading import Grader
from samplers.analysis.ranking import MARGIN
from samplers.analysis.statistics import LEVEL
from samplers.engines.effect import active_stages
from samplers.engines.translation import translate
from samplers.errors import LabError
from samplers.experiments.replies import Replies
from samplers.experiments.spec import Monitor, Spec, digest_of, label
from samplers.parameters import STAGES
from samplers.preset import Preset
from samplers.runners import Run, requests_for
from samplers.runners.journal import Journal
from samplers.runners.reroll import Grid, Reroll
from samplers.sources.base import LiveSource, Progress
from samplers.sources.prompt import MAX_REPLY_TOKENS, Prompt
from samplers.tasks.task import Task
from samplers.tasks.thinking import opens_thinking
from samplers.words import listed

USUAL_CAP, THINKING_CAP = 1024, 4096  # Tokens. The second is added for a model that thinks first.
REPLIES_A_BATCH = 2048  # More at once would only take memory.
QUIET_SECONDS, SAVE_SECONDS = 0.5, 0.25


def task_prompts(source: LiveSource, usual: Prompt, tasks: Sequence[Task], cap: int) -> list[Prompt]:
    """`cap` overrides each task's own. A task's cap is for the answer, so thinking gets room beside it."""
    thinks = source.thinks if usual.thinking is None else usual.thinking
    caps = (cap or min((task.max_tokens or USUAL_CAP) + THINKING_CAP * thinks, MAX_REPLY_TOKENS) for task in tasks)
    prompts = [replace(task.asked_in(usual), max_tokens=own) for task, own in zip(tasks, caps, strict=True)]
    return prompts if source.has_template else [prompt.as_raw() for prompt in prompts]


def for_the_source(source: LiveSource, presets: Sequence[Preset]) -> tuple[list[Preset], list[str]]:
    """A server that names tokens by text has to sample for itself, so its presets are converted. With notes on that."""
    written, notes = list(presets), []
    for index, preset in enumerate(presets):
        if source.vocabulary.invented and preset.engine != source.engine:
            written[index], _, lost = translate(preset, source.engine)
            running = active_stages(written[index])
            gone = (stage for stage in active_stages(preset) if stage not in running)
            if lacking := [STAGES[stage].word for stage in gone if STAGES[stage].part_of not in running]:
                raise LabError(f"{label(index, preset)} uses {listed(lacking)}, which this server cannot be sent.")
            change = " ".join(lost) or "Its odds stay the same."
            notes.append(f"{label(index, preset)} was converted from {preset.engine} for this server. {change}")
    return written, notes


def text_of(prompt: Prompt) -> str:
    return prompt.raw or "\n".join(message.content for message in prompt.messages)


class Trials:
    """One grid of replies. Several can share a `journal`."""

    def __init__(
        self,
        source: LiveSource,
        prompts: Sequence[Prompt],
        tasks: Sequence[Task],
        journal: Journal | None,
        progress: Progress,
    ) -> None:
        """`tasks` are those of the prompts, or none. A prompt that does not fit is refused here, before any work."""
        self.source, self.prompts, self._journal = source, prompts, journal
        self.contexts, self.graders, started = [], [], time.monotonic()
        for number, prompt in enumerate(prompts):
            if time.monotonic() - started > QUIET_SECONDS:  # A stopped run ends at its first report, with what it has.
                progress(0, f"Reading task {number + 1:,} of {len(prompts):,}")
            try:
                self.contexts.append(context := source.encode(prompt))
                is_thinking = opens_thinking(source.prompt_end(context))
            except LabError as error:
                raise LabError(f"Task {number + 1}: {error}") if tasks else error from None
            start = prompt.reply_start if prompt.raw is None else ""
            self.graders.append(Grader(tasks[number].checks if tasks else (), start, is_thinking, prompt.last_text))
        self.start_afresh()

    def start_afresh(self) -> None:
        self._grid: list[list[Sequence[Reroll]]] = [[] for _ in self.prompts]
        self.seeds = 0  # How many every prompt has finished.

    @property
    def replies(self) -> Replies:
        return Replies([rows.copy() for rows in self._grid])

    @property
    def finished(self) -> Grid:
        return [rows[: self.seeds] for rows in self._grid]

    def write(self, presets: Sequence[Preset], seeds: range, progress: Progress) -> None:
        """Task by task, so that each prompt is read once."""
        step = max(REPLIES_A_BATCH // (len(presets) * len(seeds)), 1)
        for first in range(0, len(self.prompts), step):
            numbers = range(first, min(first + step, len(self.prompts)))
            requests = [
                one for at in numbers for one in requests_for(self.contexts[at], self.prompts[at], presets, seeds)
            ]
            run = Run(self.source, requests)
            for at, rows in zip(numbers, Replies.of(run.rerolls, len(seeds), len(presets)).grid, strict=True):
                self._grid[at] += rows

            def report(share: float, activity: str, numbers: range = numbers) -> None:
                progress((numbers.start + share * len(numbers)) / len(self.prompts), activity)

            self._complete(run, report)
            if failed := sum(not reroll.whole for reroll in run.rerolls):
                raise LabError(f"The server gave up on {failed} of the replies. Run this again to go on from here.")
        self.seeds += len(seeds)

    def _complete(self, run: Run, progress: Progress) -> None:
        unsaved, due = list(dict.fromkeys(run.rerolls)), 0.0

        def save() -> None:
            nonlocal unsaved, due
            if self._journal:
                self._journal.add([reroll for reroll in unsaved if reroll.whole])
            unsaved, due = [reroll for reroll in unsaved if not reroll.whole], time.monotonic() + SAVE_SECONDS

        def report(share: float, activity: str) -> None:
            if time.monotonic() > due:
                save()
            progress(share, activity)

        try:
            run.complete(report)
        finally:
            save()

    def comparison(self, unlikely: float = 0.01, tired: Sequence[str] = (), level: float = LEVEL) -> Comparison:
        return compare_replies(self.finished, list(map(text_of, self.prompts)), unlikely, self.graders, tired, level)

    @property
    def lacks_context(self) -> bool:
        """Whether enough replies ran out of context to sway a verdict. A loop would have filled any context."""
        graded = zip(self.graders, self.finished, strict=True)
        cut = [
            one.finish == "context" and not grader.grade(one).looped
            for grader, rows in graded
            for row in rows
            for one in row
        ]
        return sum(cut) > MARGIN * len(cut)

    def problems(self) -> list[str]:
        broken = [(number, grader.problem) for number, grader in enumerate(self.graders, 1) if grader.problem]
        more = [f"So are those of {len(broken) - 3:,} more tasks."] * (len(broken) > 3)
        return [f"Task {number}'s checks are left out: {problem}." for number, problem in broken[:3]] + more


def journal_for(source: LiveSource, spec: Spec, progress: Monitor) -> Journal | None:
    return Journal(source, digest_of((source.identity(), spec))) if progress.resumes else None
