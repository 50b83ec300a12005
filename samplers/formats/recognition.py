"""Works out which format a preset file is in."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from samplers.errors import LabError, blaming
from samplers.formats.base import Format, KeyedFormat
from samplers.formats.gguf_metadata import GgufMetadata
from samplers.formats.koboldcpp import KoboldCpp
from samplers.formats.llama_flags import LlamaFlags, looks_like_flags
from samplers.formats.llama_ini import LlamaIni, looks_like_ini
from samplers.formats.llama_server import LlamaServer, SamplerLab
from samplers.formats.lm_studio import LmStudio
from samplers.formats.ollama import Modelfile, OllamaRequest, looks_like_modelfile
from samplers.formats.sillytavern import SillyTavern, SillyTavernRequest
from samplers.formats.textgen import Textgen
from samplers.formats.transformers import GenerationConfig
from samplers.formats.vllm import VllmRequest
from samplers.text_files import MAX_NESTING, parse_json, refuse_deep_nesting

# Where a file fits several equally well, the first wins.
_BY_KEYS: tuple[KeyedFormat, ...] = (
    *(LlamaServer(), SamplerLab(), SillyTavern(), SillyTavernRequest(), VllmRequest(), GenerationConfig()),
    *(KoboldCpp(), Textgen(), LmStudio(), OllamaRequest()),
)
FORMATS: dict[str, Format] = {
    format.name: format for format in (*_BY_KEYS, LlamaFlags(), LlamaIni(), Modelfile(), GgufMetadata())
}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
MAX_YAML_VALUES = 100_000
UNKNOWN = (
    "This is not a preset in a known format: JSON or YAML settings, a llama.cpp command line or .ini file, "
    "an Ollama Modelfile or a GGUF."
)


def _parse_yaml(text: str) -> Any:
    with blaming("This is not valid YAML", yaml.YAMLError, ValueError):
        depth = 0
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise LabError(f"This is nested more than {MAX_NESTING} levels deep.")
        document = yaml.load(text, _LOADER)
    for count, _ in enumerate(_members(document)):  # Aliases can make a small file stand for a vast one.
        if count > MAX_YAML_VALUES:
            raise LabError(f"This YAML stands for more than {MAX_YAML_VALUES:,} values.")
    return document


def _members(document: Any) -> Iterator[tuple[Any, Any]]:
    pending = [("", document)]
    while pending:
        yield (member := pending.pop())
        if isinstance(member[1], dict | list):
            pending += reversed(list(member[1].items() if isinstance(member[1], dict) else enumerate(member[1])))  # type: ignore[arg-type]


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
        if isinstance(document.get("preset"), dict):  # SillyTavern's master export.
            document = document["preset"]
        return max(_BY_KEYS, key=lambda format: format.fit(document)), document
    if looks_like_modelfile(text):
        return FORMATS["ollama"], text
    has_commands = re.search(r"^[ \t]*cmd:", text, re.MULTILINE)
    if looks_like_flags(re.sub("(?m)^[ \t]*#.*", "", text)) and not has_commands:
        return FORMATS["llama-cli"], {"": text}
    document = _parse_yaml(text)
    commands = {
        str(name): value["cmd"]
        for name, value in _members(document)
        if isinstance(value, dict) and isinstance(value.get("cmd"), str)
    }
    if commands:  # A llama-swap configuration.
        return FORMATS["llama-cli"], commands
    if not isinstance(document, dict):
        raise LabError(UNKNOWN)
    return FORMATS["textgen"], document
