"""Checking and converting preset files."""

import sys

import click

from samplers.cli.options import engine_option, json_option
from samplers.cli.output import progress_bar, say, say_json
from samplers.engines.checks import hidden_defaults
from samplers.formats import EXPORTS, MAX_BYTES, Imported, export, import_file, read_preset, reading_of
from samplers.parameters import ENGINE_NAMES

part_option = click.option("--part", default="", metavar="NAME", help="Which preset, in a file that holds several.")


def _read(file: str, engine: str | None, part: str) -> Imported:
    if file == "-":
        return read_preset(sys.stdin.buffer.read(MAX_BYTES + 1), engine, part)
    return import_file(file, engine, part)


@click.command()
@click.argument("file")
@engine_option
@part_option
@json_option
def check(file: str, engine: str | None, part: str, as_json: bool) -> None:
    """Name every setting in FILE that does nothing, or something unexpected."""
    imported = _read(file, engine, part)
    findings, defaults, reading = imported.findings(), hidden_defaults(imported.preset), imported.reading
    if as_json:
        listed = [{"key": f.key, "message": f.message, "fix": f.remedy} for f in findings]
        say_json(
            {
                "findings": listed,
                "format": reading.format.name,
                "engine": imported.preset.engine,
                "defaults": defaults,
                "other_keys": reading.other_keys,
                "caveats": [],
            }
        )
        return
    say(
        f"{reading.format.label}, read as {imported.preset.engine}: "
        f"{len(findings) or 'no'} finding{'' if len(findings) == 1 else 's'}."
    )
    for finding in findings:
        say(f"- {finding.message}" + (f" Fix: {finding.remedy}." if finding.remedy else ""))
    if defaults:
        say(f"Left out, so the engine sets: {', '.join(f'{key} {value:g}' for key, value in defaults.items())}.")
    if reading.other_keys:
        say(f"Not sampler settings: {', '.join(reading.other_keys)}.")


@click.command()
@click.argument("file")
@click.option("--to", "format_name", required=True, metavar="FORMAT", help=f"One of {', '.join(EXPORTS)}.")
@engine_option
@click.option(
    "--for",
    "target",
    type=click.Choice(ENGINE_NAMES, False),
    help="The engine to write for, where a format serves several.",
)
@click.option("--measure", metavar="SOURCE", help="Measure on this source how far the result is from the original.")
@part_option
def convert(
    file: str, format_name: str, engine: str | None, target: str | None, measure: str | None, part: str
) -> None:
    """Print FILE in another format, keeping its behaviour where mathematics can. Losses go to stderr."""
    imported = _read(file, engine, part)
    exported = export(imported.preset, format_name, target)
    click.echo(exported.text.encode(), nl=False)  # As bytes, so that Windows leaves the line endings alone.
    notes = [f"Note: {finding.message}" for finding in imported.findings()]
    written = reading_of(exported.preset)
    accounted_for = {*imported.reading.unmodelled, *(written.other_keys if written else ())}
    left = [key for key in imported.reading.other_keys if key not in accounted_for]
    notes += [f"Not sampler settings, so left out: {', '.join(left)}."] if left else []
    notes += [f"Changed: {change}" for change in exported.changed] + [f"Lost: {loss}" for loss in exported.lost]
    if measure:
        from samplers.experiments.convert import ConvertSpec
        from samplers.experiments.spec import Monitor
        from samplers.registry import experiment
        from samplers.sources import open_source
        from samplers.views.presets import distance_sentence

        spec = ConvertSpec(preset=imported.preset, exported=exported.preset)
        with progress_bar() as progress, open_source(measure, progress) as source:
            notes.append(distance_sentence(experiment("convert").run(source, spec, Monitor(progress))))
    elif exported.lost:
        notes.append("Add --measure story, or another source, to measure the distance.")
    for note in notes:
        say(note, error=True)


COMMANDS = [check, convert]
