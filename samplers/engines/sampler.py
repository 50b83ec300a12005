"""Draws tokens from logits as a preset's engine does."""

import math
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from samplers import kernels
from samplers.data import NOT_NUMBERS, UNSEEN, Floats, Row, Vocabulary, all_ids
from samplers.engines.chain import Link, build_chain, picker_of, refuse_if_engine_would
from samplers.engines.profiles import engine_of
from samplers.engines.trace import NOTHING_LEFT, Outcome, Trace, advance
from samplers.errors import LabError, blaming
from samplers.preset import Preset
from samplers.stages.candidates import Candidates
from samplers.stages.state import State

RANDOM_SEED = 0xFFFFFFFF
NO_VOCABULARY = Vocabulary()


class Draw(NamedTuple):
    token: int
    flow: list[Candidates]  # The row, then each stage's output.
    coins: tuple[bool, ...]
    u: float | None  # The random number, or None where none was used.


def candidates_of(logits: Any) -> Candidates:
    if type(logits) is not np.ndarray or logits.dtype != np.float32 or not logits.flags.carray:
        if isinstance(logits, Row):
            ids, values = logits.with_tail()
            return Candidates(ids, values, False, logits.best)
        if isinstance(logits, Candidates):
            return logits
        with blaming("Logits must be numbers", TypeError, ValueError):
            logits = np.array(logits, np.float32)
    if logits.ndim != 1 or not logits.size:
        raise LabError(f"Logits must be one row of numbers, not an array of shape {logits.shape}.")
    if not math.isfinite(best := kernels.peak(logits)):
        raise LabError(NOT_NUMBERS)
    return Candidates(all_ids(len(logits)), logits, False, best)


class Sampler:
    """One reply's sampler. `history` is the prompt's ids; DRY and text biases need `vocabulary`."""

    def __init__(
        self,
        preset: Preset,
        seed: int | None = None,
        *,
        vocabulary: Vocabulary | Iterable[str | bytes] | None = None,
        history: Iterable[int] = (),
    ) -> None:
        refuse_if_engine_would(preset)
        if seed is None or seed in (-1, RANDOM_SEED):
            seed = secrets.randbelow(RANDOM_SEED)
        if not 0 <= seed < RANDOM_SEED:
            raise LabError(f"seed must be between 0 and {RANDOM_SEED - 1}, or −1 for a random one, not {seed}.")
        if not isinstance(vocabulary, Vocabulary):
            vocabulary = NO_VOCABULARY if vocabulary is None else Vocabulary(vocabulary)
        self.preset, self.seed, self.vocabulary = preset, int(seed), vocabulary
        self.state = State(self.seed, history, engine_of(preset).seeds_carry)
        if self.state.history and not 0 <= min(self.state.history) <= max(self.state.history) < UNSEEN:
            raise LabError(f"history must hold token ids, from 0 to {UNSEEN - 1}.")
        self._built: tuple[int, tuple[Link, ...]] = (-1, ())

    def chain(self, row_size: int) -> tuple[Link, ...]:
        (built_for, chain), size = self._built, max(row_size, len(self.vocabulary.pieces))
        if built_for != size:
            chain = build_chain(self.preset, self.vocabulary, size)
            self._built = (size, chain)
        return chain

    def trace(self, logits: Any) -> Trace:
        """What every stage does to these logits, for each way the coins can fall. Changes no state."""
        return self.trace_from([candidates_of(logits)])

    def trace_from(self, flow: list[Candidates]) -> Trace:
        """The same, given the row and the outputs of the first stages."""
        outcomes, chain = [Outcome(1.0, flow)], self.chain(len(flow[0]))
        for link in chain[len(flow) - 1 :]:
            outcomes = advance(outcomes, link, self.state)
        return Trace(tuple(link.name for link in chain), outcomes)

    def probabilities(self, logits: Any) -> Floats:
        """The final distribution, one probability for each logit given. Changes no state."""
        trace = self.trace(logits)
        if isinstance(logits, Row) and logits.partial:
            return trace.distribution.of(logits.ids)
        probabilities = np.zeros(len(trace.outcomes[0].flow[0]))
        probabilities[trace.distribution.ids] = trace.distribution.p
        return probabilities

    def draw(self, logits: Any, force: int | None = None) -> Draw:
        """Pick a token, using up random numbers and teaching adaptive-p or mirostat, without recording it.

        With `force`, the state becomes what it would be had the draw landed on that token.
        """
        return self.draw_from([candidates_of(logits)], force)

    def draw_from(self, flow: list[Candidates], force: int | None = None, wants_odds: bool = True) -> Draw:
        """The same, given the row and the outputs of the first stages. Extends `flow`.

        A forced draw that is only to move the state on can do without the final odds.
        """
        candidates, state, chain = flow[-1], self.state, self.chain(len(flow[0].ids))
        coins: tuple[bool, ...] = ()
        picker = picker_of(chain)
        spared = picker if not wants_odds and picker and picker.learns_from_input else None
        for _, apply, chance, _, _ in chain[len(flow) - 1 :]:
            if chance is None:
                candidates = candidates if apply is spared else apply(candidates, state)
            elif len(candidates.ids) > 1:
                coins += (state.coin(chance),)
                candidates = apply(candidates, state) if coins[-1] else candidates
            flow.append(candidates)
        u = None if picker and len(candidates.ids) == 1 else state.uniform()
        token = kernels.pick(candidates.ids, candidates.logits, u or 0.0) if force is None else force
        if token < 0:
            raise LabError(NOTHING_LEFT)
        if picker:
            picker.learn(flow, token, state)
        return Draw(token, flow, coins, u)

    def accept(self, token: int) -> None:
        """Add a token to the history that penalties see. As in llama.cpp, only draws teach adaptive-p."""
        if not 0 <= token < 2 * UNSEEN:
            raise LabError(f"{token} is not a token id.")
        self.state.history.append(token)

    def sample(self, logits: Any) -> int:
        """Draw a token id, and record it."""
        token = self.draw_from([candidates_of(logits)]).token
        self.state.history.append(token)
        return token

    def clone(self) -> "Sampler":
        twin = Sampler.__new__(Sampler)
        twin.__dict__ = self.__dict__ | {"state": self.state.copy()}
        return twin

    def with_preset(self, preset: Preset) -> "Sampler":
        """A clone that goes on from the same state under other settings."""
        twin = self.clone()
        twin.preset, twin._built = preset, (-1, ())
        return twin

    def branch(self, outcome: Outcome, token: int) -> "Sampler":
        """A clone whose coins fell as in one of a trace's outcomes, and which then drew `token`."""
        twin = self.clone()
        twin.state.used["coin"] += len(outcome.coins)
        twin.accept(twin.draw_from(list(outcome.flow), token).token)
        return twin
