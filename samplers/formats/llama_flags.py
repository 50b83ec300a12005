"""llama.cpp command lines. They are split into words, and never run."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, NamedTuple

from samplers.engines import engine_of
from samplers.errors import LabError
from samplers.formats.base import SYNONYMS, Document, Format, Reading, all_values
from samplers.formats.llama_server import sampler_names
from samplers.formats.shell_words import Word, is_for_windows, quoted, words_of
from samplers.formats.text_edits import Edit, with_edits
from samplers.parameters import PARAMETERS
from samplers.paths import last_component
from samplers.preset import Preset

_RENAMED = {
    **{"temperature": "temp", "typical_p": "typical", "dynatemp_exponent": "dynatemp-exp", "tfs_z": "tfs"},
    **{"mirostat_eta": "mirostat-lr", "mirostat_tau": "mirostat-ent", "dry_sequence_breakers": "dry-sequence-breaker"},
}
_WITH_A_FLAG = {*engine_of(Preset()).keys, "tfs_z", "adaptive_updt_w_cur"} - {"min_keep"}
FLAG_OF = {key: _RENAMED.get(key, key.replace("_", "-")) for key in PARAMETERS if key in _WITH_A_FLAG}
KEY_OF = {flag: key for key, flag in FLAG_OF.items()} | {
    **{"temperature": "temperature", "typical-p": "typical_p", "top-nsigma": "top_n_sigma", "l": "logit_bias"},
    **{"samplers": "samplers", "sampler-seq": "samplers", "sampling-seq": "samplers"},
}
_REPEATABLE = ("dry_sequence_breakers", "logit_bias")
SWITCHES = ("ignore_eos", "adaptive_updt_w_cur")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_UNESCAPED = {escape: character for character, escape in _ESCAPES.items()} | {'\\"': '"', "\\'": "'"}
_PROGRAM = r"llama-(server|cli|completion)\b"


class _Flag(NamedTuple):
    spelt: str  # With its dashes.
    value: str | None
    words: list[Word]  # Its own, and its value's if that is a sampler's and a word apart.


def key_of(flag: str) -> str | None:
    return KEY_OF.get(flag.lstrip("-").replace("_", "-"))


def number(text: str) -> Any:
    """A number if the text is one. Otherwise the text, for the parameter's own check to refuse by name."""
    try:
        return int(text) if re.fullmatch(r"[+-]?\d{1,20}", text) else float(text)
    except ValueError:
        return text


def _unescaped(found: re.Match[str]) -> str:
    if found["hex"]:
        return bytes.fromhex(found[0].replace("\\x", "")).decode(errors="replace")
    return _UNESCAPED.get(found[0], found[0])


def read_options(reading: Reading, options: Iterable[tuple[str, str | None]]) -> None:
    breakers: list[str] = []
    biases: list[tuple[int, float]] = []
    for spelt, text in options:
        key, flag = key_of(spelt), spelt.lstrip("-")
        if key is None:
            names = {("--" if flag != spelt else "") + name: ours for name, ours in KEY_OF.items()}
            # llama.cpp has hundreds of other flags, so only a near miss of a sampler's is a finding.
            near_miss = (
                len(reading.findings) < 50 and len(flag) > 3 and get_close_matches(flag[:40].lower(), KEY_OF, 1, 0.8)
            )
            reading.note_other(
                spelt, number(text or ""), names, expected=not near_miss and flag.replace("-", "_") not in SYNONYMS
            )
        elif key in SWITCHES:
            reading.put(key, (text or "true").lower() in ("true", "1", "on", "enabled"), spelt)
        elif text is None:
            raise LabError(f"{spelt} needs a value.")
        elif key == "dry_sequence_breakers":
            breaker = re.sub(r"(?P<hex>\\x[0-9a-fA-F]{2})+|\\.", _unescaped, text)
            added = list(breaker) if reading.engine == "ik_llama.cpp" else [breaker]
            if text == "none":
                breakers.clear()
            else:
                breakers += added
            reading.spelling[key] = spelt
        elif key == "logit_bias":
            if not (bias := re.fullmatch(r"(\d{1,10})([+-].+)", text)) or isinstance(number(bias[2]), str):
                raise LabError(f"{spelt} must look like 15043+1 or 15043-inf, not {text[:40]!r}.")
            biases.append((int(bias[1]), float(bias[2])))
            reading.spelling[key] = spelt
        else:
            reading.put(key, text if key == "samplers" else number(text), spelt)
    for key, repeated in (("dry_sequence_breakers", breakers), ("logit_bias", biases)):
        if key in reading.spelling:
            reading.put(key, repeated, reading.spelling[key])


def flag_values(preset: Preset) -> dict[str, list[str | None]]:
    """For each setting, a value for each time that its flag is given. A switch's is None."""
    values = all_values(preset)
    flags: dict[str, list[str | None]] = {key: [] for key in FLAG_OF}
    for key in FLAG_OF.keys() & engine_of(preset).keys:
        value = values[key]
        if key in SWITCHES:
            flags[key] = [None] if value else []
        elif key == "logit_bias":
            flags[key] = [
                f"{token}{'-inf' if bias is False else f'{bias:+}'}" for token, bias in value if isinstance(token, int)
            ]
        elif key == "dry_sequence_breakers":
            if tuple(value) != PARAMETERS[key].neutral:  # Nothing can change the default, so it cannot creep.
                escaped = ["".join(_ESCAPES.get(character, character) for character in text) for text in value if text]
                flags[key] = [*(escaped or ["none"])]
        else:
            flags[key] = [str(value)]
    return flags


