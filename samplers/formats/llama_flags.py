"""llama.cpp command lines. They are split into words, and never run."""

import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from samplers.engines import engine_of
from samplers.errors import LabError, blaming
from samplers.formats.base import SYNONYMS, Format, Reading, all_values
from samplers.formats.llama_server import sampler_names
from samplers.parameters import PARAMETERS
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
MAX_COMMAND = 100_000
SWITCHES = ("ignore_eos", "adaptive_updt_w_cur")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
Options = list[tuple[str, str | None]]


def number(text: str) -> Any:
    """A number if the text is one. Otherwise the text, for the parameter's own check to refuse by name."""
    try:
        return int(text) if re.fullmatch(r"[+-]?\d{1,20}", text) else float(text)
    except ValueError:
        return text


def read_options(reading: Reading, options: Iterable[tuple[str, str | None]], dashes: str) -> None:
    breakers: list[str] = []
    biases: list[tuple[int, float]] = []
    for flag, text in options:
        key, spelt = KEY_OF.get(flag.replace("_", "-")), dashes + flag
        if key is None:
            names = {dashes + name: ours for name, ours in KEY_OF.items()}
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
            unescaped = {escape: character for character, escape in _ESCAPES.items()} | {'\\"': '"', "\\'": "'"}
            breaker = re.sub(r"\\.", lambda found: unescaped.get(found[0], found[0]), text)  # noqa: B023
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


def options_for(preset: Preset) -> Options:
    values, options = all_values(preset), Options()
    for key in (key for key in FLAG_OF if key in engine_of(preset).keys):
        flag, value = FLAG_OF[key], values[key]
        if key in SWITCHES:
            options += [(flag, None)] if value else []
        elif key == "logit_bias":
            options += [
                (flag, f"{token}{'-inf' if bias is False else f'{bias:+}'}")
                for token, bias in value
                if isinstance(token, int)
            ]
        elif key == "dry_sequence_breakers":
            if tuple(value) != PARAMETERS[key].neutral:  # Nothing can change the default, so it cannot creep.
                escaped = ["".join(_ESCAPES.get(character, character) for character in text) for text in value if text]
                options += [(flag, text) for text in escaped or ["none"]]
        else:
            options.append((flag, str(value)))
    return options


def _words(command: str) -> list[str]:
    if len(command) > MAX_COMMAND:
        raise LabError(f"This command line is too long: the limit is {MAX_COMMAND:,} characters.")
    command = re.sub(r"[\\^`][ \t]*\r?\n", " ", command)  # Continued lines, in any shell.
    lexer = shlex.shlex(re.sub(r"(?m)(^|\s)#(\s.*|--.*|\w.*)?$", r"\1", command), posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if re.search(r"(\b[A-Za-z]:|\.)\\\w", command):
        lexer.escape = ""  # A Windows path.
    with blaming("This command line cannot be split into words", ValueError):
        return list(lexer)


def _split(command: str) -> tuple[Options, list[str]]:
    """The flags with their values, and the words that are not about sampling."""
    words, options, others = _words(command)[::-1], Options(), []
    while words:
        word = words.pop()
        flag, equals, value = word.lstrip("-").partition("=")
        key = KEY_OF.get(flag.replace("_", "-"))
        if not re.match(r"--?[A-Za-z]", word):
            others.append(word)
        elif key is None:
            others.append(word)
            options.append((flag, value or (words[-1] if words else None)))
        else:
            options.append((flag, value if equals else words.pop() if words and key not in SWITCHES else None))
    return options, others


def looks_like_flags(text: str) -> bool:
    if re.match(r"\s*(--[a-zA-Z]|(\$ )?\S*llama-(server|cli|completion)\b)", text):
        return True
    return any(flag.replace("_", "-") in KEY_OF for flag in re.findall(r"\s--([\w-]+)[\s=]", text))


class LlamaFlags(Format):
    name, label, filename = "llama-cli", "llama.cpp command line", "flags.txt"
    engines = ("llama.cpp", "ik_llama.cpp")

    def read(self, reading: Reading) -> None:
        """The document maps names to commands: a llama-swap file holds several."""
        options, _ = _split(reading.document[reading.choose_part(reading.document, reading.part)])
        if not reading.engine and any(
            flag in ("tfs", "adaptive-updt-w-cur") and text not in ("1", "1.0") for flag, text in options
        ):
            reading.engine = "ik_llama.cpp"
        reading.name = reading.part
        read_options(reading, options, "--")

    def write(self, preset: Preset, original: Reading | None) -> str:
        words = _split(original.document[original.part])[1] if original else []
        for flag, value in [*options_for(preset), ("samplers", ";".join(sampler_names(preset)))]:
            words += [f"--{flag}"] if value is None else [f"--{flag}", value]
        return shlex.join(words) + "\n"
