"""Rerolls as tinted, clickable tokens; and what can be done from any one of them."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import htpy as h
import msgspec
import numpy as np
from markupsafe import escape

from samplers.analysis.reply_position import ReplyPosition, remembered_standing
from samplers.analysis.text_measures import unlikely_picks
from samplers.data import UNSEEN, Tokens
from samplers.errors import LabError
from samplers.experiments.inspection import odds_of
from samplers.experiments.position import Cursor, PositionResult, Side
from samplers.experiments.replies import Branch, Replies
from samplers.experiments.spec import LETTERS
from samplers.figures.style import visible
from samplers.registry import experiment
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Spelling
from samplers.sources.prefix import Prefix
from samplers.sources.servers.connection import clean_address
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.panels.panel import Shown
from samplers.ui.session import Session
from samplers.views.exports import records_csv
from samplers.words import percent

RIVALS = 6
ON_A_DUMP = (
    "A dump cannot continue a text, so this is the recorded one. A tint marks each token where the seeded draw "
    "was another: hover to see which."
)
_ENDINGS = {"context": " the context ran out", "failed": " failed"}
# Control characters, and those that would reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _spans(texts: Sequence[str], looks: Iterable[tuple[dict[str, bool], int]]) -> str:
    spans = []
    for index, (marks, tint) in enumerate(looks):
        text = _UNPRINTABLE.sub(lambda found: visible(found[0]), texts[index])
        # Every newline shows, but a run of them breaks the line once: there is little room.
        text = re.sub("\n+", lambda found: "↵" * len(found[0]) + "\n", text)
        text = text.removesuffix("\n") if index + 1 < len(texts) and texts[index + 1].startswith("\n") else text
        classes = " ".join(name for name, applies in marks.items() if applies)
        spans.append(f'<span data-i="{index}" class="{classes}" style="--t:{tint}">{escape(text)}</span>')
    return "".join(spans)


@lru_cache(maxsize=512)
def _written(reroll: Reroll, count: int, finish: str, picked: int | None, parted: int | None, rare_below: float) -> str:
    picks, vocabulary, rare = reroll.picks[:count], reroll.vocabulary, set(unlikely_picks(reroll, rare_below))
    ends = [pick.token in vocabulary.end_tokens for pick in picks]
    texts = [" end" if end else text for end, text in zip(ends, vocabulary.texts(p.token for p in picks), strict=True)]
    forced = len(reroll.request.forced) - 1
    looks = (
        (
            {
                "picked": at == picked,
                "parted": at == parted,
                "rare": at in rare,
                "end": ends[at],
                "forced": at == forced,
            },
            0 if math.isnan(pick.p_original) else round(48 * (1 - pick.p_original**0.5)),
        )
        for at, pick in enumerate(picks)
    )
    return _spans(texts, looks) + (f'<i class="end">{_ENDINGS[finish]}</i>' if finish in _ENDINGS else "")


@lru_cache(maxsize=128)
def _drawn(reroll: Reroll, recorded: Tokens, picked: int | None) -> str:
    """The recorded text, with marks. Without one, each draw stands apart, so that it is not read as prose."""
    vocabulary, draws = reroll.vocabulary, reroll.tokens
    texts = vocabulary.texts(recorded) or [f"[{'?' if t >= UNSEEN else visible(vocabulary.text(t))}] " for t in draws]
    looks = (
        ({"picked": at == picked, "unknown": draw >= UNSEEN}, 36 * (bool(recorded) and recorded[at] != draw < UNSEEN))
        for at, draw in enumerate(draws)
    )
    return _spans(texts, looks)


class RepliesPanel(ControlsPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.texts: dict[Cursor, Reroll] = {}  # Those on the page, each under the cursor for its first token.

    def run_controls(self, count: int) -> h.Node:
        return [
            w.button(
                "Reroll",
                "reroll",
                self.workspace.seed + count,
                class_="primary",
                title="Write again with the next seeds",
            ),
            w.number("Seed", self.workspace.seed, "whole", "seed", "The seed", style="width: 5.5em"),
            w.checkbox(
                "Follow sliders",
                self.workspace.follows,
                "set_field",
                "follows",
                title="Write again whenever a slider settles. Turn this off for a slow model.",
            ),
        ]

    def downloads(self, shown: Shown) -> h.Node:
        if not shown.outcome or shown.running or shown.is_stale or not self.can_write:
            return None
        address = f"lab/{self.session.token}/{type(self).__name__}/replies"
        return [
            h.a(".button", href=f"{address}.{kind}", download=True)[f"Replies as {kind.upper()}"]
            for kind in ("csv", "json")
        ]

    def download(self, what: str) -> tuple[str, str]:
        shown = self.on_screen[0]
        rows = experiment(shown.kind).records(shown.result)
        return (
            ("replies.csv", records_csv(rows))
            if what.endswith("csv")
            else ("replies.json", msgspec.json.encode(rows).decode())
        )

    def prose_options(self) -> h.Node:
        workspace = self.workspace
        return h.details[
            h.summary["For prose: your tired phrases, and a model as judge"],
            h.div(".stack")[
                w.text_area("Phrases that you are tired of, one a line", "\n".join(workspace.tired), "tired"),
                h.div(".row")[
                    w.text_box(
                        "The judge's server, such as http://127.0.0.1:8080",
                        workspace.judge,
                        "judge",
                        "judge",
                        class_="grow",
                    ),
                    w.text_box(
                        "Its model, if it has several", workspace.judge_model, "judge", "judge_model", class_="grow"
                    ),
                ],
                h.p(".muted.small")[
                    "The prompts and replies are sent to that server, which is asked which reply is better."
                ],
            ],
        ]

    def on_tired(self, text: str) -> None:
        self.session.change(tired=tuple(line.strip() for line in text.splitlines() if line.strip()))
        self.hurry()

    def on_judge(self, field: str, text: str) -> None:
        self.on_set_field(field, clean_address(text) if field == "judge" and text.strip() else text.strip())

    def collect(self, replies: Shown, branch: Shown | None) -> None:
        """Notes which texts are on the page."""
        self.texts = {
            Cursor(preset, at, 0, prompt): reroll
            for prompt, rows in enumerate(replies.result.replies.grid if replies.result else ())
            for at, row in enumerate(rows)
            for preset, reroll in enumerate(row)
        }
        if branch and branch.result:
            place = branch.result.spec.branch
            for preset, reroll in enumerate(branch.result.replies.all):
                self.texts[Cursor(preset, place.row, 0, place.prompt, on_branch=True)] = reroll

    def reroll_at(self, cursor: Cursor | None) -> Reroll | None:
        return self.texts.get(cursor.at(0)) if cursor else None

    def text(
        self,
        start: Cursor,
        replies: Replies,
        parted: int | None = None,
        rare_below: float = 0,
        picked: int | None = None,
    ) -> h.Element:
        reroll, cursor = self.texts[start], self.workspace.cursor
        if picked is None and self.tab != "Tasks" and cursor and cursor.at(0) == start:
            picked = cursor.index
        spans = (
            _written(reroll, len(reroll.picks), reroll.finish, picked, parted, rare_below)
            if replies.recorded is None
            else _drawn(reroll, replies.recorded, picked)
        )
        key = [start.preset, start.row, start.prompt, start.on_branch]
        label = f"Text of {LETTERS[start.preset]}, seed {reroll.request.seed}. Enter and the arrow keys pick a token."
        attributes = (w.tinted(start.preset), w.action("pick", *key), self.region(f"text {key}", spans))
        return h.div(".reply", *attributes, tabindex=0, role="group", aria_label=label)

    def branch_texts(self, branch: Shown) -> list[h.Node]:
        starts = [start for start in self.texts if start.on_branch]
        return [self.text(start, branch.result.replies) for start in starts]

    def tip(self, preset: int = 0, row: int = 0, prompt: int = 0, on_branch: bool = False, index: int = 0) -> str:
        reroll, source = self.texts.get(Cursor(preset, row, 0, prompt, on_branch)), self.session.source
        if reroll is None or source is None or not 0 <= index < len(reroll.picks):
            return ""
        pick, request, path = reroll.picks[index], reroll.request, reroll.tokens[:index]
        if pick.token >= UNSEEN:
            return "This draw is unknown: the dump lists too few tokens here."
        found = [(reroll.vocabulary.text(pick.token), pick.p_original, percent(pick.p))]
        if standing := (
            remembered_standing(source, Prefix(request.context, path), request.preset, request.seed)
            if isinstance(source, LiveSource)
            else ReplyPosition.at(source, request.context, path, request.seed).standing(request.preset)
        ):
            sampler, at, doubt = standing
            odds = odds_of(sampler, at, toss=True, doubt=doubt)
            ids = [
                *[pick.token] * (not math.isnan(pick.p_original)),
                *(t for t in odds.notable_ids(RIVALS) if t != pick.token),
            ]
            found = [(fate.text, fate.p_original, fate.outcome) for fate in odds.fates(np.array(ids, np.int32))]
        chosen = reroll.vocabulary.text(pick.token)
        rows = [
            [h.b[visible(text, 24), " (chosen)"] if text == chosen else visible(text, 24), percent(before), after]
            for text, before, after in found
        ]
        return "".join(w.table(["Token", "Before", "After"], rows).iter_chunks())

    def word_search(self, sentence: str) -> h.Node:
        box = w.text_box("Find a word", self.workspace.word, "find", style="width: 8em; flex: none")
        return [h.span(".small.found", style="flex: none", role="status")[sentence] if sentence else None, box]

    def lead_in(self, text: str) -> h.Node:
        return h.div(".grow.row")[h.span(".lead-in.muted")[h.span[visible(text).replace("·", " ") if text else ""]]]

    def branching(self, position: Shown) -> h.Node:
        """Ways to go on from the clicked token. They wait until the charts are at that token."""
        found: PositionResult | None = None if position.is_stale or not self.workspace.cursor else position.result
        side = next((side for side in found.sides if isinstance(side, Side)), None) if found else None
        back = w.button("Back", "back", class_="small", title="Return to the text before this branch")
        ways = side and [
            h.span(".muted.small", style="flex: none")["Continue from here with"],
            [
                w.button(visible(rival.text, 12), "rival", rival.id, class_="small", title=percent(rival.p_original))
                for rival in side.inspection.tokens[:RIVALS]
            ],
            w.text_box("your own words", "", "type_in", class_="small", style="width: 9em"),
        ]
        return h.div(".row", style="gap: 4px; overflow: hidden; min-height: 1.7em")[
            ways, back if self.workspace.branches else None
        ]

    def _before_cursor(self) -> tuple[Cursor, Reroll, Tokens]:
        cursor = self.workspace.cursor
        if cursor is None or (reroll := self.reroll_at(cursor)) is None:
            raise LabError("Click a token first.")
        return cursor, reroll, reroll.tokens[: cursor.index]

    def _branch(self, tokens: Tokens) -> None:
        cursor, reroll, path = self._before_cursor()
        branch = Branch(cursor.prompt, cursor.row, Spelling.of((*path, *tokens), reroll.vocabulary))
        if branch != self.workspace.branch:
            self.session.change(branches=(*self.workspace.branches, branch))
            self.hurry()

    def on_rival(self, token: int) -> None:
        self._branch((token,))

    def on_type_in(self, text: str) -> None:
        if text:
            _, reroll, path = self._before_cursor()
            before = reroll.vocabulary.decode((*reroll.request.context.tokens[-2:], *path[-2:]))
            needs_space = text[0].isalnum() and before and not before[-1].isspace() and before[-1] not in "\"'(“*"
            self._branch(reroll.vocabulary.tokenize(f" {text}" if needs_space else text))

    def on_back(self) -> None:
        cursor, branches = self.workspace.cursor, self.workspace.branches[:-1]
        if cursor and cursor.on_branch:
            place = branches[-1] if branches else cursor
            cursor = Cursor(cursor.preset, place.row, cursor.index, place.prompt, on_branch=bool(branches))
        self.session.change(branches=branches, cursor=cursor)
        self.hurry()

    def on_pick(self, preset: int, row: int, prompt: int, on_branch: bool, index: Any) -> None:
        cursor = Cursor(preset, row, 0, prompt, on_branch)
        if (reroll := self.texts.get(cursor)) and reroll.picks:
            self.session.adjust(cursor=cursor.at(max(0, min(index, len(reroll.picks) - 1))), fresh=False)

    def on_find(self, word: str) -> None:
        self.session.adjust(word=word[:60])

    def on_reroll(self, seed: int) -> None:
        """The seed is named, so that a second click does not skip a set of texts."""
        self.session.change(seed=seed, revealed=False)
        self.hurry()
