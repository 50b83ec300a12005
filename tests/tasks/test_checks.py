"""Checks, and the part of a reply that they read."""

import pytest

from samplers import Preset, Vocabulary
from samplers.analysis.grading import Grader
from samplers.runners.reroll import Pick, ReplyRequest, Reroll
from samplers.sources.prefix import Context
from samplers.tasks.task import task_of

AGE = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


def reply(text, finish="end"):
    """A token for each character."""
    picks = [Pick(at, 0.5, 0.5) for at in range(len(text))]
    return Reroll(ReplyRequest(Context(()), Preset(), 1, 99), Vocabulary(text), picks, finish)


def grader(*, start="", is_thinking=False, **checks):
    return Grader(task_of({"prompt": "?"} | checks, "").checks, start, is_thinking)


@pytest.mark.parametrize(
    "check, good, bad",
    [
        ({"equals": "Paris"}, [" Paris\n"], ["paris", "Paris."]),
        ({"contains": ["a1", "b2"]}, ["b2 a1"], ["a1", "A1 b2"]),
        ({"regex": r"^\d+$"}, ["12"], ["12a"]),
        (
            {"number": 1200},
            ["600 + 600 = 1,200.", "$1200.00", "5-1200"],
            ["1200 is wrong: 12", "-1200", "12000", "none"],
        ),
        ({"number": -0.5}, ["It is −.5", "x = -0.50"], ["0.5"]),
        ({"number": "123456789012345678"}, ["123456789012345678"], ["123456789012345679"]),
        ({"number": -5}, ["-$5", "-5 m2", "-10/2", "-5e0", "-5 m^2"], ["3-5", "9" * 5000]),
        ({"number": -1.5}, [r"-\frac{3}{2}", "–1 1/2", "-**1.5**"], [r"\frac{3}{2}", "1–1.5"]),
        ({"number": 1234}, [r"\boxed{1{,}234}", "1.234e3"], ["1/1234"]),
        ({"json": {"format": "email"}}, ['"a@b.c"'], ['"a"']),
        ({"json": True}, ["[1]", '```json\n{"a": 1}\n```'], ["{'a': 1}", "Sure: {}", "NaN", "", "[" * 5000]),
        ({"json": AGE}, ['{"age": 3}'], ['{"age": "3"}', "{}"]),
    ],
)
def test_each_check(check, good, bad):
    assert [grader(**check).passed(reply(text)) for text in (*good, *bad)] == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize(
    "text, passes",
    [
        ("<think>It is 7.</think>\n8", False),
        ("<think>Maybe 8.</think>\n\n7", True),
        ("Surely 8.</think>7", True),
        ("<think>It is 7", False),
        ("[THINK]7[/THINK]", False),
        ("<|channel|>analysis<|message|>8<|end|><|start|>assistant<|channel|>final<|message|>7", True),
        ("<|channel|>analysis<|message|>7", False),
    ],
)
def test_thinking_is_not_the_answer(text, passes):
    assert grader(contains="7").passed(reply(text)) == grader(equals="7").passed(reply(text)) == passes


def test_what_comes_before_the_reply_counts():
    assert not grader(contains="7", is_thinking=True).passed(reply("It is 7"))
    assert grader(json=True, start='{"a":').passed(reply(" 1}"))


@pytest.mark.parametrize("check", [{"regex": "^(a|aa)+$"}, {"json": {"pattern": "^(a|aa)+$"}}])
def test_an_endless_regex_is_stopped_and_decides_nothing(check):
    own, text = grader(**check), "a" * 80 + "!"
    assert own.passed(reply(text if "regex" in check else f'"{text}"')) is None
    assert "was stopped" in own.problem and own.passed(reply("aa")) is None


@pytest.mark.parametrize(
    "check, marked",
    [
        ({"equals": "4821"}, "<think>48</think> 48|31"),
        ({"contains": "4821359"}, "Of 4 and 48: 48213|95"),
        ({"number": 1200}, "It is 1,2|50"),
        ({"number": 47}, "It is 4|6."),
        ({"json": True}, '```json\n{"a": 1 |"b": 2}\n```'),
        ({}, "Well. I am so very stuck. |" + "I am so very stuck. " * 2),
    ],
)
def test_a_failure_is_placed(check, marked):
    index, _ = grader(**check).wrong_token(reply(marked.replace("|", "")))
    assert index == marked.index("|")


@pytest.mark.parametrize(
    "text, finish", [("17 + 25 is 32, and 32 + 32 is 74.", "end"), ("Add 17 and 2", "length"), ("32 is 17 + 25", "end")]
)
def test_a_number_that_may_not_be_the_mistake_is_not_pointed_to(text, finish):
    own = Grader(grader(number=42).checks, asked="What is 17 + 25?")
    assert own.wrong_token(reply(text, finish)) is None and own.wrong_token(reply("17 + 25 = 32")) == (10, "check")


def test_a_shared_first_letter_is_no_start_of_the_wanted_text():
    assert grader(contains="Tokyo").wrong_token(reply("To me, Kyoto")) is None
