"""Lets a server write whole replies with the exported preset, as many at once as it has slots."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from samplers.engines import ENGINES
from samplers.formats.base import all_values
from samplers.formats.llama_server import request_settings
from samplers.formats.vllm import VllmRequest
from samplers.preset import Preset
from samplers.runners.writer import Writer
from samplers.sources.servers.server import StreamedToken

POLL_SECONDS = 0.1


def settings_for(preset: Preset) -> dict[str, Any]:
    if preset.engine == "ollama":
        return {key: value for key, value in all_values(preset).items() if key in ENGINES["ollama"].keys}
    return VllmRequest().settings(preset) if preset.engine == "vllm" else request_settings(preset)


def write(server: Any, writers: Sequence[Writer]) -> Iterator[None]:
    events: SimpleQueue[tuple[Writer, StreamedToken | Exception | None]] = SimpleQueue()
    stopped = Event()

    def listen(writer: Writer) -> None:
        task = writer.task
        try:
            if not stopped.is_set():
                with closing(
                    server.write(task.context, settings_for(task.preset) | {"seed": task.seed}, writer.limit)
                ) as reply:
                    for written in reply:
                        if stopped.is_set() or writer.reroll.finish:  # Stop strings are watched for here.
                            break
                        events.put((writer, written))
            events.put((writer, None))
        except Exception as error:
            events.put((writer, error))

    pool = ThreadPoolExecutor(server.width)
    pool.map(listen, writers)
    try:
        remaining = len(writers)
        while remaining:
            try:
                writer, event = events.get(timeout=POLL_SECONDS)
            except Empty:
                yield
                continue
            if isinstance(event, Exception):
                raise event
            if event is None:
                writer.end("end")
                remaining -= 1
            elif not writer.reroll.finish:
                if event.index < len(writer.reply):
                    writer.restart()
                writer.receive(event.token, event.row)
            yield
    finally:
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
