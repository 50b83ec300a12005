"""What a preset format is, and the key-renaming that most of them amount to."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, ClassVar

from samplers.engines import engine_of
from samplers.engines.checks import Finding
from samplers.errors import LabError
from samplers.formats.text_edits import as_json
from samplers.parameters import PARAMETERS
from samplers.preset import Preset, checked, plain
from samplers.text_files import parse_json

Document = dict[str, Any]
# Other tools' names for a setting, to tell people what this one calls it.
SYNONYMS = {
    **{"temp": "temperature", "repetition_penalty": "repeat_penalty", "rep_pen": "repeat_penalty", "tfs": "tfs_z"},
    **{"typical": "typical_p", "typ_p": "typical_p", "nsigma": "top_n_sigma", "mirostat_mode": "mirostat"},
    **{"rep_pen_range": "repeat_last_n", "repetition_penalty_range": "repeat_last_n"},
}
# Settings that change the choice of token, that Sampler Lab does not model; with their off values.
UNMODELLED = {
    **{"encoder_repetition_penalty": 1, "encoder_rep_pen": 1, "guidance_scale": 1, "num_beams": 1, "skew": 0},
    **{"penalty_alpha": 0, "rep_pen_decay": 0, "penalize_nl": False, "use_beam_search": False, "best_of": 1},
    **dict.fromkeys(("grammar", "grammar_string", "grammar_file", "json_schema", "json_schema_file", "j", "jf")),
    **dict.fromkeys(("response_format", "format", "structured_outputs", "allowed_token_ids", "force_words_ids")),
    **dict.fromkeys(("guided_json", "guided_regex", "guided_choice", "guided_grammar", "begin_suppress_tokens")),
    **dict.fromkeys(("bad_words", "bad_words_ids", "banned_strings", "banned_tokens", "global_banned_tokens")),
    **dict.fromkeys(("custom_token_bans", "llm.prediction.llama.logitBias", "llm.prediction.structured")),
}


def _is_off(value: Any, off: Any) -> bool:
    if isinstance(value, dict) and (value.get("checked") is False or value.get("type") in ("text", "none")):
        return True
    return value in (off, None, "", [], {})


def _first_spellings(names: Mapping[str, str]) -> dict[str, str]:
    """From each of our settings to the first name that a format has for it."""
    return {ours: theirs for theirs, ours in reversed(list(names.items()))}


@dataclass
class Reading:
    """A file's settings under our names, and everything else that it held."""

    format: "Format"
    document: Any = None
    text: str = ""  # The whole file, with a placeholder for each secret.
    engine: str = ""
    name: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    spelling: dict[str, str] = field(default_factory=dict)  # The file's name for each setting.
    other_keys: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unmodelled: list[str] = field(default_factory=list)  # What else in it changes the choice of token.
    parts: list[str] = field(default_factory=list)  # The presets in a file that holds several.
    part: str = ""

    def put(self, key: str, value: Any, spelt: str = "") -> None:
        self.spelling[key] = spelt or key
        if value is not None:
            try:
                self.values[key] = checked(key, value)
            except LabError as error:
                raise LabError(str(error).replace(key, self.spelling[key], 1)) from error

    def note_other(self, key: str, value: Any, names: Mapping[str, str], expected: bool = False) -> None:
        """Record a key that is no setting here, with a finding unless it is harmless."""
        self.other_keys.append(key)
        if (name := key.lstrip("-").replace("-", "_")) in UNMODELLED:
            if not _is_off(value, UNMODELLED[name]):
                self.note_unmodelled(
                    key, key, f"{key} changes which token is picked, and Sampler Lab does not model it."
                )
            return
        if expected:
            return
        spelt = _first_spellings(names)
        folded = re.sub("[- ]", "_", key.strip("- ").lower())
        close = (
            [names[name] for name in get_close_matches(key[:40].lower(), names, 1, 0.8)]
            if len(self.findings) < 50
            else []
        )
        meant = SYNONYMS.get(folded, folded)
        meant = meant if meant in PARAMETERS else next(iter(close), "")
        if meant not in spelt:
            self.findings.append(Finding(key, f"{key} is not a setting that this format has, so it does nothing."))
            return
        try:
            fix = {meant: checked(meant, value)}
        except LabError:
            fix = None
        self.findings.append(
            Finding(key, f"{key} is ignored. Did you mean {spelt[meant]}?", f"Use it as {spelt[meant]}", fix)
        )

    def note_unmodelled(self, key: str, thing: str, message: str) -> None:
        self.unmodelled.append(thing)
        self.findings.append(Finding(key, message))

    def choose_part(self, names: Iterable[str], wanted: str) -> str:
        self.parts = list(names)
        if wanted and wanted not in self.parts:
            raise LabError(f"This file has no preset {wanted!r}. It has: {', '.join(self.parts)}.")
        self.part = wanted or self.parts[0]
        if len(self.parts) > 1 and not wanted:
            message = f"This file holds {len(self.parts)} presets, and the first, {self.part}, was read. Others: "
            self.findings.append(Finding(self.part, message + ", ".join(self.parts[1:20]) + "."))
        return self.part

    @property
    def preset(self) -> Preset:
        return Preset(self.engine or self.format.engines[0], self.values, self.name)


