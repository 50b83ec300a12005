"""Comparisons on tasks: on a real model, a real llama-server, and a server that gives only text."""

import csv
import io
import json
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import samplers
from samplers import LabError, Sampler
from samplers.notebook.differences import rerun
from samplers.notebook.report import html_report
from samplers.views.exports import records_csv
from samplers.words import percent
from tests.support.outside import ROOT, lab
from tests.support.running import as_json, entry_of, view
from tests.support.stand_ins import stand_in, text_only

NUMBERS = [{"prompt": f"Say {number}", "equals": number} for number in range(100, 112)]
LOOP = "\n" + "".join(f"{number}. I am stuck here\n" for number in range(1, 5))


def by_temperature(body):
    """Right with a chance of 1 − temperature. With a presence penalty, it then loops."""
    asked = body["messages"][-1]["content"]
    chance = random.Random(f"{asked} {body['seed']} {body['temperature']}").random()
    return (asked.removeprefix("Say ") if chance >= body["temperature"] else "=no") + LOOP * bool(
        body.get("presence_penalty")
    )


@contextmanager
def plain_server(write=by_temperature, **options):
    with stand_in(text_only(write, **options)) as fake, samplers.open_source(fake.url) as source:
        yield source, fake


def posts(fake):
    return [request.body for request in fake.requests if request.command == "POST"]


@pytest.mark.parametrize("refuses_logprobs", [False, True])
def test_text_is_enough_for_a_verdict(refuses_logprobs):
    with plain_server(refuses_logprobs=refuses_logprobs) as (source, _):
        result = samplers.compare(source, ["temperature=0.7", "temperature=0.05 name=Cool", "Untouched"], NUMBERS)
    found = as_json("tasks", result)
    assert found["best"] == 1 and found["verdict"].startswith("Use B: Cool. It passed") and found["seeds"] == 4
    assert "saved 1,008 of 1,152 replies" in found["sentences"][-1] and "passed" in found["different"][1]
    for index, preset in enumerate(found["presets"]):
        own = [reply["text"] == str(100 + reply["task"]) for reply in found["replies"] if reply["preset"] == index]
        assert preset["measures"]["passed"]["value"] == pytest.approx(sum(own) / 48)
    measures = found["presets"][1]["measures"]
    assert all(measures[name]["value"] != measures[name]["value"] for name in ("draws_changed", "length", "derailed"))
    assert any("no reply came with probabilities" in caveat for caveat in found["caveats"])


def test_loops_ties_and_more_seeds():
    tasks = [{"prompt": task["prompt"], "contains": task["equals"]} for task in NUMBERS]
    with plain_server() as (source, _):

        def verdict(*presets, **options):
            return view("tasks", samplers.compare(source, presets, **{"tasks": tasks} | options)).verdict

        assert "It loops in 0% of replies, against 100% for A" in verdict("temp=0.01 presence_penalty=1", "temp=0.01")
        assert "A and B tie within five points" in verdict("temp=0.001", "temp=0.002")
        assert "are needed: about" in verdict("temp=0.4", "temp=0.45", rerolls=4)
        assert "No reply passed" in verdict("temp=1", "temp=2")
        # Neither uses its seed, so the one task on which they differ is all the evidence that there is.
        greedy = verdict("temp=0", "temp=1 top_k=1", tasks=tasks[:1], rerolls=32)
        assert "not settled" in greedy and "More tasks are needed" in greedy
        with pytest.raises(LabError, match="uses DRY, which this server cannot be sent"):
            verdict("Min-p", "engine=llama.cpp dry_multiplier=1")


