"""Commands that look at one position, or write rerolls."""

from pathlib import Path

import click

from samplers.cli.options import Experiment, position_option, sampling_command
from samplers.cli.output import say, say_json, say_table
from samplers.errors import LabError

SHOWN_ROWS = 40


def _at(experiment: Experiment, position: int | None) -> None:
    if position and experiment.source.writes:
        raise LabError("--position picks a dump's row. On a model, use --reply-start to go further into a reply.")
    experiment.setup = experiment.setup.but(position=position or 0)


@sampling_command(position_option)
def dist(experiment: Experiment, position: int | None) -> None:
    """The tokens that survive the preset at one position, likeliest first."""
    from samplers.experiments.inspection import exactness, survivors
    from samplers.experiments.place import Place

    _at(experiment, position)
    place = Place.of(experiment.source, experiment.setup)
    sampler = place.fresh_sampler(experiment.setup.preset)
    tokens, caveat = survivors(sampler, place.row), exactness(sampler, place.row, sampler.trace(place.row))
    if experiment.as_json:
        listed = [{"id": t.id, "text": t.text, "p_original": t.p_original, "p": t.p} for t in tokens]
        say_json({"tokens": listed, "unseen_mass": place.row.unseen_mass, "note": caveat})
    else:
        say_table(
            ["id", "token", "original", "after"],
            ((t.id, repr(t.text), f"{t.p_original:.2%}", f"{t.p:.2%}") for t in tokens[:SHOWN_ROWS]),
        )
        say(
            (
                f"{len(tokens):,} tokens kept, with {sum(t.p_original for t in tokens):.1%} of the original mass. "
                f"{caveat}"
            ).strip()
        )
    experiment.save("position")


@sampling_command(click.option("--rerolls", type=int, default=1, show_default=True))
def generate(experiment: Experiment, rerolls: int) -> None:
    """Write seeded rerolls. On a dump, draw along the recorded text."""
    from samplers import runners

    source, setup = experiment.source, experiment.setup.but(rerolls=rerolls)
    experiment.setup = setup
    run = runners.generate(source, setup.prompt, setup.presets, range(setup.seed, setup.seed + rerolls))
    if not source.writes:
        say("Note: a dump cannot continue a text. These are seeded draws along its recorded rows.", error=True)
    try:
        run.complete(experiment.progress)
    finally:  # A failure or Ctrl-C keeps what was finished.
        done = [reroll for reroll in run.rerolls if reroll.finish]
        if experiment.as_json and done:
            say_json({"rerolls": [{"seed": r.task.seed, "tokens": r.tokens, "text": r.text} for r in done]})
        elif done:
            say("\n\n".join(f"[seed {reroll.task.seed}] {reroll.text}" for reroll in done))
    experiment.save("tune")


@sampling_command(
    position_option,
    click.option("--count", type=int, default=128, show_default=True),
    click.option("--range", "span", type=(float, float), default=(-10, 10), show_default=True, metavar="LOW HIGH"),
    click.option("--relative", is_flag=True, help="Measure the range from the best logit."),
)
def buckets(
    experiment: Experiment, position: int | None, count: int, span: tuple[float, float], relative: bool
) -> None:
    """Tokens and probability mass in each logit bucket, lowest first."""
    from samplers.experiments.buckets import occupancy
    from samplers.experiments.place import Place
    from samplers.experiments.setup import BucketRange

    _at(experiment, position)
    experiment.setup = experiment.setup.but(buckets=BucketRange(count, *span, relative))
    row = Place.of(experiment.source, experiment.setup).row
    found = occupancy(row, experiment.setup.buckets)
    if not row.offset_known and not relative:
        say("Note: these are log-probabilities, so the buckets are not where the engine's own would be.", error=True)
    if experiment.as_json:
        say_json(
            {
                "counts": found.counts.tolist(),
                "mass": found.mass.tolist(),
                "below": found.below,
                "above": found.above,
                "unseen_mass": row.unseen_mass,
            }
        )
    else:
        columns = zip(found.centres, found.counts, found.mass, strict=True)
        say_table(
            ["logit", "tokens", "mass"],
            ((f"{centre:.2f}", f"{tokens:,}", f"{mass:.3%}") for centre, tokens, mass in columns if tokens),
        )
        say(f"The end buckets also hold {found.below:,} tokens below the range and {found.above:,} above it.")
    experiment.save("buckets")


