"""llama-server's .ini presets: command-line flags without their dashes, a section a model."""

import configparser
import io
import re

from samplers.errors import blaming
from samplers.formats.base import Format, Reading
from samplers.formats.llama_flags import KEY_OF, options_for, read_options
from samplers.formats.llama_server import sampler_names
from samplers.preset import STAGE_LETTERS, Preset

TOP, SHARED = "default", "*"  # Where keys before any section go, and the section that every model inherits.
_LETTER_OF = {stage: letter for letter, stage in reversed(STAGE_LETTERS.items())}


def looks_like_ini(text: str) -> bool:
    lines = [line.strip() for line in text.splitlines() if line.strip() and line.strip()[0] not in ";#"]
    return any("=" in line for line in lines) and all(
        re.match(r"\[[^\]\[{\"]+\]|[A-Za-z_][\w.-]*\s*=", line) for line in lines
    )


def _parse(text: str) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=", default_section="")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    # To llama.cpp, ; and # start a comment anywhere, even inside a list of samplers.
    lines = (re.sub("[;#].*", "", line).strip() for line in text.splitlines())
    with blaming("This .ini file cannot be read", configparser.Error):
        parser.read_string("\n".join((f"[{TOP}]", *lines)))
    return parser


class LlamaIni(Format):
    name, label, filename = "llama-ini", "llama.cpp .ini preset", "presets.ini"
    engines = ("llama.cpp",)

    def read(self, reading: Reading) -> None:
        parser = _parse(reading.document)
        models = [name for name in parser.sections() if name not in (TOP, SHARED)]
        section = reading.choose_part(models or [SHARED if SHARED in parser else TOP], reading.part)
        reading.name = section if models else ""
        options = dict(parser.items(SHARED) if parser.has_section(SHARED) else ()) | dict(parser[section])
        flags = {
            re.sub("^LLAMA_ARG_(.*)", lambda found: found[1].lower(), key): value for key, value in options.items()
        }
        read_options(reading, flags.items(), "")

    def write(self, preset: Preset, original: Reading | None) -> str:
        parser, section = _parse(original.document if original else ""), original.part if original else SHARED
        others = parser[section].items() if section in parser else ()
        options = {flag: value or "true" for flag, value in options_for(preset) if not re.search("[;#]", value or "")}
        letters = "".join(_LETTER_OF.get(name, "") for name in sampler_names(preset))
        parser[section] = (
            {key: value for key, value in others if key not in KEY_OF} | options | {"sampler-seq": letters}
        )
        output = io.StringIO()
        parser.write(output)
        return output.getvalue().removeprefix(f"[{TOP}]\n").strip() + "\n"
