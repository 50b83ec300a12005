"""Ollama's Modelfile, and the `options` of its requests."""

import re

from samplers.engines import ENGINES
from samplers.engines.checks import Finding
from samplers.formats.base import Document, Format, KeyedFormat, Reading, all_values
from samplers.formats.llama_flags import number
from samplers.formats.llama_server import LLAMA_KEYS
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

    def write(self, preset: Preset, original: Reading | None) -> str:
        text = original.document if original else "# Name your model after FROM.\nFROM ./model.gguf"
        others, values = _STATEMENT.sub(lambda found: "" if found[1] in NAMES else found[0], text), all_values(preset)
        return others.rstrip() + "\n" + "".join(f"PARAMETER {key} {values[key]}\n" for key in ENGINES["ollama"].keys)


class OllamaRequest(KeyedFormat):
    name, label = "ollama-request", "Ollama request"
    engines = ("ollama",)
    names, expected = NAMES, EXPECTED

    def fit(self, document: Document) -> tuple[bool, int]:
        return (True, 500) if isinstance(document.get("options"), dict) else (False, 0)

    def read(self, reading: Reading) -> None:
        self.read_keys(reading, reading.document["options"])
        reading.other_keys += [key for key in reading.document if key != "options"]
