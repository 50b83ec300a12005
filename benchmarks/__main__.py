"""Prints every ratio, with the peer and the product measured in the same run. Keep the machine quiet."""

import os
import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks.common import Bench
from samplers.sources.starter import STARTER, get_starter

SECTIONS = ("sampling", "sweep", "rerolls", "server", "browser", "storage")


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--server", type=click.Path(exists=True), help="A llama-server compiled for this machine.")
@click.option("--large", is_flag=True, help="Use the 360M model instead of the 135M.")
def main(sections: tuple[str, ...], server: str | None, large: bool) -> None:
    model = get_starter(repository=STARTER.replace("135M", "360M") if large else STARTER)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMPLER_LAB_HOME"] = folder
        bench = Bench(model, server, Path(folder))
        for section in sections or SECTIONS:
            print(f"\n## {section}\n\n| Work | Peer | Sampler Lab | Ratio | Goal |\n|---|---|---|---|---|", flush=True)
            import_module(f"benchmarks.{section}").run(bench)


main()
