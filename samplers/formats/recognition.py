"""Works out which format a preset file is in."""

import re
from typing import Any

from samplers.errors import LabError
from samplers.formats.base import Format, KeyedFormat, settings_in
from samplers.formats.gguf_metadata import GgufMetadata
from samplers.formats.koboldcpp import KoboldCpp
from samplers.formats.llama_flags import LlamaFlags, looks_like_flags
from samplers.formats.llama_ini import LlamaIni, looks_like_ini
from samplers.formats.llama_server import LlamaServer, SamplerLab
from samplers.formats.llama_swap import LlamaSwap, commands_in
from samplers.formats.lm_studio import LmStudio, OldLmStudio
from samplers.formats.ollama import Modelfile, OllamaRequest, looks_like_modelfile
from samplers.formats.sillytavern import SillyTavern, SillyTavernRequest
from samplers.formats.textgen import Textgen
from samplers.formats.transformers import GenerationConfig
from samplers.formats.vllm import VllmRequest
from samplers.formats.yaml_text import parse_yaml
from samplers.text_files import parse_json, refuse_deep_nesting

# Where a file fits several equally well, the first wins.
_BY_KEYS: tuple[KeyedFormat, ...] = (
    *(LlamaServer(), SamplerLab(), SillyTavern(), SillyTavernRequest(), VllmRequest(), GenerationConfig()),
    *(KoboldCpp(), Textgen(), LmStudio(), OllamaRequest()),
)
FORMATS: dict[str, Format] = {
    format.name: format for format in (*_BY_KEYS, LlamaFlags(), LlamaIni(), Modelfile(), GgufMetadata())
}
UNKNOWN = (
    "This is not a preset in a known format: JSON or YAML settings, a llama.cpp command line or .ini file, "
    "an Ollama Modelfile or a GGUF."
)


def recognise(text: str) -> tuple[Format, Any]:
    """The format, and the text as its reader wants it."""
    stripped = text.strip()
    if not stripped:
        raise LabError("This is empty.")
    if looks_like_ini(text):
        return FORMATS["llama-ini"], text
    if stripped[0] in "{[":
        refuse_deep_nesting(text)
        document = parse_json(text)
        if not isinstance(document, dict):
            raise LabError("A preset must be a JSON object of settings, not a list.")
        settings = settings_in(document)
        return max((*_BY_KEYS, OldLmStudio()), key=lambda format: format.fit(settings)), settings
    if looks_like_modelfile(text):
        return FORMATS["ollama"], text
    has_commands = re.search(r"^[ \t]*cmd:", text, re.MULTILINE)
    if looks_like_flags(re.sub("(?m)^[ \t]*#.*", "", text)) and not has_commands:
        return FORMATS["llama-cli"], {"": text}
    document = parse_yaml(text)
    if commands := commands_in(document):
        return LlamaSwap(), commands
    if not isinstance(document, dict):
        raise LabError(UNKNOWN)
    return FORMATS["textgen"], document