@sampling_command(
    click.option("--depth", type=click.IntRange(1, 64), default=3, show_default=True, help="In tokens."),
    click.option(
        "--budget", type=click.IntRange(1), default=2000, show_default=True, help="The most branches to expand."
    ),
)
def openings(experiment: Experiment, depth: int, budget: int) -> None:
    """How replies open, and how likely each opening is: computed, not sampled."""
    from samplers.experiments.openings import Explorer

    explorer = Explorer(experiment.source, experiment.setup.prompt, experiment.setup.preset, budget, depth)
    paths, unexplored = explorer.complete(experiment.progress).at_depth(depth)
    if experiment.as_json:
        say_json({"openings": [path._asdict() for path in paths], "unexplored": unexplored})
    else:
        say_table(["chance", "opening"], ((f"{path.p:.2%}", repr(path.text)) for path in paths[:SHOWN_ROWS]))
        say(f"{len(paths):,} openings; {unexplored:.2%} of the mass is unexplored.")
    experiment.save("openings")


@sampling_command(
    click.option(
        "--rerolls", "--seeds", "rerolls", type=int, default=8, show_default=True, help="Shared seeds, up to 32."
    ),
    click.option(
        "--unlikely",
        type=float,
        default=0.01,
        show_default=True,
        help="The share of the top probability that is very unlikely.",
    ),
    several=True,
)
def compare(experiment: Experiment, rerolls: int, unlikely: float) -> None:
    """Measure two to six presets (--preset each) on shared seeds, over one --prompt or several."""
    from samplers.experiments import comparison
    from samplers.experiments.measures import MEASURES

    setup = experiment.setup = experiment.setup.but(seeds=rerolls, unlikely=unlikely)
    if len(setup.presets) < 2 or rerolls < 2:
        raise LabError("Comparing needs two to six presets, each given with --preset, and at least two rerolls.")
    run, grid = comparison.start(experiment.source, setup)
    run.complete(experiment.progress)
    found = comparison.compare(grid, comparison.earlier_turns(setup), unlikely)
    if experiment.as_json:
        presets = [
            {"name": p.name, "measures": {name: e._asdict() for name, e in own.items()}}
            for p, own in zip(setup.presets, found.estimates, strict=True)
        ]
        say_json({"presets": presets, "verdict": found.verdict, "different": [list(own) for own in found.differences]})
    else:
        rows = (
            [m.label, *("{} ({} to {})".format(*map(m.style.format, own[name])) for own in found.estimates)]
            for name, m in MEASURES.items()
        )
        say_table(["", *map(setup.label, range(len(setup.presets)))], rows)
        say(found.verdict)
    experiment.save("compare")


@sampling_command(
    click.option(
        "--output", "-o", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The .npz to write."
    ),
    click.option("--text", help="Feed this text through the model after the prompt, instead of writing a reply."),
    click.option("--force", is_flag=True, help="Replace the output if it exists."),
)
def record(experiment: Experiment, output: Path, text: str | None, force: bool) -> None:
    """Save the logits along a reroll, or along any text, as a dump."""
    from samplers import runners
    from samplers.experiments import recording

    source, setup = experiment.source, experiment.setup
    if output.exists() and not force:
        raise LabError(f"{output} exists. Add --force to replace it.")
    if not output.parent.is_dir():
        raise LabError(f"There is no folder {output.parent}.")
    if text is None:
        tokens = (
            runners.generate(source, setup.prompt, setup.presets, [setup.seed]).complete(experiment.progress)[0].tokens
        )
    else:
        tokens = source.vocabulary.tokenize(text)
    recording.record(source, source.encode(setup.prompt), tokens, output, experiment.progress)
    say_json({"path": str(output), "tokens": tokens}) if experiment.as_json else say(
        f"Recorded {len(tokens)} rows in {output}."
    )
    experiment.save("position")


@sampling_command()
def verify(experiment: Experiment) -> None:
    """Send the preset to a server, and test whether its real choices fit the prediction."""
    from samplers.experiments import verification

    verdict = verification.verify(
        experiment.source, experiment.setup.prompt, experiment.setup.preset, experiment.progress
    )
    say_json(verdict._asdict()) if experiment.as_json else say("\n".join(verdict.sentences))
    experiment.save("position")


COMMANDS = [dist, generate, buckets, openings, compare, record, verify]
