"""The Cost page."""

import htpy as h
import numpy as np
from msgspec.structs import replace

from samplers.engines import engine_of
from samplers.errors import LabError
from samplers.experiments import buckets
from samplers.experiments.cost import Cost, duration
from samplers.experiments.place import Place
from samplers.experiments.track import Track
from samplers.figures import cost as charts
from samplers.figures.distribution import bucket_occupancy
from samplers.figures.style import Figure
from samplers.notebook.results import from_cost
from samplers.ui import widgets as w
from samplers.ui.jobs import Job
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.panels.panel import Keepable

MOST_CELLS = 40_000


class Costs(ControlsPanel):
    views = ("Buckets", "Timings")
    tokens_per_second = 30.0

    def keepable(self) -> Keepable:
        if self.view == "Buckets":
            return Keepable("buckets", self.setup)
        job = self.session.jobs.get("cost")
        if not job or not job.result or not job.result.growth:
            raise LabError("There is nothing to keep yet. Let the timings finish first.")
        setup = self.setup.with_preset(self.setup.focus, job.result.preset)
        return Keepable("cost", setup, from_cost(setup, job.result, self.tokens_per_second))

    def body(self) -> h.Node:
        main = (
            self.result(self.place(), "place", self._buckets)
            if self.view == "Buckets"
            else self.result(self.track(), "track", self._timings)
        )
        return h.div(".split")[self.controls(), h.div(".stack.grow")[w.tabs(self.views, self.view, "view"), main]]

    def _buckets(self, place: Place) -> h.Node:
        chosen, preset, row = self.setup.buckets, self.setup.preset, place.row
        settings, trace = engine_of(preset).settings(preset), place.fresh_sampler(preset).trace(row)
        found = buckets.occupancy(row, chosen, trace.distribution.ids)
        work = buckets.sort_work(row, chosen, trace, settings["top_k"], settings["top_p"])
        caption = (
            "Grey is cut; a dotted box marks what must be sorted. "
            f"{found.above:,} tokens overflow into the top bucket, and {found.below:,} into the bottom one."
        )
        caption += (
            ""
            if row.offset_known or chosen.relative
            else " These are log-probabilities: the engine's own logits lie elsewhere on this axis."
        )
        caption += (
            f" Only the {len(row.logits):,} listed tokens are counted." if row.partial and not row.floored else ""
        )
        clamped = buckets.occupancy(buckets.clamped(row), chosen)
        piled = int(np.count_nonzero(row.logits <= row.best - buckets.PERPLEXITY_DEPTH)) + row.floored
        about_clamp = (
            f"llama-perplexity raises everything 16 or more below the best to that floor: here {piled:,} tokens."
        )
        about_clamp += " This dump was saved that way already." if row.floored else ""
        named = next((name for name, known in buckets.RANGES.items() if known == chosen), "")
        return [
            h.div(".row.wrap")[
                w.select("Buckets", {"": "Your own", **{name: name for name in buckets.RANGES}}, named, "range"),
                w.number("Count", chosen.count, "bucket", "count"),
                w.number("from", chosen.low, "bucket", "low"),
                w.number("to", chosen.high, "bucket", "high"),
                w.checkbox("from the best logit", chosen.relative, "bucket", "relative"),
                None if self.source.writes else w.number("Position", place.context.start + len(place.path), "position"),
            ],
            self.chart("Occupancy at this position", bucket_occupancy(found, self.colour, work.buckets), caption),
            h.p(".card", style="flex: none")[" ".join(work.sentences)],
            h.div(".columns.fill")[
                self.result(self.track(), "track", self._along),
                self.chart(
                    "What a perplexity file's clamp does",
                    charts.clamp_effect(buckets.occupancy(row, chosen), clamped, self.colour),
                    about_clamp,
                ),
            ],
        ]

    def _along(self, track: Track) -> h.Node:
        chosen = self.setup.buckets

        def work(job: Job) -> tuple[Figure, str]:
            rows = []
            for index in range(min(track.length, MOST_CELLS // chosen.count)):
                job.progress(index / track.length, "Counting")
                rows.append(buckets.occupancy(track.at(index).row, chosen))
            top = [int(found.counts[-1]) for found in rows]
            return charts.occupancy_along(
                rows
            ), f"As the context changes, the top bucket holds from {min(top):,} to {max(top):,} tokens."

        return self.result(
            self.work("along", (track, chosen), work, 0),
            "along",
            lambda found: self.chart("Occupancy along the text", *found),
        )

    def _timings(self, track: Track) -> h.Node:
        preset = self.setup.preset

        def work(job: Job) -> Cost:
            job.result = Cost(track, preset)
            return job.result.measure(job.progress)

        job = self.settled_work("cost", (track, preset), work, pausable=False)
        again = None if job.running else w.button("Measure again", "retry", "cost")
        return [
            h.div(".row")[
                w.number("Your model's tokens a second", self.tokens_per_second, "speed"),
                again,
                w.progress(job, "cost"),
            ],
            self.result(job, "cost", self._measured),
        ]

    def _measured(self, cost: Cost) -> h.Node:
        if not cost.ik_pass:
            return w.empty_state("Timing this preset on this machine…")
        ik = cost.ik_pass
        ik_sentence = (
            "For adaptive-p, ik_llama.cpp also passes over the whole vocabulary, "
            f"where {ik['tokens']:,.0f} tokens are above its threshold of {ik['threshold']:g}. "
            "Our measurement of that method, not of ik itself: "
            f"{duration(ik['without_sort'])} a token without a sort, {duration(ik['with_sort'])} with one."
        )
        tiles = [
            self.chart(
                "Time for each stage",
                charts.stage_times(cost, self.colour),
                f"A whole step takes {duration(cost.total[0])} in llama.cpp, and {duration(cost.total[1])} here.",
            )
        ]
        if cost.selection:
            crossing = (
                f"Bucket sort wins from k = {cost.crossover:,} (dotted)."
                if cost.crossover
                else "Partial selection wins at every k here."
            )
            tiles.append(
                self.chart(
                    "Ways to find the top k",
                    charts.selection_times(cost),
                    f"{crossing} The three methods are timed in our code.",
                )
            )
        if cost.size in cost.growth:
            tiles.append(
                self.chart(
                    "Growth with the vocabulary",
                    charts.growth(cost, self.colour),
                    "Synthetic rows are these ones, cut short or lengthened from their own tail.",
                )
            )
        advice = cost.advice and w.button(f"Use {cost.advice.change}", "take_advice", class_="primary")
        return w.scrolling(
            "Timings",
            h.div(".card.row.verdict")[h.b(".grow")[cost.summary(self.tokens_per_second)], advice],
            h.p[ik_sentence],
            h.div(".tiles.large")[tiles],
        )

    def on_range(self, name: str) -> None:
        self.session.update(buckets=buckets.RANGES.get(name, self.setup.buckets))

    def on_bucket(self, field: str, text: str | bool) -> None:
        value = (
            text
            if field == "relative"
            else w.to_whole(text, "The count")
            if field == "count"
            else w.to_number(text, "The range")
        )
        self.session.update(buckets=replace(self.setup.buckets, **{field: value}))

    def on_position(self, text: str) -> None:
        position = w.to_whole(text, "The position")
        self.source.encode(self.setup.prompt, position)
        self.session.update(position=position)

    def on_speed(self, text: str) -> None:
        if (speed := w.to_number(text, "The speed")) <= 0:
            raise LabError("The speed must be above 0.")
        self.tokens_per_second = speed

    def on_take_advice(self) -> None:
        self._edit(self.setup.focus, self.session.jobs["cost"].latest.advice.preset)
