"""What a result looks like, as plain data that a page, a terminal and a report can all show."""

from typing import Any, Literal

from msgspec import Struct

from samplers.experiments.spec import OfOnePreset
from samplers.figures.style import PRESET_COLOURS
from samplers.formats import export
from samplers.preset import Preset
from samplers.text_files import parse_json
from samplers.words import styled

Cell = str | int | float | None  # None and NaN are unknown.


class Table(Struct, frozen=True):
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    styles: list[str] = []  # Each column's format; "%" adapts its digits to the share.
    audience: Literal["all", "people", "machines"] = "all"  # CSV and Re-run read all but "people".

    def shown_rows(self) -> list[list[str]]:
        styles = self.styles or [""] * len(self.columns)
        return [[styled(cell, style) for cell, style in zip(row, styles, strict=False)] for row in self.rows]


class Chart(Struct, frozen=True):
    title: str
    figure: dict[str, Any]
    caption: str = ""


class Text(Struct, frozen=True):
    preset: int
    seed: int
    tokens: tuple[int, ...]
    text: str
    prompt: int = 0
    finish: str = ""
    marked: str = ""  # For draws along a dump: the recorded text, with each draw that differs from it in brackets.


class View(Struct, frozen=True):
    verdict: str = ""
    sentences: list[str] = []
    tables: list[Table] = []
    charts: list[Chart] = []
    texts: list[Text] = []
    basis: str = ""  # These two are the result's own, and are filled in for every view alike.
    caveats: list[str] = []

    @property
    def footnote(self) -> str:
        return f"Measured on {self.basis}." if self.basis else ""


def preset_as_json(preset: Preset | None) -> Any:
    return parse_json(export(preset).text) if preset else None


def colour_of(spec: OfOnePreset) -> str:
    return PRESET_COLOURS[spec.focus]
