"""Ollama's Modelfile, and the `options` of its requests."""

import re

from samplers.engines import ENGINES
from samplers.engines.checks import Finding
from samplers.formats.base import Document, Format, KeyedFormat, Reading, all_values
from samplers.formats.llama_flags import number
from samplers.formats.llama_server import LLAMA_KEYS
from samplers.formats.text_edits import Edit, lines_added, with_edits
from samplers.preset import Preset

# Those that Ollama lacks are read too, so that the check can say so.
NAMES = {key: key for key in (*LLAMA_KEYS, "tfs_z")}
EXPECTED = frozenset(
    {"seed", "stop", "num_predict", "num_keep", "num_ctx", "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap"}
)
# A triple-quoted block is matched too, so that a PARAMETER line inside a system prompt is passed over.
_STATEMENT = re.compile(r'""".*?"""|^[ \t]*PARAMETER[ \t]+(\S+)[ \t]+((?!""")[^\r\n]*)\r?\n?', re.I | re.M | re.S)


def looks_like_modelfile(text: str) -> bool:
    return re.search(r"^[ \t]*(FROM[ \t]+\S+[ \t\r]*$|PARAMETER[ \t]+\w+[ \t])", text, re.I | re.M) is not None


def _with_parameters(text: str, changes: Document) -> str:
    text = _STATEMENT.sub(lambda found: "" if changes.get(found[1], "") is None else found[0], text)
    present = [statement for statement in _STATEMENT.finditer(text) if statement[1]]
    last = {statement[1]: statement for statement in present}
    values = {key: value for key, value in changes.items() if value is not None}
    edits = [Edit(*last[key].span(2), str(value)) for key, value in values.items() if key in last]
    added = [f"PARAMETER {key} {value}" for key, value in values.items() if key not in last]
    return with_edits(text, [*edits, lines_added(text, present[-1].end(2) if present else len(text.rstrip()), added)])


class Modelfile(Format):
    name, label, filename = "ollama", "Ollama Modelfile", "Modelfile"
    engines = ("ollama",)

    def read(self, reading: Reading) -> None:
        for statement in _STATEMENT.finditer(reading.document):
            if key := statement[1]:
                value = number(statement[2].strip().strip('"'))
                if key in NAMES:
                    reading.put(key, value)
                else:
                    reading.note_other(key, value, NAMES, key in EXPECTED)
        for key in ("temperature", "top_p"):
            if reading.values.get(key, 1) != 1 and reading.engine in ("", "ollama"):
                message = f"Ollama's /v1 API replaces a Modelfile's {key} with 1 unless the request sets it."
                reading.findings.append(Finding(key, message, f"Send {key} with each /v1 request, or use /api/chat"))

    def settings(self, preset: Preset) -> Document:
        values = all_values(preset)
        return {key: values[key] if key in ENGINES["ollama"].keys else None for key in NAMES}

    def write(self, preset: Preset) -> str:
        return _with_parameters("# Name your model after FROM.\nFROM ./model.gguf\n", self.settings(preset))

    def edit(self, reading: Reading, changes: Document) -> str:
        return _with_parameters(reading.text, changes)


class OllamaRequest(KeyedFormat):
    name, label = "ollama-request", "Ollama request"
    engines = ("ollama",)
    names, expected = NAMES, EXPECTED

    def fit(self, document: Document) -> tuple[bool, int]:
        return (True, 500) if isinstance(document.get("options"), dict) else (False, 0)

    def read(self, reading: Reading) -> None:
        self.read_keys(reading, reading.document["options"])
        for key, value in reading.document.items():
            if key != "options":
                reading.note_other(key, value, self.names, expected=True)
