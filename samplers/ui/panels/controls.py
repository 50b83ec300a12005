"""The sliders beside every page, and the actions that edit presets."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import htpy as h

from samplers.engines import ENGINES, engine_of
from samplers.engines.editing import groups_in_order, on_engine, set_value, swapped
from samplers.engines.starters import STARTERS
from samplers.errors import LabError
from samplers.experiments.spec import LETTERS, MOST_IN_THE_APP, AlongRows
from samplers.parameters import MAIN_KEYS, PARAMETERS, STAGES, Parameter
from samplers.preset import Preset, plain
from samplers.registry import experiment
from samplers.text_files import parse_json
from samplers.ui import widgets as w
from samplers.ui.panels.panel import Panel


def _family(parameter: Parameter) -> str:
    """The name under which a parameter is added to the sliders."""
    if parameter.key.startswith("dynatemp"):
        return STAGES["dynatemp"].label
    if parameter.stage == "adaptive_p":
        return "Adaptive-p details"
    return STAGES[parameter.stage].label if parameter.stage else parameter.label


FAMILIES = {key: _family(parameter) for key, parameter in PARAMETERS.items() if key not in MAIN_KEYS}


def _in_use(preset: Preset, key: str) -> bool:
    parameter = PARAMETERS[key]
    value = preset.values.get(key, parameter.neutral)
    return parameter.is_on(value) or (parameter.stage in ("", "adaptive_p") and value != parameter.neutral)


class ControlsPanel(Panel):
    def shown_keys(self, indices: Sequence[int]) -> tuple[str, ...]:
        presets = [self.workspace.presets[index] for index in indices]
        used = {FAMILIES[key] for key in FAMILIES for preset in presets if _in_use(preset, key)}
        self.session.added_stages |= used  # A slider must not vanish as it is dragged to off.
        offered = {
            key for preset in presets for key in FAMILIES if key in engine_of(preset).keys or _in_use(preset, key)
        }
        return (
            *MAIN_KEYS,
            *(key for key, family in FAMILIES.items() if family in self.session.added_stages and key in offered),
        )

    def beside_controls(self, *main: h.Node, beside_tabs: h.Node = None) -> h.Node:
        """The usual page: the sliders of the preset in focus, and the page's views."""
        tabs = h.div(".row")[w.tabs(self.tabs, self.tab, "tab"), beside_tabs, self.first_row_box()]
        return h.div(".split")[self.controls(), h.div(".stack.grow")[tabs, main]]

    def first_row_box(self) -> h.Node:
        """Where in a dump the page's measures along the text begin."""
        if self.can_write or not any(issubclass(experiment(shown.kind).spec, AlongRows) for shown in self.on_screen):
            return None
        return w.number("From row", self.workspace.first_row, "whole", "first_row", "The row")

    def controls(
        self, indices: Sequence[int] = (), notes: Sequence[Mapping[str, str]] = (), below: h.Node = None
    ) -> h.Node:
        """For `indices`, or for the preset in focus under a row of letters to choose it by."""
        chooser = None if indices else self._chooser()
        indices = indices or [self.workspace.focus]
        keys = self.shown_keys(indices)
        given = [engine_of(self.workspace.presets[index]).given(self.workspace.presets[index]) for index in indices]
        notes = notes or [{}] * len(indices)
        rows = [
            h.div(".control", data_key=key)[
                h.div(".row")[h.b(".grow")[PARAMETERS[key].label], self._remove_button(key, keys)],
                h.p(".muted.small", id=f"help-{key}")[PARAMETERS[key].help],
                h.div(".columns")[
                    [
                        self._field(index, key, values[key], own.get(key, ""))
                        for index, values, own in zip(indices, given, notes, strict=True)
                    ]
                ],
            ]
            for key in keys
        ]
        available = {
            FAMILIES[key]
            for index in indices
            for key in engine_of(self.workspace.presets[index]).keys
            if key in FAMILIES
        }
        more = {name: name for name in sorted(available - self.session.added_stages)}
        return h.aside(class_=["stack scroll", {"two": len(indices) > 1}], aria_label="Presets")[
            chooser,
            h.div(".columns")[[self._heading(index) for index in indices]],
            h.div(".stack", style="gap: 3px; margin-top: 5px")[rows],
            h.div(".row")[
                w.select("Add a sampler", {"": "Add a sampler…"} | more, "", "add_sampler", class_="grow"),
                w.button(
                    "Undo",
                    "undo",
                    disabled=not self.session.undo_steps,
                    title="Undo the last change to the presets, prompt, source, branches or votes",
                ),
            ],
            h.details[h.summary["Order of the stages"], h.div(".columns")[[self._order(index) for index in indices]]],
            below,
        ]

    def _remove_button(self, key: str, keys: Sequence[str]) -> h.Node:
        first = key in FAMILIES and key == next(other for other in keys if FAMILIES.get(other) == FAMILIES[key])
        return (
            w.button(
                "Remove",
                "remove_sampler",
                FAMILIES[key],
                class_="link small muted",
                aria_label=f"Remove {FAMILIES[key]}",
            )
            if first
            else None
        )

    def _chooser(self) -> h.Node:
        workspace = self.workspace
        letters = [
            h.span(w.tinted(index))[
                w.button(
                    LETTERS[index],
                    "focus",
                    index,
                    aria_pressed=str(index == workspace.focus).lower(),
                    aria_label=f"Edit preset {LETTERS[index]}",
                )
            ]
            for index in range(len(workspace.presets))
        ]
        return h.div(".row.wrap", style="gap: 3px")[
            letters,
            w.button(
                "Add",
                "add_preset",
                disabled=len(workspace.presets) >= MOST_IN_THE_APP,
                title="Add a copy of this preset",
            ),
            w.button("Drop", "drop_preset", disabled=len(workspace.presets) == 2, title="Remove this preset"),
        ]

    def _saved(self) -> dict[str, Preset]:
        if self.session.named_presets is None:
            self.session.named_presets = {}
            with suppress(LabError):  # The Notebook page says why.
                self.session.named_presets = self.session.notebook.named_presets()
        return self.session.named_presets

    def _heading(self, index: int) -> h.Node:
        preset, name = self.workspace.presets[index], LETTERS[index]
        options = {"": preset.name or "Unnamed"} | {f"starter:{starter}": f"Load: {starter}" for starter in STARTERS}
        options |= {f"saved:{saved}": f"Load: {saved}" for saved in self._saved()}
        options |= {
            f"copy:{other}": f"Copy of {LETTERS[other]}"
            for other in range(len(self.workspace.presets))
            if other != index
        }
        return h.div(".stack", w.tinted(index))[
            h.div(".row", style="gap: 5px")[
                w.letter(index),
                w.select(f"Load a preset into {name}", options, "", "load_preset", index, class_="grow"),
            ],
            h.label(".small")[
                "Engine",
                w.select(
                    f"Engine of {name}",
                    {engine: engine for engine in ENGINES},
                    preset.engine,
                    "engine",
                    index,
                    class_="grow",
                ),
            ],
        ]

    def _field(self, index: int, key: str, value: Any, note: str) -> h.Node:
        parameter, preset = PARAMETERS[key], self.workspace.presets[index]
        name, acts = f"{parameter.label} {LETTERS[index]}", w.action("set", index, key)
        lacking = key not in engine_of(preset).keys
        value, note = (preset.values.get(key, value), f"not in {preset.engine}") if lacking else (value, note)
        common: dict[str, Any] = {"aria-describedby": f"help-{key}", "disabled": lacking}
        if isinstance(parameter.neutral, bool):
            fields: h.Node = h.input(acts, common, type="checkbox", checked=value, aria_label=name)
        elif parameter.slider is None:
            fields = h.input(
                ".grow",
                acts,
                common,
                type="text",
                value=json.dumps(plain(key, value), ensure_ascii=False),
                aria_label=name,
            )
        else:
            low, high, step = map(str, parameter.slider)
            off = key == "adaptive_target" and value < 0
            fields = [
                h.input(
                    ".grow",
                    acts,
                    common,
                    type="range",
                    min=low,
                    max=high,
                    step=step,
                    value=str(value),
                    aria_label=name,
                    aria_valuetext="off" if off else str(value),
                ),
                h.input(
                    acts,
                    common,
                    type="number",
                    step="any",
                    value="" if off else f"{value:.9g}",
                    placeholder="off",
                    aria_label=f"{name}, exact value",
                ),
            ]
        return h.div(w.tinted(index))[h.div(".row")[fields], h.p(".note.clip", title=note)[note]]

    def _order(self, index: int) -> h.Node:
        preset = self.workspace.presets[index]
        engine = engine_of(preset)
        settings, groups = engine.settings(preset), groups_in_order(preset)
        running = [
            stage for stage in engine.plan(settings) if engine.is_on(stage, settings) or stage in ("top_3000", "greedy")
        ]
        places = {
            stage: at
            for at, group in enumerate(groups)
            for stage in group
            if stage in running and not settings["mirostat"]
        }
        order = list(dict.fromkeys(places.values()))
        items = []
        for stage in running:
            at, label = order.index(places[stage]) if stage in places else None, STAGES[stage].label
            moves = at is not None and [
                w.button(
                    arrow,
                    "swap",
                    index,
                    order[at],
                    order[at + step] if possible else 0,
                    disabled=not possible,
                    aria_label=f"Run {label} {when} in {LETTERS[index]}",
                )
                for arrow, step, when, possible in (
                    ("↑", -1, "earlier", at > 0),
                    ("↓", 1, "later", at < len(order) - 1),
                )
            ]
            items.append(h.li(".row", style="gap: 2px; min-height: 2em")[h.span(".grow.clip")[label], moves])
        return h.div[h.ol[items], None if engine.movable else h.p(".muted.small")[f"{engine.name} has a fixed order."]]

    def edit(self, index: int, preset: Preset, gesture: Any = None) -> None:
        if preset.name in STARTERS and preset != STARTERS[preset.name][0]:
            preset = preset.named(f"{preset.name}, edited")
        self.session.set_preset(index, preset, gesture)

    def on_set(self, index: int, key: str, value: Any) -> None:
        parameter = PARAMETERS[key]
        if parameter.slider:
            value = w.to_number(value, parameter.label) if value != "" else parameter.neutral
            value = -1.0 if key == "adaptive_target" and -1 < value < 0 else value
        elif not isinstance(value, bool):
            value = parse_json(value or "[]")
        self.edit(index, set_value(self.workspace.presets[index], key, value), (index, key))

    def on_engine(self, index: int, name: str) -> None:
        self.edit(index, on_engine(self.workspace.presets[index], name))

    def on_swap(self, index: int, first: int, second: int) -> None:
        self.edit(index, swapped(self.workspace.presets[index], first, second))

    def on_load_preset(self, index: int, choice: str) -> None:
        kind, _, name = choice.partition(":")
        if kind == "starter":
            self.session.set_preset(index, STARTERS[name][0])
        elif kind:
            self.session.set_preset(index, self.workspace.presets[int(name)] if kind == "copy" else self._saved()[name])

    def on_add_sampler(self, family: str) -> None:
        self.session.added_stages.add(family)

    def on_remove_sampler(self, family: str) -> None:
        keys, edited = [key for key in FAMILIES if FAMILIES[key] == family], self.edited_indices()
        self.session.set_presets(
            tuple(
                preset.without(keys) if index in edited else preset
                for index, preset in enumerate(self.workspace.presets)
            )
        )
        self.session.added_stages.discard(family)

    def edited_indices(self) -> Sequence[int]:
        return [self.workspace.focus]

    def on_undo(self) -> None:
        self.session.undo()

    def on_focus(self, index: int) -> None:
        self.session.adjust(focus=min(index, len(self.workspace.presets) - 1))

    def on_add_preset(self) -> None:
        if len(self.workspace.presets) < MOST_IN_THE_APP:
            self.session.set_preset(len(self.workspace.presets), self.workspace.preset)

    def on_drop_preset(self) -> None:
        dropped = self.workspace.focus
        if len(self.workspace.presets) > 2:
            self.session.set_presets(
                tuple(preset for index, preset in enumerate(self.workspace.presets) if index != dropped)
            )
