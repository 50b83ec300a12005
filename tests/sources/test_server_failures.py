"""Servers that are busy, hang, die or change their model."""

import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial

import pytest

from samplers import LabError
from samplers.engines.starters import DEFAULTS
from samplers.runners import generate
from samplers.sources.prompt import Prompt
from samplers.sources.servers import errands
from tests.sources.test_servers import RAW, connect
from tests.support import stand_ins
from tests.support.outside import ROOT, free_port, llama_server, llama_server_process
from tests.support.presets import only
from tests.support.stand_ins import stand_in
from tests.support.tiny_models import write_tiny_model


def posts(fake):
    return [request for request in fake.requests if request.command == "POST"]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_failure_keeps_the_replies_in_flight_and_starts_no_more():
    def answer(request):
        if request.body.get("seed") == 2:
            return request.send(b'data: {"choices": []}\n\n', length=999)
        if request.body.get("seed") == 1:
            wait_until(lambda: run.rerolls[1].finish)
        return stand_ins.vllm(request)

    with stand_in(answer) as fake:
        source = connect(fake.url, width=2)
        run = generate(source, RAW, [only("vllm")], [1, 2, 3])
        with pytest.raises(LabError, match="dropped the connection"):
            run.complete()
    assert [reroll.finish for reroll in run.rerolls] == ["length", "failed", ""]
    assert len(posts(fake)) == 2 and list(source.finished) == [run.rerolls[0].request]


def test_a_real_server_killed_in_mid_run(gguf):
    with llama_server_process("-m", gguf, "-np", 2, "-c", 512) as (url, process):
        prompt, preset = Prompt(raw="The", max_tokens=60), DEFAULTS.updated(ignore_eos=True, dry_multiplier=0.8)
        source = connect(url)
        run = generate(source, prompt, [preset], range(6))
        with pytest.raises(LabError, match=r"dropped the connection|cannot be reached"):
            for _ in run:
                if run.rerolls[2].picks and run.rerolls[3].picks and process.poll() is None:
                    process.kill()
    assert [reroll.finish for reroll in run.rerolls] == ["length", "length", "failed", "failed", "", ""]
    source.check_unchanged()  # A server that is down leaves its results standing.


def test_a_busy_server_is_tried_again(monkeypatch):
    pauses, refusals = [], []
    monkeypatch.setattr("samplers.sources.servers.errands.pause", pauses.append)

    def answer(request):
        if request.command == "POST" and refusals:
            status, seconds = refusals.pop(0)
            return request.send({"error": "slow down"}, status, Retry_After=seconds)
        return stand_ins.vllm(request)

    with stand_in(answer) as fake:
        source = connect(fake.url)
        refusals += [(429, 3), (503, "soon")]
        assert generate(source, RAW, [only("vllm")], [1]).complete()[0].finish == "length" and pauses == [3, 1]
        for refusal, tries in (((429, 0), 6), ((429, 3600), 1), ((503, "Fri, 01 Jan 2100 00:00:00 GMT"), 1)):
            refusals[:] = [refusal] * 10
            with pytest.raises(LabError, match=r"busy.*slow down"):
                source.row(source.encode(Prompt(raw="Other")))
            assert len(refusals) == 10 - tries


def test_stop_ends_the_wait_for_a_busy_server(monkeypatch):
    pause, waits = errands.pause, []

    def watched_pause(seconds):
        waits.append(seconds)
        try:
            pause(seconds)
        except CancelledError:
            waits.append("stopped")
            raise

    def busy(request):
        return request.send({}, 503, Retry_After=25) if request.command == "POST" else stand_ins.vllm(request)

    monkeypatch.setattr(errands, "pause", watched_pause)
    with stand_in(busy) as fake:
        with closing(iter(generate(connect(fake.url), RAW, [only("vllm")], [1]))) as steps:
            while not waits:
                next(steps)
        wait_until(lambda: len(waits) == 2)
    assert waits == [25, "stopped"] and len(posts(fake)) == 1


