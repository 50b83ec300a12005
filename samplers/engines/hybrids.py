"""Samplers that lie between two others: the reference, with some of the other's differences applied."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from samplers.data import Row
from samplers.engines.chain import argument_names, bind, stage_inputs
from samplers.engines.profile import PENALTY_SWITCHES
from samplers.engines.profiles import engine_of
from samplers.engines.sampler import Sampler, candidates_of
from samplers.engines.trace import Distribution, Outcome, advance, mixture
from samplers.errors import LabError
from samplers.parameters import PARAMETERS, STAGES, Implementation
from samplers.stages.state import State

# The aspects in which a step can differ, beside each of its inputs.
EXISTENCE, VARIANT, STATE = "(existence)", "(variant)", "(state)"


class Slot(NamedTuple):
    """Names the same step in both samplers."""

    stage: str
    turn: int  # llama.cpp runs a stage as often as it is listed.


class Difference(NamedTuple):
    slot: Slot
    aspect: str


class Step(NamedTuple):
    implementation: Implementation
    inputs: dict[str, Any]
    state: State


def _steps(sampler: Sampler, size: int, dynatemp_apart: bool) -> dict[Slot, Step]:
    """A sampler's chain, with combined stages taken apart as textgen has them, so that any two line up."""
    engine = engine_of(sampler.preset)
    settings, turns, steps = engine.settings(sampler.preset), Counter[str](), {}
    for stage in engine.plan(settings):
        inputs = stage_inputs(engine, settings, stage, sampler.vocabulary, max(size, len(sampler.vocabulary)))
        implementation, parts = engine.implementation(stage), {stage: inputs}
        if stage in PENALTY_SWITCHES:
            implementation = STAGES["penalties"].implementation
            off = {key: PARAMETERS[key].neutral for key in PENALTY_SWITCHES.values()}
            parts = {
                part: inputs | off | {key: settings[key]}
                for part, key in PENALTY_SWITCHES.items()
                if engine.stage_of(key) == stage and settings[key] != off[key]
            }
        elif (
            stage == "temperature" and dynatemp_apart and settings["dynatemp_range"] and "dynatemp" not in engine.stages
        ):
            parts = {"dynatemp": inputs}
        for part, part_inputs in parts.items():
            steps[Slot(part, turns[part])] = Step(implementation, part_inputs, sampler.state)
            turns[part] += 1
    return steps


def _aspects(stage: str, ours: Step, theirs: Step) -> Iterable[str]:
    if ours.implementation is not theirs.implementation:
        yield VARIANT
    names = dict.fromkeys((*argument_names(ours.implementation), *argument_names(theirs.implementation)))
    yield from (name for name in names if ours.inputs[name] != theirs.inputs[name])
    histories = [(step.state.history, step.state.prompt_length) for step in (ours, theirs)]
    other_history = STAGES[stage].reads_history and histories[0] != histories[1]
    if other_history or ours.state.memory.get(stage) != theirs.state.memory.get(stage):
        yield STATE


class Hybrids:
    """With no difference and its own order, a hybrid is the reference; with all, and the other's order, the other."""

    def __init__(self, reference: Sampler, other: Sampler, row: Row) -> None:
        candidates = candidates_of(row)
        apart = any("dynatemp" in engine_of(sampler.preset).stages for sampler in (reference, other))
        self.ours, self.theirs = (_steps(sampler, len(candidates), apart) for sampler in (reference, other))
        engines = [(engine_of(sampler.preset), sampler.preset) for sampler in (other, reference)]
        self._layouts = [engine.arranged(engine.given(preset)["samplers"]) for engine, preset in engines]
        # Orders name only the steps that both samplers have.
        self.our_order = [slot for slot in self.ours if slot in self.theirs]
        self.their_order = [slot for slot in self.theirs if slot in self.ours]
        self.differences = [
            *(Difference(slot, EXISTENCE) for slot in self.ours | self.theirs if slot not in self.our_order),
            *(
                Difference(slot, aspect)
                for slot in self.our_order
                for aspect in _aspects(slot.stage, self.ours[slot], self.theirs[slot])
            ),
        ]
        # Hybrids mostly start alike, so each run of first stages is computed once.
        self._outcomes: dict[Hashable, list[Outcome]] = {(): [Outcome(1.0, [candidates])]}

    def _usually_precedes(self, first: str, second: str) -> bool:
        """For two stages that never run together here: whether an engine would put `first` before `second`."""
        for layout in self._layouts:
            names = [stage if stage in layout else STAGES[stage].part_of for stage in (first, second)]
            if set(names) <= set(layout):
                return layout.index(names[0]) <= layout.index(names[1])
        return first not in ("greedy", "mirostat", "adaptive_p")

    def _arranged(self, order: Sequence[Slot]) -> list[Slot]:
        """`order`, with each step that only one sampler has placed after all that precede it there."""
        slots = list(order)
        for side in (list(self.ours), list(self.theirs)):
            for index, slot in enumerate(side):
                if slot in order:
                    continue
                at = max((slots.index(earlier) + 1 for earlier in side[:index]), default=0)
                while at < len(slots) and slots[at] not in side and self._usually_precedes(slots[at].stage, slot.stage):
                    at += 1
                slots.insert(at, slot)
        return slots

    def _step(self, slot: Slot, applied: set[Difference]) -> Step | None:
        ours, theirs = self.ours.get(slot), self.theirs.get(slot)
        aspects = {difference.aspect for difference in applied if difference.slot == slot}
        if ours is None or theirs is None:
            return theirs if aspects else ours
        changes = {name: theirs.inputs[name] for name in aspects - {VARIANT, STATE}}
        # A setting that only the other's variant reads brings that variant with it.
        needs_theirs = VARIANT in aspects or not set(changes) <= set(argument_names(ours.implementation))
        implementation = (theirs if needs_theirs else ours).implementation
        return Step(implementation, ours.inputs | changes, (theirs if STATE in aspects else ours).state)

    def distribution(self, applied: set[Difference], order: Sequence[Slot]) -> Distribution:
        """Empty for a hybrid that cannot run, which is then as far as can be from one that can."""
        done: tuple[Hashable, ...] = ()
        try:
            for slot in self._arranged(order):
                step = self._step(slot, applied)
                if step and (link := bind(slot.stage, step.implementation, step.inputs)):
                    before, done = done, (*done, (link.identity, step.state if link.stage else None))
                    if done not in self._outcomes:
                        self._outcomes[done] = advance(self._outcomes[before], link, step.state)
            return mixture(self._outcomes[done])
        except LabError:
            return Distribution(np.empty(0, np.int32), np.empty(0))
