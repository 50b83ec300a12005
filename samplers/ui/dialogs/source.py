"""Choosing where logits come from."""

import hashlib
import time
from pathlib import Path
from typing import Any

import streamlit as st

from samplers.paths import data_path, last_component
from samplers.runners import generate
from samplers.runners.recording import record
from samplers.sources import SAMPLES, anchored, hub, plan_for
from samplers.sources.base import LiveSource
from samplers.sources.discovery import local_models
from samplers.sources.memory_plan import MemoryPlan
from samplers.sources.model import Model
from samplers.sources.spec import CACHE_TYPES, MAX_WIDTH, SourceSpec
from samplers.ui.dialogs.common import choose_preset, errors_shown, plain, progress_bar, without_options
from samplers.ui.panels.panel import Panel
from samplers.ui.session import Session


def _open(session: Session, spec: SourceSpec) -> None:
    checked = anchored(spec)
    session.notice = None
    session.load(lambda _: checked)
    st.rerun()


def _number(column: Any, label: str, value: int | None, placeholder: str, meaning: str | None, step: int = 1) -> Any:
    """Streamlit lets a number be cleared only if its default is empty, so the value goes in through its key."""
    key = f"{label} {st.session_state.draft['opened']}"
    st.session_state.setdefault(key, value)
    return column.number_input(label, 0, value=None, step=step, key=key, placeholder=placeholder, help=meaning)


def _model_settings(spec: SourceSpec) -> dict[str, Any]:
    context, threads, layers = st.columns(3)
    width, cache_type, experts = st.columns(3, vertical_alignment="bottom")
    settings = {
        "context": _number(
            context,
            "Context size",
            spec.context or None,
            "the model's limit",
            "The most tokens in a prompt and its reply together. Memory is taken only as texts need it.",
            1024,
        ),
        "threads": _number(threads, "Threads", spec.threads or None, "all cores", None),
        "gpu_layers": _number(
            layers,
            "GPU layers",
            None if spec.gpu_layers < 0 else spec.gpu_layers,
            "all",
            "Used when llama-cpp-python was built for a GPU.",
        ),
        "width": _number(
            width,
            "Width",
            spec.width or None,
            "8",
            "llama.cpp rounds differently when it writes several replies at once. The model rounds as it does for "
            "this many, so another width can write other texts. 1 matches llama-server, and writes one at a time.",
        ),
        "cache_type": cache_type.selectbox(
            "Cache type",
            CACHE_TYPES,
            CACHE_TYPES.index(spec.cache_type),
            help="How the model stores the text that it has read. q8_0 takes about half the memory of f16, "
            "and q4_0 a quarter. Both change the texts.",
        ),
        "cpu_experts": experts.checkbox(
            "Experts on the CPU", spec.cpu_experts, help="Keeps most of a mixture-of-experts model out of GPU memory."
        ),
    }
    return {name: value for name, value in settings.items() if value is not None}


@st.cache_data(ttl=10, show_spinner="Working out its memory…")
def _plan(settings: dict[str, Any]) -> MemoryPlan:
    return plan_for(SourceSpec(**settings))


def _local_model(panel: Panel) -> None:
    # Fixed while the dialog is open, or its fields would be reset by the model that it asks for.
    spec = st.session_state.draft.setdefault("model", panel.workspace.last_model or SourceSpec(""))
    if st.button(
        "Use the starter model",
        help="SmolLM2-135M-Instruct: a 270 MB download from the Hugging Face Hub, the first time.",
    ):
        panel.on_starter()
        st.rerun()
    found = local_models()
    placeholder = "Choose one" if found else "None found in the Hugging Face, LM Studio or Ollama folders"
    picked = st.selectbox("A GGUF on this machine", found, None, found.__getitem__, placeholder=placeholder)
    typed = st.text_input("Or the path of a GGUF", spec.location, help="For a split model, any of its parts.")
    location = str(picked if picked and typed in ("", spec.location) else typed)
    settings: dict[str, Any] = {"location": location} | _model_settings(spec)
    if st.button("Load the model", type="primary"):
        panel.session.adjust(last_model=SourceSpec(**settings))
        _open(panel.session, SourceSpec(**settings))
    if location:
        source = panel.source
        plan = source.plan if isinstance(source, Model) and source.spec == SourceSpec(**settings) else _plan(settings)
        (st.warning if plan.longest < plan.limit else st.info)(plain(without_options(" ".join(plan.sentences()))))


