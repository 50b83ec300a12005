"""Loopback stand-ins, following their source, for servers that cannot be run here, and for the Hugging Face Hub."""

import hashlib
import json
import re
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np

from samplers import Preset, Sampler

WORDS = [f" w{number}" for number in range(30)]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, body, status=200, length=None, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": length or len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def do_GET(self):
        self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append(self)
        self.server.answer(self)

    do_POST = do_HEAD = do_GET


@contextmanager
def stand_in(answer):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def toy_reply(text, preset, seed, length, listed):
    """A model whose logits are a function of the text. Yields each word, its log-probability and its rivals."""
    sampler = Sampler(preset, seed)
    for _ in range(length):
        logits = np.random.default_rng(zlib.crc32(text.encode())).normal(0, 2, len(WORDS))
        logprobs, token = logits - np.log(np.exp(logits).sum()), sampler.sample(logits)
        text += WORDS[token]
        yield WORDS[token], logprobs[token], [(WORDS[rival], logprobs[rival]) for rival in np.argsort(-logits)[:listed]]


def events(chunks):
    return b"".join(b"data: " + json.dumps(chunk).encode() + b"\n\n" for chunk in chunks)


def vllm(request, ignoring=(), model="toy", finish_reason="length", most_tokens=8192):
    body = request.body
    if request.path == "/v1/models":
        return request.send({"object": "list", "data": [{"id": model, "owned_by": "vllm"}]})
    if not request.path.endswith("/completions"):
        return request.send({"detail": "Not Found"}, 404)
    if body["model"] != model:
        return request.send({"error": {"message": "The model does not exist."}}, 404)
    is_chat = "chat" in request.path
    if is_chat and body["messages"][-1]["role"] == "assistant" and not body.get("continue_final_message"):
        return request.send({"error": {"message": "a new turn would start here"}}, 400)
    text = "".join(message["content"] for message in body["messages"]) if is_chat else body["prompt"]
    preset = Preset(
        "vllm", {key: body.get(key) for key in ("temperature", "top_k", "top_p", "min_p") if key not in ignoring}
    )
    choices, length = [], min(body["max_tokens"], most_tokens)
    for word, logprob, rivals in toy_reply(text, preset, body.get("seed", 0) + 77, length, 20):
        listed = {word: logprob} | dict(rivals)  # The chosen token comes first, whatever its rank.
        entries = [{"token": w, "logprob": value, "bytes": list(w.encode())} for w, value in listed.items()]
        chat = {"delta": {"content": word}, "logprobs": {"content": [entries[0] | {"top_logprobs": entries[:20]}]}}
        plain = {
            "text": word,
            "logprobs": {"tokens": [word], "token_logprobs": [logprob], "top_logprobs": [listed]},
        }
        choices.append({"index": 0, "finish_reason": None} | (chat if is_chat else plain))
    choices = choices or [{"index": 0, "text": "", "logprobs": None}]
    choices[-1]["finish_reason"] = finish_reason
    return request.send(
        events({"choices": [c]} for c in choices) + b"data: [DONE]\n\n" if body["stream"] else {"choices": choices}
    )


def ik_llama_cpp(request):
    body = request.body
    if request.path == "/props":
        return request.send(
            {
                "system_prompt": "",
                "model_path": "/m/toy.gguf",
                "total_slots": 2,
                "default_generation_settings": {"n_ctx": 512},
            }
        )
    if request.path == "/apply-template":
        return request.send({"prompt": "".join(message["content"] for message in body["messages"])})
    keys = ("temperature", "top_k", "top_p", "min_p", "adaptive_target", "adaptive_decay", "samplers")
    reply = toy_reply(
        body["prompt"],
        Preset("ik_llama.cpp", {key: body.get(key) for key in keys}),
        body.get("seed", 0),
        body["n_predict"],
        body["n_probs"],
    )
    steps = [
        {"content": word, "probs": [{"tok_str": w, "prob": float(np.exp(value) / total)} for w, value in rivals]}
        for word, _, rivals in reply
        for total in [2 - sum(np.exp(value) for _, value in rivals)]  # It counts the unlisted tokens twice.
    ]
    last = {"stop": True, "content": "", "completion_probabilities": steps}
    chunks = [{"stop": False, "content": step["content"], "completion_probabilities": [step]} for step in steps]
    return request.send(events([*chunks, last]) if body["stream"] else last)


def hanging(answer, hung_up):
    """Never answers a POST. `hung_up` gets each one whose client has left."""

    def hang(request):
        if request.command != "POST":
            return answer(request)
        request.rfile.read(1)
        return hung_up.append(request)

    return hang


def hub(files, cut_once=None):
    """Serves `owner/repository`. The first download of `cut_once` breaks off half way."""
    pending = [cut_once]

    def answer(request):
        path = request.path.split("?")[0]
        if "owner/repository" not in path:
            return request.send({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        if "/tree/" in path:
            return request.send(
                [{"type": "file", "path": name, "size": len(data), "oid": "0" * 40} for name, data in files.items()]
            )
        name = path.split("/resolve/")[1].split("/", 1)[1]
        data, start = files[name], int(request.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X_Repo_Commit": "1" * 40, "Accept_Ranges": "bytes"}
        if request.command == "GET" and name in pending:
            pending.clear()
            return request.send(data[: len(data) // 2], length=len(data), **headers)
        headers |= {"Content_Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        return request.send(data[start:], 206 if start else 200, **headers)

    return answer


def text_only(write, refuses_logprobs=False):
    """An OpenAI-compatible server with no probabilities. `write(body)` gives a reply's deltas, or its text."""

    def answer(request):
        if request.path == "/v1/models":
            return request.send({"data": [{"id": "plain"}]})
        if not request.path.endswith("/chat/completions"):
            return request.send({}, 404)
        if refuses_logprobs and "logprobs" in request.body:
            return request.send({"error": {"message": "logprobs is not supported"}}, 400)
        reply = write(request.body)
        deltas = [{"content": piece} for piece in re.findall(r"\s*\S+", reply)] if isinstance(reply, str) else reply
        last = {"delta": {}, "finish_reason": "stop"}
        return request.send(events({"choices": [one]} for one in (*({"delta": delta} for delta in deltas), last)))

    return answer
