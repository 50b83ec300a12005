"""The Compare page."""

from functools import lru_cache

import htpy as h

from samplers.errors import LabError
from samplers.experiments import comparison
from samplers.experiments.blind import BlindTest, tally
from samplers.experiments.comparison import Comparison
from samplers.experiments.divergence import Divergence, divergence
from samplers.experiments.measures import MEASURES, unlikely_picks
from samplers.experiments.openings import WORD_COUNTS, Explorer, Tree
from samplers.experiments.place import Place
from samplers.experiments.setup import LETTERS
from samplers.figures import comparison as charts
from samplers.figures.style import PRESET_COLOURS, percent
from samplers.notebook.results import OPENINGS_BUDGET, from_comparison, from_openings
from samplers.runners.reroll import Reroll
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.panel import Keepable
from samplers.ui.panels.replies import RepliesPanel, Selection, Written

Frozen = tuple[tuple[tuple[Reroll, ...], ...], ...]


def _finished(written: Written) -> Frozen:
    return tuple(tuple(map(tuple, rows)) for rows in comparison.finished(written.grid))


@lru_cache(maxsize=2)
def _compared(grid: Frozen, earlier_turns: tuple[str, ...], unlikely: float) -> Comparison:
    return comparison.compare(grid, earlier_turns, unlikely)


def _bounds(low: float, high: float) -> str:
    return percent(low) if high - low < 0.005 else f"{percent(low)} to {percent(high)}"


