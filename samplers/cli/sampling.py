"""Commands that look at one position, or write rerolls."""

from pathlib import Path
from typing import Any

import click

from samplers.cli.options import Invocation, position_option, sampling_command
from samplers.cli.output import say, say_json
from samplers.errors import LabError


def _row(command: Invocation, position: int | None) -> int:
    from samplers.sources.base import LiveSource

    if position and isinstance(command.source, LiveSource):
        raise LabError("--position picks a dump's row. On a model, use --reply-start to go further into a reply.")
    return position or 0


@sampling_command(position_option)
def dist(command: Invocation, position: int | None) -> None:
    """The tokens that survive the preset at one position, likeliest first."""
    command.run("position", position=_row(command, position), fresh=True)
    if not command.as_json:
        say(f"Source: {command.source.describe()}.", error=True)


@sampling_command(click.option("--rerolls", type=int, default=1, show_default=True))
def generate(command: Invocation, rerolls: int) -> None:
    """Write seeded rerolls. On a dump, draw along the recorded text."""
    command.run("replies", rerolls=rerolls)


@sampling_command(
    position_option,
    click.option("--count", type=int, default=128, show_default=True),
    click.option("--range", "span", type=(float, float), default=(-10, 10), show_default=True, metavar="LOW HIGH"),
    click.option("--relative", is_flag=True, help="Measure the range from the best logit."),
)
def buckets(command: Invocation, position: int | None, count: int, span: tuple[float, float], relative: bool) -> None:
    """Tokens and probability mass in each logit bucket, lowest first."""
    from samplers.analysis.occupancy import BucketRange

    command.run("buckets", position=_row(command, position), buckets=BucketRange(count, *span, relative))


@sampling_command(
    click.option("--depth", type=click.IntRange(1, 64), default=3, show_default=True, help="In tokens."),
    click.option(
        "--budget", type=click.IntRange(1), default=2000, show_default=True, help="The most branches to expand."
    ),
)
def openings(command: Invocation, depth: int, budget: int) -> None:
    """How replies open, and how likely each opening is: computed, not sampled."""
    command.run("openings", depth=depth, budget=budget)


@sampling_command(
    click.option(
        "--output", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The .npz to write."
    ),
    click.option("--text", help="Feed this text through the model after the prompt, instead of writing a reply."),
    click.option("--force", is_flag=True, help="Replace the output if it exists."),
)
def record(command: Invocation, output: Path, text: str | None, force: bool) -> None:
    """Save the logits along a reroll, or along any text, as a dump."""
    from samplers.experiments.replies import Branch
    from samplers.runners import recording
    from samplers.sources.base import Spelling, live

    model = live(command.source, "Recording needs")
    if output.exists() and not force:
        raise LabError(f"{output} exists. Add --force to replace it.")
    if not output.parent.is_dir():
        raise LabError(f"There is no folder {output.parent}.")
    given = model.vocabulary.tokenize(text) if text is not None else ()
    if given:
        command.inputs = command.inputs.but(prompt=command.inputs.prompt.with_room_for(len(given)))
    context, caveats = model.encode(command.inputs.prompt), command.inputs.dropped_turns(model)

    def write(tokens: tuple[int, ...]) -> None:
        recording.record(model, context, tokens, output, command.progress)
        summary = {"path": str(output), "tokens": tokens, "caveats": caveats}
        said = " ".join([f"Recorded {len(tokens)} rows in {output}.", *caveats])
        say_json(summary) if command.as_json else say(said)

    def write_reply(result: Any) -> None:
        if not (reroll := result.replies.all[0]).whole:
            raise LabError("The server failed on the reply, so there is nothing to record.")
        write(reroll.tokens)

    if text is None:
        command.run("replies", write_reply, rerolls=1)
        return
    write(given)
    if command.save_as is not None:
        command.run("branch", lambda _: None, branch=Branch(0, 0, Spelling.of(given, model.vocabulary)))


@sampling_command()
def verify(command: Invocation) -> None:
    """Send the preset to a server, and test whether its real choices fit the prediction."""
    command.run("verify")


COMMANDS = [dist, generate, buckets, openings, record, verify]
