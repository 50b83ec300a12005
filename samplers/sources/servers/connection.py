"""HTTP to the one address that the user gave: no proxy, no redirect, and the key in a header only."""

import math
import re
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import httpx2

from samplers.errors import LabError, blaming
from samplers.sources.servers import errands
from samplers.text_files import parse_json

CONNECT_SECONDS, READ_SECONDS = 5, 300  # A large model can take minutes over a long prompt.
BUSY = (429, 503)
RETRY_PAUSES = (0.5, 1, 2, 4, 8)
RETRY_SECONDS = 30  # The most that one request waits for a busy server, in all.
MALFORMED = (TypeError, LookupError, AttributeError, ValueError)
_API_PATHS = ("/chat/completions", "/completions", "/completion", "/v1")


def clean_address(url: str) -> str:
    with blaming("This is not a server address", ValueError):
        parts = urlsplit(url.strip())
        if not parts.hostname or parts.port == 0:
            raise ValueError("it names no host")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise LabError("A server address may not hold a password or a query. Give the API key on its own.")
    path = parts.path.rstrip("/")
    for ending in _API_PATHS:
        path = path.removesuffix(ending)
    return f"{parts.scheme}://{parts.netloc}{path}"


def _asked_pause(response: httpx2.Response) -> float:
    """Retry-After, which is seconds or a date."""
    asked = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(asked)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(asked).timestamp() - time.time()
    return 0


class Missing(LabError):
    """The server has no such route."""


class Connection:
    def __init__(self, url: str, api_key: str) -> None:
        self.address, self._key = clean_address(url), api_key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise LabError("The API key holds a character that a header cannot carry.")
        self._client = httpx2.Client(
            base_url=self.address,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx2.Timeout(READ_SECONDS, connect=CONNECT_SECONDS),
            # llama-server closes a connection after streaming on it, sometimes just as it is reused.
            limits=httpx2.Limits(max_keepalive_connections=0),
            trust_env=False,
        )

    def failure(self, problem: str, detail: Any = "") -> LabError:
        while isinstance(detail, dict):
            detail = detail.get("error") or detail.get("message") or detail.get("detail") or ""
        said = str(detail).replace(self._key, "[key]") if self._key else str(detail)
        return LabError(f"The server at {self.address} {problem}" + (f": {said[:300].rstrip('.')}." if said else "."))

    def dropped(self) -> LabError:
        return self.failure("dropped the connection before it had finished")

    def reading(self) -> AbstractContextManager[None]:
        """Blames the server for an answer of the wrong shape."""
        return blaming(f"The answer of {self.address} cannot be read", *MALFORMED)

    def _refusal(self, response: httpx2.Response) -> LabError:
        status = response.status_code
        if status in (401, 403):
            return self.failure("refused the API key" if self._key else "wants an API key")
        response.read()
        try:
            detail = response.json()
        except ValueError:
            detail = ""
        if status in (404, 405):
            return Missing(str(self.failure(f"has nothing at {response.url.path}", detail)))
        if status in BUSY:
            return self.failure("is busy or still loading its model; try again in a moment", detail)
        if response.is_redirect:
            return self.failure("redirects elsewhere, which is not followed; give the final address")
        return self.failure(f"answered with error {status}", detail)

    @contextmanager
    def _open(self, path: str, body: Any = None) -> Iterator[httpx2.Response]:
        """Work, which has a body, waits for a slow or busy server. A question about the server fails quickly."""
        patience = READ_SECONDS if body else 3 * CONNECT_SECONDS
        options: dict[str, Any] = {
            "json": body,
            "timeout": httpx2.Timeout(patience, connect=CONNECT_SECONDS),
            "extensions": {"trace": errands.watch_sockets},
        }
        pauses, waited = list(RETRY_PAUSES) if body else [], 0.0
        try:
            while True:
                with self._client.stream("POST" if body else "GET", path, **options) as response:
                    if response.is_success:
                        yield response
                        return
                    may_retry = response.status_code in BUSY and pauses
                    pause = max(pauses.pop(0), _asked_pause(response)) if may_retry else math.inf
                    if (waited := waited + pause) > RETRY_SECONDS:
                        raise self._refusal(response)
                errands.pause(pause)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise self.failure("cannot be reached", re.sub(r"^\[\w+ -?\d+\] ", "", str(error))) from None
        except httpx2.TimeoutException:
            raise self.failure(f"did not answer within {patience:g} seconds") from None
        except httpx2.HTTPError:
            raise self.dropped() from None

    def _parsed(self, text: str) -> dict[str, Any]:
        try:
            document = parse_json(text)
        except LabError:
            document = None
        if not isinstance(document, dict):
            raise Missing(str(self.failure("did not answer in JSON")))
        if document.get("error"):
            raise self.failure("reported an error", document)
        return document

    def fetch(self, path: str, body: Any = None) -> bytes:
        with self._open(path, body) as response:
            return response.read()

    def ask(self, path: str, body: Any = None) -> dict[str, Any]:
        return self._parsed(self.fetch(path, body).decode(errors="replace"))

    def ask_if_there(self, path: str) -> dict[str, Any]:
        try:
            return self.ask(path)
        except Missing:
            return {}

    def stream(self, path: str, body: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        """Server-sent events or JSON Lines. Split on bytes: a token's text may hold Unicode's other line breaks."""
        with self._open(path, body | {"stream": True}) as response:
            rest = b""
            for data in chain(response.iter_bytes(), [b"\n"]):
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    if (text := line.removeprefix(b"data:").strip()).startswith(b"{"):
                        yield self._parsed(text.decode(errors="replace"))
