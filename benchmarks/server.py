"""Rerolls against a llama-server compiled for this machine, with as many slots and its prompt cache on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from benchmarks.common import ENDLESS, QUESTIONS, Bench, alternating, report, report_alone
from samplers import Preset
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.formats.llama_server import request_settings
from samplers.runners import generate
from samplers.sources import open_live
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.llama import default_threads
from samplers.words import counted
from tests.support.outside import free_port, lab, post, serving


@contextmanager
def native_server(bench: Bench, slots: int) -> Iterator[str]:
    if not bench.server:
        raise click.UsageError("This section needs --server. conda-forge's build is too slow to be a fair peer.")
    port = free_port()
    flags = ["-m", bench.model, "--host", "127.0.0.1", "--port", port, "-np", slots, "-c", 4096 * slots, "-fa", "on"]
    with serving([bench.server, *flags, "-t", default_threads()], port, "/health") as (url, _):
        yield url


def ask(url: str, prompt: Sequence[int] | str, preset: Preset, count: int, seed: int = 1) -> None:
    """One request for all the rerolls, which is its fastest way: it reads the prompt once."""
    body = request_settings(preset) | {"prompt": prompt, "n_predict": 64, "seed": seed, "n_cmpl": count}
    post(f"{url}/completion", body).raise_for_status()


def _same_text(bench: Bench) -> None:
    prompt, same = Prompt().asking(QUESTIONS[0]), []
    with native_server(bench, 1) as url, open_live(SourceSpec(str(bench.model), width=1)) as source:
        for reroll in generate(source, prompt, [DEFAULTS, ADAPTIVE], range(1, 9)).complete():
            body = {
                "prompt": reroll.request.context.tokens,
                "n_predict": 64,
                "seed": reroll.request.seed,
                "cache_prompt": False,
            }
            same.append(
                post(f"{url}/completion", request_settings(reroll.request.preset) | body).json()["content"]
                == reroll.text
            )
    report_alone("the server's very text, at width 1", f"{sum(same)} of {len(same)}", "all")


def _fresh(bench: Bench, count: int, goal: float) -> None:
    prompts = [Prompt().asking(f"{QUESTIONS[0]} Call the fox {name}.") for name in ("Ada", "Bo", "Cy", "Di", "Ed")]
    with native_server(bench, count) as url, open_live(str(bench.model)) as source:
        times = alternating(
            lambda n: ask(url, source.encode(prompts[n]).tokens, ENDLESS, count),
            lambda n: generate(source, prompts[n], [ENDLESS], range(1, count + 1)).complete(),
            len(prompts),
        )
        report(f"{counted(count, 'reroll')} of a new prompt", *times, goal)
        tokens = source.encode(prompts[-1]).tokens
        times = alternating(
            lambda n: ask(url, tokens, ENDLESS, count, 100 * (n + 1)),
            lambda n: generate(source, prompts[-1], [ENDLESS], range(100 * (n + 1), 100 * (n + 1) + count)).complete(),
            len(prompts),
        )
        report(f"{counted(count, 'reroll')} of the same prompt, with new seeds", *times, goal)


def _command_line(bench: Bench) -> None:
    """Each side starts, loads the model, and writes."""
    preset = bench.folder / "endless.json"
    preset.write_text('{"ignore_eos": true}')

    def peer(_: int) -> None:
        with native_server(bench, 16) as url:
            ask(url, QUESTIONS[0], ENDLESS, 16)

    def ours(_: int) -> None:
        lab(
            "generate", bench.model, "--raw", "--prompt", QUESTIONS[0], "--preset", preset, "--rerolls", 16
        ).check_returncode()

    report("16 rerolls from the command line, against starting the server and asking it", *alternating(peer, ours), 1)


def run(bench: Bench) -> None:
    _same_text(bench)
    _fresh(bench, 16, 1.1)
    _fresh(bench, 1, 0.9)
    _command_line(bench)
