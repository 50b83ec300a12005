"""What happens between requests: warming up, saving each tab's state, and freeing what closed tabs held."""

import time
from importlib import import_module
from threading import Event

from samplers.ui import source_pool

TICK_SECONDS = 0.5
GRACE_SECONDS = 10  # A reload finds its model still loaded.


def warm_up() -> None:
    """Loads the compiled stages while the browser is still starting."""
    from samplers.experiments.inspection import inspect
    from samplers.experiments.place import Place
    from samplers.experiments.setup import Setup
    from samplers.sources.base import no_progress

    setup = Setup()
    place = Place.of(source_pool.take(setup.source, "", no_progress), setup)
    for preset in setup.presets:
        inspect(place.sampler(preset), place.row)
    import_module("samplers.ui.panels.tune")


def keep_house(stopping: Event) -> None:
    from samplers.ui.session import SESSIONS

    started = time.monotonic()
    last_seen: dict[str, float] = {}
    while True:
        stopped, now = stopping.wait(TICK_SECONDS), time.monotonic()
        sessions = list(SESSIONS.values())
        last_seen = {
            s.token: now if not stopped and s.is_connected() else last_seen.get(s.token, now) for s in sessions
        }
        for session in sessions:
            session.save()
            if stopped or (now - last_seen[session.token] > GRACE_SECONDS and session.source):
                session.release()
        if stopped or (
            now - started > GRACE_SECONDS and not any("load" in s.jobs and s.jobs["load"].running for s in sessions)
        ):
            source_pool.close_all_but([session.source for session in sessions])
        if stopped:
            return
        del sessions
