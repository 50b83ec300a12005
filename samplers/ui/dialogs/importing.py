"""Bringing in a preset of any format, or another person's report."""

import json
import re

import streamlit as st

from samplers.formats import Imported, import_file, name_of_file, read_preset
from samplers.formats.link import preset_from_link
from samplers.notebook.report import import_report
from samplers.parameters import ENGINE_NAMES
from samplers.ui.dialogs.common import choose_preset, errors_shown, plain
from samplers.ui.panels.panel import Panel
from samplers.ui.session import Notice

FORMATS = (
    "Our JSON, SillyTavern, KoboldCpp, textgen, LM Studio, a Modelfile, generation_config.json, a request body, "
    "an .ini, or a notebook report"
)


def _report(panel: Panel, data: bytes) -> None:
    entry = import_report(data)
    st.text(f"A report: {entry.name}")
    if st.button("Add it to the notebook", type="primary"):
        panel.session.notebook.add(entry, once=True)
        panel.session.notice = Notice(f"“{entry.name}” is now in the notebook.")
        st.rerun()


@st.dialog("Import a preset or a report", width="medium", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    upload = st.file_uploader(FORMATS, max_upload_size=100)
    pasted = st.text_area("Or paste it, a link, a llama.cpp command line, or the path of a GGUF", height=68).strip()
    location = panel.workspace.source.location
    if (
        not upload
        and not pasted
        and location.endswith(".gguf")
        and st.checkbox("Use the loaded model's own sampling metadata")
    ):
        pasted = location
    with errors_shown():
        if upload and upload.getvalue()[:100].lstrip(b"\xef\xbb\xbf").lower().startswith(b"<!doctype html"):
            _report(panel, upload.getvalue())
        elif upload or pasted:
            if link := re.fullmatch(r"https?://\S*[?&]preset=([\w-]*)\S*", pasted):
                pasted = json.dumps(preset_from_link(link[1]).to_dict())

            def read(engine: str | None, part: str) -> Imported:
                if upload:
                    return read_preset(upload.getvalue(), engine, part, name_of_file(upload.name))
                is_path = pasted.rstrip("\"'").endswith(".gguf") and " -" not in pasted and "\n" not in pasted
                return import_file(pasted, engine) if is_path else read_preset(pasted, engine, part, "Pasted")

            first = read(None, "")
            engine_column, part_column = st.columns(2)
            engine = engine_column.selectbox("Read it as", ENGINE_NAMES, ENGINE_NAMES.index(first.preset.engine))
            part = part_column.selectbox("Which preset", first.reading.parts) if len(first.reading.parts) > 1 else ""
            imported = read(None if engine == first.preset.engine else engine, part)
            findings = imported.findings()
            st.caption(
                f"Recognised: {plain(imported.reading.format.label)}. "
                f"{'The Presets page can fix these:' if findings else 'The check finds nothing wrong.'}"
            )
            if findings:
                st.warning("\n".join(f"- {plain(finding.message)}" for finding in findings[:8]))
            if imported.reading.other_keys:
                st.caption(f"Not sampler settings: {plain(', '.join(imported.reading.other_keys[:60]))}")
            index = choose_preset("Put it into", panel.workspace, 0)
            if st.button("Use this preset", type="primary"):
                panel.session.set_preset(index, imported.preset)
                st.rerun()
