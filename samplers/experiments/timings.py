"""What sampling costs, timed on this machine and these logits, in llama.cpp's C++ and in ours."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from samplers.analysis.occupancy import LLAMA_CPP, bucket_of, buckets_holding
from samplers.analysis.row_sequence import RowSequence, spread
from samplers.analysis.walk import distances
from samplers.data import Floats, Row, Tokens
from samplers.engines import ENGINES, engine_of
from samplers.engines.editing import set_value
from samplers.engines.sampler import Sampler, candidates_of
from samplers.engines.trace import SAME
from samplers.engines.translation import active_stages, translate
from samplers.errors import LabError
from samplers.experiments.spec import AlongRows, Monitor, Result, Status
from samplers.kernels import heap_top
from samplers.preset import Preset
from samplers.sources.base import LiveSource, Source
from samplers.stages.candidates import Candidates
from samplers.words import counted

KS = (10, 40, 128, 129, 200, 500, 1000, 2000, 5000, 10_000, 20_000)
SIZES = (32_000, 65_536, 128_256, 151_936, 262_144)
CAPS = (20, 40, 64, 128, 200, 500, 1000)
TIMED_ROWS = 24
WHOLE_ROWS = "Timing needs whole rows, and this source lists only its top tokens. Use a GGUF or a full dump."
HARMLESS = 0.99  # The share of positions at which a cheaper preset must be identical.


def seconds_each(work: Callable[[Any], Any], items: Sequence[Any], budget: float = 0.05) -> float:
    """The best of several passes, after one to warm up: other programs can only add time."""
    work(items[0])
    best, passes, deadline = np.inf, 0, time.perf_counter() + budget
    while passes < 2 or time.perf_counter() < deadline:
        started = time.perf_counter()
        for item in items:
            work(item)
        best, passes = min(best, time.perf_counter() - started), passes + 1
    return best / len(items)


def native_sampler(preset: Preset, size: int, history: Tokens = ()) -> Any:
    from samplers.analysis.native import NativeSampler

    settings = ENGINES["llama.cpp"].settings(translate(preset, "llama.cpp").preset)
    known = [name for name in settings["samplers"] if name in ENGINES["llama.cpp"].stages]
    return NativeSampler(settings | {"samplers": known}, size, history=history)


class Advice(NamedTuple):
    preset: Preset
    change: str
    unchanged: float  # The share of positions with an identical distribution.
    saved: float  # Seconds a token, in llama.cpp.


class TimingsSpec(AlongRows, frozen=True, kw_only=True):
    tokens_per_second: float = 30.0


@dataclass(frozen=True, kw_only=True)
class TimingsResult(Result[TimingsSpec]):
    """Times are seconds a token: llama.cpp's, then ours. A stopped run has the earlier fields."""

    size: int
    total: tuple[float, float] = (0.0, 0.0)
    stages: dict[str, tuple[float, float]] = field(default_factory=dict)
    advice: Advice | None = None
    cheaper_tried: bool = False  # Whether the rows showed what each smaller top-k would change.
    ik_pass: dict[str, float] = field(default_factory=dict)
    ks: list[int] = field(default_factory=list)
    selection: dict[str, list[float]] = field(default_factory=dict)
    growth: dict[int, tuple[float, float]] = field(default_factory=dict)

    @property
    def crossover(self) -> int | None:
        """The first k at which bucket sort beats partial selection."""
        pairs = zip(self.ks, self.selection["Bucket sort"], self.selection["Partial selection"], strict=True)
        return next((k for k, buckets, partial in pairs if buckets < partial), None)


