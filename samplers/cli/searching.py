"""Commands that run many presets over recorded rows: sweeps, the tuner and timings."""

import re
from typing import Any

import click

from samplers.cli.options import Invocation, read_preset_option, sampling_command, text_of_file
from samplers.cli.output import say, say_view
from samplers.errors import LabError, blaming

first_row_option = click.option("--position", type=int, help="Use a dump's rows from this one on.  [default: 0]")
positions_option = click.option("--positions", type=int, default=4096, show_default=True, help="The most rows to use.")


def _axis(text: str) -> Any:
    from samplers.analysis.variation import slider_range
    from samplers.experiments.sweep import Axis

    key, *numbers = re.split("[=:]", text.strip())
    key = key.replace("-", "_")
    with blaming(f"--vary looks like temperature or temperature=0.5:1.5:20, not {text!r}", ValueError, TypeError):
        if not numbers:
            return Axis(key, *slider_range(key))
        low, high, *steps = numbers
        return Axis(key, float(low), float(high), *map(int, steps))


@sampling_command(
    click.option(
        "--vary", multiple=True, required=True, metavar="KEY[=LOW:HIGH[:STEPS]]", help="One parameter or two."
    ),
    click.option("--measure", default="entropy", show_default=True, help="The one to print; --json has them all."),
    first_row_option,
    positions_option,
)
def sweep(command: Invocation, vary: tuple[str, ...], measure: str, position: int | None, positions: int) -> None:
    """Measure a grid of settings on recorded logits."""
    command.run("sweep", axes=tuple(map(_axis, vary)), measure=measure, first_row=position or 0, positions=positions)


@sampling_command(
    click.option(
        "--vary", multiple=True, metavar="KEY", help="A parameter that may change.  [with --loop: the penalties]"
    ),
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
    click.option(
        "--loop", metavar="FILE", help="Instead of a goal: the mildest setting that leaves this reply's loop."
    ),
    click.option("--spare", metavar="FILE", help="With --loop: a good reply, which the setting must not damage."),
    click.option("--spare-prompt", default="", metavar="TEXT", help="The good reply's prompt, if it is another."),
    click.option(
        "--confirm/--no-confirm",
        default=True,
        help="On a model or a server, check the result on new replies.  [default: on]",
    ),
    click.option(
        "--to", "format_name", default="sampler-lab", metavar="FORMAT", help="The format to print the preset in."
    ),
    first_row_option,
    positions_option,
)
def tune(
    command: Invocation,
    vary: tuple[str, ...],
    goals: tuple[str, ...],
    like: str | None,
    origin: str | None,
    loop: str | None,
    spare: str | None,
    spare_prompt: str,
    confirm: bool,
    format_name: str,
    position: int | None,
    positions: int,
) -> None:
    """Find the settings that meet a goal, and print the preset.

    Measures: tokens_kept, mass_kept, entropy (the mean, in bits), top_wins, unlikely, shared_first, surprise.
    """
    from samplers.analysis.search import Goal
    from samplers.formats import export, format_named
    from samplers.registry import experiment

    if bool(goals) + bool(like) + bool(origin) + bool(loop) != 1:
        raise LabError("Give one of --goal, --like, --from and --loop.")
    if not loop and (spare or spare_prompt or not vary):
        raise LabError("--spare goes with --loop." if vary else "Name a parameter that may change, with --vary.")
    kind, keys = (
        "loop_fix" if loop else "goal",
        tuple(key.strip().replace("-", "_") for listed in vary for key in listed.split(",")),
    )
    format_named(format_name)  # Refuses an unknown one before the work.

    def show(result: Any) -> None:
        if result.preset is None:
            raise LabError(" ".join([experiment(kind).view(result).verdict, *result.caveats]))
        exported = export(result.preset, format_name)
        click.echo(exported.text.encode(), nl=False)
        say_view(experiment(kind).view(result), error=True)
        for loss in exported.lost:
            say(f"Lost: {loss}", error=True)

    shown = None if command.as_json or command.given["as_csv"] else show
    if loop:
        spared = text_of_file(spare) if spare else ""
        command.run(kind, shown, pasted=text_of_file(loop), spared=spared, spared_prompt=spare_prompt, loop_keys=keys)
        return
    command.run(
        kind,
        shown,
        keys=keys,
        goals=tuple(map(Goal.parse, goals)),
        like=read_preset_option(like, None) if like else None,
        carry_from=origin,
        confirm=confirm,
        first_row=position or 0,
        positions=positions,
    )


@sampling_command(
    click.option(
        "--tokens-per-second", type=click.FloatRange(0.01), default=30, show_default=True, help="Your model's speed."
    )
)
def bench(command: Invocation, tokens_per_second: float) -> None:
    """Time the preset on this machine, in llama.cpp's C++ and here, and suggest a cheaper one."""
    command.run("cost", tokens_per_second=tokens_per_second)


COMMANDS = [sweep, tune, bench]
