"""Commands that run many presets over recorded rows: sweeps, the tuner and timings."""

import re
from typing import Any

import click

from samplers.cli.options import Experiment, position_option, read_preset_option, sampling_command
from samplers.cli.output import say, say_json, say_table
from samplers.errors import LabError, blaming
from samplers.parameters import PARAMETERS

positions_option = click.option("--positions", type=int, default=4096, show_default=True, help="The most rows to use.")


def _track(experiment: Experiment, position: int | None, positions: int) -> Any:
    from samplers.experiments.track import track_of

    experiment.setup = experiment.setup.but(position=position or 0, positions=positions)
    return track_of(experiment.source, experiment.setup, experiment.progress)


def _axis(text: str) -> Any:
    from samplers.experiments.setup import Axis

    key, *numbers = re.split("[=:]", text.strip())
    key = key.replace("-", "_")
    with blaming(f"--vary looks like temperature or temperature=0.5:1.5:20, not {text!r}", ValueError, TypeError):
        if not numbers:
            return Axis(key, *((PARAMETERS[key].slider if key in PARAMETERS else None) or (0, 1))[:2])
        low, high, *steps = numbers
        return Axis(key, float(low), float(high), *map(int, steps))


@sampling_command(
    click.option(
        "--vary", multiple=True, required=True, metavar="KEY[=LOW:HIGH[:STEPS]]", help="One parameter or two."
    ),
    click.option("--measure", default="entropy", show_default=True, help="The one to print; --json has them all."),
    position_option,
    positions_option,
)
def sweep(experiment: Experiment, vary: tuple[str, ...], measure: str, position: int | None, positions: int) -> None:
    """Measure a grid of settings on recorded logits."""
    from samplers.experiments.sweep import ROW_MEASURES, Sweep
    from samplers.notebook.results import from_sweep

    track = _track(experiment, position, positions)
    setup = experiment.setup = experiment.setup.but(axes=tuple(map(_axis, vary)), measure=measure)
    found = Sweep(track, setup.preset, setup.axes, seed=setup.seed)
    found.grid(measure)  # Refuses an unknown measure before the work.
    grid, results = found.complete(experiment.progress).grid(measure), from_sweep(setup, found)
    if experiment.as_json:
        table = results.tables[0]
        say_json({"cells": [dict(zip(table.columns, row, strict=True)) for row in table.rows], "positions": found.done})
    else:
        names = [f"{value:g}" for value in found.ticks[1]] if len(vary) > 1 else [measure]
        say_table(
            [" \\ ".join(found.keys), *names],
            (
                [f"{x:g}", *map(ROW_MEASURES[measure].style.format, column)]
                for x, column in zip(found.ticks[0], grid.T, strict=True)
            ),
        )
    experiment.save("sweep", results)


@sampling_command(
    click.option("--vary", multiple=True, required=True, metavar="KEY", help="A parameter that may change."),
    click.option(
        "--goal",
        "goals",
        multiple=True,
        metavar="MEASURE=VALUE",
        help="Also MEASURE<VALUE, MEASURE>VALUE, MEASURE=max, MEASURE=min.",
    ),
    click.option("--like", metavar="FILE", help="Instead of a goal: behave like this preset, on its own engine."),
    click.option(
        "--from", "origin", metavar="SOURCE", help="Instead of a goal: behave here as the preset does on that source."
    ),
    click.option("--confirm", is_flag=True, help="On a model, check the best few with real rerolls on fresh seeds."),
    position_option,
    positions_option,
)
def tune(
    experiment: Experiment,
    vary: tuple[str, ...],
    goals: tuple[str, ...],
    like: str | None,
    origin: str | None,
    confirm: bool,
    position: int | None,
    positions: int,
) -> None:
    """Find the settings that meet a goal, and print the preset.

    Measures: tokens_kept, mass_kept, entropy (the mean, in bits), top_wins, unlikely, shared_first.
    """
    from samplers.experiments import tuner
    from samplers.formats import export
    from samplers.text_files import parse_json

    if bool(goals) + bool(like) + bool(origin) != 1:
        raise LabError("Give one of --goal, --like and --from.")
    wanted = [tuner.Goal.parse(goal) for goal in goals]
    track, setup = _track(experiment, position, positions), experiment.setup
    wanted = tuner.character_on(origin, setup, experiment.progress) if origin else wanted
    keys = [key.strip().replace("-", "_") for listed in vary for key in listed.split(",")]
    search = tuner.Search(track, setup.preset, keys, wanted, read_preset_option(like, None) if like else None).run(
        experiment.progress
    )
    best = search.best()[0]
    checked = tuner.confirm(search, experiment.source, setup, experiment.progress) if confirm else []
    text = export(best.preset).text
    if experiment.as_json:
        confirmed = [{"preset": c.preset.to_dict(), "predicted": c.predicted, "observed": c.observed} for c in checked]
        say_json(
            {
                "preset": parse_json(text),
                "reached": best.reached,
                "measures": best.values,
                "message": search.outcome(),
                "confirmed": confirmed,
            }
        )
    else:
        click.echo(text, nl=False)
        say(search.outcome(), error=True)
        for one in checked:
            pairs = ", ".join(f"{name} {one.predicted[name]:.3g} → {one.observed[name]:.3g}" for name in one.observed)
            say(f"{search.settings(one.preset)}, predicted → observed: {pairs}", error=True)
    experiment.setup = setup.but(presets=(setup.preset, best.preset.named("Tuned")), rerolls=3)
    experiment.save("tune")


@sampling_command(
    click.option(
        "--tokens-per-second", type=click.FloatRange(0.01), default=30, show_default=True, help="Your model's speed."
    )
)
def bench(experiment: Experiment, tokens_per_second: float) -> None:
    """Time the preset on this machine, in llama.cpp's C++ and here, and suggest a cheaper one."""
    from samplers.experiments.cost import Cost, duration
    from samplers.notebook.results import from_cost

    cost = Cost(_track(experiment, 0, 256), experiment.setup.preset).measure(experiment.progress)
    results = from_cost(experiment.setup, cost, tokens_per_second)
    if experiment.as_json:
        stages = [
            {"stage": name, "llama_cpp": theirs, "sampler_lab": ours}
            for name, (theirs, ours) in (*cost.stages.items(), ("total", cost.total))
        ]
        say_json(
            {
                "stages": stages,
                "summary": results.sentences[0],
                "ik_pass": cost.ik_pass,
                "k": cost.ks,
                "selection": cost.selection,
                "growth": cost.growth,
            }
        )
    else:
        table: Any = results.tables[0]
        say_table(
            table.columns, ((name, duration(theirs / 1e6), duration(ours / 1e6)) for name, theirs, ours in table.rows)
        )
        say(results.sentences[0])
    experiment.save("cost", results)


COMMANDS = [sweep, tune, bench]
