"""Driving the app in Chromium, as a person would."""

import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.outside import free_port, program, serving

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = program("chromium", "chromium-browser", "google-chrome")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


def app(*words, **options):
    port = free_port()
    command = [sys.executable, "-m", "samplers.cli", "serve", *words, "--port", port, "--no-browser"]
    return serving(command, port, "/_stcore/health", **options)


class Tab:
    def __init__(self, browser, url, width=1366, height=768, scheme="light"):
        self.page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("dialog", lambda dialog: self.errors.append(dialog.message))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(url)
        self.settle()

    def settle(self):
        """Waits until the panel has been idle twice running."""
        for _ in range(2):
            self.page.wait_for_timeout(200)
            self.page.wait_for_selector(".lab[data-busy=false]", timeout=180_000)
        return self

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).first.click()
        return self.settle()

    def go(self, page_name):
        self.page.get_by_role("link", name=page_name, exact=True).click()
        expect(self.page).to_have_title("Sampler Lab")
        self.page.wait_for_timeout(400)
        return self.settle()

    def field(self, label):
        return self.page.get_by_label(label, exact=True).first

    def type(self, label, value):
        self.field(label).fill(str(value))
        self.field(label).press("Enter")
        return self.settle()

    def choose(self, label, option):
        self.field(label).select_option(option)
        return self.settle()

    def dialog(self, name, section=None):
        self.page.get_by_role("button", name=name, exact=True).first.click()
        dialog = self.page.get_by_role("dialog")
        if section:
            dialog.get_by_role("tab", name=section, exact=True).click()
        return dialog

    def confirm(self, name):
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name=name, exact=True).click()
        expect(dialog).to_have_count(0)
        return self.settle()

    def open_model(self, path):
        self.dialog("Source").get_by_role("textbox", name="Or the path of a GGUF").fill(str(path))
        return self.confirm("Load the model")

    def download(self, control):
        with self.page.expect_download() as waiting:
            control.click()
        return waiting.value.path().read_text("utf-8")

    def texts(self):
        return self.page.locator(".lab .reply").all_inner_texts()

    def sees(self, text):
        expect(self.page.locator(".lab")).to_contain_text(text)
        return self

    def bars(self, preset="A"):
        return self.page.locator(f'[data-region="distribution {preset}"]').evaluate("chart => chart.data[1].y")