class Format:
    name: ClassVar[str]
    label: ClassVar[str]
    filename: ClassVar[str] = ""  # Empty for a format that is only read.
    holds_order: ClassVar[bool] = True
    keeps_other_fields: ClassVar[bool] = True  # Whether a preset is written back into the file that it came from.
    shared_by_engines: ClassVar[bool] = False  # Whether a setting that one engine ignores is there for another.
    engines: ClassVar[tuple[str, ...]]  # Those that can be given this file. The first is assumed.

    def read(self, reading: Reading) -> None:
        """Fill `reading` from its document. Its engine is set beforehand only if the user named one."""
        raise NotImplementedError

    def settings(self, preset: Preset) -> Document:
        """The fields for a preset of one of `engines`: always the same ones, with None for any to leave out."""
        raise NotImplementedError

    def write(self, preset: Preset) -> str:
        """A new file."""
        raise NotImplementedError

    def edit(self, reading: Reading, changes: Document) -> str:
        """The file that was read, with these fields of `settings` set, and all else as it was."""
        raise NotImplementedError


def same_names(text: str) -> dict[str, str]:
    return {name: name for name in text.split()}


def all_values(preset: Preset) -> dict[str, Any]:
    """Every setting written out, so that no default of the reader's can creep in."""
    return {key: plain(key, value) for key, value in engine_of(preset).given(preset).items()}


def with_changes(document: Document, changes: Document) -> Document:
    """None as a change removes the field."""
    return {key: value for key, value in (document | changes).items() if value is not None or key not in changes}


def settings_in(file: Document) -> Document:
    """SillyTavern's master export holds its settings beside its templates."""
    return file["preset"] if isinstance(file.get("preset"), dict) else file


def bias_by_id(preset: Preset, ban: float) -> dict[str, float]:
    """Biases for formats that take only token ids, each once."""
    biases: dict[str, float] = {}
    for token, bias in preset.values.get("logit_bias", ()):
        if isinstance(token, int):
            biases[str(token)] = max(biases.get(str(token), 0) + bias, ban)
    return biases


class KeyedFormat(Format):
    """A flat object of keys."""

    names: ClassVar[dict[str, str]]  # From the file's key to ours. The first name for a setting is the one written.
    signature: ClassVar[frozenset[str]] = frozenset()  # Keys that no other format has.
    special: ClassVar[frozenset[str]] = frozenset()  # Settings that `read` and `settings` handle themselves.
    expected: ClassVar[frozenset[str]] = frozenset()  # Fields that are not about sampling.

    def fit(self, document: Document) -> tuple[bool, int]:
        known = self.names.keys() | self.special | self.expected
        return bool(self.signature & document.keys()), len(known & document.keys())

    def read(self, reading: Reading) -> None:
        self.read_keys(reading, reading.document)

    def read_keys(self, reading: Reading, document: Document) -> None:
        for key in reversed(self.names):  # So that a setting's first name wins.
            if key in document:
                reading.put(self.names[key], document[key], key)
        for key, value in document.items():
            if key not in self.names and key not in self.special:
                reading.note_other(str(key), value, self.names, key in self.expected)

    def settings(self, preset: Preset) -> Document:
        values, spelt = all_values(preset), _first_spellings(self.names)
        # A setting that this engine lacks keeps its value, for the engines that have it.
        values |= {key: plain(key, value) for key, value in preset.values.items() if key != "samplers"}
        return {spelt[ours]: values[ours] for ours in self.names.values()}

    def write(self, preset: Preset) -> str:
        return as_json(with_changes({}, self.settings(preset)))

    def edit(self, reading: Reading, changes: Document) -> str:
        file, edited = parse_json(reading.text), self.edited(reading.document, changes)
        return as_json(edited if settings_in(file) is file else file | {"preset": edited}, like=reading.text)

    def edited(self, document: Document, changes: Document) -> Document:
        return with_changes(document, changes)
