"""Which session a browser tab gets. A tab's id is in its address, and stays the same across reloads and restarts."""

import os
import secrets
import time
from collections.abc import Callable
from threading import Lock

from samplers.errors import LabError
from samplers.notebook.store import Notebook, SavedTab
from samplers.notebook.workspace import NEW_SOURCE, Workspace
from samplers.sources.spec import SourceSpec
from samplers.ui.session import Notice, Session

CLOSING_SECONDS = 0.5  # In a reload, the old page's connection can outlast the start of the new one.
KEPT_IN_MEMORY = 8  # Closed tabs. Older ones are read from the notebook again.
_sessions: dict[str, Session] = {}
_lock = Lock()


def sessions() -> list[Session]:
    return list(_sessions.values())


def session_with_token(token: str) -> Session | None:
    return next(
        (session for session in sessions() if secrets.compare_digest(session.token.encode(), token.encode())), None
    )


def forget_old() -> None:
    with _lock:
        closed = [s for s in sessions() if s.source is None and not s.unsaved and not s.is_connected()]
        for session in sorted(closed, key=lambda session: session.last_seen)[:-KEPT_IN_MEMORY]:
            del _sessions[session.tab]


def _new_id() -> str:
    return secrets.token_hex(4)


def _from_notebook(tab: str) -> Session:
    """That tab, or else the one last changed."""
    for session in sessions():
        session.save()
    try:
        saved, notice = Notebook().saved_tab(tab), None
    except LabError as error:
        saved, notice = None, Notice(str(error), True)
    if saved and saved.id in _sessions:
        return _sessions[saved.id]
    session = Session(saved or SavedTab(_new_id(), Workspace(), [], {}))
    session.notice = notice
    asked = os.environ.get("SAMPLER_LAB_SOURCE", session.workspace.source.location)
    if asked != session.workspace.source.location:
        last = session.workspace.last_model
        session.change(source=last if last and last.location == asked else SourceSpec(asked), **NEW_SOURCE)
    return session


def open_tab(tab: str, is_connected: Callable[[], bool]) -> Session:
    """The tab's own session if no other page has it open, and otherwise a copy: no two open tabs share anything."""
    with _lock:
        session = _sessions.get(tab) or _from_notebook(tab)
        deadline = time.monotonic() + CLOSING_SECONDS * (session.tab == tab)
        while session.is_connected() and time.monotonic() < deadline:
            time.sleep(0.02)
        if session.is_connected():
            original, session = session, Session(session.saved()._replace(id=_new_id()))
            session.api_keys = dict(original.api_keys)
        session.attach(is_connected)
        _sessions[session.tab] = session
        return session
