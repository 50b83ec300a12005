"""Rerolls as one batch, against `Llama.create_completion` one by one, with the same threads and flash attention."""

from typing import Any

import llama_cpp

from benchmarks.common import ENDLESS, QUESTIONS, Bench, alternating, report, report_alone, shown, timed
from samplers.runners import generate
from samplers.sources import open_live
from samplers.sources.prompt import Prompt
from samplers.sources.worker.llama import default_threads

TEMPERATURES = (0.8, 0.6, 1.0, 1.2)


def _compare(bench: Bench, llama: Any, presets: int, seeds: int, goal: float) -> None:
    with open_live(str(bench.model)) as source:
        prompts = [Prompt().asking(f"{QUESTIONS[0]} Call the fox {name}.") for name in ("Ada", "Bo", "Cy", "Di", "Ed")]
        contexts = [list(source.encode(prompt).tokens) for prompt in prompts]
        variants = [ENDLESS.updated(temperature=temperature) for temperature in TEMPERATURES[:presets]]
        written: list[int] = []

        def peer(n: int) -> None:
            for temperature in TEMPERATURES[:presets]:
                for seed in range(seeds):
                    answer = llama.create_completion(contexts[n], max_tokens=64, temperature=temperature, seed=seed + 1)
                    written.append(answer["usage"]["completion_tokens"])

        def ours(n: int) -> None:
            generate(source, prompts[n], variants, range(seeds)).complete()

        theirs, seconds = alternating(peer, ours, len(prompts))
        # Its logit_bias is slow, so the peer may end a reply early, and its time is scaled to 64 tokens each.
        theirs *= 64 * len(written) / sum(written)
        work = f"{seeds} rerolls" if presets == 1 else f"{presets} presets × {seeds} seeds"
        report(work, theirs, seconds, goal)
        if presets > 1:
            report_alone("the same run again", shown(timed(lambda: ours(2))), "instant")


def run(bench: Bench) -> None:
    threads = default_threads()
    llama = llama_cpp.Llama(
        str(bench.model), n_threads=threads, n_threads_batch=threads, flash_attn=True, verbose=False
    )
    for presets, seeds, goal in ((1, 8, 2), (4, 8, 3.5)):
        _compare(bench, llama, presets, seeds, goal)
