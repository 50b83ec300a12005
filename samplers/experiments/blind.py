"""A blind test: two unlabelled texts from one seed, round after round."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from samplers.experiments.comparison import LEVEL, Grid
from samplers.experiments.setup import LETTERS


class Round(NamedTuple):
    presets: tuple[int, int]  # As shown, left then right.
    texts: tuple[str, str]


def sign_test(wins: int, losses: int) -> float:
    """The chance of a tally at least this uneven, were each vote a coin toss."""
    total = wins + losses
    return min(1.0, 2 * sum(math.comb(total, k) for k in range(min(wins, losses) + 1)) / 2**total)


def tally(votes: Sequence[tuple[int, int]]) -> list[str]:
    """`votes` holds each round's winner and loser."""
    rivals, sentences = sorted({max(vote) for vote in votes}), []
    for rival in rivals:
        wins, losses = votes.count((rival, 0)), votes.count((0, rival))
        chance = sign_test(wins, losses)
        outcome = "That beats chance" if chance < LEVEL / len(rivals) else "That does not beat chance"
        sentences.append(
            f"{LETTERS[rival]} won {wins} and A won {losses}. {outcome}: "
            f"coin tosses are this uneven {chance:.1%} of the time."
        )
    return sentences


@dataclass
class BlindTest:
    rounds: list[Round]
    votes: list[tuple[int, int]] = field(default_factory=list)
    played: int = 0

    @classmethod
    def of(cls, grid: Grid, shuffler: random.Random | None = None) -> "BlindTest":
        """Each preset against the first, wherever their texts differ."""
        shuffler, rounds = shuffler or random.Random(), []
        for row in (row for rows in grid for row in rows):
            for rival in range(1, len(row)):
                left, right = shuffler.sample((0, rival), 2)
                if row[left].text != row[right].text:
                    rounds.append(Round((left, right), (row[left].text, row[right].text)))
        shuffler.shuffle(rounds)
        return cls(rounds)

    @property
    def current(self) -> Round | None:
        return self.rounds[self.played] if self.played < len(self.rounds) else None

    def vote(self, side: int | None) -> None:
        """0 for the left text, 1 for the right, None for no preference."""
        if self.current:
            self.votes += [] if side is None else [(self.current.presets[side], self.current.presets[1 - side])]
            self.played += 1
