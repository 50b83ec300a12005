"""llama-server's .ini presets: command-line flags without their dashes, a section a model."""

import configparser
import re

from samplers.errors import blaming
from samplers.formats.base import Document, Format, Reading
from samplers.formats.llama_flags import FLAG_OF, SWITCHES, flag_values, key_of, looks_like_flags, read_options
from samplers.formats.llama_server import sampler_names
from samplers.formats.text_edits import Edit, lines_added, with_edits
from samplers.paths import last_component
from samplers.preset import STAGE_LETTERS, Preset

TOP, SHARED = "default", "*"  # Where keys before any section go, and the section that every model inherits.
_LETTER_OF = {stage: letter for letter, stage in reversed(STAGE_LETTERS.items())}
_LINE = re.compile(
    r"^[ \t]*(?:\[(?P<section>[^\]\n]+)\]|(?P<name>[\w.-]+)[ \t]*=[ \t]*(?P<value>(?:[ \t]*[^\s;#])*+)).*\n?", re.M
)


def looks_like_ini(text: str) -> bool:
    lines = [line.strip() for line in text.splitlines() if line.strip() and line.strip()[0] not in ";#"]
    is_command = looks_like_flags(" ".join(lines))  # One may start with `NAME=value`.
    return (
        not is_command
        and any("=" in line for line in lines)
        and all(re.match(r"\[[^\]\[{\"]+\]|[A-Za-z_][\w.-]*\s*=", line) for line in lines)
    )


def _parse(text: str) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=", default_section="")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    # To llama.cpp, ; and # start a comment anywhere, even inside a list of samplers.
    lines = (re.sub("[;#].*", "", line).strip() for line in text.splitlines())
    with blaming("This .ini file cannot be read", configparser.Error):
        parser.read_string("\n".join((f"[{TOP}]", *lines)))
    return parser


def _flag(name: str) -> str:
    return re.sub("^LLAMA_ARG_(.*)", lambda found: found[1].lower(), name)


def _lines_of(text: str, wanted: str) -> list[re.Match[str]]:
    """A section's heading and settings."""
    section, lines = TOP, []
    for line in _LINE.finditer(text):
        section = line["section"] or section
        if section == wanted:
            lines.append(line)
    return lines


def _with_settings(text: str, section: str, changes: Document) -> str:
    def key_in(line: re.Match[str]) -> str | None:
        return key_of(_flag(line["name"] or ""))

    inherited = {key_in(line) for line in _lines_of(text, SHARED) if section != SHARED}
    changes = changes | {key: "false" for key in SWITCHES if key in inherited and changes.get(key, "") is None}
    removed = [line for line in _lines_of(text, section) if changes.get(key_in(line) or "", "") is None]
    text = with_edits(text, [Edit(*line.span(), "") for line in removed])
    lines, edits, added = _lines_of(text, section), [], []
    last = {key_in(line): line for line in lines}
    for key, value in changes.items():
        if value is None:
            continue
        setting = f"{FLAG_OF.get(key, 'sampler-seq')} = {value}"
        if (line := last.get(key)) is None:
            added.append(setting)
        elif key == "samplers":  # The file may have listed names, under another flag.
            edits.append(Edit(line.start("name"), line.end("value"), setting))
        else:
            edits.append(Edit(*line.span("value"), value))
    return with_edits(text, [*edits, lines_added(text, lines[-1].start() if lines else 0, added)])


class LlamaIni(Format):
    name, label, filename = "llama-ini", "llama.cpp .ini preset", "presets.ini"
    engines = ("llama.cpp",)

    def read(self, reading: Reading) -> None:
        parser = _parse(reading.document)
        models = [name for name in parser.sections() if name not in (TOP, SHARED)]
        section = reading.choose_part(models or [SHARED if SHARED in parser else TOP], reading.part)
        reading.name = last_component(section) if models else ""
        options = dict(parser.items(SHARED) if parser.has_section(SHARED) else ()) | dict(parser[section])
        read_options(reading, {_flag(name): value for name, value in options.items()}.items())

    def settings(self, preset: Preset) -> Document:
        settings: Document = {}
        for key, values in flag_values(preset).items():
            # A key is given once, and its value ends at any ; or #.
            usable = [value or "true" for value in values if not re.search("[;#]", value or "")]
            settings[key] = usable[-1] if usable else None
        return settings | {"samplers": "".join(_LETTER_OF.get(name, "") for name in sampler_names(preset))}

    def write(self, preset: Preset) -> str:
        return _with_settings(f"[{SHARED}]\n", SHARED, self.settings(preset))

    def edit(self, reading: Reading, changes: Document) -> str:
        return _with_settings(reading.text, reading.part, changes)
