"""Responses with log-probabilities, from llama-server, OpenAI, vLLM and Ollama; and llm-sampling's JSON."""

import math
import re
from collections.abc import Iterator
from typing import Any

from samplers.errors import LabError
from samplers.sources.dumps.dump import Recording
from samplers.sources.dumps.listings import Listed, ListedRow, listed_recording, log_of
from samplers.text_files import json_documents

NO_ALTERNATIVES = (
    "The response has no alternatives for its tokens, so there is no distribution to tune. "
    "Ask again with logprobs and top_logprobs (n_probs on llama-server)."
)


def owns(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) or re.search(r"^\s*data: ?\{", text[:4096], re.MULTILINE) is not None


def _named(text: str, value: float | None, token: int | None = None, data: list[int] | None = None) -> Listed:
    value = -math.inf if value is None else float(value)
    if by_id := re.fullmatch(r"token_id:(\d+)", text):
        return Listed(int(by_id[1]), bytes(data) if data and bytes(data) != text.encode() else None, value)
    return Listed(token, bytes(map(int, data)) if data else text.encode(errors="replace"), value)


def _entry(entry: dict[str, Any]) -> Listed:
    return _named(entry["token"], entry["logprob"], entry.get("id"), entry.get("bytes"))


def _beside(chosen: Listed, alternatives: list[Listed]) -> list[Listed]:
    return [listed for listed in alternatives if (listed.id, listed.piece) != (chosen.id, chosen.piece)]


def _step_from_texts(chosen: Listed, values: dict[str, float]) -> ListedRow:
    """A map holds the chosen token whatever its rank, and only one of the tokens that share a text."""
    alternatives = [_named(*rival) for rival in values.items()]
    may_hide_tokens = any(not text or "\N{REPLACEMENT CHARACTER}" in text for text in values)
    return ListedRow(chosen, alternatives, [] if may_hide_tokens else _beside(chosen, alternatives))


def _step(entry: dict[str, Any]) -> ListedRow:
    if "top_probs" in entry:
        raise LabError("These are post_sampling_probs: the samplers have already cut them. Ask again without it.")
    if "probs" in entry:
        alternatives = [_named(rival["tok_str"], log_of(rival["prob"])) for rival in entry["probs"]]
        return ListedRow(_named(entry["content"], None), alternatives)
    if "token" in entry:
        chosen, alternatives = _entry(entry), [_entry(rival) for rival in entry.get("top_logprobs") or ()]
        # vLLM lists the chosen token first, whatever its rank.
        return ListedRow(chosen, alternatives, alternatives[1:] if alternatives[:1] == [chosen] else None)
    by_id = [_named(rival.get("decoded_token") or "", rival["logprob"], int(token)) for token, rival in entry.items()]
    return ListedRow(by_id[0], by_id, by_id[1:])  # vLLM's maps list the actual token first.


def steps_of(part: dict[str, Any]) -> list[ListedRow]:
    """The steps in one choice, or in one response that has no choices."""
    found = part.get("completion_probabilities") or part.get("logprobs") or []
    if isinstance(found, dict) and "tokens" in found:
        columns: Any = zip(
            found["tokens"],
            found["token_logprobs"],
            found.get("top_logprobs") or [{}] * len(found["tokens"]),
            strict=True,
        )
        return [
            _step_from_texts(_named(text, value), rivals)
            for text, value, rivals in columns
            if rivals is not None  # An echoed prompt's first token has no distribution.
        ]
    entries = found.get("content") or [] if isinstance(found, dict) else found
    return [_step(entry) for entry in entries if entry]


def new_steps(part: dict[str, Any], seen: int) -> list[ListedRow]:
    """The last chunk of an older llama-server's stream repeats every step."""
    return steps_of(part)[seen if part.get("stop") is True else 0 :]


def _passages(documents: list[Any]) -> Iterator[tuple[str, list[ListedRow]]]:
    """Chunks of a stream join up by their choice's index, until one says that it is the last."""
    unfinished: dict[Any, tuple[str, list[ListedRow]]] = {}
    for document in documents:
        if "error" in document:
            error = document["error"]
            raise LabError(
                f"This is an error response: {str(error.get('message') if isinstance(error, dict) else error)[:200]}"
            )
        for part in document.get("choices", document.get("outputs", [document])):
            key = (document.get("id"), part.get("index", 0))
            prompt = document.get("prompt")
            steps = unfinished.setdefault(key, (prompt if isinstance(prompt, str) else "", []))[1]
            steps += steps_of({"logprobs": part.get("prompt_logprobs")}) + new_steps(part, len(steps))
            if part.get("finish_reason") or part.get("stop") is True or part.get("done"):
                yield unfinished.pop(key)
    yield from unfinished.values()


def read(text: str) -> Recording:
    documents = json_documents(text)
    if len(documents) == 1 and isinstance(documents[0], list):
        documents = documents[0]
    if documents and isinstance(documents[0], list):
        return listed_recording(
            "llm-sampling",
            (
                (str(prompt), [ListedRow(None, [_named(token, log_of(p)) for token, p in row.items()])])
                for prompt, row in documents
            ),
        )
    if not all(isinstance(document, dict) for document in documents):
        raise LabError("This JSON is not a saved response: it should hold objects.")
    passages = list(_passages(documents))
    if not any(steps for _, steps in passages):
        raise LabError("This JSON holds no log-probabilities. Save a response that was asked for them.")
    if not any(len(step.alternatives) > 1 for _, steps in passages for step in steps):
        raise LabError(NO_ALTERNATIVES)
    return listed_recording("saved response", passages, from_server=True, model=str(documents[0].get("model") or ""))
