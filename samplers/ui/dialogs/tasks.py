"""Typing tasks into a table, or loading a file of them."""

import streamlit as st

from samplers.errors import LabError
from samplers.tasks.built_in import set_name
from samplers.tasks.files import MAX_BYTES, limited, read_tasks
from samplers.tasks.task import Task, task_of
from samplers.text_files import MEGABYTE
from samplers.ui.dialogs.common import errors_shown
from samplers.ui.panels.panel import Panel
from samplers.words import counted

MOST_EDITED = 1000
COLUMNS = {
    "prompt": "What the model is asked.",
    "contains": "Text that the answer must hold, in the same case.",
    "equals": "The whole answer.",
    "number": "The last number in the answer.",
    "regex": "A pattern to be found in the answer.",
    "json": "true, or a JSON schema.",
}


def _use(panel: Panel, tasks: tuple[Task, ...], cap: int) -> None:
    panel.session.change(tasks=tasks, reply_cap=cap)
    panel.hurry()
    st.rerun()


def _edit(panel: Panel, cap: int) -> None:
    tasks = () if set_name(panel.workspace.tasks) else panel.workspace.tasks
    if len(tasks) > MOST_EDITED:
        raise LabError(f"These {len(tasks):,} tasks are too many for the table. Edit their file, and load it again.")
    rows = [task.fields() for task in tasks] or [{}] * 4
    names = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)], "")
    st.caption("A row needs a prompt. Fill in any checks, or none for prose. You can paste cells from a spreadsheet.")
    edited = st.data_editor(
        [names | row for row in rows],
        num_rows="dynamic",
        height=260,
        column_config={
            name: st.column_config.TextColumn(help=COLUMNS.get(name), width="large" if name == "prompt" else "small")
            for name in names
        },
        key=f"tasks {st.session_state.draft['opened']}",
    )
    if st.button("Use these tasks", type="primary"):
        cells = ({name: cell for name, cell in row.items() if isinstance(cell, str) and cell.strip()} for row in edited)
        _use(panel, limited([task_of(row, f"Row {number}") for number, row in enumerate(cells, 1) if row]), cap)


def _load(panel: Panel, cap: int) -> None:
    upload = st.file_uploader("JSON Lines, YAML or CSV", max_upload_size=MAX_BYTES // MEGABYTE)
    pasted = st.text_area("Or paste them", placeholder='{"prompt": "What is 2 + 3?", "number": 5}')
    if upload or pasted:
        tasks = read_tasks(upload.getvalue() if upload else pasted)
        st.caption(f"It has {counted(len(tasks), 'task')}, {sum(bool(task.checks) for task in tasks):,} with checks.")
        if st.button("Use this file", type="primary"):
            _use(panel, tasks, cap)


@st.dialog("Tasks", width="large", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    tabs = st.tabs(["Table", "Load a file"])
    cap = st.number_input(
        "Longest reply, in tokens",
        value=panel.workspace.reply_cap or None,
        step=256,
        placeholder="1,024, or the task's own",
        help="Left empty, a thinking model gets 4,096 more.",
        width=260,
    )
    for tab, section in zip(tabs, (_edit, _load), strict=True):
        with tab, errors_shown():
            section(panel, int(cap or 0))
