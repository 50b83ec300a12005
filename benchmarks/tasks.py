"""Three presets on short-answer tasks, against a harness that sends each request to a native llama-server."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import msgspec

import samplers
from benchmarks.common import Bench, alternating, report, timed
from benchmarks.server import native_server
from samplers.formats.inline import read_inline
from samplers.formats.llama_server import request_settings
from samplers.tasks.task import Task
from tests.support.outside import lab

PRESETS = ("temperature=0.6", "temperature=0.6 presence_penalty=1.5", "temperature=0.6 dry_multiplier=0.8")
SLOTS, SEEDS = 8, 8


def _harness(url: str, tasks: tuple[Task, ...]) -> None:
    """Task by task, with every slot busy and the prompt cache on. It does not even check the answers."""
    bodies = [
        request_settings(read_inline(preset))
        | {"messages": msgspec.to_builtins(task.messages), "seed": seed, "max_tokens": task.max_tokens}
        for task in tasks
        for seed in range(1, SEEDS + 1)
        for preset in PRESETS
    ]
    with httpx2.Client(trust_env=False, timeout=300) as client, ThreadPoolExecutor(SLOTS) as pool:
        for answer in pool.map(lambda body: client.post(f"{url}/v1/chat/completions", json=body), bodies):
            answer.raise_for_status()


def run(bench: Bench) -> None:
    with native_server(bench, SLOTS) as url, samplers.open_source(str(bench.model)) as source:
        for name in ("copy", "sums", "json"):
            sets = [samplers.load_tasks(f"{name}:{variant}") for variant in (11, 12, 13)]
            times = alternating(
                lambda n, sets=sets: _harness(url, sets[n]),  # type: ignore[misc]
                lambda n, sets=sets: samplers.compare(source, PRESETS, tasks=sets[n], rerolls=SEEDS),  # type: ignore[misc]
            )
            report(f"3 presets × 24 `{name}` tasks × 8 seeds", *times, 3)

    def peer() -> None:
        with native_server(bench, SLOTS) as url:
            _harness(url, samplers.load_tasks("copy:14"))

    words = [word for preset in PRESETS for word in ("--preset", preset)]
    command = partial(lab, "compare", bench.model, *words, "--tasks", "copy:14", "--rerolls", SEEDS, "--json")
    ours = timed(lambda: json.loads(command().stdout))
    report("the same on `copy` from the command line, each side loading the model", timed(peer), ours, 3)
