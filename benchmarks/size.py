"""Large vocabularies and long replies, on random weights in real models' shapes."""

import random
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common import ENDLESS, QUESTIONS, Bench, report, report_alone, shown, timed
from samplers.engines.starters import ADAPTIVE
from samplers.experiments.position import PositionSpec
from samplers.registry import experiment
from samplers.runners import generate
from samplers.sources import open_live
from samplers.sources.base import Spelling
from samplers.sources.model import Model
from samplers.sources.prefix import Context, Prefix
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.wire import Work
from samplers.words import counted
from tests.support.tiny_models import PLAIN_TEMPLATE, TINY, Shape, quantised, write_tiny_model

STARTER_SHAPE = Shape(width=576, layers=30, heads=9, kv_heads=3, inner=1536)


def _opened(path: Path) -> Model:
    return Model(path, SourceSpec(str(path)))


def _measured(model: Model, task: Callable[[], Any]) -> tuple[float, Work]:
    before = model.work()
    return timed(task), model.work() - before


def random_tokens(count: int, size: int) -> tuple[int, ...]:
    return tuple(random.Random(count).choices(range(3, size), k=count))


def _own_share(path: Path, name: str) -> None:
    with _opened(path) as model:
        prompts = [Prompt().asking(f"{QUESTIONS[1]} Use {count} steps.") for count in range(3, 8)]
        runs = [_measured(model, generate(model, prompt, [ENDLESS], range(16)).complete) for prompt in prompts]
    share = statistics.median(1 - work.seconds / seconds for seconds, work in runs)
    report_alone(f"time outside `llama_decode`, 16 rerolls, {name} tokens", f"{share:.1%}", "5%")


def _late_in_a_long_reply(folder: Path) -> None:
    path = write_tiny_model(folder / "long.gguf", size=131_072, shape=TINY._replace(context=8192))
    prompt, preset = Prompt(raw="Once", max_tokens=4000), ADAPTIVE
    position = experiment("position")
    with _opened(path) as model:
        (reroll,) = generate(model, prompt, [preset], [1]).complete()

        def charts(index: int, **changes: float) -> tuple[float, Work]:
            path = Spelling.of(reroll.tokens[:index], model.vocabulary)
            spec = PositionSpec(prompt=prompt, pair=(preset.updated(**changes),), path=path)
            return _measured(model, lambda: position.view(position.run(model, spec)))

        assert len(reroll.tokens) == 4000
        charts(0)
        for name, trials in {
            "click": [charts(3999 - 7 * n) for n in range(5)],
            "nudge": [charts(3999, adaptive_target=0.46 + n / 100) for n in range(5)],
        }.items():
            beside = statistics.median(seconds - work.seconds for seconds, work in trials)
            steps = counted(max(work.batches for _, work in trials), "step")
            work = f"charts after a {name}, late in a 4,000-token adaptive-p reply at 128k"
            report_alone(work, f"{steps}, and {shown(beside)}", "1 step, and 100 ms")


def _given_tokens(bench: Bench) -> None:
    with open_live(str(bench.model)) as model:
        first, *given = tokens = random_tokens(2001, len(model.vocabulary))
        reading = timed(lambda: model.row(Context(tokens)))
        model.forget()
        following = timed(lambda: sum(1 for _ in model.rows_along(Prefix(Context((first,)), given))))
    report("rows for 2,000 given tokens, against reading them as a prompt", reading, following, 0.5)


def run(bench: Bench) -> None:
    report_alone("loading the model", shown(timed(lambda: open_live(str(bench.model)).close())), "")
    _own_share(bench.model, "49k")
    wide = write_tiny_model(bench.folder / "wide.gguf", extra=PLAIN_TEMPLATE, size=262_144, shape=STARTER_SHAPE)
    _own_share(quantised(wide, wide, "Q8_0"), "262k")
    _late_in_a_long_reply(bench.folder)
    _given_tokens(bench)