def test_a_winner_that_loops_is_owned_up_to_and_silence_wins_nothing():
    tasks = [{"prompt": task["prompt"], "contains": task["equals"]} for task in NUMBERS]
    with plain_server() as (source, _):
        verdict = samplers.compare(source, ["temp=0.6", "temp=0.01 presence_penalty=1"], tasks).verdict
    assert verdict.startswith("Use B") and "But it loops in 100% of replies, against 0% for A." in verdict
    with plain_server(lambda body: ("Hm." + LOOP * (body["seed"] % 2)) * (body["temperature"] > 0.25)) as (source, _):
        assert (
            "gave an empty answer in 0%"
            in (result := samplers.compare(source, ["temp=0.5", "temp=0.1"], "prose")).verdict
        )
        assert result.best == 0 and samplers.recommend(source, "temp=0.5").preset is None


def test_thinking_in_its_own_field_is_not_the_answer():
    def write(body):
        thought, said = ("7", "8") if body["temperature"] > 0.5 else ("8", "7")
        return [{"reasoning_content": thought}, {"content": said}]

    with plain_server(write) as (source, _):
        rows = samplers.compare(source, ["temp=0.1", "temp=0.9"], [{"prompt": "?", "contains": 7}], 2).records()
    assert [(row["text"], row["passed"]) for row in rows[:2]] == [
        ("<think>8</think>7", True),
        ("<think>7</think>8", False),
    ]


def test_records_stay_text_in_a_spreadsheet_and_in_jupyter():
    with plain_server() as (source, _):
        result = samplers.compare(source, ["temp=1 name=<b>", *(f"temp=0.{n}" for n in range(1, 9))], NUMBERS[:2], 2)
    rows = list(csv.DictReader(io.StringIO(records_csv(result.records()).removeprefix("\ufeff"))))
    assert len(rows) == 9 * 2 * 2 and (rows[0]["text"], rows[0]["passed"]) == ("'=no", "False")
    assert "I: temp=0.8" in result._repr_html_() and "<b>" not in result._repr_html_()


def test_a_judge_is_asked_in_both_orders_and_gets_no_key_of_the_source(monkeypatch):
    monkeypatch.setenv("SAMPLER_LAB_API_KEY", "secret")

    def fair(body):
        return "2" if "<reply_1>\n=no" in body["messages"][0]["content"] else "Reply 1."

    prose = [{"prompt": task["prompt"]} for task in NUMBERS]
    with (
        plain_server() as (source, _),
        stand_in(text_only(fair)) as judge,
        stand_in(text_only(lambda _: "1")) as biased,
    ):
        said, torn = (
            " ".join(view("tasks", samplers.compare(source, ["temp=1", "temp=0"], prose, 2, judge=one.url)).sentences)
            for one in (judge, biased)
        )
        entry = entry_of(
            "compare", source, presets=samplers.compare(source, ["temp=1", "temp=0"]).spec.presets, judge=judge.url
        )
    assert "Model-judged, by plain, in both orders: B won 12 pairs and A won 0. It prefers B." in said
    assert "In 12, its choice changed with the order. That shows no preference." in torn
    assert not any("Authorization" in request.headers for request in judge.requests) and judge.url not in html_report(
        entry
    )


def test_a_killed_run_resumes(tmp_path, home):
    def slowly(body):
        time.sleep(0.05)
        return by_temperature(body)

    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, NUMBERS)))
    with stand_in(text_only(slowly)) as fake:
        words = ["compare", fake.url, "--preset", "temp=0.1", "--preset", "temp=0.9", "--rerolls", "8", "--json"]
        words += ["--tasks", str(tmp_path / "tasks.jsonl")]
        with subprocess.Popen([sys.executable, "-m", "samplers.cli", *words], cwd=ROOT) as first:
            while len(posts(fake)) < 120:
                assert first.poll() is None
                time.sleep(0.01)
            first.send_signal(signal.SIGKILL)
        (journal,) = (home / "unfinished").iterdir()
        journal.write_bytes(journal.read_bytes()[:-3])  # As if it was killed in mid-write.
        fake.requests.clear()
        resumed, asked = json.loads(lab(*words).stdout), len(posts(fake))
        assert asked < 192 - 60 and not journal.exists() and resumed == json.loads(lab(*words).stdout)


