"""Task files, as people save them."""

import csv
import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from samplers import LabError, load_tasks
from samplers.sources.prompt import Message, Prompt
from samplers.tasks.built_in import SETS
from samplers.tasks.files import read_tasks
from samplers.tasks.task import Check, Task, task_of

TASKS = (
    Task("Say 007, then stop; thanks", checks=(Check("contains", "007"),)),
    Task('Two\nlines, "quoted"', checks=(Check("number", "3.5"), Check("json", ""))),
)
FILES = {
    "lines": '{"prompt": "Say 007, then stop; thanks", "expected": "007"}\n\n'
    '{"Prompt": "Two\\nlines, \\"quoted\\"", "number": 3.5, "json": true, "equals": null}\n',
    "list": '{"tasks": [{"prompt": "Say 007, then stop; thanks",\n"contains": ["007"]},\n'
    '{"prompt": "Two\\nlines, \\"quoted\\"", "number": "3.5", "json": true}]}',
    "yaml": "# Mine\n- prompt: Say 007, then stop; thanks\n  contains: 007\n  notes: x\n"
    '- prompt: |-\n    Two\n    lines, "quoted"\n  number: 3.5\n  json: yes\n',
    "csv": 'prompt,contains,number,json\n"Say 007, then stop; thanks",007,,\n"Two\nlines, ""quoted""",,3.5,true\n',
    "spreadsheet": "\ufeffMy tasks;;;;\r\n;;;;\r\nPROMPT; Expected;Number;JSON;\r\n"
    '"Say 007, then stop; thanks";007;;FALSE;\r\n'
    ';;;;\r\n"Two\r\nlines, ""quoted""";;3,5;TRUE;\r\n',
    "tabs": "sep=\t\nprompt\tcontains\tnumber\tjson\nSay 007, then stop; thanks\t007\n"
    '"Two\nlines, ""quoted"""\t\t3.5\ttrue',
}


@pytest.mark.parametrize("kind", FILES)
def test_every_way_of_saving_reads_alike(kind):
    assert read_tasks(FILES[kind].encode()) == TASKS


@pytest.mark.parametrize(
    "text, message",
    [
        ('{"prompt": "a"}\n\n{"prompt": "b", "regex": "("}', "Line 3, field regex: This is not a valid regex"),
        ('{"prompt": "a"}\n{"prompt": "b", "contians": "x"}', "Line 2, field contians: .* Did you mean contains"),
        ('{"prompt": "a"}\n{"prompt": "b"', "Line 2 is not valid JSON"),
        ('[{"prompt": "a"},\n{"equals": "b"}]', "Line 2: a task needs the field prompt"),
        ('[{"prompt": "a"},\n', "cut short"),
        ("- prompt: a\n- prompt: b\n  number: many", "Line 2, field number: 'many' is not a number"),
        ("- prompt: a\n  contains: b\n  contains: c", "one field twice"),
        ("- prompt: a\n  json: {type: thing}", "field json: This is not a valid JSON schema"),
        ("- prompt: a\n  json: {colour: red}", "would check nothing"),
        ("- prompt: a\n  json: {$ref: 'http://127.0.0.1/a.json'}", "nothing is fetched"),
        ("- prompt: a\n  json: {items: {requried: [a]}}", "Did you mean required"),
        ("- messages: [hello]", "field messages: It must be a list of messages"),
        ('prompt,number\n"a\nb",1\nc,"1,234"', "Line 4, field number: 1,234 could be"),
        ("prompt,contains\nHello, you,hi", "Line 2 has a cell under no heading"),
        ('prompt,contains\n"open,hi\nb,c', "Line 2 has a quote that is not closed"),
        ("prompt,equals\na,1.23457E+11", "field equals: a spreadsheet has rounded"),
        ("prompt;number\na;1.234", "could be thousands"),
        ("prompt,regex\na,((a{999}){999}){999}", "repeats something"),
        ("question,answer\na,b", "named prompt"),
        ("prompt,equals\n", "no task"),
        ('{"prompt": ' + "[" * 5000, "nested"),
    ],
)
def test_a_bad_task_is_named(text, message):
    with pytest.raises(LabError, match=message):
        read_tasks(text)


def test_a_number_keeps_its_spelling_as_a_text():
    (task,) = read_tasks('{"prompt": "a", "equals": 1.10, "json": {"maximum": 1.10}}')
    assert task.checks == (Check("equals", "1.10"), Check("json", '{"maximum": 1.1}'))


def saved_as(kind, rows):
    if kind != "csv":
        return yaml.safe_dump(rows) if kind == "yaml" else "\n".join(map(json.dumps, rows))
    writer = csv.DictWriter(output := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


WORDS = st.text("ab07 ,;:\"'\n\t#-{[é|", min_size=1, max_size=12).map(str.strip).filter(bool)


@given(st.lists(st.fixed_dictionaries({"prompt": WORDS, "contains": WORDS}), min_size=1, max_size=4))
def test_any_text_survives_every_format(rows):
    assert {read_tasks(saved_as(kind, rows)) for kind in ("csv", "yaml", "json")} == {load_tasks(rows)}


@pytest.mark.parametrize("kind", ["csv", "yaml", "json"])
def test_ten_thousand_tasks_load(kind):
    rows = [{"prompt": f"Say {number}", "equals": str(number), "regex": rf"^\d+{number}?"} for number in range(10_000)]
    tasks = read_tasks(saved_as(kind, rows))
    assert len(tasks) == 10_000 and Check("equals", "9999") in tasks[-1].checks


@pytest.mark.parametrize("name", SETS)
def test_built_in_sets_vary_by_seed_and_pass_through_a_table(name):
    tasks = load_tasks(name)
    assert len(set(tasks)) == sum(SETS[name].parts.values()) and tasks != load_tasks(f"{name}:2")
    assert tuple(task_of(task.fields(), "") for task in tasks) == tasks


def test_a_task_takes_its_place_in_the_persons_chat():
    system, earlier = Message("system", "Be brief."), (Message("user", "Hi"), Message("assistant", "Hello"))
    usual = Prompt((system, *earlier, Message("user", "Old")))
    asked, own = load_tasks([{"prompt": "New"}, {"messages": [{"role": "user", "content": "New"}]}])
    assert asked.asked_in(usual).messages == (system, *earlier, Message("user", "New"))
    assert own.asked_in(usual).messages == (system, Message("user", "New"))
