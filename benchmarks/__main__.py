"""Prints every ratio, with the peer and the product measured in the same run. Keep the machine quiet."""

import os
import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks.common import Bench
from samplers.sources.starter import STARTER, get_starter
from tests.support.tiny_models import LAYER_OF_AN_8B, PLAIN_TEMPLATE, quantised, write_tiny_model

SECTIONS = (
    "sampling",
    "sweep",
    "rerolls",
    "server",
    "nudges",
    "tasks",
    "verdicts",
    "size",
    "memory",
    "browser",
    "storage",
)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--server", type=click.Path(exists=True), help="A llama-server compiled for this machine.")
@click.option(
    "--model", type=click.Choice(("135M", "360M", "layer")), default="135M", help="`layer` is one of an 8B's."
)
@click.option("--quantisation", default="Q8_0")
def main(sections: tuple[str, ...], server: str | None, model: str, quantisation: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = (
            write_tiny_model(folder / "layer.gguf", extra=PLAIN_TEMPLATE, size=4096, shape=LAYER_OF_AN_8B)
            if model == "layer"
            else get_starter(repository=STARTER.replace("135M", model))
        )
        if model == "layer" or quantisation != "Q8_0":
            path = quantised(path, folder / f"{quantisation}.gguf", quantisation)
        os.environ["SAMPLER_LAB_HOME"] = name
        bench = Bench(path, server, folder)
        for section in sections or [name for name in SECTIONS if server or name not in ("server", "nudges", "tasks")]:
            module = import_module(f"benchmarks.{section}")
            headings = getattr(module, "HEADINGS", "Work, Peer, Sampler Lab, Ratio, Goal").split(", ")
            print(f"\n## {section}\n\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
            module.run(bench)


main()
