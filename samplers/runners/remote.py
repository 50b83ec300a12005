"""Lets a server write whole replies with the exported preset, as many at once as it has slots."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from samplers.engines import ENGINES
from samplers.errors import LabError
from samplers.formats.base import all_values
from samplers.formats.llama_server import request_settings
from samplers.formats.vllm import VllmRequest
from samplers.preset import Preset
from samplers.runners.writer import Writer
from samplers.sources.base import LiveSource
from samplers.sources.servers.endings import Ending
from samplers.sources.servers.errands import POLL_SECONDS, Errand
from samplers.sources.servers.server import Server, StreamedToken

Event = StreamedToken | Ending | Exception


def settings_for(preset: Preset) -> dict[str, Any]:
    if preset.engine == "ollama":
        return {key: value for key, value in all_values(preset).items() if key in ENGINES["ollama"].keys}
    return VllmRequest().settings(preset) if preset.engine == "vllm" else request_settings(preset)


def _check_model(server: Server) -> Iterator[None]:
    check = Errand(server.check_unchanged)
    try:
        while not wait([check.outcome], POLL_SECONDS).done:
            yield
        check.outcome.result()
    finally:
        check.drop()


def _listen(server: Server, writer: Writer, events: SimpleQueue[tuple[Writer, Event]]) -> None:
    task = writer.task
    try:
        settings = settings_for(task.preset) | {"seed": task.seed}
        with closing(server.write(task.context, settings, writer.limit)) as reply:
            for event in reply:
                events.put((writer, event))
    except Exception as error:
        events.put((writer, error))


def _apply(event: Event, writer: Writer) -> Exception | None:
    """Returns the error that ended the reply, if one did."""
    if isinstance(event, Exception):
        writer.end("failed")
        return event
    if not isinstance(event, StreamedToken):
        writer.end(event)
    elif event.position >= writer.limit:
        writer.end("length")
    else:
        if event.position < writer.length:
            writer.restart()
        try:
            writer.receive(event.token, event.row)
        except LabError as error:  # It asked for a longer list, and that failed.
            return _apply(error, writer)
    return None


def write(server: LiveSource, writers: Sequence[Writer]) -> Iterator[None]:
    """Yields after each token, and at intervals while the server is silent. Closing it hangs up on the server.

    After a failure no new reply starts, those in flight may finish, and then the error is raised.
    """
    assert isinstance(server, Server)
    yield from _check_model(server)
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
                if writer in in_flight and (error := _apply(event, writer)):
                    failure = failure or error
                    waiting.clear()
                if writer in in_flight and writer.reroll.finish:  # Stop strings are watched for here.
                    in_flight.pop(writer).drop()
            yield
    finally:
        for errand in in_flight.values():
            errand.drop()
    if failure:
        raise failure
