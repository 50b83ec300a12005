"""What a preset format is, and the key-renaming that most of them amount to."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, ClassVar

from samplers.engines import engine_of
from samplers.engines.checks import Finding
from samplers.errors import LabError
from samplers.parameters import PARAMETERS
from samplers.preset import Preset, checked, plain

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
    **dict.fromkeys(("grammar", "grammar_string", "json_schema", "bad_words", "bad_words_ids", "banned_strings")),
    "llm.prediction.llama.logitBias": None,
}


def _first_spellings(names: Mapping[str, str]) -> dict[str, str]:
    """From each of our settings to the first name that a format has for it."""
    return {ours: theirs for theirs, ours in reversed(list(names.items()))}


@dataclass
class Reading:
    """A file's settings under our names, and everything else that it held."""

    format: "Format"
    document: Any = None
    engine: str = ""
    name: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    spelling: dict[str, str] = field(default_factory=dict)  # The file's name for each setting.
    other_keys: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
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
        if key in UNMODELLED:
            if value not in (UNMODELLED[key], None, "", [], {}):
                self.findings.append(
                    Finding(key, f"{key} changes which token is picked, and Sampler Lab does not model it.")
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
    engines: ClassVar[tuple[str, ...]]  # Those that can be given this file. The first is assumed.

    def read(self, reading: Reading) -> None:
        """Fill `reading` from its document. Its engine is set beforehand only if the user named one."""
        raise NotImplementedError

    def write(self, preset: Preset, original: Reading | None) -> str:
        """The file for a preset of one of `engines`, keeping the other fields of `original`."""
        raise NotImplementedError


def same_names(text: str) -> dict[str, str]:
    return {name: name for name in text.split()}


def all_values(preset: Preset) -> dict[str, Any]:
    """Every setting written out, so that no default of the reader's can creep in."""
    return {key: plain(key, value) for key, value in engine_of(preset).given(preset).items()}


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
        return {spelt[ours]: values[ours] for ours in self.names.values()}

    def merged(self, preset: Preset, original: Document | None) -> Document:
        settings = self.settings(preset)
        kept = {key: value for key, value in (original or {}).items() if key in settings or key not in self.names}
        return kept | settings

    def write(self, preset: Preset, original: Reading | None) -> str:
        return as_json(self.merged(preset, original.document if original else None))


def as_json(document: Document) -> str:
    return json.dumps(document, indent=2, default=str) + "\n"
