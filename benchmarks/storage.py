"""Limits that have no peer: the shell's quick commands, a large notebook, a huge dump, and memory."""

import statistics
import struct
import subprocess
import sys

import psutil

from benchmarks.common import Bench, report_alone, shown, timed
from samplers import Preset
from samplers.formats import export
from samplers.notebook.entry import Part, new_entry
from samplers.notebook.store import Notebook
from samplers.notebook.workspace import Workspace
from samplers.registry import experiment
from samplers.sources import open_source
from tests.support.outside import lab
from tests.support.tiny_models import write_tiny_model


def _peak_megabytes(*words: object) -> tuple[float, float]:
    """The most memory that the command's own process held, and its seconds."""
    process = psutil.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peaks = [0]

    def watch() -> None:
        while True:
            try:
                assert process.wait(0.01) == 0
                return
            except psutil.TimeoutExpired:
                peaks.append(process.memory_info().rss)

    seconds = timed(watch)
    return max(peaks) / 1e6, seconds


def run(bench: Bench) -> None:
    preset = bench.folder / "preset.json"
    preset.write_text(export(Preset(), "sillytavern").text)
    for words in (("check", preset), ("convert", preset, "--to", "vllm")):
        seconds = statistics.median(timed(lambda: lab(*words).check_returncode()) for _ in range(5))  # noqa: B023
        report_alone(f"`sampler-lab {words[0]}`", shown(seconds), "0.5 s")

    story, notebook = open_source("fact"), Notebook()
    parts = [
        Part.of(kind, experiment(kind).run(story, Workspace().spec(experiment(kind).spec)))
        for kind in ("position", "replies")
    ]
    notebook.add(*(new_entry(f"Entry {n}", parts, story.identity(), note=f"note {n} " * 20) for n in range(10_000)))
    report_alone("list all of 10,000 entries", shown(timed(notebook.entries)), "200 ms")
    report_alone("search 10,000 entries", shown(timed(lambda: notebook.entries("lighthouse 777"))), "200 ms")

    size, row = 151_936, struct.pack("<2f", 16 / 65535, -16.0) + struct.pack("<H", 65535).ljust(2 * 151_936, b"\0")
    with (bench.folder / "huge").open("wb") as file:
        file.write(struct.pack("<8s3i", b"_logits_", 512, size, 130) + bytes(4 * 512 * 130) + row)
        file.seek((130 * 255 - 2) * len(row), 1)
        file.write(row)
    code = "import sys; from samplers.sources import open_source; open_source(sys.argv[1]).row_at(33149)"
    megabytes, seconds = _peak_megabytes("-c", code, bench.folder / "huge")
    report_alone(
        "a new process opens a 10 GB (sparse) perplexity file", f"{shown(seconds)}, {megabytes:.0f} MB", "1 s, 200 MB"
    )

    wide = write_tiny_model(bench.folder / "wide.gguf", size=262_144)
    preset.write_text('{"ignore_eos": true, "temperature": 2}')
    megabytes, _ = _peak_megabytes(
        "-m", "samplers.cli", "generate", wide, "--raw", "--preset", preset, "--rerolls", 32, "--max-tokens", 512
    )
    report_alone("32 rerolls of 512 tokens at 262k, beside the model's process", f"{megabytes:.0f} MB", "1,000 MB")
