"""The routes beside Streamlit's own. Sliders talk to these, so that a redraw never waits for a script run."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Event, Thread
from typing import Any
from urllib.parse import urlsplit

import msgspec
import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from samplers.errors import LabError

MAX_REQUEST_BYTES = 1 << 20


class Exchange(msgspec.Struct):
    actions: list[tuple[str, list[Any]]] = []
    known: dict[str, int] = {}  # A digest of each region that the page already has.
    tip: list[Any] | None = None


def _panel(request: Request) -> Any:
    from samplers.ui.tabs import session_with_token

    session = session_with_token(request.path_params["token"])
    return session.panels.get(request.path_params["panel"]) if session else None


async def exchange(request: Request) -> Response:
    if (panel := _panel(request)) is None:
        return PlainTextResponse("This tab's session has ended.", 410)
    if int(request.headers.get("content-length", MAX_REQUEST_BYTES + 1)) > MAX_REQUEST_BYTES:
        return PlainTextResponse("That is too much text: the limit is 1 MB.", 413)
    try:
        asked = msgspec.json.decode(await request.body(), type=Exchange)
    except msgspec.DecodeError as error:
        return PlainTextResponse(str(error), 400)
    answer = await (
        run_in_threadpool(panel.tip, *asked.tip)
        if asked.tip
        else run_in_threadpool(panel.exchange, asked.actions, asked.known)
    )
    return Response(
        msgspec.json.encode(answer), media_type="application/json", headers={"Content-Encoding": "identity"}
    )


def download(request: Request) -> Response:
    try:
        name, text = _panel(request).download(request.path_params["what"])
    except (LabError, AttributeError):
        return PlainTextResponse("There is nothing to download here.", 404)
    return Response(
        text, media_type="application/octet-stream", headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )


def plotly_script(_request: Request) -> Response:
    package = Path(find_spec("plotly").origin).parent  # type: ignore[union-attr, arg-type]
    # Compressing it would take longer than sending it over loopback.
    return FileResponse(
        package / "package_data" / "plotly.min.js",
        headers={"Content-Encoding": "identity", "Cache-Control": "max-age=86400"},
    )


class OwnPagesOnly:
    """Refuses other host names, which DNS rebinding would bring, and requests made by other sites' pages."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = TrustedHostMiddleware(
            app, st.get_option("server.allowedHosts") or ["localhost", "127.0.0.1"], www_redirect=False
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
                await PlainTextResponse("Other sites may not call Sampler Lab.", 403)(scope, receive, send)
                return
        await self.app(scope, receive, send)


def _run_background(stopping: Event) -> None:
    from samplers.ui import background

    background.run(stopping)


@asynccontextmanager
async def lifespan(_app: Any) -> AsyncIterator[None]:
    sys.setswitchinterval(0.0005)  # Or a busy job holds a slider's request up for 5 ms at each of its steps.
    stopping = Event()
    keeper = Thread(target=_run_background, args=(stopping,), daemon=True)
    keeper.start()
    yield
    stopping.set()
    await run_in_threadpool(keeper.join, 5)


ROUTES = [
    Route("/lab/plotly.js", plotly_script),
    Route("/lab/{token}/{panel}", exchange, methods=["POST"]),
    Route("/lab/{token}/{panel}/{what}", download),
]
MIDDLEWARE = [Middleware(OwnPagesOnly)]
