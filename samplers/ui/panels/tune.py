"""The Tune page."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import htpy as h

from samplers.engines import engine_of
from samplers.errors import LabError
from samplers.experiments.adaptive import Cliff, first_token_cliff, is_adaptive
from samplers.experiments.buckets import LLAMA_CPP, NEAR_BEST, occupancy
from samplers.experiments.inspection import Inspection, exactness, idle_controls, inspect
from samplers.experiments.place import Place
from samplers.experiments.setup import LETTERS
from samplers.figures import adaptive as adaptive_charts
from samplers.figures.distribution import before_and_after, bucket_occupancy
from samplers.figures.style import CUT, PRESET_COLOURS, faded, percent
from samplers.parameters import STAGES
from samplers.preset import Preset
from samplers.ui import widgets as w
from samplers.ui.panels.panel import Keepable
from samplers.ui.panels.replies import RepliesPanel, Written

BOTH = (0, 1)
MOST_REROLLS = 16


class Seen(NamedTuple):
    inspection: Inspection
    idle: dict[str, str]
    caveat: str


@lru_cache(maxsize=4)
def _seen(place: Place, preset: Preset, keys: tuple[str, ...], toss: bool) -> Seen:
    sampler = place.sampler(preset)
    found = inspect(sampler, place.row, toss=toss)
    trace = sampler.trace(place.row) if toss else found.trace
    return Seen(found, idle_controls(sampler, place.row, trace, keys), exactness(sampler, place.row, trace))


@lru_cache(maxsize=4)
def _cliff(place: Place, preset: Preset) -> Cliff | None:
    row = place.source.cached(place.context, ())
    if row is None:
        return None
    return first_token_cliff(Place(place.source, place.context, (), place.seed, row).fresh_sampler(preset), row)


def _funnel(found: Inspection) -> str:
    """What each stage removed, in one line."""
    steps, left = [], found.size
    for step in found.funnel:
        if step.tokens < left:
            steps.append(f"{STAGES[step.stage].word} −{left - step.tokens:,}")
        left = step.tokens
    coins = [outcome.coins for outcome in found.trace.outcomes if outcome.coins]
    coin = (
        ""
        if not coins
        else " Averaged over XTC's coin."
        if len(coins) > 1
        else f" XTC's coin {'fell' if any(coins[0]) else 'did not fall'} here."
    )
    return (
        f"Of {found.size:,} tokens: {' → '.join(steps)} → {left:,} left."
        if steps
        else f"All {found.size:,} tokens stay."
    ) + coin


def _number(label: str, value: str, meaning: str) -> h.Node:
    return h.div(title=meaning)[h.b[value], h.span(".muted.small")[label]]


def _swatch(colour: str, text: str) -> h.Node:
    return [h.span(".swatch", style=f"background: {colour}"), text]


class Tune(RepliesPanel):
    log_scale = False
    fixed_buckets = False

    def edited_indices(self) -> Sequence[int]:
        return BOTH

    def branching_indices(self) -> Sequence[int]:
        return BOTH

    def keepable(self) -> Keepable:
        return Keepable("tune", self.setup)

    def body(self) -> h.Node:
        job = self.place()
        place: Place | None = None if job.error else job.latest
        keys = self.shown_keys(BOTH)
        seen = [self._look(place, index, keys) for index in BOTH] if place else []
        notes = [view.idle if isinstance(view, Seen) else {} for view in seen]
        main = self.result(job, "place", lambda place: self._main(place, seen))
        below = (
            self.guarded(lambda: self._first_token(place))
            if place and all(isinstance(view, Seen) for view in seen)
            else None
        )
        return h.div(".split")[self.controls(BOTH, notes, below), h.div(".stack.grow")[main]]

    def _look(self, place: Place, index: int, keys: tuple[str, ...]) -> Seen | str:
        try:
            return _seen(place, self.setup.presets[index], keys, self.selection is not None)
        except LabError as error:
            return str(error)

    def _main(self, place: Place, seen: list[Seen | str]) -> h.Node:
        return [
            self._position(place),
            h.div(".columns", style="flex: 13 1 0; min-height: 0")[
                [self._column(place, index, view) for index, view in zip(BOTH, seen, strict=True)]
            ],
            self._texts(place) if all(isinstance(view, Seen) for view in seen) else h.div(style="flex: 7 1 0"),
        ]

    def _position(self, place: Place) -> h.Node:
        at = place.context.start + len(place.path)
        followed = len(self.selection.reroll.picks) if self.selection else 0
        last = followed - 1 if self.source.writes else getattr(self.source, "count", 0) - 1
        return h.div(".row")[
            h.div(".row", style="gap: 3px")[
                w.button("◀", "move", at - 1, disabled=at == 0, aria_label="Previous position"),
                h.input(
                    w.action("move"),
                    type="number",
                    value=str(at),
                    aria_label="Position",
                    disabled=last < 0,
                    style="width: 3.6em",
                ),
                w.button("▶", "move", at + 1, disabled=at >= last, aria_label="Next position"),
            ],
            self.lead_in(place),
            self.guarded(lambda: self.word_search(place, BOTH)),
            w.checkbox("Log scale", self.log_scale, "log_scale"),
            w.checkbox(
                "llama.cpp's buckets",
                self.fixed_buckets,
                "fixed_buckets",
                title="128 buckets from −10 to 10, instead of buckets below the best logit",
            ),
        ]

    def _column(self, place: Place, index: int, seen: Seen | str) -> h.Node:
        if isinstance(seen, str):
            return h.div[w.problem(seen, w.button("Check", "check", index))]
        found, colour, name = seen.inspection, PRESET_COLOURS[index], LETTERS[index]
        buckets = occupancy(place.row, LLAMA_CPP if self.fixed_buckets else NEAR_BEST, found.trace.distribution.ids)
        if self.fixed_buckets:
            about_buckets = f"By logit. The top bucket holds {buckets.counts[-1]:,} tokens" + (
                "." if place.row.offset_known else "; the true offset is unknown."
            )
        else:
            about_buckets = (
                f"By logits below the best. The kept tokens fill {(buckets.kept_counts > 0).sum()} of "
                f"{(buckets.counts > 0).sum()} buckets."
            )
        funnel = _funnel(found)
        legend = [_swatch(faded(colour, 0.35), "original"), _swatch(colour, "after"), _swatch(CUT, "cut")]
        return h.section(".stack", aria_label=f"Preset {name}", style=f"--c: {colour}; gap: 2px")[
            h.div(".numbers")[
                w.letter(index),
                _number("tokens kept", f"{found.kept:,}", "How many tokens can still be drawn."),
                _number("mass kept", percent(found.mass_kept), "The model's own probability for the tokens kept."),
                _number(
                    "bits of entropy",
                    f"{found.entropy_original:.1f} → {found.entropy:.2f}",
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
                self.plot(
                    f"distribution {name}",
                    before_and_after(found, colour, self.log_scale),
                    f"Probabilities before and after preset {name}",
                ),
                h.figcaption(".clip", title=funnel)[funnel],
                h.p(".small.caveat")[seen.caveat] if seen.caveat else None,
            ],
            h.figure(style="flex: 2.4 1 0")[
                self.plot(
                    f"buckets {name}", bucket_occupancy(buckets, colour), f"Bucket occupancy under preset {name}"
                ),
                h.figcaption(".clip", title=about_buckets)[about_buckets],
            ],
        ]

    def _texts(self, place: Place) -> h.Node:
        setup = self.setup.but(presets=self.setup.presets[:2], more_prompts=())
        job = self.writing("tune", setup, setup.rerolls)
        branches = self.branch_texts()
        written: Written | None = job.latest
        stale = written is not job.result or (written is not None and written.setup.presets != setup.presets)

        def column(index: int) -> h.Node:
            rows = [("branch", branches[index])] if index in branches else []
            rows += [
                (f"seed {row[index].task.seed}", self.text(f"{index} {at}", row[index], index))
                for at, row in enumerate(written.grid[0] if written else ())
            ]
            return h.div[
                [h.div(".reroll", data_key=name.split()[0])[h.span(".muted.small")[name], text] for name, text in rows]
            ]

        hint = "Click a token to inspect it. A stronger tint is a less likely token."
        if not self.source.writes:
            hint = (
                "A dump cannot continue a text: these are seeded draws along the recorded one, "
                "so they do not read as prose."
            )
        elif self.source.engine and any(preset.engine != self.source.engine for preset in setup.presets):
            hint = (
                f"This server runs {self.source.engine}. A preset for another engine is sampled here, token by token, "
                "which is slower."
            )
        return h.div(".stack", style="flex: 7 1 0; gap: 4px")[
            h.div(".row")[
                self.run_controls(job, "tune", setup),
                h.span(".grow"),
                w.number("Rerolls", setup.rerolls, "rerolls", style="width: 2.6em"),
            ],
            self.branching(place)
            if self.selection or self.branches
            else h.p(".muted.small.clip", style="flex: none")[hint]
            if self.source.writes
            else None,
            None if self.source.writes else h.p(".muted.small.clip", style="flex: none")[hint],
            w.problem(job.error) if job.error else None,
            w.scrolling(
                "Generated text", h.div(class_=["columns", {"stale": stale}])[[column(index) for index in BOTH]]
            ),
        ]

    def _first_token(self, place: Place) -> h.Node:
        order = sorted(BOTH, key=lambda index: index != self.setup.focus)
        index = next((index for index in order if is_adaptive(self.setup.presets[index])), None)
        if index is None:
            return None
        preset = self.setup.presets[index]
        cliff = _cliff(place, preset.updated(adaptive_target=0.5, adaptive_decay=None))
        if cliff is None:
            return None
        # The chart has no marker for the target, so that dragging it does not redraw a third chart.
        target = engine_of(preset).given(preset)["adaptive_target"]
        chance = cliff.at(target)
        return h.figure(style="flex: 1 0 6.4em; max-height: 14em")[
            self.plot(
                "first token",
                adaptive_charts.first_token_cliff(cliff, -1, PRESET_COLOURS[index], compact=True),
                "Chance of a shared first token against the target",
            ),
            h.figcaption[
                f"Shared first token by {LETTERS[index]}'s target: {percent(chance)} now; "
                f"{percent(cliff.off)} off (dashed)."
            ],
        ]

    def branch_place(self) -> Place:
        return self.place().latest

    def on_pick(self, key: str, index: int) -> None:
        super().on_pick(key, index)
        assert self.selection
        self._go(self.selection.index + self.selection.reroll.task.context.start)

    def on_move(self, position: str | int) -> None:
        self._go(w.to_whole(position, "The position"))

    def _go(self, position: int) -> None:
        chosen = self.selection
        if not self.source.writes:
            start = self.source.encode(self.setup.prompt, position).start
            self.session.update(position=position)
        elif chosen:
            start, position = 0, max(0, min(position, len(chosen.reroll.picks) - 1))
            self.session.update(path=chosen.reroll.tokens[:position])
        else:
            self.session.update(path=self.setup.path[: max(position, 0)])
        if chosen:
            self.selection = chosen._replace(index=position - start)
            self.session.update(path_seed=chosen.reroll.task.seed)

    def on_rerolls(self, text: str) -> None:
        count = w.to_whole(text, "The number of rerolls")
        if not 1 <= count <= MOST_REROLLS:
            raise LabError(f"Tune shows 1 to {MOST_REROLLS} rerolls, not {count}. Compare shows more.")
        self.session.update(rerolls=count)
        self.session.forget("tune")

    def on_check(self, index: int) -> None:
        self.session.update(focus=index)
        self.request = "presets"

    def on_log_scale(self, log: bool) -> None:
        self.log_scale = log

    def on_fixed_buckets(self, fixed: bool) -> None:
        self.fixed_buckets = fixed
