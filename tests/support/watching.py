"""Records what a source asks of llama-server."""

from contextlib import contextmanager

import pytest

from samplers.runners import generate


@contextmanager
def watching(source):
    """Yields each /completion request with the chunks of its stream, or with its answer."""
    seen, connection = [], source.connection
    stream, fetch = connection.stream, connection.fetch

    def streaming(path, body):
        seen.append((body | {"stream": True}, chunks := []))
        for chunk in stream(path, body):
            chunks.append(chunk)
            yield chunk

    def fetching(path, body=None):
        answer = fetch(path, body)
        seen.extend([(body, answer)] * (path == "/completion"))
        return answer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection, "stream", streaming)
        patch.setattr(connection, "fetch", fetching)
        yield seen


def streams(seen):
    return [chunks for body, chunks in seen if body.get("stream")]


def written(source, prompt, preset, seed=1):
    source.forget()
    with watching(source) as seen:
        (reroll,) = generate(source, prompt, [preset], [seed]).complete()
    return reroll, seen