def _is_flag(word: Word) -> bool:
    return re.match(r"--?[A-Za-z]", word.text) is not None


def _llama_commands(text: str, lines_are_commands: bool) -> list[list[Word]]:
    """The words of each command, without those such as `wc -l` that only stand around llama.cpp's."""
    commands: list[list[Word]] = []
    for word in words_of(text):
        previous = commands[-1][-1] if commands else None
        # People paste flags a line each, without the shell's continuation marks.
        goes_on = _is_flag(word) or (previous and _is_flag(previous) and key_of(previous.text) not in (None, *SWITCHES))
        if not commands or word.follows == "operator" or (word.follows and lines_are_commands and not goes_on):
            commands.append([])
        commands[-1].append(word)
    return [
        words
        for words in commands
        if _is_flag(words[0])
        or (any(map(_is_flag, words)) and any(re.search(_PROGRAM, word.text) for word in words))
        or any(word.text.startswith("--") and key_of(word.text.partition("=")[0]) for word in words)
    ] or commands[:1]


def _flags_in(commands: list[list[Word]]) -> list[_Flag]:
    flags = []
    for command in commands:
        words = command[::-1]
        while words:
            if not _is_flag(word := words.pop()):
                continue
            spelt, equals, value = word.text.partition("=")
            if equals or not words or key_of(spelt) in SWITCHES:
                flags.append(_Flag(spelt, value if equals else None, [word]))
            else:
                flags.append(_Flag(spelt, words[-1].text, [word, words.pop()] if key_of(spelt) else [word]))
    return flags


def _spelt_out(key: str, values: list[str | None], windows: bool) -> list[str]:
    flag = f"--{FLAG_OF.get(key, key)}"
    return [flag if value is None else f"{flag} {quoted(value, windows)}" for value in values]


def with_flags(text: str, changes: Document, lines_are_commands: bool) -> str:
    """The command line with these sampler flags set, and every other character as it was."""
    commands, windows = _llama_commands(text, lines_are_commands), is_for_windows(text)
    if not commands:
        raise LabError("It holds no command.")
    flags = [flag for flag in _flags_in(commands) if key_of(flag.spelt)]
    if not flags and any(re.search(rf"{_PROGRAM}\s+-", word.text) for word in commands[-1]):
        raise LabError("Its llama.cpp command is inside a quoted word.")  # A flag added outside would not reach it.
    edits, added = [], []
    for key, values in changes.items():
        present, written = [flag for flag in flags if key_of(flag.spelt) == key], _spelt_out(key, values, windows)
        if not present:
            added += written
            continue
        if values:
            flag = present.pop()  # Of a flag that is given twice, the last counts.
            start, end = flag.words[0].start, flag.words[-1].end
            if key in (*SWITCHES, *_REPEATABLE, "samplers"):
                edits.append(Edit(start, end, " ".join(written)))
            elif len(flag.words) == 2:
                edits.append(Edit(flag.words[1].start, end, values[0]))
            else:
                edits.append(Edit(start, end, f"{flag.spelt}={values[0]}"))
        if not values or key in _REPEATABLE:
            edits += [Edit(len(text[: f.words[0].start].rstrip(" \t")), f.words[-1].end, "") for f in present]
    # Beside the other sampler flags, which puts them before any pipe or redirection.
    end = flags[-1].words[-1].end if flags else commands[-1][-1].end
    return with_edits(text, [*edits, Edit(end, end, "".join(f" {flag}" for flag in added))])


def looks_like_flags(text: str) -> bool:
    if re.match(rf"\s*(--[a-zA-Z]|(\$ )?\S*{_PROGRAM})", text):
        return True
    return any(key_of(flag) for flag in re.findall(r"\s--([\w-]+)[\s=]", text))


class LlamaFlags(Format):
    name, label, filename = "llama-cli", "llama.cpp command line", "flags.txt"
    engines = ("llama.cpp", "ik_llama.cpp")
    lines_are_commands = True

    def read(self, reading: Reading) -> None:
        """The document maps names to commands: a llama-swap file holds several."""
        command = reading.document[reading.choose_part(reading.document, reading.part)]
        options = [(flag.spelt, flag.value) for flag in _flags_in(_llama_commands(command, self.lines_are_commands))]
        if not reading.engine and any(
            key_of(flag) in ("tfs_z", "adaptive_updt_w_cur") and text not in ("1", "1.0") for flag, text in options
        ):
            reading.engine = "ik_llama.cpp"
        reading.name = last_component(reading.part)
        read_options(reading, options)

    def settings(self, preset: Preset) -> Document:
        return flag_values(preset) | {"samplers": [";".join(sampler_names(preset))]}

    def write(self, preset: Preset) -> str:
        settings = self.settings(preset)
        return " ".join(flag for key in settings for flag in _spelt_out(key, settings[key], windows=False)) + "\n"

    def edit(self, reading: Reading, changes: Document) -> str:
        return with_flags(reading.text, changes, self.lines_are_commands)
