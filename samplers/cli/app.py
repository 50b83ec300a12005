"""Starting the app, and getting a model for it."""

import os
from typing import Any

import click

from samplers.cli.options import MODEL_OPTIONS, json_option, with_options
from samplers.cli.output import progress_bar, say, say_json, say_table
from samplers.paths import APP_FOLDER


@click.command()
@click.argument("source", required=False)
@click.option("--port", type=click.IntRange(1, 65535), help="[default: 8501, or the next free one]")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
def serve(source: str | None = None, port: int | None = None, no_browser: bool = False) -> None:
    """Open the app, on this machine's loopback address only."""
    from streamlit.web import cli

    if source:
        from samplers.sources import anchored
        from samplers.sources.spec import SourceSpec

        os.environ["SAMPLER_LAB_SOURCE"] = anchored(SourceSpec(source)).location
    flags = [*(["--server.port", str(port)] if port else []), *(["--server.headless", "true"] if no_browser else [])]
    cli.main(["run", str(APP_FOLDER / "app.py"), *flags], prog_name="streamlit")


@click.command("get-model")
@click.argument("address", metavar="[OWNER/REPOSITORY[:QUANTISATION]]", required=False)
def get_model(address: str | None) -> None:
    """Download the starter model, or a GGUF from the Hugging Face Hub, and print its path.

    A repository without a quantisation lists its models and their sizes.
    """
    from samplers.sources.hub import download_model, matching_models
    from samplers.sources.starter import get_starter

    models = matching_models(address) if address else []
    if address and (":" not in address or len(models) > 1):
        say_table(["model", "size"], ((model.name, model.size_text) for model in models))
        return
    say(
        f"{models[0].name}: {models[0].size_text}"
        if models
        else "SmolLM2-135M-Instruct: 270 MB to download, 145 MB as Q8_0",
        error=True,
    )
    with progress_bar() as progress:
        path = download_model(models[0], progress) if models else get_starter(progress)
    say(str(path))


@click.command()
@click.argument("location", metavar="GGUF")
@with_options(*MODEL_OPTIONS, json_option)
def fit(as_json: bool, **settings: Any) -> None:
    """Say how much memory a model and its cache would take, without loading it."""
    from samplers.sources import plan_for
    from samplers.sources.spec import SourceSpec

    plan = plan_for(SourceSpec(**settings))
    say_json(plan.as_json()) if as_json else say("\n".join(plan.sentences()))


COMMANDS = [serve, get_model, fit]
