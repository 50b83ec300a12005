"""Taking a preset away: as a file, as flags, or as a link."""

from dataclasses import replace
from urllib.parse import urljoin

import streamlit as st

from samplers.errors import LabError
from samplers.experiments.convert import ConvertSpec
from samplers.formats import EXPORTS, export, losses_of, reading_of
from samplers.formats.link import link_query
from samplers.registry import experiment
from samplers.ui.dialogs.common import choose_preset, errors_shown, plain
from samplers.ui.panels.panel import Panel
from samplers.views.presets import distance_sentence


@st.dialog("Export a preset", width="medium")
def open_dialog(panel: Panel) -> None:
    index = choose_preset("Preset", panel.workspace, panel.workspace.focus)
    preset = panel.workspace.presets[index]
    names = ["sampler-lab", *(name for name in EXPORTS if name != "sampler-lab")]
    came_as = reading.format.name if (reading := reading_of(preset)) else ""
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
        exported = export(preset, format.name, engine)
        if notes := [*exported.changed, *exported.lost]:
            (st.warning if exported.lost else st.info)("\n".join(f"- {plain(note)}" for note in notes))
        if reading and format.name == came_as and format.keeps_other_fields and reading.other_keys:
            st.caption(
                f"This is your own file, so it still has its other fields: {plain(', '.join(reading.other_keys[:8]))}"
                f"{', and more' * (len(reading.other_keys) > 8)}. To share only the sampler settings, choose "
                "“Sampler Lab preset”."
            )
        distance = st.empty()
        st.code(exported.text, None, height=190, wrap_lines=True)
        st.download_button(
            f"Download {exported.filename}", exported.text, exported.filename, type="primary", on_click="ignore"
        )
        with st.expander("As llama.cpp flags"):
            flags = export(replace(preset, origin=None), "llama-cli")
            st.code(flags.text, None, wrap_lines=True)
            for loss in flags.lost:
                st.caption(plain(loss))
        with st.expander("As a link, which carries the preset and never the prompt"):
            st.code(urljoin(st.context.url or "/", f"./?{link_query(preset)}"), None)
        if (
            exported.lost and exported.preset != preset
        ):  # Last, so that a slow or absent source cannot hold the file back.
            with distance, st.spinner("Measuring the difference…"):
                spec = panel.workspace.spec(ConvertSpec, preset=preset, focus=index, exported=exported.preset)
                try:
                    sentence = distance_sentence(experiment("convert").run(panel.source, spec))
                except LabError as error:
                    sentence = f"The difference could not be measured. {error}"
            unmodelled = " That leaves out what Sampler Lab does not model." * bool(losses_of(preset))
            distance.caption(plain(sentence + unmodelled))