class Compare(RepliesPanel):
    views = ("Texts", "Measures", "Openings", "Blind test")

    def forget_source(self) -> None:
        super().forget_source()
        self.blind: tuple[Frozen, BlindTest] | None = None
        self.revealed = False
        self.budget = OPENINGS_BUDGET

    def keepable(self) -> Keepable:
        job = self.session.jobs.get("openings" if self.view == "Openings" else "compare")
        if job and job.result and self.view == "Openings":
            return Keepable("openings", self.setup, from_openings(self.setup, job.result))
        grid = _finished(job.result) if job and job.result else ()
        if not job or not grid or len(grid[0]) < 2:
            raise LabError("There is nothing to keep yet: a comparison needs two finished seeds.")
        setup = job.result.setup.but(
            seeds=len(grid[0]),
            more_prompts=job.result.setup.more_prompts[: len(grid) - 1],
            unlikely=self.setup.unlikely,
        )
        votes = self.blind[1].votes if self.blind and self.blind[0] == grid else []
        return Keepable("compare", setup, from_comparison(setup, grid), tuple(votes))

    def body(self) -> h.Node:
        tabs = w.tabs(self.views, self.view, "view")
        if self.view == "Openings":
            main = self._openings(tabs)
        elif not self.source.writes and self.view == "Blind test":
            main = [h.div(".row")[tabs], self.needs_model("A blind test needs texts that read as prose.")]
        else:
            job = self.writing("compare", self.setup, self.setup.seeds)
            seeds = w.number("Seeds", self.setup.seeds, "seeds", style="width: 2.6em")
            render = {"Texts": self._texts, "Measures": self._measures, "Blind test": self._blind}[self.view]
            main = [
                h.div(".row")[tabs, seeds, self.run_controls(job, "compare", self.setup)],
                w.problem(job.error) if job.error else None,
                self.guarded(lambda: render(job.latest)) if job.latest else None,
            ]
        return h.div(".split")[self.controls(), h.div(".stack.grow")[main]]

    def _comparison(self, written: Written) -> Comparison | None:
        grid = _finished(written)
        if not grid or len(grid[0]) < 2:
            return None
        return _compared(grid, tuple(comparison.earlier_turns(written.setup)), self.setup.unlikely)

    def _verdict(self, written: Written) -> h.Node:
        # Peeking at a growing run would call equal presets different too often.
        running = self.session.jobs["compare"].running
        found = None if running else self._comparison(written)
        text = (
            "The verdict comes when the run ends."
            if running
            else found.verdict
            if found
            else "Too few seeds have finished for a verdict."
        )
        dump = (
            ""
            if self.source.writes
            else " On a dump these are draws along one recorded text; load a model for real replies."
        )
        return h.p(".card.verdict", role="status", style="flex: none")[h.b[text], dump]

    def _partings(self, written: Written) -> dict[Reroll, Divergence | None]:
        source = self.source
        if self.session.jobs["compare"].running:
            return {}
        grid = _finished(written)

        def work(job: Job) -> dict[Reroll, Divergence | None]:
            job.result = {}
            for row in (row for rows in grid for row in rows):
                job.progress(0, "")
                job.result |= {other: divergence(source, row[0], other) for other in row[1:]}
            return job.result

        return self.work("partings", grid, work).latest or {}

    def _texts(self, written: Written) -> h.Node:
        partings, setup = self._partings(written), written.setup

        def cell(key: str, reroll: Reroll, index: int) -> h.Node:
            found = partings.get(reroll)
            note = f"▎{found.reason}" if found else "The same as A." if reroll in partings else None
            return h.td[
                self.text(key, reroll, index, found.index if found else None, self.setup.unlikely),
                h.p(".muted.small.reason")[note],
            ]

        rows: list[h.Node] = []
        for number, (prompt, seeds) in enumerate(zip(setup.prompts, written.grid, strict=False)):
            if len(written.grid) > 1:
                rows.append(h.tr[h.th(colspan=len(setup.presets) + 1, scope="colgroup")[prompt.last_text[-200:]]])
            rows += [
                h.tr[
                    h.th(".muted.small", scope="row")[row[0].task.seed],
                    [cell(f"{number} {at} {i}", reroll, i) for i, reroll in enumerate(row)],
                ]
                for at, row in enumerate(seeds)
            ]
        heads = [
            h.th(w.tinted(index), scope="col")[h.div(".clip")[setup.label(index)]]
            for index in range(len(setup.presets))
        ]
        grid = h.table(".grid")[
            h.thead[h.tr[h.th(style="width: 3em; --c: transparent", scope="col")["Seed"], heads]], h.tbody[rows]
        ]
        hint = (
            "A bar marks where a text parts from A's, and a wavy line a very unlikely pick. Hover over a token, "
            "or click it to branch."
        )
        return [self._verdict(written), w.scrolling("Texts", grid), self._chosen_token() or h.p(".muted.small")[hint]]

    def _place(self) -> Job | None:
        source, chosen = self.source, self.selection
        if chosen is None or chosen.preset >= len(self.setup.presets):
            return None
        task = chosen.reroll.task
        return self.work(
            "chosen",
            chosen,
            lambda job: Place.at(source, task.context, chosen.reroll.tokens[: chosen.index], task.seed, job.progress),
        )

    def branch_place(self) -> Place:
        job = self._place()
        if not job or not job.result:
            raise LabError("Click a token first.")
        return job.result

    def _chosen_token(self) -> h.Node:
        job = self._place()
        if not job or not job.latest or not self.selection:
            return None
        place, index = job.latest, self.selection.preset
        return h.div(".card.stack", style="flex: none; max-height: 45%")[
            h.div(".row")[
                w.letter(index), self.lead_in(place), self.word_search(place, [index]), w.button("Close", "unpick")
            ],
            self.branching(place),
            h.div(".scroll")[list(self.branch_texts().values())],
        ]

    def _measures(self, written: Written) -> h.Node:
        found, setup = self._comparison(written), written.setup
        if found is None:
            return w.empty_state("Measures appear once two seeds have finished.")

        def cell(index: int, name: str) -> h.Node:
            value, low, high = map(MEASURES[name].style.format, found.estimates[index][name])
            mark = {True: " ▲", False: " ▼", None: ""}[found.differences[index].get(name)]
            shown = (
                w.button(value, "read_unlikely", index, class_="link", title="Read them in place")
                if name == "unlikely"
                else value
            )
            return [h.b[shown, mark], h.span(".muted.small")[f" {low}–{high}"]]

        indices = range(len(setup.presets))
        rows: list[list[h.Node]] = [
            [
                h.span(title=about.meaning)[
                    about.label, h.p(".muted.small")[about.meaning] if len(indices) < 4 else None
                ],
                *(cell(i, name) for i in indices),
            ]
            for name, about in MEASURES.items()
        ]
        rows.append(
            [
                "Stock phrases",
                *(
                    [h.p(".small")[f"“{phrase}” ×{times}"] for phrase, times in found.phrases[i][:3]] or "none"
                    for i in indices
                ),
            ]
        )
        tiles = [
            self.chart(
                "Variety against surprise",
                charts.variety_against_surprise(found),
                "Up and to the left is more variety for less surprise. Bars are 95% intervals.",
            ),
            self.chart(
                "Surprise along the reply",
                charts.along_the_reply(found.surprise_along, found.window, "Bits a token"),
                "A late rise means that replies wander off.",
            ),
            self.chart(
                "Repetition along the reply",
                charts.along_the_reply(found.repetition_along, found.window, "Repeated tokens", ".0%"),
                "A late rise means that replies start to loop.",
            ),
        ]
        note = (
            f"Over {found.seeds} seeds, with 95% intervals. ▲ and ▼ differ from A by more than chance. "
            "These are proxies for what a reader notices."
        )
        return [
            self._verdict(written),
            w.scrolling(
                "Measures",
                w.table(["Measure", *([w.letter(i), " ", setup.presets[i].name] for i in indices)], rows),
                h.div(".row.wrap")[
                    h.p(".muted.small.grow")[note],
                    w.number("Very unlikely is under this % of the top token", self.setup.unlikely * 100, "unlikely"),
                ],
                h.div(".tiles")[tiles],
            ),
        ]

    def _openings(self, tabs: h.Node) -> h.Node:
        if not self.source.writes:
            return [h.div(".row")[tabs], self.needs_model("Openings follow every likely start of a reply.")]
        source, setup, budget = self.source, self.setup, self.budget

        def work(job: Job) -> list[Tree]:
            explorers = [Explorer(source, setup.prompt, preset, budget) for preset in setup.presets]
            job.result = [explorer.tree for explorer in explorers]
            for done, explorer in enumerate(explorers):
                explorer.complete(lambda share, activity: job.progress((done + share) / len(explorers), activity))  # noqa: B023
            return job.result

        def trees(found: list[Tree]) -> h.Node:
            tiles = []
            for index, tree in enumerate(found[: len(setup.presets)]):
                chances = "; ".join(
                    f"{words} word{'s' * (words > 1)}, {_bounds(*tree.shared_words(words))}" for words in WORD_COUNTS
                )
                figure = self.plot(
                    f"openings {index}",
                    charts.openings_tree(tree, PRESET_COLOURS[index]),
                    f"Openings of {LETTERS[index]}",
                )
                tiles.append(
                    h.figure(style=f"height: {34 if len(found) < 3 else 19}em")[
                        h.h3[w.letter(index), " ", setup.presets[index].name],
                        figure,
                        h.p[f"Two rerolls share their first {chances}."],
                    ]
                )
            return w.scrolling("Openings", h.div(".tiles")[tiles])

        job = self.settled_work("openings", (setup.prompt, setup.presets, budget), work)
        deeper = None if job.running else w.button("Explore further", "deeper")
        note = (
            "Read left to right: each box is as tall as that opening is likely. Computed, not sampled; "
            "a range allows for branches not yet explored."
        )
        return [
            h.div(".row")[tabs, w.progress(job, "openings"), deeper],
            h.p(".muted.small")[note],
            self.result(job, "openings", trees),
        ]

    def _blind(self, written: Written) -> h.Node:
        grid = _finished(written)
        if self.session.jobs["compare"].running:
            return w.empty_state("The test starts when the texts are written.")
        if not self.blind or self.blind[0] != grid:
            self.blind, self.revealed = (grid, BlindTest.of(grid)), False
        test = self.blind[1]
        if not test.rounds:
            return w.empty_state(
                "The presets wrote the same texts, so there is nothing to choose between. Move a slider."
            )
        if self.revealed or not test.current:
            sentences = tally(test.votes) or ["No votes were cast."]
            return h.div(".stack.empty")[
                h.h2["The tally"],
                [h.p[sentence] for sentence in sentences],
                h.p(".muted")["Reroll for new texts, or Keep to save these votes."],
            ]
        sides = [
            h.div(".card.stack")[
                h.p(".prose.fill.scroll", dir="auto", tabindex=0)[text],
                w.button(f"The {name} one is better", "vote", side, class_="primary"),
            ]
            for side, (name, text) in enumerate(zip(("left", "right"), test.current.texts, strict=True))
        ]
        return [
            h.div(".row")[
                h.b(".grow")[f"Round {test.played + 1} of {len(test.rounds)}: which reply is better?"],
                w.button("No preference", "vote", None),
                w.button("Finish and see the tally", "reveal"),
            ],
            h.div(".columns.fill", style="max-height: 26em")[sides],
        ]

    def on_seeds(self, text: str) -> None:
        self.on_whole("seeds", "The number of seeds", text)
        self.session.forget("compare")

    def on_unlikely(self, text: str) -> None:
        self.session.update(unlikely=w.to_number(text, "The share") / 100)

    def on_read_unlikely(self, index: int) -> None:
        rerolls = [row[index] for rows in self.session.jobs["compare"].latest.grid for row in rows]
        picks = ((reroll, at) for reroll in rerolls for at in unlikely_picks(reroll, self.setup.unlikely))
        first = next(picks, None)
        if first is None:
            raise LabError(f"{LETTERS[index]} made no very unlikely pick in these rerolls.")
        self.view, self.selection = "Texts", Selection(*first, index)

    def on_pick(self, key: str, index: int) -> None:
        super().on_pick(key, index)
        self.branches = self.branches if key.startswith("branch") else []

    def on_unpick(self) -> None:
        self.selection, self.branches = None, []

    def on_deeper(self) -> None:
        self.budget *= 3
        self.session.forget("openings")

    def on_vote(self, side: int | None) -> None:
        if self.blind:
            self.blind[1].vote(side)

    def on_reveal(self) -> None:
        self.revealed = True
