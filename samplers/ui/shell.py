"""The frame around every page: navigation, the toolbar, and the component that shows a live panel."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st
from streamlit.runtime import get_instance
from streamlit.runtime.scriptrunner import get_script_run_ctx

if TYPE_CHECKING:
    from samplers.ui.panels.panel import Panel
    from samplers.ui.session import Session

STATIC = Path(__file__).parent / "static"
TOOLBAR = {"source": "Source", "prompt": "Prompt", "importing": "Import", "exporting": "Export", "keeping": "Keep"}


@cache
def _component() -> Any:
    css, js = ((STATIC / name).read_text("utf-8") for name in ("live.css", "live.js"))
    # Not isolated: Plotly needs its own styles, and ours also tighten Streamlit's frame.
    return st.components.v2.component(
        "live_panel", html='<div class="lab"></div>', css=css, js=js, isolate_styles=False
    )


def _open_session() -> "Session":
    from samplers.ui.tabs import open_tab

    streamlit_id = get_script_run_ctx().session_id  # type: ignore[union-attr]
    session = open_tab(st.query_params.get("tab", ""), lambda: get_instance().is_active_session(streamlit_id))
    if link := st.query_params.pop("preset", None):
        session.take_link(link)
    session.ensure_source()
    return session


def run(pages: Mapping[str, Any]) -> None:
    st.set_page_config("Sampler Lab", "🎲", layout="wide")
    page = st.navigation(list(pages.values()), position="top")
    # A session has a new token once another browser tab has taken it over.
    if "session" not in st.session_state or st.session_state.session.token != st.session_state.token:
        st.session_state.session = _open_session()
        st.session_state.token = st.session_state.session.token
    st.session_state.pages = pages
    if st.query_params.get("tab") != st.session_state.session.tab:
        st.query_params["tab"] = st.session_state.session.tab
    page.run()


def show(kind: type["Panel"]) -> None:
    session: Session = st.session_state.session
    panel = session.panels.get(kind.__name__) or session.panels.setdefault(kind.__name__, kind(session))
    with st.container(horizontal=True, gap="xsmall", key="toolbar", width="content"):
        pressed = [name for name, label in TOOLBAR.items() if st.button(label, key=f"open_{name}")]
    # A new number makes the panel fetch again, so that it shows what a dialog changed.
    st.session_state.runs = st.session_state.get("runs", 0) + 1
    data = {"url": f"lab/{session.token}/{kind.__name__}", "run": st.session_state.runs}
    request = _component()(key=f"panel_{kind.__name__}", data=data, on_request_change=lambda: None).request
    if request in st.session_state.pages:
        st.switch_page(st.session_state.pages[request])
    if dialog := next(iter(pressed), request if request in (*TOOLBAR, "tasks") else None):
        st.session_state.draft = {"opened": st.session_state.runs}  # What a dialog holds until it closes.
        import_module(f"samplers.ui.dialogs.{dialog}").open_dialog(panel)
