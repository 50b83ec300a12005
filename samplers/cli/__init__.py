"""The `sampler-lab` command. Commands import what they need when they run, so that quick ones start quickly."""

import os
import signal
import sys

import click

from samplers.cli import app, choosing, notebook, presets, sampling, searching
from samplers.errors import explain


@click.group(
    invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="sampler-lab")
@click.pass_context
def cli(context: click.Context) -> None:
    """Tune samplers on real logits, exactly as your engine runs them. With no command, opens the app.

    SOURCE is a GGUF, a dump, a server's URL or a bundled sample: story, fact, prose, code, chat, empty.
    """
    if context.invoked_subcommand is None:
        context.invoke(app.serve)


for _module in (app, choosing, sampling, presets, searching, notebook):
    for _command in _module.COMMANDS:
        cli.add_command(_command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As Ctrl-C: keep what has finished, and tidy up.
    try:
        cli(standalone_mode=False)
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(0)
    except Exception as error:
        message = (
            " ".join(error.format_message().split()) if isinstance(error, click.ClickException) else explain(error)
        )
        click.echo(f"Error: {message}", err=True)
        sys.exit(2)
