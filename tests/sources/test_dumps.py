"""Dumps of every format, real ones where a program can write them here."""

import io
import json
import math
import struct
import subprocess
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from samplers import LabError, Row, Sampler
from samplers.data import Vocabulary
from samplers.engines.exactness import doubt_about
from samplers.engines.starters import DEFAULTS
from samplers.runners import generate
from samplers.runners.recorded import draw_along
from samplers.sources import SAMPLES, open_source, sample_path
from samplers.sources.dumps import tables
from samplers.sources.dumps.arrays import write_dump
from samplers.sources.hub import download_file
from samplers.sources.prefix import Context
from samplers.sources.prompt import Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.starter import STARTER
from tests.support.outside import ROOT, post, program
from tests.support.presets import only

LOGITS = np.array([[1, 2, 3, 0.5], [4, 0, -1, 2]])


def opened(path, data=None, **settings):
    if data is not None:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return open_source(SourceSpec(str(path), **settings))


def listed(dump, position=0):
    row = dump.row_at(position)
    return {
        dump.vocabulary.text(token): round(p, 4)
        for token, p in zip(row.ids.tolist(), row.probabilities().tolist(), strict=True)
    }


def test_the_bundled_samples():
    assert sum(sample_path(name).stat().st_size for name in SAMPLES) < 30e6
    dumps = {name: open_source(name) for name in SAMPLES}
    assert all(len(dump.vocabulary) == len(dump.row_at(0).logits) == 49152 for dump in dumps.values())
    assert dumps["fact"].vocabulary.text(int(dumps["fact"].row_at(0).logits.argmax())) == " Paris"
    opening = dumps["story"].row_at(dumps["story"].opening_position)
    assert np.count_nonzero(Sampler(DEFAULTS, 1).probabilities(opening)) >= 10


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ">f4", ml_dtypes.bfloat16])
def test_numpy_files(tmp_path, dtype):
    array = LOGITS.astype(dtype)
    np.save(tmp_path / "a.npy", np.asfortranarray(array))
    np.save(tmp_path / "batch.npy", array[None])
    np.savez(tmp_path / "b.npz", array)
    np.savez_compressed(tmp_path / "c.npz", logits=array, token_texts=list("abcd"), next_tokens=[2, 0])
    for name in ("a.npy", "batch.npy", "b.npz", "c.npz"):
        assert np.array_equal(opened(tmp_path / name).row_at(1).logits, LOGITS[1])
    assert list(listed(opened(tmp_path / "c.npz"))) == list("abcd") and opened(tmp_path / "c.npz").history(1) == (2,)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_safetensors(tmp_path, dtype):
    save_file({"logits": LOGITS.astype(dtype), "next_tokens": np.array([1, 1])}, tmp_path / "a.safetensors")
    assert np.array_equal(opened(tmp_path / "a.safetensors").row_at(1).logits, LOGITS[1])


