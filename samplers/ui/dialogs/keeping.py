"""Keeping what a page shows as a notebook entry."""

import streamlit as st

from samplers.notebook.entry import new_entry
from samplers.notebook.results import results_of
from samplers.ui.dialogs.common import errors_shown, progress_bar
from samplers.ui.panels.panel import Panel
from samplers.ui.session import NOTEBOOK, Notice


@st.dialog("Keep in the notebook", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    with errors_shown():
        kind, setup, results, votes = panel.keepable()
        with st.form("keep", border=False):
            name = st.text_input("Name", f"{kind.capitalize()} on {panel.source.name}", max_chars=200)
            note = st.text_area("Note", placeholder="What you were after, and what you saw")
            if st.form_submit_button("Keep it", type="primary"):
                results = results or results_of(kind, panel.source, setup, progress_bar())
                NOTEBOOK.add(
                    new_entry(name, kind, setup, panel.source.identity(), results, note=note, votes=list(votes))
                )
                panel.session.notice = Notice(f"Kept “{name}” in the notebook.")
                st.rerun()
