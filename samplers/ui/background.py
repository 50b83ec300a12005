"""What happens between requests: warming up, saving each tab's state, and freeing what closed tabs held."""

import gc
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from threading import Event

from samplers.errors import explain
from samplers.notebook.workspace import Workspace
from samplers.registry import experiment
from samplers.sources.base import no_progress
from samplers.ui import source_pool, tabs
from samplers.ui.session import Notice, Session

TICK_SECONDS = 0.5
GRACE_SECONDS = 10  # A reload finds its model still loaded, and its work still running.
_reported: set[str] = set()


def _guarded(work: Callable[[], object], session: Session | None = None) -> None:
    """No failure may end the saving of people's work. Each is logged and shown once, not at every tick."""
    try:
        work()
    except Exception as error:
        if repr(error) not in _reported:
            _reported.add(repr(error))
            message = explain(error)
            for told in [session] if session else tabs.sessions():
                told.notice = Notice(f"Something failed in the background. {message}", True)


def _warm_up() -> None:
    """Loads the compiled stages while the browser is still starting."""
    workspace, position = Workspace(), experiment("position")
    position.run(source_pool.take(workspace.source, "", no_progress), workspace.spec(position.spec))
    import_module("samplers.ui.panels.tune")
    gc.freeze()  # Otherwise each full collection walks every library's objects, and holds up a redraw.


def _release_if_gone(session: Session, now: float, ending: bool) -> None:
    if not ending and session.is_connected():
        session.last_seen = now
    elif ending or now - session.last_seen > GRACE_SECONDS:
        session.release()


def _close_unused(ending: bool) -> None:
    sessions = tabs.sessions()
    if ending or not any(session.loading and session.loading.running for session in sessions):
        source_pool.close_all_but([session.source for session in sessions])
    tabs.forget_old()


def run(stopping: Event) -> None:
    _guarded(_warm_up)
    started, ending = time.monotonic(), False
    while not ending:
        ending, now = stopping.wait(TICK_SECONDS), time.monotonic()
        for session in tabs.sessions():
            _guarded(partial(_release_if_gone, session, now, ending), session)
            _guarded(session.save, session)
        if ending or now - started > GRACE_SECONDS:
            _guarded(partial(_close_unused, ending))