def _hub(panel: Panel) -> None:
    address = st.selectbox(
        "A repository, as owner/name or owner/name:quantisation",
        hub.RECOMMENDED,
        None,
        accept_new_options=True,
        placeholder="Choose one, or type your own",
    )
    if not address:
        st.caption(
            "  \n".join(
                f"**{plain(name.split('/')[1].split('-GGUF')[0])}**: {merit}."
                for name, merit in hub.RECOMMENDED.items()
            )
        )
        return
    models = st.cache_data(ttl=600, show_spinner="Asking the Hub for sizes…")(hub.matching_models)(address)
    model = st.selectbox("Quantisation", models, format_func=lambda model: f"{model.name} ({model.size_text})")
    if st.button(f"Download {model.size_text} and load", type="primary"):
        panel.session.load(lambda progress: SourceSpec(str(hub.download_model(model, progress))))
        st.rerun()


def _stored(uploads: list[Any]) -> Path:
    """Uploads are kept as files, so that they can be mapped, and opened again after a restart."""
    folder = data_path(
        "uploads",
        hashlib.sha256(b"".join(hashlib.sha256(upload.getbuffer()).digest() for upload in uploads)).hexdigest()[:16],
    )
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / last_component(upload.name) for upload in uploads]
    for upload, path in zip(uploads, paths, strict=True):
        if not path.exists() or path.stat().st_size != upload.size:
            path.write_bytes(upload.getbuffer())
    return paths[0] if len(paths) == 1 else folder


def _dump(panel: Panel) -> None:
    if sample := st.pills("A bundled sample", SAMPLES, format_func=SAMPLES.__getitem__):
        _open(panel.session, SourceSpec(sample))
    with st.form("dump", border=False):
        formats = ".npy, .npz, safetensors, CSV, a saved response, a llama-perplexity file, or llama-debug's files"
        uploads = st.file_uploader(f"Or your own logits: {formats}", accept_multiple_files=True)
        typed = st.text_input(
            "Or the path of a dump", help="Best for large files, which are then read a row at a time."
        )
        vocabulary = st.text_input("Token texts from", placeholder="A GGUF or tokenizer.json, if the dump has only ids")
        if st.form_submit_button("Open the dump", type="primary"):
            _open(panel.session, SourceSpec(str(_stored(uploads)) if uploads else typed, vocabulary=vocabulary.strip()))


def _server(panel: Panel) -> None:
    spec = panel.workspace.last_server or SourceSpec("http://127.0.0.1:8080")
    with st.form("server", border=False):
        url = st.text_input(
            "Address of llama-server, ik_llama.cpp, vLLM, Ollama or another OpenAI-compatible server",
            spec.location,
        )
        model, key, width = st.columns([2, 2, 1.4])
        name = model.text_input("Model", spec.model, placeholder="if it serves several")
        api_key = key.text_input(
            "API key", type="password", autocomplete="off", help="Sent only to this address, and never saved."
        )
        at_once = width.number_input(
            "Requests at once",
            0,
            MAX_WIDTH,
            spec.width or None,
            placeholder="its slots",
            help="With 1, a llama-server repeats its seeds.",
        )
        if st.form_submit_button("Connect", type="primary"):
            asked = anchored(
                SourceSpec(url if "://" in url else f"http://{url}", model=name.strip(), width=at_once or 0)
            )
            panel.session.adjust(last_server=asked)
            panel.session.api_keys |= {asked.location: api_key} if api_key else {}
            _open(panel.session, asked)


def _record(panel: Panel) -> None:
    source, workspace = panel.source, panel.workspace
    if not isinstance(source, LiveSource):
        st.info("Load a model or connect to a server first. Its logits can then be saved here, to use without it.")
        return
    with st.form("record", border=False):
        index = choose_preset("Record the reroll of", workspace, workspace.focus)
        seed = st.number_input("Seed", 0, value=workspace.seed)
        text = st.text_area("Or feed this text through the model, after the prompt")
        asked = st.form_submit_button("Record", type="primary")
    if asked:
        progress, path = progress_bar(), data_path("dumps", time.strftime("%Y-%m-%d-%H%M%S.npz"))
        if text:
            tokens = source.vocabulary.tokenize(text)
            workspace = workspace.but(prompt=workspace.prompt.with_room_for(len(tokens)))
        else:
            tokens = generate(source, workspace.prompt, [workspace.presets[index]], [seed]).complete(progress)[0].tokens
        path.parent.mkdir(parents=True, exist_ok=True)
        record(source, source.encode(workspace.prompt), tokens, path, progress)
        progress(1, " ".join([f"Recorded {len(tokens)} rows in {path}.", *workspace.dropped_turns(source)]))
        st.download_button("Download the dump", path.read_bytes, path.name, on_click="ignore")


@st.dialog("Source of the logits", width="medium", on_dismiss="rerun")
def open_dialog(panel: Panel) -> None:
    sections = {"Model": _local_model, "Hugging Face": _hub, "Server": _server, "Dump": _dump, "Record a dump": _record}
    for tab, section in zip(st.tabs(list(sections)), sections.values(), strict=True):
        with tab, errors_shown():
            section(panel)