def test_a_check_from_another_package(tmp_path, monkeypatch):
    (about := tmp_path / "shout-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: shout\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[sampler_lab.checks]\nends_with = shout:ends_with\n")
    (tmp_path / "shout.py").write_text(
        "def ends_with(answer, value):\n    return answer.endswith(value[0]) or 1 / int(value[1:]) > 1"
    )
    (tmp_path / "tasks.csv").write_text("prompt,ends_with\nSay 12,21\nSay 13,20\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with stand_in(text_only(by_temperature)) as fake:
        ran = lab(
            "compare",
            fake.url,
            "--preset",
            "temp=0.001",
            "--preset",
            "temp=1",
            "--tasks",
            tmp_path / "tasks.csv",
            "--rerolls",
            1,
            "--json",
        )
    found = json.loads(ran.stdout)
    assert [reply["passed"] for reply in found["replies"]] == [True, False, None, None]
    assert any(
        "Task 2's checks are left out" in caveat and "ZeroDivisionError" in caveat for caveat in found["caveats"]
    )


def test_a_bad_task_is_refused_before_the_model_loads(tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    (tmp_path / "tasks.csv").write_text("prompt,regex\na,b\nc,(\n")
    ran = lab(
        "compare",
        tmp_path / "broken.gguf",
        "--preset",
        "Min-p",
        "--preset",
        "temp=1",
        "--tasks",
        tmp_path / "tasks.csv",
    )
    assert ran.returncode == 2 and "tasks.csv: Line 3, field regex" in ran.stderr


@pytest.mark.parametrize("where", ["model", "server"])
def test_dry_is_blamed_for_the_digits_that_it_breaks(request, where):
    source = request.getfixturevalue(where)
    presets = ["temperature=0.3 dry_multiplier=2", "temperature=0.3"]
    result = samplers.compare(source, presets, samplers.load_tasks("copy")[:9:3], 4, max_tokens=16)
    assert result.best == 1 and "came from DRY" in " ".join(view("tasks", result).sentences)
    if where == "model":
        fault = next(fault for fault in result.faults[0] if fault.blame.stage == "dry")
        reroll, context = fault.reroll, fault.reroll.request.context
        before, drawn = reroll.tokens[: fault.token], reroll.tokens[fault.token]
        logits, history = source.row(context, before).logits, (*context.tokens, *before)
        with_dry, without = (
            Sampler(one, vocabulary=source.vocabulary, history=history).probabilities(logits)[drawn]
            for one in result.spec.presets
        )
        assert fault.blame.sentence.endswith(
            f"{percent(with_dry)}, and without DRY it would have had {percent(without)}."
        )


def test_gibberish_is_not_recommended_where_derailments_cannot_be_seen():
    def write(body):
        return f"Zq{body['seed']} xv{body['seed']} kk" if body["temperature"] > 1 else "Once upon a time there was"

    with plain_server(write) as (source, _):
        verdict = samplers.compare(source, ["temp=0.5", "temp=2"], "prose", 4).verdict
        assert "B is less samey" in verdict and "whether it derails is unknown" in verdict and "prefer" not in verdict
        assert samplers.recommend(source, "temp=0.5").verdict.startswith("No recommendation")


def test_replies_that_the_context_cut_get_no_verdict(model):
    result = samplers.compare(model, ["Greedy", "Untouched"], [{"prompt": "Tell a long story." + " one" * 985}])
    assert result.verdict.startswith("No verdict: the context ran out") and result.best is None


def test_a_kept_run_reproduces(model):
    fields = {"presets": samplers.compare("story", ["Min-p", "Focused"]).spec.presets, "task_seeds": 2, "reply_cap": 12}
    assert rerun(entry_of("tasks", model, tasks=samplers.load_tasks("sums")[:3], **fields), model).reproduced
