"""A real GGUF: rerolls that depend on nothing incidental, and failures that are survived."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from samplers import LabError
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.runners import Run, generate
from samplers.runners.reroll import ReplyRequest
from samplers.sources import open_source
from samplers.sources.chats import read_chat
from samplers.sources.discovery import local_models
from samplers.sources.prompt import STORY_PROMPT, Message, Prompt
from samplers.sources.row_cache import RowCache
from samplers.sources.spec import SourceSpec
from tests.support.outside import program
from tests.support.tiny_models import write_tiny_model


def load(path, **settings):
    return open_source(SourceSpec(str(path), **{"context": 1024} | settings))


def texts(source, prompt, presets, seeds):
    return {(r.request.preset, r.request.seed): r.tokens for r in generate(source, prompt, presets, seeds).complete()}


def forget(source):
    source.forget()


def count_steps(source, monkeypatch):
    """Each step's demands, as replies."""
    steps, begin = [], source.begin
    monkeypatch.setattr(
        source, "begin", lambda demands: steps.append([d.prefix.reply for d in demands]) or begin(demands)
    )
    return steps


def test_work_is_shared_and_reused(model, monkeypatch):
    forget(model)
    steps, prompt = count_steps(model, monkeypatch), Prompt(raw="Once upon a time", max_tokens=20)
    first = texts(model, prompt, [DEFAULTS], range(8))
    assert len(steps) == 20 and steps[0] == [()]
    steps.clear()
    assert texts(model, prompt, [DEFAULTS], range(8)) == first and not steps
    nudged = texts(model, prompt, [DEFAULTS.updated(temperature=0.82)], range(8))
    known = {tokens[:end] for tokens in first.values() for end in range(20)}
    assert set(nudged.values()) != set(first.values()) and known.isdisjoint(reply for step in steps for reply in step)


def test_dropped_rows_are_computed_again(model, monkeypatch):
    prompt = Prompt(raw="The sea was", max_tokens=12)
    expected = texts(model, prompt, [ADAPTIVE], range(10))
    forget(model)
    monkeypatch.setattr(model, "rows", RowCache(500_000))
    monkeypatch.setattr(model, "heads", RowCache(40_000))
    assert texts(model, prompt, [ADAPTIVE], range(10)) == expected


def test_two_callers_do_not_disturb_each_other(model):
    prompts = [Prompt(raw=text, max_tokens=10) for text in ("A red", "My cat")]
    expected = [texts(model, prompt, [DEFAULTS], range(12)) for prompt in prompts]
    forget(model)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda prompt: texts(model, prompt, [DEFAULTS], range(12)), prompts)) == expected


def test_a_branch_has_the_state_that_the_draw_would_have_left(model):
    request = ReplyRequest(model.encode(STORY_PROMPT), ADAPTIVE, 2, 24)
    (whole,) = Run(model, [request]).complete()
    (branch,) = Run(model, [request._replace(forced=whole.tokens[:9])]).complete()
    assert branch.tokens == whole.tokens


def test_a_stopped_run_keeps_its_finished_rerolls(model):
    run = generate(model, Prompt(raw="Stop me", max_tokens=6), [DEFAULTS], range(100))
    for share in run:
        if share > 0.8:
            break
    assert 8 <= sum(bool(reroll.finish) for reroll in run.rerolls) < 100
    assert texts(model, Prompt(raw="Go on", max_tokens=2), [DEFAULTS], [1])


def test_chat_template_stop_strings_and_the_end_token(model):
    turns = (
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", "Hello"),
        Message("user", "What is 2+2?"),
    )
    context = model.encode(Prompt(turns, reply_start="Well,"))
    assert model.vocabulary.decode(context.tokens).startswith("<|im_start|>system\nBe brief.<|im_end|>")
    assert model.vocabulary.decode(context.tokens).endswith("2+2?<|im_end|>\n<|im_start|>assistant\nWell,")
    greedy = [DEFAULTS.updated(temperature=0)]
    (whole,) = generate(model, Prompt(turns), greedy, [1]).complete()
    assert whole.finish == "end" and "im_end" not in whole.text
    stop = whole.text[4:7]
    (cut,) = generate(model, Prompt(turns, stop=(stop,)), greedy, [1]).complete()
    assert (cut.finish, cut.text) == ("stop", whole.text.split(stop)[0])


def test_thinking_reaches_the_template(tmp_path):
    template = (
        "{{ messages[0].content }}{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"
    )
    with load(write_tiny_model(tmp_path / "thinker.gguf", extra={"tokenizer.chat_template": template})) as source:
        prompts = [Prompt((Message("user", "Hi"),), thinking=thinking) for thinking in (None, True, False)]
        assert ["<think>" in source.vocabulary.decode(source.encode(prompt).tokens) for prompt in prompts] == [
            False,
            False,
            True,
        ]


