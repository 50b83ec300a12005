"""Rerolls as tinted, clickable tokens; and what can be done from any one of them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import htpy as h
import numpy as np
from markupsafe import escape

from samplers.data import Tokens
from samplers.errors import LabError
from samplers.experiments import comparison
from samplers.experiments.inspection import fates, find_word, notable_ids
from samplers.experiments.measures import unlikely_picks
from samplers.experiments.place import Place
from samplers.experiments.setup import LETTERS, Setup
from samplers.figures.style import percent, visible
from samplers.parameters import STAGES
from samplers.runners import Run
from samplers.runners.reroll import Reroll, Task
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.controls import ControlsPanel

RIVALS = 6
# Control characters, and those that would reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Selection(NamedTuple):
    reroll: Reroll
    index: int  # type: ignore[assignment]
    preset: int


class Written(NamedTuple):
    setup: Setup  # As it was when the run began.
    grid: comparison.Grid


@lru_cache(maxsize=512)
def _spans(reroll: Reroll, count: int, _finish: str, picked: int | None, parted: int | None, rare_below: float) -> str:
    picks, vocabulary = reroll.picks[:count], reroll.vocabulary
    rare = set(unlikely_picks(reroll, rare_below))
    spans = []
    texts = [*vocabulary.texts(pick.token for pick in picks), ""]
    for index, (pick, text) in enumerate(zip(picks, texts, strict=False)):
        ends = pick.token in vocabulary.end_tokens
        marks = {
            "picked": index == picked,
            "parted": index == parted,
            "rare": index in rare,
            "end": ends,
            "forced": index == len(reroll.task.forced) - 1,
        }
        classes = " ".join(name for name, applies in marks.items() if applies)
        text = " end" if ends else _UNPRINTABLE.sub(lambda found: visible(found[0]), text)
        # Every newline shows, but a run of them breaks the line once: there is little room.
        text = re.sub("\n+", lambda found: "↵" * len(found[0]) + "\n", text)
        text = text.removesuffix("\n") if texts[index + 1].startswith("\n") else text
        spans.append(
            f'<span data-i="{index}" class="{classes}" '
            f'style="--t:{round(48 * (1 - pick.p_original**0.5))}">{escape(text)}</span>'
        )
    return "".join(spans)


class RepliesPanel(ControlsPanel):
    def forget_source(self) -> None:
        self.selection: Selection | None = None
        self.shown: dict[str, tuple[Reroll, int]] = {}
        self.branches: list[list[tuple[int, Task]]] = []  # A stack, so that going back finds them finished.
        self.word = ""

    def writing(self, slot: str, setup: Setup, count: int) -> Job:
        source = self.source

        def work(job: Job) -> Written:
            run, grid = comparison.start(source, setup, count)
            written = Written(setup, grid)
            for share in run:
                job.progress(share, source.activity or "Writing")
                job.result = written
            return written

        stretch = None if source.writes else source.encode(setup.prompt, setup.position_in(source)).start
        return self.settled_work(
            slot, (setup.prompt, setup.more_prompts, setup.presets, setup.seed, count, stretch), work
        )

    def run_controls(self, job: Job, slot: str, setup: Setup) -> h.Node:
        """Reroll, the seed, following the sliders, and progress."""
        written = job.latest
        behind = (
            not self.session.follows
            and written
            and (written.setup.presets, written.setup.prompt, written.setup.seed)
            != (setup.presets, setup.prompt, setup.seed)
        )
        return [
            w.button("Reroll", "reroll", slot, class_="primary", title="Write again with the next seeds"),
            w.number("Seed", setup.seed, "seed", slot, style="width: 5.5em"),
            w.checkbox(
                "Follow sliders",
                self.session.follows,
                "follow",
                title="Write again whenever a slider settles. Turn this off for a slow model.",
            ),
            w.button(f"Update (about {w.seconds(job.seconds)})", "retry", slot) if behind and not job.running else None,
            w.progress(job, slot),
        ]

    def text(
        self, key: str, reroll: Reroll, preset: int, parted: int | None = None, rare_below: float = 0
    ) -> h.Element:
        self.shown[key] = (reroll, preset)
        chosen = self.selection
        picked = None
        if chosen and (chosen.preset, chosen.reroll.task.seed, chosen.reroll.task.context) == (
            preset,
            reroll.task.seed,
            reroll.task.context,
        ):
            same_way = not self.source.writes or chosen.reroll.tokens[: chosen.index] == reroll.tokens[: chosen.index]
            picked = chosen.index if same_way else None
        spans = _spans(reroll, len(reroll.picks), reroll.finish, picked, parted, rare_below)
        label = f"Text of {LETTERS[preset]}, seed {reroll.task.seed}. Enter and the arrow keys pick a token."
        return h.div(
            ".reply",
            w.tinted(preset),
            w.action("pick", key),
            self.region(f"text {key}", spans),
            tabindex=0,
            role="group",
            aria_label=label,
        )

    def tip(self, key: str = "", index: int = 0, *_: object) -> str:
        reroll, _preset = self.shown.get(key, (None, 0))
        if reroll is None or not 0 <= index < len(reroll.picks) or self.session.source is None:
            return ""
        pick, task, source = reroll.picks[index], reroll.task, self.source
        path = reroll.tokens[:index]
        found = [(source.vocabulary.text(pick.token), pick.p_original, percent(pick.p))]
        if all(source.cached(task.context, path[:end]) is not None for end in range(index + 1)):
            place = Place.at(source, task.context, path, task.seed)
            trace = place.sampler(task.preset).trace(place.row)
            ids = np.array(
                [pick.token, *(token for token in notable_ids(trace, place.row, RIVALS) if token != pick.token)],
                np.int32,
            )
            found = [
                (f.text, f.p_original, f"cut by {STAGES[f.cut_by].word}" if f.cut_by else percent(f.p))
                for f in fates(trace, place.row, source.vocabulary, ids)
            ]
        rows = [
            [h.b[visible(text, 24)] if rank == 0 else visible(text, 24), percent(before), after]
            for rank, (text, before, after) in enumerate(found)
        ]
        return "".join(w.table(["Token", "Before", "After"], rows).iter_chunks())

    def word_search(self, place: Place, indices: Sequence[int]) -> h.Node:
        box = w.text_box("Find a word", self.word, "find", style="width: 8em; flex: none")
        if not self.word:
            return box
        try:
            found = [
                find_word(
                    place.sampler(self.setup.presets[i]).trace(place.row), place.row, self.source.vocabulary, self.word
                )
                for i in indices
            ]
        except LabError as error:
            return [h.span(".small", style="flex: none")[str(error)], box]
        fate = "; ".join(
            f"{LETTERS[i]}: {f'cut by {STAGES[f.cut_by].word}' if f.cut_by else percent(f.p)}"
            for i, f in zip(indices, found, strict=True)
        )
        return [
            h.span(".small.found", style="flex: none", role="status")[
                h.b[visible(found[0].text, 20)], f" {percent(found[0].p_original)} → {fate}"
            ],
            box,
        ]

    def lead_in(self, place: Place) -> h.Node:
        text = place.text_before(160)
        return h.div(".grow.row")[h.span(".lead-in.muted")[h.span[visible(text).replace("·", " ") if text else ""]]]

    def branching(self, place: Place) -> h.Node:
        if not self.source.writes:
            return None
        ids = place.row.ids[np.argpartition(-place.row.logits, min(RIVALS, len(place.row.ids) - 1))[:RIVALS]]
        rivals = sorted(zip(place.row.probabilities_of(ids).tolist(), ids.tolist(), strict=True), reverse=True)
        return h.div(".row", style="gap: 4px; overflow: hidden")[
            h.span(".muted.small", style="flex: none")["Continue from here with"],
            [
                w.button(
                    visible(self.source.vocabulary.text(token), 12), "rival", token, class_="small", title=percent(p)
                )
                for p, token in rivals
            ],
            w.text_box("your own words", "", "type_in", class_="small", style="width: 9em"),
            w.button("Back", "back", class_="small", title="Return to the text before this branch")
            if self.branches
            else None,
        ]

    def branch_texts(self) -> dict[int, h.Node]:
        """The current branch of each preset."""
        if not self.branches:
            return {}
        source, branch = self.source, self.branches[-1]

        def work(job: Job) -> list[Reroll]:
            run = Run(source, [task for _, task in branch])
            job.result = run.rerolls
            return run.complete(job.progress)

        job = self.work("branch", tuple(branch), work)
        if job.error:
            return {preset: w.problem(job.error) for preset, _ in branch}
        return {
            preset: self.text(f"branch {preset}", reroll, preset)
            for (preset, _), reroll in zip(branch, job.result or (), strict=False)
        }

    def branch_place(self) -> Place:
        raise NotImplementedError

    def _branch(self, tokens: Tokens) -> None:
        place, prompt = self.branch_place(), self.setup.prompt
        forced = (*place.path, *tokens)
        length = max(prompt.max_tokens, len(forced) + 16)
        indices = self.branching_indices()
        self.branches.append(
            [
                (index, Task(place.context, self.setup.presets[index], place.seed, length, prompt.stop, forced))
                for index in indices
            ]
        )

    def branching_indices(self) -> Sequence[int]:
        return [self.selection.preset] if self.selection else []

    def on_rival(self, token: int) -> None:
        self._branch((token,))

    def on_type_in(self, text: str) -> None:
        if text:
            place = self.branch_place()
            before = self.source.vocabulary.decode((*place.context.tokens[-2:], *place.path[-2:]))
            needs_space = text[0].isalnum() and before and not before[-1].isspace() and before[-1] not in "\"'(“*"
            self._branch(self.source.vocabulary.tokenize(f" {text}" if needs_space else text))

    def on_back(self) -> None:
        self.branches = self.branches[:-1]

    def on_pick(self, key: str, index: int) -> None:
        reroll, preset = self.shown[key]
        self.selection = Selection(reroll, max(0, min(index, len(reroll.picks) - 1)), preset)

    def on_find(self, word: str) -> None:
        self.word = word[:60]

    def on_follow(self, follows: bool) -> None:
        self.session.follows = follows

    def on_seed(self, slot: str, text: str | int) -> None:
        self.session.update(seed=w.to_whole(text, "The seed"))
        self.session.forget(slot)

    def on_reroll(self, slot: str) -> None:
        self.on_seed(slot, self.setup.seed + (self.setup.rerolls if slot == "tune" else self.setup.seeds))
