"""Measures of a set of rerolls. They are proxies for what people notice, and say nothing of quality."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Prefix

from samplers.analysis.words_in_text import Words, phrases, words_of
from samplers.data import Floats
from samplers.runners.reroll import Reroll

PHRASE_WORDS = RUN_TOKENS = 4
OPENING_WORDS, OPENING_WORDS_WEIGHED, SHORT_PHRASE_WORDS = 3, 5, 3
DERAILED_TOKENS, DERAILED_BITS = 12, 3
Phrases = set[Words]


class Measure(NamedTuple):
    label: str
    style: str  # How to print it.
    more: str
    less: str
    meaning: str


# Each of these is true or false of a reply.
RATES = {
    "passed": Measure(
        "Checks passed",
        "%",
        "passes more checks",
        "passes fewer checks",
        "The share of replies whose answer passes all of its task's checks.",
    ),
    "looped": Measure(
        "Loops",
        "%",
        "loops more",
        "loops less",
        "The share of replies that end in three or more repeats of a stretch, ignoring numbering and small changes.",
    ),
    "empty": Measure(
        "Empty answers",
        "%",
        "gives more empty answers",
        "gives fewer empty answers",
        "The share of replies with no answer. It is measured when there are some, and a task has no check.",
    ),
    "cut_off": Measure(
        "Cut off",
        "%",
        "is cut off more",
        "is cut off less",
        "The share of replies that had not ended at the length limit.",
    ),
    "derailed": Measure(
        "Derailments",
        "%",
        "derails more",
        "derails less",
        "A proxy for bad prose: the share of replies that loop, are empty, or have 12 tokens in a row which are on "
        "average 8 times less likely than the model's favourites.",
    ),
    "tired": Measure(
        "Tired phrases",
        "%",
        "uses your tired phrases more",
        "uses your tired phrases less",
        "The share of replies that hold a phrase from your own list.",
    ),
}
ABOUT_PAIRS = ("sameness", "shared_opening", "variety", "recurring")
MEASURES = {
    "sameness": Measure(
        "Sameness",
        ".0%",
        "is more samey",
        "is less samey",
        "For two replies to one prompt: half is how far their first five words agree, and half is the share of their "
        "three-word phrases that both hold.",
    ),
    "shared_opening": Measure(
        "Shared openings",
        ".0%",
        "opens alike more often",
        "opens alike less often",
        "How often two replies to one prompt start with the same three words.",
    ),
    "variety": Measure(
        "Different word pairs",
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


def surprises(reroll: Reroll) -> Floats:
    return -np.log2(np.maximum([pick.p_original for pick in reroll.picks], 1e-30))


def repeats(reroll: Reroll) -> Floats:
    tokens, first_seen = reroll.tokens, dict[tuple[int, ...], int]()
    runs = (tokens[max(end - RUN_TOKENS, 0) : end] for end in range(1, len(tokens) + 1))
    return np.array([first_seen.setdefault(run, index) < index for index, run in enumerate(runs)], float)


def unlikely_picks(reroll: Reroll, share: float) -> list[int]:
    return [index for index, pick in enumerate(reroll.picks) if pick.p_original < share * pick.p_best]


def wanders_off(reroll: Reroll) -> bool:
    """Whether a stretch of its picks lies far below the model's favourites."""
    bits = np.log2([pick.p_best / max(pick.p_original, 1e-30) for pick in reroll.picks if pick.p_original >= 0])
    return bool(len(bits)) and np.convolve(bits, np.ones(DERAILED_TOKENS)).max() >= DERAILED_TOKENS * DERAILED_BITS


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan


def _unlikely_share(reroll: Reroll, share: float) -> float:
    ratios = np.array([pick.p_original / pick.p_best for pick in reroll.picks])
    return _mean(np.where(np.isnan(ratios), np.nan, ratios < share))


def _variety(first: Phrases, second: Phrases) -> float:
    return 1 - len(first & second) / len(first | second) if first or second else 0.0


def _sameness(first: Words, second: Words, ours: Phrases, theirs: Phrases) -> float:
    if first == second:
        return 1.0
    opening = Prefix.similarity(first[:OPENING_WORDS_WEIGHED], second) / OPENING_WORDS_WEIGHED
    return (opening + 2 * len(ours & theirs) / max(len(ours) + len(theirs), 1)) / 2