def test_a_real_model_swapped_behind_the_port(gguf, tmp_path):
    port, path = free_port(), tmp_path / "model.gguf"
    path.symlink_to(gguf.resolve())
    with llama_server("-m", path, "-c", 256, port=port) as url:
        source = connect(url)
        context, words = source.encode(RAW), dict(source.vocabulary.pieces)
    with llama_server("-m", path, "-c", 256, port=port):
        source.check_unchanged()  # A restart is no swap.
    path.unlink()
    with llama_server("-m", write_tiny_model(path), "-c", 256, port=port):
        for use in (
            generate(source, RAW, [DEFAULTS], [1]).complete,
            partial(source.row, context),
            partial(source.encode, Prompt(raw="Other words")),
            source.check_unchanged,
        ):
            with pytest.raises(LabError, match=r"changed its model.*Connect again"):
                use()
        assert connect(url).identity() != source.identity()
    assert source.vocabulary.pieces == words and source.cached(context, ()) is None


def test_a_swap_is_named_when_the_old_model_is_refused():
    with stand_in(stand_ins.vllm) as fake:
        source = connect(fake.url)
        source.row(source.encode(RAW))
        fake.answer = partial(stand_ins.vllm, model="another")
        with pytest.raises(LabError, match="changed its model"):
            source.row(source.encode(Prompt(raw="Other")))


def test_stop_hangs_up_on_a_silent_server():
    class StopPressed(Exception):
        pass

    def stop_at(count, *_):
        if len(posts(fake)) == count:
            raise StopPressed

    hung_up = []
    with stand_in(stand_ins.hanging(stand_ins.vllm, hung_up)) as fake:
        source = connect(fake.url, width=2)
        with pytest.raises(StopPressed):
            generate(source, RAW, [only("vllm")], [1, 2, 3]).complete(partial(stop_at, 2))
        wait_until(lambda: len(hung_up) == 2)
        with pytest.raises(StopPressed):
            source.row(source.encode(RAW), progress=partial(stop_at, 3))
        wait_until(lambda: len(hung_up) == 3)


@pytest.mark.parametrize(
    "work", ["source.row(source.encode(RAW))", "generate(source, RAW, [Preset('vllm')], [1]).complete()"]
)
def test_ctrl_c_ends_the_process_while_a_server_hangs(work):
    script = f"""
import signal, sys
from samplers import Preset
from samplers.runners import generate
from samplers.sources import open_source
from samplers.sources.prompt import STORY_PROMPT as RAW
signal.signal(signal.SIGINT, signal.default_int_handler)
source = open_source(sys.argv[1])
try:
    {work}
except KeyboardInterrupt:
    sys.exit(130)
"""
    with stand_in(stand_ins.hanging(stand_ins.vllm, [])) as fake:
        process = subprocess.Popen([sys.executable, "-c", script, fake.url], cwd=ROOT, stderr=subprocess.PIPE)
        try:
            wait_until(lambda: posts(fake))
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=5)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()


def test_failures_name_their_cause(monkeypatch):
    monkeypatch.setattr("samplers.sources.servers.connection.CONNECT_SECONDS", 0.1)
    with stand_in(stand_ins.vllm) as elsewhere:
        monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
        for answer, message in [
            (lambda r: r.send({"error": {"message": "Loading model"}}, 503), "busy or still loading.*Loading model"),
            (lambda r: r.send({}, 307, Location=f"{elsewhere.url}/v1/models"), "redirects"),
            (lambda r: r.send(b"<html>"), "neither a llama-server nor OpenAI-compatible"),
            (lambda r: r.send({"error": {"message": r.headers["Authorization"]}}, 500), r"Bearer \[key\]"),
            (lambda r: r.send({"data": [{"id": "a"}, {"id": "b"}]}), "Name one of this server's models"),
            (lambda r: time.sleep(0.6), "did not answer within"),
        ]:
            with stand_in(answer) as fake, pytest.raises(LabError, match=message):
                connect(fake.url, "secret")
    assert not elsewhere.requests
    with pytest.raises(LabError, match="cannot be reached"):
        connect(f"http://127.0.0.1:{free_port()}")
