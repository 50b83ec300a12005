"""The Compare page."""

from typing import Any

import htpy as h

from samplers.analysis.text_measures import unlikely_picks
from samplers.errors import LabError
from samplers.experiments.blind import BlindResult, BlindSpec
from samplers.experiments.compare import CompareResult
from samplers.experiments.openings import OpeningsResult
from samplers.experiments.position import Cursor, PositionResult
from samplers.experiments.spec import LETTERS, label
from samplers.figures.style import visible
from samplers.sources.base import Spelling
from samplers.ui import widgets as w
from samplers.ui.panels.panel import Shown
from samplers.ui.panels.replay import ReplayView
from samplers.ui.panels.replies import ON_A_DUMP
from samplers.ui.panels.tasks import TasksView
from samplers.views.compare import about, estimate_in_words, habits, measured
from samplers.views.view import View
from samplers.words import percent

TEXTS_HINT = (
    "A bar marks where a text parts from A's, and a wavy line a very unlikely pick. Hover over a token, or click it "
    "to branch."
)


class Compare(TasksView, ReplayView):
    page = "compare"

    @property
    def tabs(self) -> tuple[str, ...]:
        return ("Texts", *super().tabs)

    def body(self) -> h.Node:
        if own_view := {"Openings": self._openings, "Tasks": self.tasks_view, "Replay": self.replay_view}.get(self.tab):
            return own_view()
        if self.tab == "Blind test" and not self.can_write:
            return self.beside_controls(self.needs_model("A blind test needs texts that the presets wrote."))
        seeds = w.number("Seeds", self.workspace.seeds, "whole", "seeds", "The number of seeds", style="width: 2.6em")
        if self.tab == "Blind test":
            main: h.Node = [self._duel(), self.outcome(self.experiment("blind"), self._blind)]
        elif self.tab == "Measures":
            main = self.outcome(self.experiment("compare", "settled"), self._measures)
        else:
            shown = self.experiment("compare", "settled")
            branch = (
                self.experiment("branch", slot="compare branch") if self.can_write and self.workspace.branch else None
            )
            self.collect(shown, branch)
            main = [self.outcome(shown, self._texts), self._chosen_token(branch)]
        return self.beside_controls(main, beside_tabs=[seeds, self.run_controls(self.workspace.seeds)])

    def _texts(self, result: CompareResult, view: View) -> h.Node:
        spec, replies = result.spec, result.replies

        def cell(start: Cursor) -> h.Node:
            reroll = self.texts[start]
            found = result.divergences.get(reroll)
            is_same = (
                start.preset
                and reroll.whole
                and reroll.tokens == self.texts[Cursor(0, start.row, 0, start.prompt)].tokens
            )
            note = f"▎{found.reason}" if found else "The same as A's." if is_same and replies.recorded is None else None
            return h.td[
                self.text(start, replies, found.index if found else None, spec.unlikely),
                h.p(".muted.small.reason")[note],
            ]

        rows: list[h.Node] = []
        for number, (prompt, seeds) in enumerate(zip(spec.prompts, replies.grid, strict=True)):
            if len(replies.grid) > 1:
                rows.append(h.tr[h.th(colspan=len(spec.presets) + 1, scope="colgroup")[prompt.last_text[-200:]]])
            rows += [
                h.tr[
                    h.th(".muted.small", scope="row")[row[0].request.seed],
                    [cell(Cursor(index, at, 0, number)) for index in range(len(row))],
                ]
                for at, row in enumerate(seeds)
            ]
        heads = [
            h.th(w.tinted(i), scope="col")[h.div(".clip")[label(i, preset)]] for i, preset in enumerate(spec.presets)
        ]
        grid = h.table(".grid")[
            h.thead[h.tr[h.th(style="width: 3em; --c: transparent", scope="col")["Seed"], heads]], h.tbody[rows]
        ]
        hint = h.p(".muted.small", style="flex: none")[TEXTS_HINT if replies.recorded is None else ON_A_DUMP]
        return [w.verdict(view.verdict), w.scrolling("Texts", grid), hint]

    def _chosen_token(self, branch: Shown | None) -> h.Node:
        cursor, reroll = self.workspace.cursor, self.reroll_at(self.workspace.cursor)
        parts: list[h.Node] = []
        if (
            cursor
            and reroll
            and self.can_write
            and cursor.index < len(reroll.picks)
            and cursor.prompt < len(self.workspace.prompts)
        ):
            shown = self.experiment(
                "position",
                "instant",
                "chosen",
                pair=(reroll.request.preset,),
                prompt=self.workspace.prompts[cursor.prompt],
                path=Spelling.of(reroll.tokens[: cursor.index], reroll.vocabulary),
                path_seed=reroll.request.seed,
            )
            found: PositionResult | None = shown.result
            fate = found.found if found else ""
            sentence = (
                fate
                if isinstance(fate, str)
                else "".join(f"{visible(f.text, 20)} {percent(f.p_original)} → {f.outcome}" for f in fate)
            )
            heading = [
                w.letter(cursor.preset),
                self.lead_in(found.text_before if found else ""),
                self.word_search(sentence),
            ]
            parts += [h.div(".row")[heading, w.button("Close", "unpick")], self.branching(shown)]
        elif branch:
            parts.append(h.div(".row")[h.b(".grow")["Your branch"], w.button("Back", "back")])
        if branch:
            parts.append(
                w.scrolling("Branch", self.outcome(branch, lambda *_: h.div(".columns")[self.branch_texts(branch)]))
            )
        return h.div(".card.stack", style=f"flex: {'0 0 40%' if branch else 'none'}")[parts] if parts else None

    def _measures(self, result: CompareResult, view: View) -> h.Node:
        found, presets = result.comparison, result.spec.presets
        if found is None:
            return [w.verdict(view.verdict), h.div(".fill")]
        has_texts, values = result.replies.recorded is None, measured(result, found)

        def cell(index: int, name: str) -> h.Node:
            value, span = estimate_in_words(*values[index][name], about(name, result).style)
            link = w.button(value, "read_unlikely", index, class_="link", title="Read them in place")
            return [h.b[link if name == "unlikely" and has_texts else value], h.span(".muted.small")[f" {span}"]]

        def heading(name: str) -> h.Node:
            measure = about(name, result)
            return h.span(title=measure.meaning)[
                measure.label, h.p(".muted.small")[measure.meaning] if len(presets) < 4 else None
            ]

        rows: list[list[h.Node]] = [
            [heading(name), *(cell(i, name) for i in range(len(presets)))] for name in values[0]
        ]
        rows += [[name, *([h.p(".small")[one] for one in own] for own in row)] for name, row in habits(found).items()]
        table = w.table(["Measure", *([w.letter(i), " ", preset.name] for i, preset in enumerate(presets))], rows)
        note = h.div(".row.wrap")[
            h.p(".muted.small.grow")[f"{view.tables[0].title}. These are proxies for what a reader notices."],
            w.number("Very unlikely is under this % of the top token", self.workspace.unlikely * 100, "unlikely"),
        ]
        return [
            w.verdict(view.verdict),
            w.scrolling(
                "Measures",
                [h.p[sentence] for sentence in view.sentences],
                table,
                note,
                [self.prose_options(), h.div(".row")[self.downloads(self.on_screen[0])]] if has_texts else None,
                h.div(".tiles")[map(self.chart, view.charts)],
            ),
        ]

    def _openings(self) -> h.Node:
        depth = self.workspace.depth
        if not self.can_write and depth != 1:
            return self.beside_controls(self.needs_model("Openings follow every likely start of a reply."))

        def trees(_: OpeningsResult, view: View) -> h.Node:
            height = 34 if len(view.charts) < 3 and not view.sentences else 21
            tiles = [h.div(".stack", style=f"height: {height}em")[self.chart(chart)] for chart in view.charts]
            tables = [w.view_table(table) for table in view.tables if table.audience == "all"]
            return w.scrolling(
                "Openings", h.div(".tiles")[tiles], [h.p[sentence] for sentence in view.sentences], tables
            )

        shown = self.experiment("openings", "settled")
        note = (
            "Read left to right: each box is as tall as that opening is likely. Computed, not sampled; "
            "a range allows for branches not yet explored."
        )
        tools = [
            None if shown.running else w.button("Explore further", "set_field", "budget", self.workspace.budget * 3),
            w.button("Follow whole words", "set_field", "depth", 0) if depth and self.can_write else None,
        ]
        return self.beside_controls(h.p(".muted.small")[note], self.outcome(shown, trees), beside_tabs=tools)

    def _duel(self) -> h.Node:
        contenders = self.workspace.spec(BlindSpec).contenders
        if len(contenders) == len(self.workspace.presets):
            return None
        return h.div(".row")[
            h.span(".muted")[f"Only {' and '.join(LETTERS[at] for at in contenders)} are in this test."],
            w.button("Test every preset against A", "end_duel"),
        ]

    def _blind(self, result: BlindResult, view: View) -> h.Node:
        if result.status == "running":
            return w.empty_state("The test starts when the texts are written.")
        if result.spec.revealed or not result.waiting:
            if result.rounds:
                closing = "Keep saves these votes. Reroll for new texts."
            elif result.pairs:
                closing = "The presets wrote the same texts, so there is nothing to choose between. Move a slider."
            else:
                closing = "No pair of texts has been finished, so there is nothing to choose between."
            return h.div(".stack.empty")[
                h.h2["The tally"],
                [h.p[sentence] for sentence in view.sentences],
                h.p(".muted")[closing],
                w.button("Go on voting", "set_field", "revealed", False) if result.waiting else None,
            ]
        current = result.waiting[0]
        sides = [
            h.div(".card.stack")[
                h.p(".prose.fill.scroll", dir="auto", tabindex=0)[text],
                w.button(f"The {name} one is better", "vote", current.id, side, class_="primary"),
            ]
            for side, (name, text) in enumerate(zip(("left", "right"), current.texts, strict=True))
        ]
        number = len(result.rounds) - len(result.waiting) + 1
        return [
            h.div(".row")[
                h.b(".grow")[f"Round {number} of {len(result.rounds)}: which reply is better?"],
                w.button("No preference", "vote", current.id, None),
                w.button("Finish and see the tally", "set_field", "revealed", True),
            ],
            h.p(".prose.scroll.muted", dir="auto", tabindex=0, style="flex: none; max-height: 6em")[
                h.b["Prompt: "], result.spec.prompts[current.prompt].last_text[-2000:]
            ],
            h.div(".columns.fill", style="max-height: 26em")[sides],
        ]

    def on_unlikely(self, text: str) -> None:
        if not 0 <= (share := w.to_number(text, "The share")) <= 100:
            raise LabError(f"The share for a very unlikely pick must be between 0% and 100%, not {share:g}%.")
        self.on_set_field("unlikely", share / 100)

    def on_read_unlikely(self, index: int) -> None:
        self.collect(self.on_screen[0], None)
        starts = [start for start in self.texts if start.preset == index]
        picks = (start.at(at) for start in starts for at in unlikely_picks(self.texts[start], self.workspace.unlikely))
        if (first := next(picks, None)) is None:
            raise LabError(f"{LETTERS[index]} made no very unlikely pick in these rerolls.")
        self.session.adjust(cursor=first)
        self.on_tab("Texts")

    def on_end_duel(self) -> None:
        self.on_set_field("duel", ())

    def on_unpick(self) -> None:
        self.session.adjust(cursor=None, path=Spelling())

    def on_vote(self, round_id: str, side: Any) -> None:
        """The round is named, so that a second click cannot land on the next one."""
        result: BlindResult = self.on_screen[0].result
        if current := next((one for one in result.waiting if one.id == round_id), None):
            vote, cast = (
                result.vote(current, "neither" if side is None else current.choices[side]),
                self.workspace.votes,
            )
            if all(old.question != vote.question for old in cast):
                self.session.change(votes=(*cast, vote))
                self.hurry()
