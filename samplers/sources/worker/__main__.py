"""Answers requests on standard input until it closes, so the process ends with the app however that ends."""

import os
import signal
from contextlib import suppress

import psutil

from samplers.errors import explain
from samplers.sources.worker.wire import receive, send


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever native code prints must not land among the replies.
    with suppress(psutil.AccessDenied):
        # The model takes every core; the sliders and the browser come first.
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))

    from samplers.sources.worker.service import Service

    service = Service(lambda progress: send(replies, ("progress", progress)))
    with suppress(EOFError, BrokenPipeError):
        while True:
            (method, *arguments), _ = receive(requests)
            try:
                result, rows = getattr(service, method)(*arguments)
            except Exception as error:
                send(replies, ("error", explain(error)))
            else:
                send(replies, ("result", result), rows)
    os._exit(0)


main()
