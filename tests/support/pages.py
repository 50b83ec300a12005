"""Driving the app's panels without a browser, through the same exchanges as the page's script."""

import html
import re
import time

from samplers.sources.spec import SourceSpec
from samplers.ui import source_pool, tabs
from samplers.ui.panels.adaptive import Adaptive
from samplers.ui.panels.compare import Compare
from samplers.ui.panels.cost import Costs
from samplers.ui.panels.notebook import Entries
from samplers.ui.panels.presets import Presets
from samplers.ui.panels.sweep import Sweeps
from samplers.ui.panels.tune import Tune

PANELS = {panel.page: panel for panel in (Tune, Compare, Adaptive, Presets, Sweeps, Costs, Entries)}


def restart():
    """Ends the app as a signal does, leaving only what is on disk."""
    for session in tabs.sessions():
        session.release()
        session.save()
    tabs._sessions.clear()
    source_pool.close_all_but([])


class Visitor:
    def __init__(self, tab="", page="tune"):
        self.connected = True
        self.session = tabs.open_tab(tab, lambda: self.connected)
        self.go(page)

    @property
    def workspace(self):
        return self.session.workspace

    def go(self, page, tab=None):
        self.panel = self.session.panels.setdefault(page, PANELS[page](self.session))
        self.send(*([("tab", [tab])] if tab else []), known={})
        return self.settle()

    def send(self, *actions, known=None):
        answer = self.panel.exchange(list(actions), {"": 0} if known is None else known)
        self.regions, self.busy = answer["regions"], answer["busy"]
        if answer["request"] in PANELS:
            self.go(answer["request"])
        return self

    def until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline, self.text
            time.sleep(0.02)
            self.send()
        return self

    def settle(self):
        return self.until(lambda: not self.busy)

    def do(self, name, *arguments):
        return self.send((name, list(arguments))).settle()

    def open(self, location, **settings):
        self.session.load(lambda _: SourceSpec(str(location), **settings))
        return self.send().settle()

    def change(self, **changes):
        """As a dialog does."""
        self.session.change(**changes)
        return self.send().settle()

    def leave(self):
        self.connected = False
        return self.session.tab

    def keep(self, name="kept"):
        return self.session.notebook.add(self.panel.entry(name))

    @property
    def html(self):
        return "".join(region.get("html", "") for region in self.regions.values())

    @property
    def text(self):
        return html.unescape(re.sub("<[^>]+>", "", self.html))

    @property
    def is_dimmed(self):
        return "outcome stale" in self.html

    def shown(self, slot):
        return next(shown for shown in self.panel.on_screen if shown.slot == slot)

    def texts(self, slot="replies"):
        return [reroll.text for reroll in self.shown(slot).result.replies.all if reroll.whole]
