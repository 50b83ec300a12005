"""What the dialogs share. Streamlit reads most text as Markdown, so anything from outside is escaped first."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from samplers.errors import explain
from samplers.notebook.workspace import Workspace
from samplers.sources.base import Progress


def plain(text: str) -> str:
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)
    return re.sub(r"(\\[:@]|(?<=www)(?=\\\.))", "\\1\u2060", escaped)  # Breaks up what would be linked by itself.


def without_options(message: str) -> str:
    """A message names the command line's option in brackets, after the setting's own name."""
    return re.sub(r" \(--[a-z][^)]*\)", "", message)


@contextmanager
def errors_shown() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        st.error(plain(without_options(explain(error))))


def progress_bar() -> Progress:
    bar = st.empty()

    def report(share: float, activity: str) -> None:
        bar.progress(min(share, 1.0), plain(activity))

    return report


def choose_preset(label: str, workspace: Workspace, default: int) -> int:
    return st.radio(
        label, range(len(workspace.presets)), default, lambda index: plain(workspace.label(index)[:30]), horizontal=True
    )
