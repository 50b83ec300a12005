"""Three presets on short-answer tasks, against a harness that sends each request to a native llama-server."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import msgspec

import samplers
from benchmarks.common import Bench, alternating, report, timed
from benchmarks.server import native_server
from samplers.formats.inline import read_inline
from samplers.formats.llama_server import request_settings
from samplers.notebook.workspace import STARTING_PRESETS
from samplers.tasks.task import Task
from tests.support.browser import Tab, app, chromium
from tests.support.outside import lab

PRESETS = ("temperature=0.6", "temperature=0.6 presence_penalty=1.5", "temperature=0.6 dry_multiplier=0.8")
HEATS = ("temperature=0.4", "temperature=0.8", "temperature=1.2")
SLOTS, SEEDS = 8, 8
QUESTIONS = ("What is the capital of {}?", "Which language is spoken in {}?", "Which continent is {} in?")
COUNTRIES = "Peru Mali Laos Chad Cuba Iran Fiji Oman Italy Japan Kenya Nepal Spain Chile Egypt Ghana India Qatar Wales"
COUNTRIES += " Brazil Norway Poland Canada Greece"


def _unseen(name: str, round_: int) -> tuple[Task, ...]:
    return samplers.load_tasks(f"{name}:{11 + round_}")


def _questions(round_: int) -> tuple[Task, ...]:
    """With no example, the model answers in its own words, so few replies share their tokens."""
    asked = (f"{QUESTIONS[round_].format(country)} Answer in one sentence." for country in COUNTRIES.split())
    return samplers.load_tasks([{"messages": [{"role": "user", "content": text}], "max_tokens": 32} for text in asked])


def _harness(url: str, tasks: tuple[Task, ...], presets: tuple[str, ...] = PRESETS) -> None:
    """Task by task, with every slot busy and the prompt cache on. It does not even check the answers."""
    bodies = [
        request_settings(read_inline(preset))
        | {"messages": msgspec.to_builtins(task.messages), "seed": seed, "max_tokens": task.max_tokens}
        for task in tasks
        for seed in range(1, SEEDS + 1)
        for preset in presets
    ]
    with httpx2.Client(trust_env=False, timeout=300) as client, ThreadPoolExecutor(SLOTS) as pool:
        for answer in pool.map(lambda body: client.post(f"{url}/v1/chat/completions", json=body), bodies):
            answer.raise_for_status()


def run(bench: Bench) -> None:
    with native_server(bench, SLOTS) as url, samplers.open_source(str(bench.model)) as source:

        def row(name: str, tasks: Callable[[int], tuple[Task, ...]], presets: tuple[str, ...] = PRESETS) -> None:
            times = alternating(
                lambda n: _harness(url, tasks(n), presets), lambda n: samplers.compare(source, presets, tasks(n), SEEDS)
            )
            report(f"3 presets × 24 {name} × 8 seeds", *times, 3)

        row("open questions at three temperatures", _questions, HEATS)
        for name in ("copy", "sums"):
            row(f"`{name}` tasks", partial(_unseen, name))

    def peer() -> None:
        with native_server(bench, SLOTS) as url:
            _harness(url, samplers.load_tasks("copy:14"))

    words = [word for preset in PRESETS for word in ("--preset", preset)]
    command = partial(lab, "compare", bench.model, *words, "--tasks", "copy:14", "--rerolls", SEEDS, "--json")
    ours = timed(lambda: json.loads(command().stdout))
    report("the same on `copy` from the command line, each side loading the model", timed(peer), ours, 3)
    _in_the_browser(bench)


def _in_the_browser(bench: Bench) -> None:
    with chromium() as browser, app(bench.model) as (url, _), samplers.open_source(str(bench.model)) as source:
        tab = Tab(browser, url).go("Compare").press("Tasks")
        tab.page.get_by_role("button", name="Find out on built-in tasks").click()
        tab.choose("Tasks", "json").choose("Seeds", str(SEEDS))
        names = ("copy", "sums")
        times = alternating(
            lambda n: samplers.compare(source, STARTING_PRESETS, names[n], SEEDS),
            lambda n: tab.choose("Tasks", names[n]),
            len(names),
        )
    report("2 presets × 24 tasks × 8 seeds in the browser, against the same from Python", *times, 0.8)
