"""What counts as a loop."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samplers.analysis.loops import loop_in

WORDS = [
    "tide",
    "lamp",
    "keeper",
    "gull",
    "rock",
    "storm",
    "night",
    "wave",
    "rope",
    "boat",
    "salt",
    "mist",
    "bell",
    "stair",
    "glass",
    "wind",
]
LOOPS = {
    "verbatim": "It began well. " + "I do not know why. " * 3,
    "cut in a word": "I do not know why. " * 3 + "I do not kn",
    "numbered": "Fruit:\n1. Pear\n2. Plum\n" + "".join(f"{n}. Apple\n" for n in range(3, 8)),
    "numbered in a line": " ".join(f"Step {n}: check the logs." for n in range(8, 12)),
    "bold numbers": "".join(f"**{n}.** Restart the server\n\n" for n in range(1, 5)),
    "a word changed": "".join(f"She looked at the sea and felt so {w}. " for w in ("sad", "calm", "old", "cold")),
    "a word added": "He walked down to the old harbour at dawn. He walked down to the old stone harbour at dawn. "
    "He walked down to the old harbour at dawn.",
    "one word": "and so " + "very " * 9,
    "no words": "Wow" + "!" * 200,
    "digits": "It is 0." + "142857" * 30,
    "ids": "[" + "".join(f'{{"id": {n}, "name": "spoon"}}, ' for n in range(12)) + '{"i',
    "variables": "".join(f"result{n} = compute(data, options)\n" for n in range(20)),
    "a fence at last": "```\n" + "print(total)\n" * 30 + "```",
    "no spaces": "他走了。" + "我不知道为什么。" * 3,
}
NOT_LOOPS = {
    "empty": "",
    "twice": "I do not know why. " * 2,
    "it got out": "I do not know why. " * 4 + "Then the door opened, and a stranger came in with the answer.",
    "laughter": "That is funny, ha ha ha!",
    "counting": ", ".join(map(str, range(1, 40))),
    "counting in lines": "\n".join(f"{n}." for n in range(1, 40)),
    "a list": "".join(f"{n}. The {word}\n" for n, word in enumerate(WORDS, 1)),
    "a times table": "".join(f"{n} x 7 = {7 * n}\n" for n in range(1, 13)),
    "capitals": "The capital of Peru is Lima. The capital of Mali is Bamako. The capital of Laos is Vientiane.",
    "records": json.dumps([{"type": "item", "on": True, "size": "big", "kind": "toy", "name": w} for w in WORDS]),
    "closing code": "x = 1\n" + "".join(f"{' ' * depth}end\n" for depth in range(9, -1, -1)),
    "labels": "1. B\n2. A\n3. C\n4. C\n5. C\n6. C\n7. C",
    "true or false": "1. False\n2. True\n3. True\n4. True",
    "closing tags": "<p>Hi</p>\n" + "</div>\n" * 3,
    "imports": "".join(f"from django.db.models import {word}\n" for word in WORDS[:4]),
    "a table": "".join(f"| test of the {word} | passed | no notes |\n" for word in WORDS[:4]),
    "a matrix": "0 0 0\n" * 3,
    "zeros": json.dumps([0] * 40),
    "an answer key": "1. False\n" + "".join(f"{n}. True\n" for n in range(2, 8)),
    "hours": "".join(f"{day}day: 9:00 AM - 5:00 PM\n" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri")),
    "yaml": "".join(f"- name: {word}\n  role: admin\n  active: true\n  plan: free\n" for word in WORDS[:4]),
    "csv": "".join(f"{word},admin,London,true,free,big,old\n" for word in WORDS[:4]),
    "a number": "7777777",
    "a rule": "Title\n" + "-" * 80,
}


@pytest.mark.parametrize("name", LOOPS | NOT_LOOPS)
def test_examples(name):
    assert (loop_in((LOOPS | NOT_LOOPS)[name]) is not None) == (name in LOOPS)


def test_a_reply_that_ended_may_change_less():
    text = "".join(f"{who} will have been running.\n" for who in ("I", "You", "She", "We"))
    assert loop_in(text) and not loop_in(text, has_ended=True) and loop_in(LOOPS["a word changed"], has_ended=True)


@given(st.permutations(WORDS), st.integers(3, 9), st.integers(3, 12), st.booleans(), st.integers(0, 60))
def test_the_next_repeat_is_how_the_loop_goes_on(words, length, repeats, numbered, extra):
    cycles = [f"{n}. " * numbered + " ".join(words[:length]) + "\n" for n in range(1, repeats + 9)]
    whole = "Here goes:\n" + "".join(cycles)
    end = len("Here goes:\n" + "".join(cycles[:repeats])) + extra
    while whole[end - 1].isdigit() or whole[end - 2].isdigit():  # A number is known as numbering only when whole.
        end += 1
    loop = loop_in(whole[:end])
    assert whole.startswith(loop.next_repeat, end) and loop.next_repeat.count("\n") == 1
