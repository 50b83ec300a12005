"""The few HTML controls that panels are made of. htpy escapes every text put into them."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import htpy as h

from samplers.errors import LabError
from samplers.experiments.spec import LETTERS
from samplers.figures.style import PRESET_COLOURS
from samplers.ui.jobs import Job
from samplers.views.view import Table


def action(name: str, *arguments: Any) -> dict[str, str]:
    """Attributes that call the panel's `on_<name>` with these arguments, and then a field's value."""
    return {"data-action": name, "data-args": json.dumps(arguments)}


def tinted(index: int) -> dict[str, str]:
    return {"style": f"--c: {PRESET_COLOURS[index]}"}


def letter(index: int) -> h.Element:
    return h.span(".letter", tinted(index))[LETTERS[index]]


def button(text: h.Node, name: str, *arguments: Any, **attributes: Any) -> h.Element:
    return h.button(action(name, *arguments), type="button", **attributes)[text]


def tabs(options: Mapping[Any, str] | Sequence[str], chosen: Any, name: str, *arguments: Any) -> h.Node:
    named = options if isinstance(options, Mapping) else {option: option for option in options}
    return h.div(".row", role="group", style="gap: 4px")[
        [
            button(text, name, *arguments, value, aria_pressed=str(value == chosen).lower())
            for value, text in named.items()
        ]
    ]


def select(
    label: str, options: Mapping[Any, str], chosen: Any, name: str, *arguments: Any, **attributes: Any
) -> h.Element:
    return h.select(action(name, *arguments), aria_label=label, **attributes)[
        [h.option(value=str(value), selected=value == chosen)[text] for value, text in options.items()]
    ]


def number(label: str, value: float, name: str, *arguments: Any, **attributes: Any) -> h.Element:
    return h.label[
        label, h.input(action(name, *arguments), type="number", step="any", value=f"{value:.10g}", **attributes)
    ]


def checkbox(label: str, checked: bool, name: str, *arguments: Any, **attributes: Any) -> h.Element:
    return h.label(**attributes)[h.input(action(name, *arguments), type="checkbox", checked=checked), label]


def text_box(label: str, value: str, name: str, *arguments: Any, **attributes: Any) -> h.Node:
    return h.input(
        action(name, *arguments),
        {"type": "text", "placeholder": label, **attributes},
        aria_label=label,
        value=value,
        maxlength=20_000,
    )


def text_area(label: str, value: str, name: str, *arguments: Any) -> h.Node:
    """HTML drops a line break that comes first in one, so it is given one to drop."""
    return h.textarea(action(name, *arguments), placeholder=label, aria_label=label, rows=3, maxlength=200_000)[
        "\n" + value
    ]


def table(headings: Sequence[h.Node], rows: Iterable[Sequence[Any]]) -> h.Element:
    head = h.thead[h.tr[[h.th(scope="col")[heading] if heading else h.td for heading in headings]]]
    return h.table[head, h.tbody[[h.tr[[h.td[cell] for cell in row]] for row in rows]]]


def view_table(shown: Table) -> h.Node:
    return [h.h3[shown.title], table([name[:1].upper() + name[1:] for name in shown.columns], shown.shown_rows())]


def verdict(text: str, *beside: h.Node) -> h.Node:
    return h.div(".card.row.verdict", role="status")[h.b(".grow")[text], beside] if text else None


def scrolling(label: str, *content: h.Node) -> h.Element:
    return h.div(".stack.fill.scroll", tabindex=0, role="region", aria_label=label)[content]


def empty_state(text: str, *next_steps: h.Node) -> h.Element:
    return h.div(".stack.empty")[h.p[text], h.div(".row")[next_steps]]


def problem(text: str, *next_steps: h.Node) -> h.Element:
    return h.div(".card.error.row", role="alert")[h.p(".grow")[text], next_steps]


def seconds(amount: float) -> str:
    return f"{math.ceil(amount)} s" if amount < 90 else f"{amount / 60:.0f} min"


def progress(job: Job, *stop: Any) -> h.Node:
    """A bar, a time estimate and Stop. `stop` is the action that stops it."""
    left = f", about {seconds(job.seconds_left)} left" if job.seconds_left else ""
    bar = h.progress(value=f"{job.share:.2f}", aria_label="Progress")
    return [
        bar,
        h.span(".muted.small.clip")["Stopping" if job.stopped else (job.activity or "Starting") + left],
        button("Stop", *stop),
    ]


def to_number(text: Any, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise LabError(f"{what} must be a number.")
    return value


def to_whole(text: Any, what: str) -> int:
    value = to_number(text, what)
    if value != int(value):
        raise LabError(f"{what} must be a whole number, not {value}.")
    return int(value)
