"""The notebook, from the shell."""

import click

from samplers.cli.options import json_option
from samplers.cli.output import progress_bar, say, say_json, say_table


@click.group()
def notebook() -> None:
    """List, export, import, re-run and erase kept experiments."""


@notebook.command("list")
@click.argument("search", default="")
@json_option
def list_entries(search: str, as_json: bool) -> None:
    """Entries, newest first; only those with every word of SEARCH, if given."""
    from samplers.notebook.store import Listing, Notebook

    entries = Notebook().entries(search)
    say_json({"entries": [entry._asdict() for entry in entries]}) if as_json else say_table(Listing._fields, entries)


@notebook.command("export")
@click.argument("number", metavar="ID", type=int)
@click.option("--csv", "as_csv", is_flag=True, help="The measures as CSV, instead of the report.")
def export_entry(number: int, as_csv: bool) -> None:
    """Print an entry as a self-contained HTML report."""
    from samplers.notebook.report import html_report, measures_csv
    from samplers.notebook.store import Notebook

    click.echo((measures_csv if as_csv else html_report)(Notebook().entry(number)).encode(), nl=False)


@notebook.command("import")
@click.argument("file")
def import_entry(file: str) -> None:
    """Add another person's HTML report as an entry."""
    from samplers.notebook.report import MAX_BYTES, import_report
    from samplers.notebook.store import Notebook
    from samplers.paths import typed_path
    from samplers.text_files import read_limited

    say(f"Imported as entry {Notebook().add(import_report(read_limited(typed_path(file), MAX_BYTES)))}.")


@notebook.command("rerun")
@click.argument("number", metavar="ID", type=int)
@click.option(
    "--source", "location", metavar="SOURCE", help="Where the model is, if it has moved or the entry was imported."
)
@json_option
def rerun_entry(number: int, location: str | None, as_json: bool) -> None:
    """Run an entry again, and say whether it reproduced and what changed."""
    from samplers.notebook.differences import rerun
    from samplers.notebook.store import Notebook
    from samplers.sources import open_source

    entry = Notebook().entry(number)
    with progress_bar() as progress, open_source(entry.source_spec(location), progress) as source:
        found = rerun(entry, source, progress)
    if as_json:
        say_json(
            {
                "reproduced": found.reproduced,
                "message": found.sentence,
                "changes": [change._asdict() for change in found.changes],
                "caveats": [found.sentence] if found.reproduced is None else [],
            }
        )
    else:
        say(
            "\n".join(
                [found.sentence, *(f"- {c.what}: {c.first[:60]!r} → {c.second[:60]!r}" for c in found.changes[:20])]
            )
        )


@notebook.command("erase")
@click.argument("number", metavar="ID", type=int)
@click.confirmation_option(prompt="Erase this entry for good?")
def erase_entry(number: int) -> None:
    """Erase an entry for good. This cannot be undone."""
    from samplers.notebook.store import Notebook

    Notebook().erase(number)
    say(f"Entry {number} is erased.")


COMMANDS = [notebook]
