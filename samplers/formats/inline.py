"""A preset from the words that name it: a file, a starter, or settings such as "temperature=0.6 min_p=0.1"."""

import re
from difflib import get_close_matches
from typing import Any

from samplers.engines import engine_of
from samplers.engines.editing import on_engine, set_value
from samplers.engines.starters import STARTERS
from samplers.errors import LabError
from samplers.formats.importing import import_file
from samplers.parameters import PARAMETERS
from samplers.paths import typed_path
from samplers.preset import Preset, is_setting
from samplers.text_files import parse_json

_SETTING = re.compile(r"""[\s,;]*-{0,2}([\w-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'[^']*'|\[.*\](?=[\s,;]|$)|[^\s,]+)[\s,;]*""")
_ALIASES = {"temp": "temperature", "repetition_penalty": "repeat_penalty"}


def is_inline(words: str) -> bool:
    return re.match(r"\s*[\w-]+\s*=", words) is not None and not (len(words) < 250 and typed_path(words).exists())


def _value(text: str) -> Any:
    text = text.rstrip(";")
    if text[:1] in ('"', "["):
        return parse_json(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text.strip("'"))


def read_inline(words: str, engine: str | None = None) -> Preset:
    """Settings that are left out keep the engine's defaults. `name` and `engine` may be among them."""
    given: dict[str, Any] = {}
    at = 0
    while at < len(words):
        if not (found := _SETTING.match(words, at)):
            raise LabError(f'Settings look like "temperature=0.6 min_p=0.1", not {words[at : at + 40]!r}.')
        key, at = found[1].lower().replace("-", "_"), found.end()
        if (key := _ALIASES.get(key, key)) in given:
            raise LabError(f"{key} is set twice.")
        given[key] = found[2].strip("\"'") if key == "name" else _value(found[2])
    preset, name = Preset(given.pop("engine", engine or "llama.cpp")), given.pop("name", " ".join(words.split()))
    for key in sorted(given, key=lambda key: key == "samplers"):  # A stated order stands as it is.
        if not is_setting(key):
            near = get_close_matches(key, PARAMETERS, 1)
            raise LabError(f"{key} is not a sampler setting." + (f" Did you mean {near[0]}?" if near else ""))
        if key != "samplers" and key not in engine_of(preset).keys:
            raise LabError(
                f"{preset.engine} has no setting {key}. Any OpenAI-compatible server counts as vllm."
                if preset.engine == "vllm"
                else f"{preset.engine} has no setting {key}."
            )
        preset = set_value(preset, key, given[key])
    return preset.named(name)


def preset_named(words: str, engine: str | None = None, usual_engine: str = "") -> tuple[Preset, list[str]]:
    """With what the check finds in a file. `usual_engine` is for inline settings, where no engine is asked for."""
    if words in STARTERS and not typed_path(words).exists():
        return on_engine(STARTERS[words][0], engine or "llama.cpp"), []
    imported = None if is_inline(words) else import_file(words, engine)
    preset = imported.preset if imported else read_inline(words, engine or usual_engine)
    if refused := engine_of(preset).refused(preset):
        raise LabError(f"{words}: {refused[0].message}")
    return preset, [finding.message for finding in imported.findings()] if imported else []