@pytest.mark.parametrize(
    "text",
    [
        'token,prob\n" a",0.5\n",",0.25\n',
        "\ufeffMy run\r\n\r\nToken\tProbability\r\n a\t50%\r\n\t\r\n,\t25%\r\n",
        'token, prob\n" a", 0.5\n",", 0.25\n',
        'id, token, prob\n1,  a, 0.5\n2, ",", 0.25\n',
        "token;p\n a;0,5\n,;0,25\n",
        f'id,token,logprob\n7," a",{math.log(0.5)}\n9,",",{math.log(0.25)}\n3,x,-9999\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    dump = opened(tmp_path / "t.csv", text)
    assert listed(dump) == {" a": 0.5, ",": 0.25} and dump.row_at(0).unseen_mass == pytest.approx(0.25)


def test_a_table_of_logits_by_position(tmp_path):
    dump = opened(
        tmp_path / "t.csv", "step,id,logit\n" + "".join(f"{s},{i},{v}\n" for (s, i), v in np.ndenumerate(LOGITS))
    )
    assert np.array_equal(dump.row_at(1).logits, LOGITS[1]) and not dump.row_at(1).partial


def test_a_table_in_any_order_with_tokens_that_share_a_text(tmp_path):
    dump = opened(tmp_path / "t.csv", "pos,token,prob\n7,a,0.25\n-1,b,0.5\n7,c,0.125\n7,a,0.25\n-1,d,0\n")
    assert (dump.count, listed(dump, 0), listed(dump, 1)) == (2, {"b": 0.5}, {"a": 0.5, "c": 0.125})
    assert dump.row_at(1).ceiling == pytest.approx(math.log(0.125))


def test_a_table_takes_a_few_times_its_size(tmp_path):
    lines = (f"{step},{token},🎲{token},-{step}.12345\n" for step in range(50) for token in range(2000))
    path = tmp_path / "t.csv"
    path.write_text("step,id,token,logit\n" + "".join(lines), "utf-8")
    tracemalloc.start()
    recording = tables.read(path.read_bytes())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert recording.count == 50 and peak < 5 * path.stat().st_size


def test_a_table_of_too_many_lines_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("samplers.sources.dumps.table_columns.MAX_LINES", 3)
    assert opened(tmp_path / "t.csv", "id,logit\r\n0,1\r\n1,2\r\n").count == 1
    with pytest.raises(LabError, match="has 4 lines, and the limit is 3"):
        opened(tmp_path / "t.csv", "id,logit\n0,much\n1,2\n2,3\n")


A, B = math.log(0.5), math.log(0.25)
ENTRY = {
    "token": "a",
    "logprob": A,
    "top_logprobs": [{"token": t, "logprob": v} for t, v in (("a", A), ("b", B), ("c", -9999))],
}
CHUNK = {"id": "x", "choices": [{"index": 0, "logprobs": {"content": [ENTRY]}}]}
OLD = {"content": "a", "probs": [{"tok_str": "a", "prob": 0.5}, {"tok_str": "b", "prob": 0.25}]}
BY_ID = {"5": {"logprob": A, "decoded_token": "a"}, "6": {"logprob": B, "decoded_token": "b"}}
RESPONSES = {
    "chat": {"choices": [{"logprobs": {"content": [ENTRY, ENTRY]}}]},
    "completions": {
        "choices": [
            {
                "logprobs": {
                    "tokens": ["z", "a", "a"],
                    "token_logprobs": [None, A, A],
                    "top_logprobs": [None, *[{"a": A, "b": B}] * 2],
                }
            }
        ]
    },
    "old llama-server": {"completion_probabilities": [OLD, OLD]},
    "vllm results": [{"outputs": [{"logprobs": [BY_ID, BY_ID]}]}],
    "ollama": "\n".join(json.dumps({"logprobs": [ENTRY], "done": done}) for done in (False, True)),
    "stream": f": ping\n\ndata: {json.dumps(CHUNK)}\r\n\r\ndata: {json.dumps(CHUNK)}\n\ndata: [DONE]\n",
    "old stream": "\n".join(json.dumps({"stop": n == 2, "completion_probabilities": [OLD] * n}) for n in (1, 1, 2)),
    "llm-sampling": [["One", {"a": 0.5, "b": 0.25}], ["Two", {"a": 0.5, "b": 0.25}]],
}


@pytest.mark.parametrize("name", RESPONSES)
def test_saved_responses(tmp_path, name):
    dump = opened(
        tmp_path / "saved", RESPONSES[name] if isinstance(RESPONSES[name], str) else json.dumps(RESPONSES[name])
    )
    assert dump.count == 2 and listed(dump, 1) == {"a": 0.5, "b": 0.25}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/completion", "/v1/completions", "/v1/chat/completions"])
def test_a_real_llama_servers_responses(tmp_path, server, path, stream):
    body = {
        "prompt": "The sea",
        "messages": [{"role": "user", "content": "Hi"}],
        "max_tokens": 4,
        "n_probs": 5,
        "stream": stream,
        "temperature": 0,
    }
    dump = opened(
        tmp_path / "saved",
        post(server + path, body | ({"logprobs": True, "top_logprobs": 5} if "chat" in path else {})).content,
    )
    assert (
        dump.count == 4
        and len(listed(dump)) == 5
        and dump.history(1) == (dump.row_at(0).ids[dump.row_at(0).logits.argmax()],)
    )


def test_a_real_perplexity_file(tmp_path, gguf, model):
    (tmp_path / "text").write_text(" ".join(f"On day {day} the keeper saw {day * 3} ships." for day in range(20)))
    command = [
        program("llama-perplexity"),
        "-m",
        gguf,
        "-f",
        tmp_path / "text",
        "-c",
        "64",
        "--chunks",
        "2",
        "--kl-divergence-base",
        tmp_path / "kl",
    ]
    subprocess.run(command, check=True, capture_output=True)
    dump = opened(tmp_path / "kl", vocabulary=str(gguf))
    row, expected = dump.row_at(40), model.row(Context(dump.history(40)))
    assert (
        dump.count == 62
        and "keeper" in dump.vocabulary.decode(dump.history(40))
        and dump.recording.kind.startswith("llama.cpp")
    )
    assert row.probabilities() == pytest.approx(expected.probabilities()[row.ids], abs=0.05)
    assert row.floored == 49152 - len(row.ids) > 0


def test_real_llama_debug_files(tmp_path, gguf):
    command = [
        program("llama-debug"),
        "-m",
        gguf,
        "-p",
        "The capital of France is",
        "--save-logits",
        "--logits-output-dir",
        tmp_path,
    ]
    subprocess.run(command, check=True, capture_output=True)
    tokenizer = download_file(STARTER, "tokenizer.json", lambda *_: None, "")
    for path in (tmp_path, *tmp_path.glob("llamacpp-*")):
        dump = opened(path, vocabulary=str(tokenizer))
        assert (
            dump.vocabulary.decode((*dump.history(0), int(dump.row_at(0).logits.argmax())))
            == "The capital of France is Paris"
        )
    assert dump.vocabulary.tokenize("The capital of France is") == dump.history(0)
    assert dump.vocabulary.pieces == open_source("story").vocabulary.pieces


def test_a_ten_gigabyte_ik_perplexity_file_is_read_a_row_at_a_time(tmp_path):
    size, context, chunks = 151_937, 512, 130
    steps = np.zeros(size + 1, "<u2")
    steps[[5, 9]] = 65535, 60000
    row = struct.pack("<2f", 24 / 65535, -24.13) + steps.tobytes()
    with (tmp_path / "kl").open("wb") as file:
        file.write(struct.pack("<8s3i", b"_logits_", context, size, chunks) + bytes(4 * context * chunks) + row)
        file.seek((chunks * 255 - 2) * len(row), 1)  # A sparse file.
        file.write(row)
    tracemalloc.start()
    dump = opened(tmp_path / "kl")
    last = dump.row_at(dump.count - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tmp_path / "kl").stat().st_size > 10e9 and peak < 20e6
    assert last.ids.tolist() == [5, 9] and dump.recording.kind.startswith("ik_llama.cpp")


@pytest.mark.parametrize("on_server", [False, True])
def test_a_recording_reloads_bit_for_bit(tmp_path, request, on_server):
    source = open_source(request.getfixturevalue("server")) if on_server else request.getfixturevalue("model")
    (reroll,) = generate(source, Prompt(raw="Waves", max_tokens=6), [DEFAULTS], [1]).complete()
    context, tokens = reroll.request.context, reroll.tokens
    rows = (source.row(context, tokens[:index]) for index in range(6))
    write_dump(tmp_path / "run.npz", rows, context.tokens, tokens, source.vocabulary, {})
    dump = opened(tmp_path / "run.npz")
    for index in range(6):
        before, after = source.row(context, tokens[:index]), dump.row_at(index)
        assert (before.logits.tobytes(), before.ids.tolist(), before.unseen_mass) == (
            after.logits.tobytes(),
            after.ids.tolist(),
            after.unseen_mass,
        )
    assert draw_along(dump, reroll.request)[0].text == reroll.text


@pytest.mark.parametrize("listed_count", [5, 20, 100])
def test_a_result_called_exact_is_exact(real_rows, listed_count):
    presets = [
        only(min_p=0.1),
        only(top_k=4, temperature=2),
        only(top_p=0.8),
        DEFAULTS,
        only(),
        only(top_n_sigma=1),
        only("vllm", temperature=2, top_p=0.7),
        only(repeat_penalty=1.3, top_k=3),
    ]
    exact = 0
    for logits in real_rows[1][:24]:
        ids = np.argsort(-logits)[:listed_count]
        row = Row.from_log_probabilities(ids, logits[ids] - np.float64(Row(logits).log_total))
        for preset in presets:
            sampler = Sampler(preset, 1, history=real_rows[0])
            if not doubt_about(sampler, row):
                exact += 1
                assert sampler.probabilities(row) == pytest.approx(sampler.probabilities(logits)[row.ids], abs=1e-4), (
                    preset
                )
    assert 24 < exact < 24 * 5.5


def test_dumps_of_the_first_release_open_whole():
    dump = opened(ROOT / "tests/released/0.1.0/dump.npz")
    assert [dump.row_at(position).logits.tolist() for position in range(dump.count)] == [[1, 2, 3, 0], [0, -1, 4, 2]]
    assert dump.vocabulary.texts(range(4)) == ["a", " b", " c", "."] and dump.vocabulary.end_tokens == {3}
    assert dump.history(1) == (0, 2) and "from toy" in dump.describe()
    for name in SAMPLES:
        dump = open_source(name)
        with np.load(sample_path(name)) as arrays:
            assert np.array_equal([dump.row_at(position).logits for position in range(dump.count)], arrays["logits"])
            assert dump.history(dump.count - 1) == (*arrays["prompt_tokens"], *arrays["next_tokens"][:-1])


@pytest.mark.parametrize(
    "name, values, read_as, offset_known",
    [
        ("logits.npy", [0.7, 0.2, 0.05, 0.05], "probabilities", False),
        ("a.npz", [0.7, 0.2, 0.05, 0.05], "probabilities", False),
        ("a.npy", np.log([0.7, 0.2, 0.05, 0.05]), "logits; if they are log-probabilities", True),
        ("logprobs.npy", np.log([0.7, 0.2, 0.05, 0.05]), "log-probabilities", False),
        ("a.npy", np.log([70, 20, 5, 5]), "logits)", True),
    ],
)
def test_what_an_unnamed_array_holds(tmp_path, name, values, read_as, offset_known):
    (np.savez if name.endswith("z") else np.save)(tmp_path / name, values)
    dump = opened(tmp_path / name)
    assert dump.row_at(0).probabilities() == pytest.approx([0.7, 0.2, 0.05, 0.05], abs=1e-6)
    assert f"read as {read_as}" in dump.describe() and dump.row_at(0).offset_known == offset_known


def test_probabilities_that_fall_short_are_not_scaled_up(tmp_path):
    for arrays in ({"probs": [0.5, 0.25]}, {"logprobs": [A, B]}):
        np.savez(tmp_path / "a.npz", **arrays)
        row = opened(tmp_path / "a.npz").row_at(0)
        assert [*row.probabilities(), row.unseen_mass] == pytest.approx([0.5, 0.25, 0.25])


@pytest.mark.parametrize("shape", [(3, 100_000), (1500, 40)])
def test_fortran_order(tmp_path, shape):
    array = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert np.array_equal(opened(tmp_path / "a.npy", npy(np.asfortranarray(array))).row_at(2).logits, array[2])


def perplexity_file(step):
    return struct.pack("<8s9i", b"_logits_", 6, 4, 1, *[0] * 6) + struct.pack("<2f4H", 1e-4, -7, 0, step, 5, 0) * 2


@pytest.mark.parametrize("shorter", [False, True])
@pytest.mark.parametrize("name", ["a.npy", "kl", "llamacpp-model.bin"])
def test_a_dump_written_over_is_noticed(tmp_path, name, shorter):
    write = {
        "a.npy": lambda value: npy(np.full((4, 5000), value)),
        "kl": perplexity_file,
        "llamacpp-model.bin": lambda value: np.full(50, value, "<f4").tobytes(),
    }[name]
    dump = opened(tmp_path / name, write(2))
    identity = opened(tmp_path / name).identity()
    (tmp_path / name).write_bytes(write(3)[: 48 if shorter else None])
    with pytest.raises(LabError, match=f"^{name} has changed on disk"):
        dump.row_at(dump.count - 1)
    assert dump.identity() == identity


def test_a_ten_gigabyte_array_is_read_a_row_at_a_time(tmp_path):
    array = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (20_000, 131_072))  # A sparse file.
    array[-1, 7] = 5
    del array
    tracemalloc.start()
    last = opened(tmp_path / "a.npy").row_at(19_999)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last.logits.argmax() == 7 and peak < 20e6


def saved_row(tmp_path, chosen, alternatives):
    entries = [{"token": text, "logprob": math.log(p)} for text, p in (chosen, *alternatives)]
    steps = [entries[0] | {"top_logprobs": entries[1:]}, ENTRY]
    return opened(tmp_path / "saved", json.dumps({"logprobs": steps})).row_at(0)


@pytest.mark.parametrize(
    "chosen, alternatives, ceiling",
    [
        (("z", 0.001), [("a", 0.5), ("b", 0.1)], 0.1),
        (("z", 0.001), [("z", 0.001), ("a", 0.5), ("b", 0.1)], 0.1),
        (("b", 0.1), [("a", 0.5), ("b", 0.1)], 0.1),
        (("a", 0.5), [("a", 0.5), ("?", 0.1), ("?", 0.05)], 0.05),
        (("z", 0.25), [], 0.75),
        (("a", 0.5), [("a", 0.5), ("b", 0.5)], 0.5),
    ],
)
def test_a_responses_ceiling_is_its_least_alternative(tmp_path, chosen, alternatives, ceiling):
    row = saved_row(tmp_path, chosen, alternatives)
    assert math.exp(row.ceiling) == pytest.approx(ceiling, rel=1e-4) and row.unseen_mass > 0 and not row.prompt_known


def test_a_map_of_texts_can_hide_a_likely_token(tmp_path):
    logprobs = {"tokens": ["a"], "token_logprobs": [A], "top_logprobs": [{"a": A, "\ufffd": -5}]}
    assert opened(tmp_path / "saved", json.dumps({"logprobs": logprobs})).row_at(0).ceiling > math.log(0.49)


def test_recorded_partial_rows_keep_their_ceiling(tmp_path):
    partial = saved_row(tmp_path, ("z", 0.001), [("a", 0.5), ("b", 0.1)])
    whole = Row(np.log(np.arange(1, 2001, dtype=np.float32) / 2001000), offset_known=False)
    write_dump(tmp_path / "run.npz", [whole, partial], (), (0, 2), Vocabulary(), {})
    first, second = map(opened(tmp_path / "run.npz").row_at, (0, 1))
    assert first.ids.tolist() == list(range(400, 2000)) and first.ceiling == whole.logits[400]
    assert second.probabilities() == pytest.approx([0.5, 0.1]) and second.ceiling == partial.ceiling
    assert not second.prompt_known
    np.savez(tmp_path / "own.npz", logprobs=[partial.logits], row_ids=[partial.ids], next_tokens=[2])
    assert opened(tmp_path / "own.npz").row_at(0).ceiling == partial.ceiling


def test_an_interrupted_recording_leaves_nothing(tmp_path):
    def rows():
        yield Row(LOGITS[0].astype(np.float32))
        raise SystemExit

    with pytest.raises(SystemExit):
        write_dump(tmp_path / "run.npz", rows(), (), (0, 1), Vocabulary(), {})
    assert not list(tmp_path.iterdir())


def npy(array, **options):
    np.save(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


def archive(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(f"{name}.npy", data)
    return buffer.getvalue()


BAD = {
    "is empty": b"",
    "cut short: its header promises": npy(LOGITS)[:-9],
    "cut short or damaged": archive(logits=npy(LOGITS))[:-30],
    "pickled": npy(np.array([{}]), allow_pickle=True),
    "NaN": npy(LOGITS * np.nan),
    "shaped": npy(np.zeros((2, 2, 2))),
    "No array is named 'logits'": archive(a=npy(LOGITS), b=npy(LOGITS)),
    "5 token texts for rows of 4": archive(logits=npy(LOGITS), token_texts=npy(list("abcde"))),
    "header promises": struct.pack("<8s3i", b"_logits_", 512, 32000, 2**30),
    "no alternatives": json.dumps({"choices": [{"logprobs": {"content": [ENTRY | {"top_logprobs": []}]}}]}),
    "already cut them": json.dumps({"completion_probabilities": [{"top_probs": []}]}),
    "Record 2 of 2 is cut": f"data: {json.dumps(CHUNK)}\ndata: {json.dumps(CHUNK)[:30]}",
    "Line 3 of the table": "token,logit\na,1\nb,much\n",
    "more than 1": "token,prob\na,0.9\nb,0.9\n",
    "add up to 1.8": "step,token,prob\n0,a,1\n1,a,0.9\n1,b,0.9\n",
    "id twice at one position": "id,logit\n0,1\n0,2\n",
    "-1 is not a token id": "id,logit\n0,1\n-1,2\n",
    "save it as UTF-8": "token,logit\né,1\n".encode("cp1252"),
    "total of the lines above": "token,logit\na,1\nb,2.5\nTotal,3.5\n",
    "token column is empty": "token,logit\n,1\n,2\n",
    "add up to 1.5": archive(probs=npy([0.75, 0.75])),
    "between 0 and 1": archive(probs=npy([1.25, -0.25])),
    "known format": "Dear diary",
}


@pytest.mark.parametrize("message", BAD)
def test_bad_dumps_name_the_cause(tmp_path, message):
    with pytest.raises(LabError, match=message):
        opened(tmp_path / "bad", BAD[message])


def test_an_archive_that_unpacks_too_far_and_a_wrong_vocabulary(tmp_path, gguf, monkeypatch):
    with pytest.raises(LabError, match="vocabulary does not match"):
        opened(tmp_path / "small.npy", npy(LOGITS), vocabulary=str(gguf))
    monkeypatch.setattr("samplers.sources.dumps.arrays.MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(LabError, match="the limit is 1 MB"):
        opened(tmp_path / "bomb", archive(logits=npy(np.zeros((200, 1000)))))
