"""Writing the prompt, or loading a long chat."""

import json
import re

import streamlit as st
from msgspec.structs import replace

from samplers.experiments.spec import LETTERS
from samplers.formats import read_preset
from samplers.notebook.workspace import NO_PLACE, Workspace
from samplers.sources.base import LiveSource
from samplers.sources.chats import read_chat
from samplers.sources.prompt import Message, Prompt
from samplers.ui.dialogs.common import choose_preset, errors_shown
from samplers.ui.panels.panel import Panel
from samplers.ui.session import Notice

EDITABLE_TURNS = 5
THINKING = {None: "The template's default", True: "On", False: "Off"}


def _use(panel: Panel, changed: Workspace, note: str = "") -> None:
    source, now = panel.source, panel.workspace
    if isinstance(source, LiveSource):
        for prompt in changed.prompts:  # One that does not fit is refused here, where it can be edited.
            source.encode(prompt if source.has_template else prompt.as_raw())
    else:
        note += " A dump is a recording, so the prompt applies once a model is loaded."
    # Branches and the clicked token hold as long as the text before the reply is the same.
    fitting = source.fitting if isinstance(source, LiveSource) else lambda prompt: prompt
    starts = [
        [replace(fitting(p), max_tokens=1, stop=(), drop_turns=False) for p in one.prompts] for one in (now, changed)
    ]
    panel.session.replace(changed if starts[0] == starts[1][: len(starts[0])] else changed.but(**NO_PLACE))
    panel.session.notice = Notice(note.strip()) if note else None
    st.rerun()


def _remembered(label: str, name: str, first: str, height: int = 68) -> str:
    """A text box whose content outlasts being hidden, but not the dialog."""
    draft = st.session_state.draft
    draft[name] = st.text_area(label, draft.get(name, first), height=height, key=f"{name} {draft['opened']}")
    return draft[name]


def _turns(prompt: Prompt, shown: bool) -> tuple[Message, ...]:
    draft = st.session_state.draft

    def text(label: str, name: str, first: str) -> str:
        return _remembered(label, name, first) if shown else draft.get(name, first)

    has_system = bool(prompt.messages) and prompt.messages[0].role == "system"
    system = text("System prompt", "system", prompt.messages[0].content if has_system else "")
    turns = list(prompt.messages[has_system:]) or [Message("user", "")]
    earlier, recent = turns[:-EDITABLE_TURNS], turns[-EDITABLE_TURNS:]
    if shown and earlier and not st.checkbox(f"Include the earlier turns, which are not shown ({len(earlier)})", True):
        earlier = []
    for _ in range(draft.get("added", 0)):
        recent.append(Message("assistant" if recent[-1].role == "user" else "user", ""))
    labels = {"user": "User", "assistant": "Assistant"}
    edited = [
        Message(t.role, text(labels.get(t.role, "System"), f"turn {at}", t.content)) for at, t in enumerate(recent)
    ]
    if shown:
        st.button(
            "Add a reply and another turn",
            on_click=lambda: draft.update(added=draft.get("added", 0) + 2),
            help="A turn left empty is dropped.",
        )
    return (*([Message("system", system)] if system else []), *earlier, *(turn for turn in edited if turn.content))


def _may_drop_turns(prompt: Prompt, tab: str) -> bool:
    return bool(prompt.ways_to_shorten()) and st.checkbox(
        "Drop the oldest turns if the chat is too long for the model",
        prompt.drop_turns,
        key=f"drop turns {tab} {st.session_state.draft['opened']}",
        help="The system prompt stays, and each result says how many turns were left out.",
    )


def _write(panel: Panel) -> None:
    prompt, workspace = panel.workspace.prompt, panel.workspace
    is_raw = st.radio(
        "Kind",
        (False, True),
        int(prompt.raw is not None),
        lambda raw: "Raw text" if raw else "A chat, through the model's template",
        horizontal=True,
        label_visibility="collapsed",
    )
    messages = _turns(prompt, shown=not is_raw)
    raw = (
        _remembered("Text to continue", "raw", replace(prompt, messages=messages).as_raw().raw or "", 160)
        if is_raw
        else None
    )
    drop_turns = _may_drop_turns(replace(prompt, messages=messages, raw=raw), "write")
    start_column, length_column, thinking_column = st.columns([2.4, 1, 1.6])
    start = start_column.text_input("Start of the reply", prompt.reply_start, disabled=is_raw)
    length = length_column.number_input("Reply length", value=prompt.max_tokens, step=16, help="In tokens.")
    thinking = thinking_column.selectbox(
        "Thinking", THINKING, list(THINKING).index(prompt.thinking), THINKING.__getitem__, disabled=is_raw
    )
    with st.expander(
        "Stop strings, and more prompts for Compare", expanded=bool(prompt.stop or workspace.more_prompts)
    ):
        stops = st.text_area(
            "Stop strings, one a line. Write \\\\n for a line break.",
            "\n".join(stop.replace("\n", "\\n") for stop in prompt.stop),
            height=68,
        )
        more = st.text_area(
            "More prompts, with a line of three dashes between them. Each replaces the last turn.",
            "\n---\n".join(workspace.more_prompts),
            height=68,
        )
        set_name = st.text_input("Save this set of prompts in the notebook as")
    if st.button("Use this prompt", type="primary"):
        stop = tuple(line.replace("\\n", "\n") for line in stops.split("\n") if line)
        written = Prompt(messages, raw, start, thinking, length, stop, drop_turns)
        more_prompts = tuple(text.strip() for text in re.split(r"(?m)^---\s*$", more) if text.strip())
        if set_name:
            panel.session.notebook.keep_named("prompts", set_name, [written.last_text, *more_prompts])
        _use(panel, workspace.but(prompt=written, more_prompts=more_prompts))


def _load(panel: Panel) -> None:
    upload = st.file_uploader(
        "OpenAI-style messages, a SillyTavern chat file, or a request body that a front end sent", max_upload_size=20
    )
    pasted = st.text_area("Or paste it")
    if not upload and not pasted:
        return
    prompt, request = read_chat(upload.getvalue() if upload else pasted, panel.workspace.prompt.max_tokens)
    imported = read_preset(json.dumps(request), name="From the request") if request else None
    imported = imported if imported and imported.preset.values else None
    size = f"{len(prompt.messages)} messages" if prompt.raw is None else f"{len(prompt.raw):,} characters of text"
    st.caption(
        f"It has {size} and {len(prompt.stop)} stop strings."
        + ("" if request else " If it ended in a reply, that reply is the one to reroll.")
    )
    prompt = replace(prompt, drop_turns=_may_drop_turns(prompt, "load"))
    index = (
        choose_preset("Put its samplers into", panel.workspace, 0)
        if imported and st.checkbox("Take its samplers too", True)
        else None
    )
    if st.button("Use this chat", type="primary"):
        changed = panel.workspace.but(prompt=prompt, more_prompts=())
        if imported and index is not None:
            _use(panel, changed.with_preset(index, imported.preset), f"Its samplers are now preset {LETTERS[index]}.")
        _use(panel, changed)


@st.dialog("Prompt", width="medium", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    for tab, section in zip(st.tabs(["Write", "Load a chat"]), (_write, _load), strict=True):
        with tab, errors_shown():
            section(panel)
