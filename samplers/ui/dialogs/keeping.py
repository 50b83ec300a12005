"""Keeping what a page shows as a notebook entry."""

import streamlit as st

from samplers.ui.dialogs.common import errors_shown, progress_bar
from samplers.ui.panels.panel import Panel
from samplers.ui.session import Notice


@st.dialog("Keep in the notebook", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    with errors_shown():
        draft = st.session_state.draft
        with st.form("keep", border=False):
            name = st.text_input(
                "Name", f"{panel.tab or panel.page.capitalize()} on {panel.source.name}", max_chars=200
            )
            note = st.text_area("Note", placeholder="What you were after, and what you saw")
            if st.form_submit_button("Keep it", type="primary"):
                # A second click finds the same entry, and adds nothing.
                draft["entry"] = draft.get("entry") or panel.entry(name, note, progress_bar())
                panel.session.notebook.add(draft["entry"], once=True)
                panel.session.notice = Notice(f"Kept “{name}” in the notebook.")
                st.rerun()
