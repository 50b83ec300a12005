"""Rerolls against a llama-server compiled for this machine, with as many slots and its prompt cache on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.common import ENDLESS, QUESTIONS, Bench, alternating, report, report_alone, timed
from samplers import Preset
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.formats.llama_server import request_settings
from samplers.runners import generate
from samplers.sources import open_live
from samplers.sources.prompt import Message, Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.worker.llama import default_threads
from samplers.words import counted
from tests.support.outside import free_port, post, serving


@contextmanager
def _server(bench: Bench, slots: int) -> Iterator[str]:
    port = free_port()
    flags = ["-m", bench.model, "--host", "127.0.0.1", "--port", port, "-np", slots, "-c", 4096 * slots, "-fa", "on"]
    with serving([bench.server, *flags, "-t", default_threads()], port, "/health") as (url, _):
        yield url


def _ask(url: str, tokens: Sequence[int], preset: Preset, count: int) -> None:
    """One request for all the rerolls, which is its fastest way: it reads the prompt once."""
    body = request_settings(preset) | {"prompt": list(tokens), "n_predict": 64, "seed": 1, "n_cmpl": count}
    post(f"{url}/completion", body).raise_for_status()


def _same_text(bench: Bench) -> None:
    prompt, same = Prompt().asking(QUESTIONS[0]), []
    with _server(bench, 1) as url, open_live(SourceSpec(str(bench.model), width=1)) as source:
        for reroll in generate(source, prompt, [DEFAULTS, ADAPTIVE], range(1, 9)).complete():
            body = {
                "prompt": reroll.task.context.tokens,
                "n_predict": 64,
                "seed": reroll.task.seed,
                "cache_prompt": False,
            }
            same.append(
                post(f"{url}/completion", request_settings(reroll.task.preset) | body).json()["content"] == reroll.text
            )
    report_alone("the server's very text, at width 1", f"{sum(same)} of {len(same)}", "all")


def _fresh(bench: Bench, count: int, goal: float) -> None:
    prompts = [Prompt().asking(f"{QUESTIONS[0]} Call the fox {name}.") for name in ("Ada", "Bo", "Cy", "Di", "Ed")]
    with _server(bench, count) as url, open_live(str(bench.model)) as source:
        times = alternating(
            lambda n: _ask(url, source.encode(prompts[n]).tokens, ENDLESS, count),
            lambda n: generate(source, prompts[n], [ENDLESS], range(1, count + 1)).complete(),
            len(prompts),
        )
        report(f"{counted(count, 'fresh reroll')}, {counted(count, 'slot')}", *times, goal)


def _nudges(bench: Bench) -> None:
    with _server(bench, 8) as url, open_live(str(bench.model)) as source:
        story, turns = source.vocabulary.decode(bench.recorded[1][:128]), [Message("user", QUESTIONS[0])]
        while len(tokens := source.encode(chat := Prompt(tuple(turns))).tokens) < 1950:
            turns[:0] = [Message("user", f"Go on with part {len(turns)}."), Message("assistant", story)]
        for name, key, start, step, goal in (
            ("temperature", "temperature", 0.8, 0.01, 2),
            ("min-p", "min_p", 0.05, 0.005, 2.5),
        ):
            first, *nudged = (ENDLESS.updated(**{key: start + step * n}) for n in range(11))
            _ask(url, tokens, first, 8)
            generate(source, chat, [first], range(1, 9)).complete()
            peer = ours = 0.0
            for preset in nudged:
                peer += timed(lambda: _ask(url, tokens, preset, 8))  # noqa: B023
                ours += timed(lambda: generate(source, chat, [preset], range(1, 9)).complete())  # noqa: B023
            report(f"ten nudges of {name}, 8 rerolls each, {len(tokens):,}-token chat", peer, ours, goal)


def run(bench: Bench) -> None:
    if not bench.server:
        print("Skipped: give --server. conda-forge's build is too slow to be a fair peer.")
        return
    _same_text(bench)
    _fresh(bench, 16, 1.1)
    _fresh(bench, 1, 0.9)
    _nudges(bench)
