"""Commands that say which preset to use."""

from pathlib import Path
from typing import Any

import click

from samplers.cli.options import Invocation, sampling_command, text_of_file
from samplers.cli.output import say
from samplers.errors import LabError

tasks_option = click.option(
    "--tasks", metavar="FILE_OR_NAME", help="A task file, or a built-in set: mixed, copy, json, sums, lists, prose."
)
tired_option = click.option("--tired", metavar="FILE", help="Phrases that you are tired of, one a line.")


def _tired(file: str | None) -> tuple[str, ...]:
    return tuple(line.strip() for line in text_of_file(file).splitlines() if line.strip()) if file else ()


def _with_tasks(command: Invocation, name: str) -> dict[str, Any]:
    from samplers.tasks.files import load_tasks

    if command.given["prompts"]:
        raise LabError("--tasks brings its own prompts, so leave out --prompt.")
    return {"tasks": load_tasks(name), "reply_cap": command.given["max_tokens"] or 0}


@sampling_command(
    tasks_option,
    click.option(
        "--rerolls",
        "--seeds",
        "rerolls",
        type=click.IntRange(1),
        help="Exactly this many shared seeds.  [default: 8; with --tasks, until it is settled]",
    ),
    tired_option,
    click.option(
        "--judge", default="", metavar="URL", help="Your server, whose model is asked which replies are better."
    ),
    click.option("--judge-model", default="", help="Which of its models. Its key goes in SAMPLER_LAB_JUDGE_KEY."),
    click.option(
        "--unlikely",
        type=float,
        default=0.01,
        show_default=True,
        help="The share of the top probability that is very unlikely.",
    ),
    several=True,
)
def compare(
    command: Invocation,
    tasks: str | None,
    rerolls: int | None,
    tired: str | None,
    judge: str,
    judge_model: str,
    unlikely: float,
) -> None:
    """Say how presets (--preset each) differ on your prompts, and with --tasks, which one to use."""
    fields: dict[str, Any] = {"unlikely": unlikely, "tired": _tired(tired), "judge": judge, "judge_model": judge_model}
    if len(command.given["preset_files"]) < 2 or (rerolls == 1 and tasks is None):
        raise LabError("Comparing needs two or more presets, each given with --preset, and at least two rerolls.")
    if tasks is None:
        command.run("compare", seeds=rerolls or 8, **fields)
    else:
        command.run("tasks", task_seeds=rerolls or 0, **_with_tasks(command, tasks), **fields)


@sampling_command(
    tasks_option,
    tired_option,
    click.option(
        "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A new file for the preset to use."
    ),
    click.option("--to", "format_name", default="sampler-lab", metavar="FORMAT", help="That file's format."),
    several=True,
)
def recommend(command: Invocation, tasks: str | None, tired: str | None, output: Path | None, format_name: str) -> None:
    """Try other samplers in your preset's place, on real replies, and say which to use."""
    from samplers.formats import export, format_named

    format_named(format_name)  # Refuses an unknown one before the work.
    if len(command.given["preset_files"]) > 1:
        raise LabError("This command takes one --preset. Use compare for several.")
    if output and (output.exists() or not output.parent.is_dir()):
        raise LabError(
            f"{output} exists, and is left as it is." if output.exists() else f"There is no folder {output.parent}."
        )
    on_tasks = {} if tasks is None else {"on_tasks": True, **_with_tasks(command, tasks)}
    result = command.run("recommend", tired=_tired(tired), **on_tasks)
    if output:
        exported = export(result.preset or result.spec.preset, format_name)
        output.write_bytes(exported.text.encode())
        for loss in exported.lost:
            say(f"Lost: {loss}", error=True)


@sampling_command(
    click.option("--reply", required=True, metavar="FILE", help="The text of a reply to this prompt."), several=True
)
def replay(command: Invocation, reply: str) -> None:
    """Show where each preset would overrule the model in a reply, and its chance of leaving a loop."""
    if len(command.given["prompts"]) > 1:
        raise LabError("This command takes one --prompt: the one that the reply answers.")
    command.run("replay", pasted=text_of_file(reply))


@sampling_command()
def adaptive(command: Invocation) -> None:
    """Say what adaptive-p does to a preset, whether it is worth it, and which target and decay to use."""
    command.run("adaptive_worth")


COMMANDS = [compare, recommend, replay, adaptive]
