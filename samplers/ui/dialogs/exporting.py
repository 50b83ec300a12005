"""Taking a preset away: as a file, as flags, or as a link."""

from urllib.parse import urljoin

import streamlit as st

from samplers.experiments.across_engines import conversion_distance
from samplers.experiments.track import track_of
from samplers.formats import EXPORTS, export
from samplers.formats.link import link_query
from samplers.ui.dialogs.common import choose_preset, errors_shown, plain
from samplers.ui.panels.panel import Panel


@st.dialog("Export a preset", width="medium")
def open_dialog(panel: Panel) -> None:
    index = choose_preset("Preset", panel.setup, panel.setup.focus)
    preset, imported = panel.setup.presets[index], panel.session.imported.get(index)
    names = ["sampler-lab", *(name for name in EXPORTS if name != "sampler-lab")]
    came_as = imported.reading.format.name if imported else ""
    format_column, engine_column = st.columns([3, 2])
    labels = {name: EXPORTS[name].label for name in names} | {
        "sampler-lab": "Sampler Lab preset (also a llama-server request)"
    }
    format = EXPORTS[
        format_column.selectbox("Format", names, names.index(came_as) if came_as in names else 0, labels.__getitem__)
    ]
    engine = engine_column.selectbox(
        "For the engine", format.engines, format.engines.index(preset.engine) if preset.engine in format.engines else 0
    )
    with errors_shown():
        exported = export(preset, format.name, imported, engine)
        notes = [*exported.changed, *exported.lost]
        if exported.lost:
            with st.spinner("Measuring the difference…"):
                notes.append(
                    conversion_distance(track_of(panel.source, panel.setup.but(focus=index)), preset, exported.preset)
                )
        if notes:
            (st.warning if exported.lost else st.info)("\n".join(f"- {plain(note)}" for note in notes))
        st.code(exported.text, None, height=190, wrap_lines=True)
        st.download_button(
            f"Download {exported.filename}", exported.text, exported.filename, type="primary", on_click="ignore"
        )
        with st.expander("As llama.cpp flags"):
            flags = export(preset, "llama-cli")
            st.code(flags.text, None, wrap_lines=True)
            for loss in flags.lost:
                st.caption(plain(loss))
        with st.expander("As a link, which carries the preset and never the prompt"):
            st.code(urljoin(st.context.url or "/", f"./?{link_query(preset)}"), None)
