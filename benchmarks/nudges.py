"""Small changes to a slider on a long chat, against a native llama-server with its prompt cache on."""

from benchmarks.common import ENDLESS, QUESTIONS, Bench, report, timed
from benchmarks.server import ask, native_server
from samplers.runners import generate
from samplers.sources import open_live
from samplers.sources.prompt import Message, Prompt


def run(bench: Bench) -> None:
    with native_server(bench, 8) as url, open_live(str(bench.model)) as source:
        story, turns = source.vocabulary.decode(bench.recorded[1][:128]), [Message("user", QUESTIONS[0])]
        while len(tokens := source.encode(chat := Prompt(tuple(turns))).tokens) < 2000:
            turns[:0] = [Message("user", f"Go on with part {len(turns)}."), Message("assistant", story)]
        for name, key, start, step, goal in (
            ("temperature", "temperature", 0.8, 0.01, 2),
            ("min-p", "min_p", 0.05, 0.005, 2.5),
        ):
            first, *nudged = (ENDLESS.updated(**{key: start + step * n}) for n in range(11))
            ask(url, tokens, first, 8)
            generate(source, chat, [first], range(1, 9)).complete()
            peer = ours = 0.0
            for preset in nudged:
                peer += timed(lambda: ask(url, tokens, preset, 8))  # noqa: B023
                ours += timed(lambda: generate(source, chat, [preset], range(1, 9)).complete())  # noqa: B023
            report(f"ten nudges of {name}, 8 rerolls each, {len(tokens):,}-token chat", peer, ours, goal)