class _Timer:
    def __init__(self, rows: RowSequence, spec: TimingsSpec) -> None:
        self.sequence, self.preset = rows, spec.preset
        chosen = [rows.row(number) for number in spread(len(rows), TIMED_ROWS)]
        self._rows, self._history = list(map(_filled, chosen)), rows.places[0][0].context.tokens
        self.size = len(self._rows[0])
        caveats = ["Tokens that the file clamps are timed at its floor."] if any(row.floored for row in chosen) else []
        self.found = TimingsResult(
            spec=spec, size=self.size, basis=f"{counted(len(chosen), 'row')} from {rows.basis}", caveats=caveats
        )

    def note(self, **fields: Any) -> None:
        self.found = replace(self.found, **fields)

    def _ours(self) -> Sampler:
        return Sampler(self.preset, 1, vocabulary=self.sequence.source.vocabulary, history=self._history)

    def _both(self, rows: Sequence[Floats]) -> tuple[float, float]:
        return seconds_each(native_sampler(self.preset, len(rows[0]), self._history).sample, rows), seconds_each(
            self._ours().sample, rows
        )

    def _time_stages(self) -> None:
        total, stages = self._both(self._rows), {}
        native, ours, clock = native_sampler(self.preset, self.size, self._history), self._ours(), time.perf_counter
        times: defaultdict[tuple[str, int], list[float]] = defaultdict(list)

        def timed(name: str, side: int, work: Callable[..., Any], *arguments: Any) -> Any:
            started = clock()
            result = work(*arguments)
            times[name, side].append(clock() - started)
            return result

        for logits in self._rows * 3:
            array = timed("fill", 0, native.fill, logits)
            for name, stage in zip(native.names, native.stages, strict=True):
                timed(name, 0, native.apply, array, stage)
            flow = [timed("fill", 1, candidates_of, logits)]
            for link in ours.chain(self.size):
                flow.append(timed(link.name, 1, link.apply, flow[-1], ours.state))
            timed("draw", 1, ours.draw_from, flow)
        for name in ("fill", *active_stages(self.preset), "draw"):
            best = [
                np.reshape(times[name, side], (3, -1)).min(axis=0).sum() / len(self._rows) if times[name, side] else 0.0
                for side in (0, 1)
            ]
            stages[name] = (float(best[0]), float(best[1]))
        self.note(total=total, stages=stages)

    def _advise(self) -> None:
        if "top_k" not in engine_of(self.preset).keys:
            return
        current = engine_of(self.preset).settings(self.preset)["top_k"]
        options = {cap: set_value(self.preset, "top_k", cap) for cap in CAPS if current <= 0 or cap < current}
        moved, doubt = (
            distances(self.sequence, self.preset, list(options.values())) if options else (np.empty((0, 1)), None)
        )
        spent, found = self.found.total[0], []
        for (cap, preset), share in zip(options.items(), (moved < SAME / 10).mean(axis=1).tolist(), strict=True):
            if share >= HARMLESS:
                seconds = seconds_each(native_sampler(preset, self.size, self._history).sample, self._rows)
                found.append(Advice(preset, f"top-k {cap}", share, spent - seconds))
        worthwhile = [advice for advice in found if advice.saved > 0.2 * spent]
        advice = max(worthwhile, key=lambda advice: advice.saved * advice.unchanged**20, default=None)
        self.note(advice=advice, cheaper_tried=doubt is None)

    def _time_ik_pass(self) -> None:
        threshold = engine_of(self.preset).settings(self.preset)["adaptive_tail"]
        rows = [candidates_of(logits) for logits in self._rows]
        ik_pass = {
            "threshold": threshold,
            "tokens": float(np.mean([len(row.at_least(row.best_logit - threshold)) for row in rows])),
            "without_sort": seconds_each(lambda row: row.exp_sum(row.best_logit, threshold), rows),
            "with_sort": seconds_each(lambda row: row.sorted().exp_sum(row.best_logit, threshold), rows[:8]),
        }
        self.note(ik_pass=ik_pass)

    def _time_selection(self) -> None:
        """llama.cpp switches method at k = 128 by itself, so each method is timed in our own code as well."""
        ks, rows = [k for k in KS if k < self.size], self._rows[:: max(len(self._rows) // 4, 1)]
        candidates = [candidates_of(logits) for logits in rows]
        plain = Preset(values={"samplers": ["top_k"]})
        methods: dict[str, Callable[[int], float]] = {
            "llama.cpp's top-k (C++)": lambda k: _native_stage_time(
                native_sampler(plain.updated(top_k=k), self.size), rows
            ),
            "Full sort": lambda _: seconds_each(Candidates.sorted, candidates, 0.005),
            "Partial selection": lambda k: seconds_each(
                lambda row: heap_top(row.ids, row.logits, k), candidates, 0.005
            ),
            "Bucket sort": lambda k: seconds_each(lambda row: _bucket_top(row, k), candidates, 0.005),
        }
        self.note(ks=ks, selection={name: [timer(k) for k in ks] for name, timer in methods.items()})

    def _time_growth(self) -> None:
        sizes, rows = sorted({self.size, *SIZES}), self._rows[::4]
        self.note(growth={size: self._both([stretched(logits, size) for logits in rows]) for size in sizes})

    def measure(self, progress: Monitor) -> TimingsResult:
        def so_far(status: Status) -> TimingsResult:
            return replace(self.found, status=status)

        progress.so_far = so_far
        steps = (self._time_stages, self._advise, self._time_ik_pass, self._time_selection, self._time_growth)
        labels = ("each stage", "cheaper presets", "ik_llama.cpp's pass", "ways to sort", "larger vocabularies")
        for done, (step, label) in enumerate(zip(steps, labels, strict=True)):
            progress(done / len(steps), f"Timing {label}")
            step()
        return self.found


def run(source: Source, spec: TimingsSpec, progress: Monitor) -> TimingsResult:
    if isinstance(source, LiveSource) and source.engine:
        raise LabError(WHOLE_ROWS)
    return _Timer(spec.rows(source, progress), spec).measure(progress)


def _filled(row: Row) -> Floats:
    """A perplexity file's row, with its floored tokens put back at the floor."""
    if not row.partial:
        return row.logits
    if not row.floored:
        raise LabError(WHOLE_ROWS)
    logits = np.full(len(row.logits) + row.floored, row.logits.min(), np.float32)
    logits[row.ids] = row.logits
    return logits


def stretched(logits: Floats, size: int) -> Floats:
    """A synthetic row of another size: the real one, cut short or lengthened with draws from its own tail."""
    generator = np.random.default_rng(size)
    tail = np.sort(logits)[: max(len(logits) - 1000, 1)]
    extra = max(size - len(logits), 0)
    return np.concatenate([logits[:size], generator.choice(tail, extra) + generator.normal(0, 0.01, extra)]).astype(
        np.float32
    )


def _native_stage_time(native: Any, rows: Sequence[Floats]) -> float:
    with_fill = seconds_each(lambda logits: native.apply(native.fill(logits), native.stages[1]), rows, 0.005)
    return max(with_fill - seconds_each(native.fill, rows, 0.002), 1e-7)


def _bucket_top(row: Candidates, k: int) -> Candidates:
    index = bucket_of(row.logits, LLAMA_CPP)
    needed = buckets_holding(np.bincount(index, minlength=LLAMA_CPP.count), k)
    return row.take(index >= LLAMA_CPP.count - needed).sorted().head(k)