def pair_values(rerolls: Sequence[Reroll], earlier_turns: str, unlikely: float) -> dict[str, Floats]:
    """Each measure for each pair of rerolls. For a measure of one reply, the mean of the two.

    A measure is NaN where a reply is empty, or the source gave no probability for one of its tokens.
    """
    texts, earlier = [reroll.text for reroll in rerolls], phrases(words_of(earlier_turns), PHRASE_WORDS)
    words = [words_of(text) for text in texts]
    pairs = [phrases(own, 2) or {(text,)} for own, text in zip(words, texts, strict=True)]
    short = [(own, phrases(own, SHORT_PHRASE_WORDS)) for own in words]
    long = [phrases(own, PHRASE_WORDS) for own in words]
    new = [own - earlier for own in long]
    of_tokens = np.array([[1 if reroll.has_odds or not reroll.picks else np.nan] for reroll in rerolls])
    values = {
        "sameness": np.array([[_sameness(a, b, ours, theirs) for b, theirs in short] for a, ours in short]),
        "shared_opening": np.array([[float(a[:OPENING_WORDS] == b[:OPENING_WORDS]) for b in words] for a in words]),
        "variety": np.array([[_variety(first, second) for second in pairs] for first in pairs]),
        "repetition": np.array([[_mean(repeats(reroll))] for reroll in rerolls]) * of_tokens,
        "recurring": np.array(
            [
                [1 - len(fresh - other) / len(own) if own else 0.0 for other in long]
                for own, fresh in zip(long, new, strict=True)
            ]
        ),
        "length": np.array([[float(len(reroll.picks))] for reroll in rerolls]) * of_tokens,
        "surprise": np.array([[_mean(surprises(reroll))] for reroll in rerolls]),
        "unlikely": np.array([[_unlikely_share(reroll, unlikely)] for reroll in rerolls]),
    }
    values |= {name: values[name] * np.nan for name in ABOUT_PAIRS if len(rerolls) < 2}
    return {name: (matrix + matrix.T) / 2 for name, matrix in values.items()}


class Habit(NamedTuple):
    """Words that several of a preset's replies share."""

    words: str
    replies: int
    out_of: int


def common_opening(texts: Sequence[str]) -> Habit | None:
    openings = Counter(words[:OPENING_WORDS] for text in texts if (words := words_of(text)))
    return next(
        (Habit(" ".join(words), count, len(texts)) for words, count in openings.most_common(1) if count > 1), None
    )


def stock_phrases(texts: Sequence[str], earlier_turns: Sequence[str], count: int = 4) -> list[Habit]:
    """The phrases held by the most replies, without overlapping ones, or those that only echo a prompt."""
    asked = set().union(*(phrases(words_of(turns), PHRASE_WORDS) for turns in earlier_turns))
    uses = Counter(phrase for text in texts for phrase in sorted(phrases(words_of(text), PHRASE_WORDS) - asked))
    found: list[tuple[Words, int]] = []
    for phrase, times in uses.most_common(200):
        if len(found) < count and times > 1 and all(len({*phrase} & {*seen}) < 2 for seen, _ in found):
            found.append((phrase, times))
    return [Habit(" ".join(phrase), times, len(texts)) for phrase, times in found]


class PhraseList:
    """The person's tired phrases. They match whole words, in any case and with any punctuation."""

    def __init__(self, listed: Sequence[str]) -> None:
        self._phrases = {words for phrase in listed if (words := words_of(phrase))}
        self._lengths = set(map(len, self._phrases))

    def found_in(self, text: str) -> list[str]:
        words = words_of(text)
        return sorted(" ".join(one) for length in self._lengths for one in phrases(words, length) & self._phrases)


def along_the_reply(series: Sequence[Floats], width: int) -> Floats:
    """The mean over rerolls, in windows of `width` tokens."""
    windows = np.concatenate([np.arange(len(values)) // width for values in series])
    return np.bincount(windows, np.concatenate(series)) / np.bincount(windows)
