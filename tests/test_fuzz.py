"""Damaged files get a LabError or are read: never another exception."""

import json
import os
import random
import struct
from contextlib import suppress

import numpy as np
import pytest
from safetensors.numpy import save

from samplers import LabError
from samplers.engines.starters import ADAPTIVE
from samplers.formats import EXPORTS, export, read_preset
from samplers.sources import open_source
from samplers.sources.chats import read_chat
from samplers.sources.gguf_header import parse_metadata
from tests.formats.test_preset_files import FILES
from tests.sources.test_dumps import LOGITS, RESPONSES, archive, npy
from tests.support.tiny_models import write_tiny_model

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    10**30,
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [None],
    {},
    {"a": 1},
    float("nan"),
    [[1, "x"]],
]


def with_an_odd_value(document, chooser):
    if isinstance(document, dict | list) and document and chooser.random() < 0.93:
        key = chooser.choice(list(document) if isinstance(document, dict) else range(len(document)))
        document[key] = with_an_odd_value(document[key], chooser)
        return document
    return chooser.choice(ODD_VALUES)


def damaged(samples):
    chooser = random.Random(0)
    for sample in (sample.encode() if isinstance(sample, str) else sample for sample in samples):
        for _ in range(ROUNDS):
            data, at = bytearray(sample), chooser.randrange(len(sample))
            kind = chooser.randrange(5)
            if kind < 2:
                with suppress(ValueError):
                    data = bytearray(json.dumps(with_an_odd_value(json.loads(sample), chooser)).encode())
            if data == sample:
                data[at : at + chooser.choice([0, 1, 1, 4, 9999])] = chooser.choices(
                    b"\0\xff\x7f019-.\"'[{:,\n =", k=chooser.choice([0, 1, 1, 4])
                )
            yield bytes(data)


def survives(work, data):
    try:
        work(data)
    except LabError:
        pass
    except Exception as error:
        pytest.fail(f"{error!r} on {data[:2000]!r}")


def test_presets():
    def work(data):
        imported = read_preset(data)
        imported.findings()
        name = imported.reading.format.name if imported.reading.format.filename else "sampler-lab"
        export(imported.preset, name)
        export(imported.preset.updated(temperature=1.1, top_k=7, logit_bias=[[5, False]]), name)

    biased = ADAPTIVE.updated(logit_bias=[[1, 2.0], [3, False]], dynatemp_range=0.3)
    for data in damaged([*(text for _, text in FILES.values()), *(export(biased, name).text for name in EXPORTS)]):
        survives(work, data)


def test_dumps(tmp_path):
    def work(data):
        (tmp_path / "dump").write_bytes(data)
        dump = open_source(str(tmp_path / "dump"))
        dump.row_at(dump.count - 1).with_tail()
        dump.vocabulary.decode(dump.history(dump.count - 1))

    perplexity = struct.pack("<8s7i2f4H", b"_logits_", 4, 4, 1, 0, 1, 2, 3, 16 / 65535, -16.1, 0, 65535, 5, 0)
    packed = archive(
        logits=npy(LOGITS), next_tokens=npy([1, 2]), token_texts=npy(list("abcd")), about=npy(np.array("{}"))
    )
    responses = [text if isinstance(text, str) else json.dumps(text) for text in RESPONSES.values()]
    for data in damaged(
        [
            npy(LOGITS),
            packed,
            save({"logits": LOGITS}),
            perplexity,
            "step,id,token,prob\n0,1,a,0.5\n0,2,b,0.2\n",
            *responses,
        ]
    ):
        survives(work, data)


def test_chats_and_gguf_headers(tmp_path):
    request = {
        "messages": [{"role": "user", "content": [{"text": "a"}]}],
        "stop": ["x"],
        "options": {"num_predict": 3},
        "chat_template_kwargs": {},
    }
    for data in damaged([json.dumps(request), '{"chat_metadata": {}}\n{"mes": "a", "is_user": true, "extra": {}}']):
        survives(read_chat, data)
    for data in damaged([write_tiny_model(tmp_path / "tiny.gguf").read_bytes()[:5500]]):
        survives(lambda data: parse_metadata(data, "It"), data)
