"""Task sets that are generated from a seed, so that a newcomer needs no file."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from samplers.sources.prompt import Message
from samplers.tasks.task import Check, Task

SHORT_CAP, LONG_CAP = 256, 512
NAMES = ("Ada", "Bruno", "Chen", "Dara", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun", "Kofi", "Lena")
CITIES = ("Lisbon", "Osaka", "Nairobi", "Quito", "Oslo", "Perth", "Cairo", "Denver")
LIST_TOPICS = (
    *("fruits", "animals that live in the sea", "things in a kitchen", "jobs", "musical instruments", "board games"),
    *("names for a cat", "ways to save money", "things to pack for a trip", "words that mean big", "sports", "tools"),
)
STORY_TOPICS = (
    *("a lighthouse keeper", "a night train", "a baker who cannot sleep", "a lost dog", "an old map", "a storm at sea"),
    *("a robot gardener", "two rival chess players", "a locked room", "a desert town", "a new neighbour", "a letter"),
)


def _after_example(ask: str, example: Sequence[object], answer: str, own: Sequence[object], check: Check) -> Task:
    """The example shows even a small model how short the answer should be."""
    turns = (Message("user", ask.format(*example)), Message("assistant", answer), Message("user", ask.format(*own)))
    return Task(messages=turns, checks=(check,), max_tokens=SHORT_CAP)


def _copy(chance: Random, number: int) -> Task:
    """Penalties damage whatever has to be written twice."""
    digits, word = "".join(chance.choices("123456789", k=7)), chance.choice(CITIES).lower()
    text = (digits, f"{digits[:3]}-{digits[3:]}", f"{word}_{digits[:3]}.txt")[number % 3]
    return _after_example("Repeat exactly: {}", ["blue door"], "blue door", [text], Check("contains", text))


def _json(chance: Random, _number: int) -> Task:
    names, ages, cities = chance.sample(NAMES, 2), chance.sample(range(18, 90), 2), chance.sample(CITIES, 2)
    example, own = (
        {"name": name, "age": age, "city": city} for name, age, city in zip(names, ages, cities, strict=True)
    )
    ask, check = "Write as JSON only: {} is {} and lives in {}.", Check("json", json.dumps({"const": own}))
    return _after_example(ask, [*example.values()], json.dumps(example), [*own.values()], check)


def _sum(chance: Random, number: int) -> Task:
    terms = [chance.randint(2, (9, 20, 60)[number % 3]) for _ in range(2)]
    return _after_example("What is {} + {}?", (1, 1), "1 + 1 = 2", terms, Check("number", str(sum(terms))))


def _open_task(text: str) -> Task:
    return Task(messages=(Message("user", text),), max_tokens=LONG_CAP)


def _list(chance: Random, number: int) -> Task:
    topic = LIST_TOPICS[number % len(LIST_TOPICS)]
    return _open_task(f"Write a numbered list of {chance.randint(25, 40)} {topic}, with no explanations.")


def _prose(_chance: Random, number: int) -> Task:
    return _open_task(f"Write the first paragraph of a story about {STORY_TOPICS[number % len(STORY_TOPICS)]}.")


Maker = Callable[[Random, int], Task]


class TaskSet(NamedTuple):
    label: str
    parts: dict[Maker, int]  # How many of each kind.


SETS = {
    "mixed": TaskSet("A little of each", {_copy: 6, _json: 4, _sum: 6, _list: 1, _prose: 1}),
    "copy": TaskSet("Exact copying", {_copy: 24}),
    "json": TaskSet("JSON", {_json: 24}),
    "sums": TaskSet("Short sums", {_sum: 24}),
    "lists": TaskSet("Long lists that invite loops", {_list: 12}),
    "prose": TaskSet("Open prose", {_prose: 12}),
}


@cache
def built_in(name: str, variant: int = 1) -> tuple[Task, ...]:
    chance, tasks = Random(variant), dict[Task, None]()
    for make, count in SETS[name].parts.items():
        wanted, number = len(tasks) + count, variant - 1
        while len(tasks) < wanted:
            tasks[make(chance, number)], number = None, number + 1
    return tuple(tasks)


def set_name(tasks: tuple[Task, ...]) -> str:
    """Empty for the person's own tasks."""
    return next((name for name in SETS if built_in(name) == tasks), "")
