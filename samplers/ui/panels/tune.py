"""The Tune page."""

import math
from collections.abc import Sequence
from typing import Any

import htpy as h

from samplers.errors import LabError
from samplers.experiments.adaptive import is_adaptive
from samplers.experiments.first_token import FirstTokenResult
from samplers.experiments.position import Cursor, PositionResult, Side
from samplers.experiments.replies import RepliesResult
from samplers.experiments.spec import LETTERS
from samplers.figures.adaptive import first_token_cliff
from samplers.figures.style import CUT, PRESET_COLOURS, faded
from samplers.sources.base import Spelling
from samplers.sources.dumps.dump import Dump
from samplers.ui import widgets as w
from samplers.ui.panels.panel import Shown
from samplers.ui.panels.replies import ON_A_DUMP, RepliesPanel
from samplers.views.position import word_sentence
from samplers.views.view import Chart, View
from samplers.words import percent, styled

BOTH = (0, 1)
MOST_REROLLS = 16


def _number(label: str, value: str, meaning: str) -> h.Node:
    return h.div(title=meaning)[h.b[value], h.span(".muted.small")[label]]


def _swatch(colour: str, text: str) -> h.Node:
    return [h.span(".swatch", style=f"background: {colour}"), text]


class Tune(RepliesPanel):
    page = "tune"

    def edited_indices(self) -> Sequence[int]:
        return BOTH

    def body(self) -> h.Node:
        workspace = self.workspace
        replies = self.experiment("replies", "settled")
        has_branch = self.can_write and workspace.branch and workspace.branch.prompt == 0
        branch = self.experiment("branch", presets=workspace.pair) if has_branch else None
        self.collect(replies, branch)
        is_waiting = self._follow_cursor(branch if workspace.cursor and workspace.cursor.on_branch else replies)
        position = self.experiment("position", "instant")
        position = position._replace(is_stale=position.is_stale or is_waiting)
        sides = position.result.sides if position.result and not position.is_stale else ()
        notes = [side.idle if isinstance(side, Side) else {} for side in sides]
        charts = self.outcome(position, self._charts, notes=False)
        main = [
            self._position_row(position.result),
            h.div(".stack", style="flex: 13 1 0; gap: 2px")[charts],
            self._texts(replies, branch, position),
        ]
        return h.div(".split")[self.controls(BOTH, notes, self._first_token()), h.div(".stack.grow")[main]]

    def _follow_cursor(self, shown: Shown | None) -> bool:
        """Moves the charts to the clicked token of the text that is on show. True while that text is too short."""
        cursor, session = self.workspace.cursor, self.session
        reroll = self.reroll_at(cursor)
        if cursor is None or (reroll is None and shown and (shown.running or not shown.outcome)):
            return cursor is not None and bool(shown and shown.running)
        if reroll is None:
            session.adjust(cursor=None, path=Spelling())
        elif isinstance(self.source, Dump):
            session.adjust(path_seed=reroll.request.seed)
        elif cursor.index >= len(reroll.picks) and shown and shown.running:
            return True
        else:
            index = min(cursor.index, max(len(reroll.picks) - 1, 0))
            path = Spelling.of(reroll.tokens[:index], reroll.vocabulary)
            session.adjust(cursor=cursor.at(index), path=path, path_seed=reroll.request.seed)
        return False

    def _position_row(self, found: PositionResult | None) -> h.Node:
        source, workspace = self.source, self.workspace
        if isinstance(source, Dump):
            at, last = source.opening_position if workspace.position is None else workspace.position, source.count - 1
        else:
            at, reroll = len(workspace.path.tokens), self.reroll_at(workspace.cursor)
            last = len(reroll.picks) - 1 if reroll else at
        return h.div(".row")[
            h.div(".row", style="gap: 3px")[
                w.button("◀", "move", at - 1, disabled=at == 0, aria_label="Previous position", data_repeats="1"),
                h.input(
                    w.action("move"),
                    type="number",
                    value=str(at),
                    aria_label="Position",
                    disabled=last < 1,
                    style="width: 3.6em",
                ),
                w.button("▶", "move", at + 1, disabled=at >= last, aria_label="Next position", data_repeats="1"),
            ],
            self.lead_in(found.text_before if found else ""),
            self.word_search(word_sentence(found) if found else ""),
            w.checkbox("Log scale", workspace.log_scale, "set_field", "log_scale"),
            w.checkbox(
                "llama.cpp's buckets",
                workspace.fixed_buckets,
                "set_field",
                "fixed_buckets",
                title="128 buckets from −10 to 10, instead of buckets below the best logit",
            ),
        ]

    def _charts(self, result: PositionResult, view: View) -> h.Node:
        charts = iter(view.charts)
        columns = [
            self._column(index, side, next(charts), next(charts))
            if isinstance(side, Side)
            else h.div[w.problem(side, w.button("Check", "check", index))]
            for index, side in enumerate(result.sides)
        ]
        afresh = [view.footnote] if "afresh" in view.basis else []
        return [h.div(".columns.fill")[columns], [h.p(".small.caveat")[text] for text in (*view.caveats, *afresh)]]

    def _column(self, index: int, side: Side, distribution: Chart, buckets: Chart) -> h.Node:
        found, colour, name = side.inspection, PRESET_COLOURS[index], LETTERS[index]
        before = "" if math.isnan(found.entropy_original) else f"{found.entropy_original:.1f} → "
        legend = [_swatch(faded(colour, 0.35), "original"), _swatch(colour, "after"), _swatch(CUT, "cut")]
        return h.section(".stack", aria_label=f"Preset {name}", style=f"--c: {colour}; gap: 2px")[
            h.div(".numbers")[
                w.letter(index),
                _number("tokens kept", styled(found.kept, ",.0f"), "How many tokens can still be drawn."),
                _number("mass kept", percent(found.mass_kept), "The model's own probability for the tokens kept."),
                _number(
                    "bits of entropy",
                    before + styled(found.entropy, ".2f"),
                    "How open the draw is, before and after. Each bit doubles the choices.",
                ),
                _number(
                    "two rerolls agree",
                    percent(found.same_token),
                    "The chance that two rerolls pick the same token here.",
                ),
            ],
            h.figure(style="flex: 5 1 0")[
                h.div(".row.small")[h.h3(".grow.clip")["Original versus truncated"], h.span(".muted")[legend]],
                self.plot(f"distribution {name}", distribution.figure, f"Probabilities before and after preset {name}"),
                h.figcaption(".clip", title=distribution.caption)[distribution.caption],
            ],
            h.figure(style="flex: 2.4 1 0")[
                self.plot(f"buckets {name}", buckets.figure, f"Bucket occupancy under preset {name}"),
                h.figcaption(".clip", title=buckets.caption)[buckets.caption],
            ],
        ]

    def _texts(self, replies: Shown, branch: Shown | None, position: Shown) -> h.Node:
        def line(name: str, texts: Sequence[h.Node]) -> h.Node:
            cells = [h.div(".reroll")[h.span(".muted.small")[name], text] for text in texts]
            return h.div(".columns", data_key=name.split()[0])[cells]

        def rerolls(result: RepliesResult, _: View) -> h.Node:
            return [
                line(
                    f"seed {row[0].request.seed}",
                    [self.text(Cursor(index, at, 0), result.replies) for index in range(len(row))],
                )
                for at, row in enumerate(result.replies.grid[0])
            ]

        def branched(*_: Any) -> h.Node:
            return line("branch", self.branch_texts(branch)) if branch else None

        workspace, engine = self.workspace, getattr(self.source, "engine", "")
        hint = "Click a token to inspect it. A stronger tint is a less likely token." if self.can_write else ON_A_DUMP
        if engine and any(preset.engine != engine for preset in workspace.pair):
            hint = (
                f"This server runs {engine}. "
                "A preset for another engine is sampled here, token by token, which is slower."
            )
        has_odds = self.can_write and replies.outcome and not replies.is_stale
        odds = " ".join(replies.outcome.view.sentences) if has_odds and replies.outcome else ""
        is_branching = self.can_write and (workspace.cursor or branch)
        said = position.outcome.view.caveats if position.outcome else []
        views = [shown.outcome.view for shown in (branch, replies) if shown and shown.outcome]
        caveats = [text for view in views for text in view.caveats if text not in said]
        return h.div(".stack", style="flex: 7 1 0; gap: 4px")[
            h.div(".row")[
                self.run_controls(workspace.rerolls),
                h.span(".grow.small.clip", title=odds)[odds],
                w.number("Rerolls", workspace.rerolls, "rerolls", style="width: 2.6em"),
            ],
            self.branching(position)
            if is_branching
            else h.p(".muted.small.clip", style="flex: none", title=hint)[hint],
            [h.p(".small.caveat")[text] for text in dict.fromkeys(caveats)],
            w.scrolling(
                "Generated text",
                self.outcome(branch, branched, notes=False) if branch else None,
                self.outcome(replies, rerolls, notes=False),
            ),
        ]

    def _first_token(self) -> h.Node:
        presets = self.workspace.presets
        order = sorted(BOTH, key=lambda index: index != self.workspace.focus)
        index = next((index for index in order if is_adaptive(presets[index])), None)
        if index is None:
            return None

        def chart(result: FirstTokenResult, view: View) -> h.Node:
            if not view.charts:
                return None
            figure = first_token_cliff(result, PRESET_COLOURS[result.spec.focus], compact=True)
            return h.figure(style="flex: 1 0 7em; max-height: 14em")[
                self.plot("first token", figure, "Chance of a shared first token against the target"),
                h.figcaption[f"{LETTERS[result.spec.focus]}, by target: {view.charts[0].caption}"],
            ]

        shown = self.experiment("first_token", "instant", preset=presets[index], focus=index)
        return self.outcome(shown, chart, notes=False) if shown.outcome else None

    def on_pick(self, preset: int, row: int, prompt: int, on_branch: bool, index: Any) -> None:
        super().on_pick(preset, row, prompt, on_branch, index)
        cursor = self.workspace.cursor
        if cursor and isinstance(self.source, Dump) and (reroll := self.reroll_at(cursor)):
            self.session.adjust(position=reroll.request.context.start + cursor.index)

    def on_move(self, text: str | int) -> None:
        position, cursor, path = w.to_whole(text, "The position"), self.workspace.cursor, self.workspace.path
        if isinstance(self.source, Dump):
            index = position - self.source.stretch_at(position).start
            self.session.adjust(position=position, cursor=cursor and cursor.at(index), fresh=False)
        elif cursor:
            self.session.adjust(cursor=cursor.at(max(position, 0)))
        else:
            self.session.adjust(path=Spelling(path.tokens[: max(position, 0)], path.pieces[: max(position, 0)]))

    def on_rerolls(self, text: str) -> None:
        count = w.to_whole(text, "The number of rerolls")
        if not 1 <= count <= MOST_REROLLS:
            raise LabError(f"Tune shows 1 to {MOST_REROLLS} rerolls, not {count}. Compare shows more.")
        self.on_set_field("rerolls", count)

    def on_check(self, index: int) -> None:
        self.session.adjust(focus=index, tabs=self.workspace.tabs | {"presets": "Check"})
        self.request = "presets"