def test_a_killed_process_is_reported_and_restarts(gguf):
    prompt = Prompt(raw="The", max_tokens=8)
    with load(gguf) as source:
        before = texts(source, prompt, [DEFAULTS], [1])
        forget(source)
        source.worker.process.kill()
        with pytest.raises(LabError, match="model's process"):
            texts(source, prompt, [DEFAULTS], [1])
        assert texts(source, prompt, [DEFAULTS], [1]) == before
    assert source.worker.process.poll() is not None


def test_the_context_is_a_limit(gguf):
    with load(gguf, context=32, width=2) as source:
        with pytest.raises(LabError, match="The prompt is 40 tokens, and the context holds 32"):
            source.encode(Prompt(raw=" the" * 40))
        (reroll,) = generate(source, Prompt(raw=" the" * 20), [DEFAULTS.updated(ignore_eos=True)], [1]).complete()
        assert len(reroll.tokens) == 12


def test_bad_models_name_the_cause(gguf, tmp_path):
    with gguf.open("rb") as file:
        start = file.read(8_000_000)
    for name, data, message in [
        ("text.gguf", b"<html>", "not a GGUF"),
        ("header.gguf", start[:5000], "cut short"),
        ("weights.gguf", start, "corrupted or incomplete"),
        ("part-00001-of-00002.gguf", start, "part-00002-of-00002.gguf is missing"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(LabError, match=message):
            load(tmp_path / name)
    with pytest.raises(LabError, match="There is no file"):
        load(tmp_path / "absent.gguf")
    with pytest.raises(LabError, match="embedding"):
        load(write_tiny_model(tmp_path / "embedder.gguf", extra={"llama.pooling_type": 1}))
    with load(write_tiny_model(tmp_path / "nan.gguf", poison=True)) as source:
        with pytest.raises(LabError, match="NaN"):
            source.row(source.encode(Prompt(raw="a")))
        with pytest.raises(LabError, match="no chat template"):
            source.encode(STORY_PROMPT)


def test_a_split_model_opens_by_any_part(gguf, model, tmp_path):
    subprocess.run(
        [program("llama-gguf-split"), "--split-max-tensors", "150", gguf, tmp_path / "part"],
        check=True,
        capture_output=True,
    )
    with load(tmp_path / "part-00002-of-00002.gguf") as source:
        assert np.array_equal(
            source.row(source.encode(STORY_PROMPT)).logits, model.row(model.encode(STORY_PROMPT)).logits
        )


def test_models_are_found_in_the_usual_folders(tmp_path, monkeypatch):
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    manifest = {"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:ab"}]}
    for name in (
        *(
            "hub/models--a--b/snapshots/1/one-00001-of-00002.gguf",
            "hub/models--a--b/snapshots/1/one-00002-of-00002.gguf",
        ),
        *(".lmstudio/models/a/b/two.gguf", ".lmstudio/models/a/b/mmproj-two.gguf"),
        *(".ollama/models/blobs/sha256-ab", ".ollama/models/manifests/host/library/three/latest"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(manifest))
    assert list(local_models().values()) == [
        "one-00001-of-00002.gguf (Hugging Face)",
        "two.gguf (LM Studio)",
        "three:latest (Ollama)",
    ]


def test_chat_files():
    asked = (Message("user", "Hi"), Message("assistant", "Yo"), Message("user", "Go"))
    messages = [{"role": m.role, "content": m.content} for m in asked]
    lines = [
        {"user_name": "Me", "chat_metadata": {}},
        *({"is_user": m.role == "user", "mes": m.content} for m in asked),
    ]
    lines += [{"is_system": True, "mes": "hidden"}, {"is_user": False, "mes": "the reply to reroll"}]
    assert (
        read_chat(json.dumps(messages)).prompt.messages
        == read_chat("\n".join(map(json.dumps, lines))).prompt.messages
        == asked
    )
    body = {
        "messages": [*messages, {"role": "assistant", "content": [{"type": "text", "text": "So"}]}],
        "stop": "\n",
        "max_tokens": 9,
        "min_p": 0.1,
    }
    prompt, request = read_chat(json.dumps(body | {"chat_template_kwargs": {"enable_thinking": False}}))
    assert prompt == Prompt(asked, None, "So", False, 9, ("\n",)) and request["min_p"] == 0.1
    assert read_chat('{"prompt": "Once", "stopping_strings": ["x"]}').prompt == Prompt(raw="Once", stop=("x",))
    with pytest.raises(LabError, match="not a list of messages"):
        read_chat("[1, 2]")
