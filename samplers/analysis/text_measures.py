"""Measures of a set of rerolls. They are proxies for what people notice, and say nothing of quality."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samplers.data import Floats
from samplers.runners.reroll import Reroll

# Scripts written without spaces count a character as a word.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+(?:['’][^\W_]+)*")
PHRASE_WORDS = RUN_TOKENS = 4
Phrases = set[tuple[str, ...]]


class Measure(NamedTuple):
    label: str
    style: str  # How to print it.
    more: str
    less: str
    meaning: str


MEASURES = {
    "variety": Measure(
        "Variety",
        ".0%",
        "varies more",
        "varies less",
        "The share of word pairs that two rerolls do not have in common.",
    ),
    "repetition": Measure(
        "Repetition",
        ".1%",
        "repeats itself more",
        "repeats itself less",
        "The share of tokens that end a run of four seen earlier in the same reply.",
    ),
    "recurring": Measure(
        "Recurring phrases",
        ".1%",
        "reuses more phrases",
        "reuses fewer phrases",
        "The share of a reply's four-word phrases that another reroll or an earlier turn also has.",
    ),
    "length": Measure("Length", ".0f", "writes longer replies", "writes shorter replies", "Tokens in a reply."),
    "surprise": Measure(
        "Surprise",
        ".2f",
        "picks more surprising tokens",
        "picks less surprising tokens",
        "The model's own surprise at the text: the mean of −log₂ of each token's raw probability, in bits.",
    ),
    "unlikely": Measure(
        "Very unlikely picks",
        ".1%",
        "makes more very unlikely picks",
        "makes fewer very unlikely picks",
        "The share of tokens with under 1% (by default) of the top token's raw probability.",
    ),
}


def phrases(text: str, length: int) -> Phrases:
    words = WORD.findall(text.casefold())
    return set(zip(*(words[start:] for start in range(length)), strict=False))


def surprises(reroll: Reroll) -> Floats:
    return -np.log2(np.maximum([pick.p_original for pick in reroll.picks], 1e-30))


def repeats(reroll: Reroll) -> Floats:
    tokens, first_seen = reroll.tokens, dict[tuple[int, ...], int]()
    runs = (tokens[max(end - RUN_TOKENS, 0) : end] for end in range(1, len(tokens) + 1))
    return np.array([first_seen.setdefault(run, index) < index for index, run in enumerate(runs)], float)


def unlikely_picks(reroll: Reroll, share: float) -> list[int]:
    return [index for index, pick in enumerate(reroll.picks) if pick.p_original < share * pick.p_best]


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan


def _unlikely_share(reroll: Reroll, share: float) -> float:
    ratios = np.array([pick.p_original / pick.p_best for pick in reroll.picks])
    return _mean(np.where(np.isnan(ratios), np.nan, ratios < share))


def _variety(first: Phrases, second: Phrases) -> float:
    return 1 - len(first & second) / len(first | second) if first or second else 0.0


def pair_values(rerolls: Sequence[Reroll], earlier_turns: str, unlikely: float) -> dict[str, Floats]:
    """Each measure for each pair of rerolls. For a measure of one reply, the mean of the two.

    A measure is NaN where a reply is empty, or the source gave no probability for one of its tokens.
    """
    texts, earlier = [reroll.text for reroll in rerolls], phrases(earlier_turns, PHRASE_WORDS)
    pairs = [phrases(text, 2) or {(text,)} for text in texts]
    long = [phrases(text, PHRASE_WORDS) for text in texts]
    new = [own - earlier for own in long]
    values = {
        "variety": np.array([[_variety(first, second) for second in pairs] for first in pairs]),
        "repetition": np.array([[_mean(repeats(reroll))] for reroll in rerolls]),
        "recurring": np.array(
            [
                [1 - len(fresh - other) / len(own) if own else 0.0 for other in long]
                for own, fresh in zip(long, new, strict=True)
            ]
        ),
        "length": np.array([[float(len(reroll.picks))] for reroll in rerolls]),
        "surprise": np.array([[_mean(surprises(reroll))] for reroll in rerolls]),
        "unlikely": np.array([[_unlikely_share(reroll, unlikely)] for reroll in rerolls]),
    }
    return {name: (matrix + matrix.T) / 2 for name, matrix in values.items()}


def recurring_phrases(rerolls: Sequence[Reroll], earlier_turns: str, count: int = 4) -> list[tuple[str, int]]:
    """The phrases found in the most rerolls, without overlapping ones."""
    earlier = phrases(earlier_turns, PHRASE_WORDS)
    uses = Counter(phrase for reroll in rerolls for phrase in sorted(phrases(reroll.text, PHRASE_WORDS)))
    found: list[tuple[tuple[str, ...], int]] = []
    for phrase, times in uses.most_common():
        if (
            len(found) < count
            and times + (phrase in earlier) > 1
            and all(len({*phrase} & {*seen}) < 2 for seen, _ in found)
        ):
            found.append((phrase, times))
    return [(" ".join(phrase), times) for phrase, times in found]


def along_the_reply(series: Sequence[Floats], width: int) -> Floats:
    """The mean over rerolls, in windows of `width` tokens."""
    windows = np.concatenate([np.arange(len(values)) // width for values in series])
    return np.bincount(windows, np.concatenate(series)) / np.bincount(windows)
