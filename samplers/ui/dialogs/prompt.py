"""Writing the prompt, or loading a long chat."""

import json
import re

import streamlit as st

from samplers.experiments.setup import LETTERS
from samplers.formats import read_preset
from samplers.sources.chats import read_chat
from samplers.sources.prompt import MAX_REPLY_TOKENS, Message, Prompt
from samplers.ui.dialogs.common import choose_preset, errors_shown
from samplers.ui.panels.panel import Panel
from samplers.ui.session import NOTEBOOK, Notice

EDITABLE_TURNS = 5
THINKING = {None: "The template's default", True: "On", False: "Off"}


def _use(panel: Panel, prompt: Prompt, more_prompts: tuple[str, ...], note: str = "") -> None:
    if panel.source.writes:
        panel.source.encode(prompt)  # A prompt that does not fit is refused here, where it can be edited.
    else:
        note += " A dump is a recording, so the prompt applies once a model is loaded."
    panel.session.update(prompt=prompt, more_prompts=more_prompts, path=())
    panel.session.notice = Notice(note.strip()) if note else None
    for open_panel in panel.session.panels.values():
        open_panel.forget_source()
    st.rerun()


def _turns(prompt: Prompt) -> tuple[Message, ...]:
    has_system = bool(prompt.messages) and prompt.messages[0].role == "system"
    system = st.text_area("System prompt", prompt.messages[0].content if has_system else "", height=68)
    turns = list(prompt.messages[has_system:]) or [Message("user", "")]
    earlier, recent = turns[:-EDITABLE_TURNS], turns[-EDITABLE_TURNS:]
    if earlier and not st.checkbox(f"Keep the {len(earlier)} earlier turns", True):
        earlier = []
    for _ in range(st.session_state.get("added_turns", 0)):
        recent.append(Message("assistant" if recent[-1].role == "user" else "user", ""))
    labels = {"user": "User", "assistant": "Assistant"}
    edited = [
        Message(turn.role, st.text_area(labels.get(turn.role, "System"), turn.content, height=68, key=f"turn {at}"))
        for at, turn in enumerate(recent)
    ]
    st.button(
        "Add a reply and another turn",
        on_click=lambda: st.session_state.update(added_turns=st.session_state.get("added_turns", 0) + 2),
        help="A turn left empty is dropped.",
    )
    return (*([Message("system", system)] if system else []), *earlier, *(turn for turn in edited if turn.content))


def _write(panel: Panel) -> None:
    prompt, setup = panel.setup.prompt, panel.setup
    is_raw = st.radio(
        "Kind",
        (False, True),
        int(prompt.raw is not None),
        lambda raw: "Raw text" if raw else "A chat, through the model's template",
        horizontal=True,
        label_visibility="collapsed",
    )
    raw = st.text_area("Text to continue", prompt.as_raw().raw, height=160) if is_raw else None
    messages = prompt.messages if is_raw else _turns(prompt)
    start_column, length_column, thinking_column = st.columns([2.4, 1, 1.6])
    start = start_column.text_input("Start of the reply", prompt.reply_start, disabled=is_raw)
    length = length_column.number_input("Reply length", 1, MAX_REPLY_TOKENS, prompt.max_tokens, 16, help="In tokens.")
    thinking = thinking_column.selectbox(
        "Thinking", THINKING, list(THINKING).index(prompt.thinking), THINKING.__getitem__, disabled=is_raw
    )
    with st.expander("Stop strings, and more prompts for Compare", expanded=bool(prompt.stop or setup.more_prompts)):
        stops = st.text_area(
            "Stop strings, one a line. Write \\\\n for a line break.",
            "\n".join(stop.replace("\n", "\\n") for stop in prompt.stop),
            height=68,
        )
        more = st.text_area(
            "More prompts, with a line of three dashes between them. Each replaces the last turn.",
            "\n---\n".join(setup.more_prompts),
            height=68,
        )
        set_name = st.text_input("Save this set of prompts in the notebook as")
    if st.button("Use this prompt", type="primary"):
        stop = tuple(line.replace("\\n", "\n") for line in stops.split("\n") if line)
        written = Prompt(messages, raw, start, thinking, length, stop)
        more_prompts = tuple(text.strip() for text in re.split(r"(?m)^---\s*$", more) if text.strip())
        if set_name:
            NOTEBOOK.keep_named("prompts", set_name, [written.last_text, *more_prompts])
        st.session_state.added_turns = 0
        _use(panel, written, more_prompts)


def _load(panel: Panel) -> None:
    upload = st.file_uploader(
        "OpenAI-style messages, a SillyTavern chat file, or a request body that a front end sent", max_upload_size=20
    )
    pasted = st.text_area("Or paste it")
    if not upload and not pasted:
        return
    prompt, request = read_chat(upload.getvalue() if upload else pasted, panel.setup.prompt.max_tokens)
    imported = read_preset(json.dumps(request), name="From the request") if request else None
    imported = imported if imported and imported.preset.values else None
    size = f"{len(prompt.messages)} turns" if prompt.raw is None else f"{len(prompt.raw):,} characters of text"
    st.caption(
        f"It has {size} and {len(prompt.stop)} stop strings."
        + ("" if request else " If it ended in a reply, that reply is the one to reroll.")
    )
    index = (
        choose_preset("Put its samplers into", panel.setup, 0)
        if imported and st.checkbox("Take its samplers too", True)
        else None
    )
    if st.button("Use this chat", type="primary"):
        if imported and index is not None:
            panel.session.set_preset(index, imported.preset)
            panel.session.imported[index] = imported
        _use(panel, prompt, (), "" if index is None else f"Its samplers are now preset {LETTERS[index]}.")


@st.dialog("Prompt", width="medium", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    for tab, section in zip(st.tabs(["Write", "Load a chat"]), (_write, _load), strict=True):
        with tab, errors_shown():
            section(panel)
