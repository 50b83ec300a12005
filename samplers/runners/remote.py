"""Lets a server write whole replies with the exported preset, as many at once as it has slots."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from samplers.engines import ENGINES
from samplers.formats.base import all_values
from samplers.formats.llama_server import request_settings
from samplers.formats.vllm import VllmRequest
from samplers.preset import Preset
from samplers.runners.writer import StopStrings, Writer
from samplers.sources.base import LiveSource
from samplers.sources.servers.endings import Ending
from samplers.sources.servers.errands import POLL_SECONDS, Errand
from samplers.sources.servers.missing_rows import missing_rows
from samplers.sources.servers.server import ReplyStream, Server, StreamedToken

Event = StreamedToken | Ending | Exception


def settings_for(preset: Preset) -> dict[str, Any]:
    if preset.engine == "ollama":
        return {key: value for key, value in all_values(preset).items() if key in ENGINES["ollama"].keys}
    return VllmRequest().settings(preset) if preset.engine == "vllm" else request_settings(preset)


def _prepare(server: Server, writers: Sequence[Writer]) -> Iterator[None]:
    def work() -> None:
        server.check_unchanged()
        context = writers[0].request.context
        server.prepare(context, sum(writer.request.context == context for writer in writers[: server.width]))

    errand = Errand(work)
    try:
        while not wait([errand.outcome], POLL_SECONDS).done:
            yield
        errand.outcome.result()
    finally:
        errand.drop()


def _reply(server: Server, writer: Writer) -> ReplyStream:
    """The server's tokens as far as a stop string, then those whose rows came late, and then the ending."""
    request, streamed = writer.request, list[StreamedToken]()
    stops, settings = (
        StopStrings(request.stop, server.vocabulary),
        settings_for(request.preset) | {"seed": request.seed},
    )
    ending: Ending = "length"
    with closing(server.write(request.context, settings, writer.limit)) as stream:
        for event in stream:
            if not isinstance(event, StreamedToken):
                ending = event
            elif event.position >= writer.limit:
                break
            else:
                streamed.append(event)
                yield event
                if stops.reached_with(event.token):
                    ending = "stop"
                    break
    yield from missing_rows(server, request.context, streamed)
    yield ending


def _listen(server: Server, writer: Writer, events: SimpleQueue[tuple[Writer, Event]]) -> None:
    try:
        for event in _reply(server, writer):
            events.put((writer, event))
    except Exception as error:
        events.put((writer, error))


def write(server: LiveSource, writers: Sequence[Writer]) -> Iterator[None]:
    """Yields after each token, and at intervals while the server is silent. Closing it hangs up on the server.

    After a failure no new reply starts, those in flight may finish, and then the error is raised.
    """
    assert isinstance(server, Server)
    yield from _prepare(server, writers)
    events: SimpleQueue[tuple[Writer, Event]] = SimpleQueue()
    waiting = deque(writers)
    in_flight: dict[Writer, Errand[None]] = {}
    failure = None
    try:
        while waiting or in_flight:
            while waiting and len(in_flight) < server.width:
                writer = waiting.popleft()
                in_flight[writer] = Errand(partial(_listen, server, writer, events))
            with suppress(Empty):
                writer, event = events.get(timeout=POLL_SECONDS)
                if isinstance(event, StreamedToken):
                    writer.receive(event.position, event.token, event.row)
                else:
                    del in_flight[writer]
                    writer.end("failed" if isinstance(event, Exception) else event)
                if isinstance(event, Exception):
                    failure = failure or event
                    waiting.clear()
            yield
    finally:
        for errand in in_flight.values():
            errand.drop()
    if failure:
        raise failure
