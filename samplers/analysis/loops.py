"""Whether a text ends in a loop: three or more repeats of a stretch, ignoring numbering and small changes."""

import re
from bisect import bisect_left
from itertools import accumulate, count
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from samplers.analysis.words_in_text import WORD

REPEATS = 3
# The share of a stretch's words that may differ from one repeat to the next. A reply that ended gets less benefit.
SMALL_CHANGE, SMALL_CHANGE_IF_ENDED = 1 / 5, 1 / 7
MANY_REPEATS = 10  # This many are a loop even as labels, or before a closing bracket.
MOST_ADDED_WORDS = 4
FEWEST_WORDS, FEWEST_IN_LINES, FEWEST_NUMBERS = 8, 5, 32  # In all the repeats, or "ha ha ha" would be a loop.
LONGEST_STRETCH = 600  # Words.
STUCK_CHARACTERS, LONGEST_STUTTER = 100, 20  # For loops with no words in them, such as a row of "!".
_NUMBERING = "\0"
_CODE = re.compile(r"(?m)[{}\[\]|<>=_]|\w[.,]\w|\w\(|\);|\d[-:/]\d|^[ -]*\w+: \w+\n[ -]*\w+: ")
_LABEL = re.compile(r"(?i)\b(true|false|yes|no|pass|fail|positive|negative|neutral|none)\b")
_ANY_NUMBER = re.compile(r"(?<!\d)(\d{1,5})(?!\d)")
_MARKER = re.compile(r"(?m)^\W{0,6}(?:[^\W\d]+ #?)?(\d{1,5})\b|(?<![\w.])(\d{1,5})(?=[.):][\s*])")


class Loop(NamedTuple):
    starts: list[int]  # Where each whole repeat begins, in characters. The last one runs to the text's end.
    next_repeat: str  # How the text would go on if it kept to the loop.


def _numbering(text: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    """Those numbers of the pattern that count up."""
    marks = list(pattern.finditer(text))
    values = [int(mark[mark.lastindex or 0]) for mark in marks]
    return [
        mark
        for at, mark in enumerate(marks)
        if values[at] - 1 in values[max(at - 6, 0) : at] or values[at] + 1 in values[at + 1 : at + 7]
    ]


def _repeats(spelled: str, period: int, change: float) -> tuple[list[int], bool]:
    """Where the stretches at the end begin, last first, for as long as each is like the one after it.

    Also whether the last three are just the same. A word is one character of `spelled`.
    """
    allowed, later = int(change * period + 1e-9), spelled[-period:]
    starts, changes, slack = [len(spelled) - period], list[int](), min(allowed, MOST_ADDED_WORDS)
    while end := starts[-1]:
        if Levenshtein.distance(spelled[max(end - len(later), 0) : end], later, score_cutoff=2 * allowed) > 2 * allowed:
            break
        lengths = range(max(len(later) - slack, 1), min(len(later) + slack, end) + 1)
        tried = ((Levenshtein.distance(spelled[end - n : end], later), abs(n - period), n) for n in lengths)
        distance, _, length = min(tried, default=(period, 0, 0))
        if distance > allowed:
            break
        later = spelled[end - length : end]
        starts.append(end - length)
        changes.append(distance)
    return starts, not any(changes[: REPEATS - 1])


def _is_stuck(repeat: str, one_before: str, tail: str, repeats: int, words: int, is_exact: bool) -> bool:
    """Whether repeats are more than the ordinary likeness of labels, code and data."""
    has_letters = re.search(r"[^\W\d]", repeat) is not None
    if is_exact and has_letters and repeats >= MANY_REPEATS and repeat == one_before:
        return True
    if any(tail.count(closer) > repeat.count(closer) for closer in "]}`"):  # It went on to finish what it was writing.
        return False
    if not is_exact and (_CODE.search(repeat) or _CODE.search(one_before)):
        return False
    if not has_letters:
        return words >= FEWEST_NUMBERS
    if "\n" not in repeat or words > 2 * repeats:
        return words >= FEWEST_WORDS
    # Short lines. Those that close nested code, such as "end", differ in their indents.
    is_label = len(repeat) <= len("C\n1. ") or _LABEL.search(repeat)
    return repeat == one_before and words >= FEWEST_IN_LINES and not is_label


def _word_loop(text: str, words: list[re.Match[str]], change: float) -> tuple[bool, list[int]]:
    """Whether it is exact, and where its repeats begin. They are counted back from the end, wherever that falls."""
    letters: dict[str, str] = {}
    spelled = "".join(letters.setdefault(word[0].casefold(), chr(len(letters) + 1)) for word in words)
    found: tuple[bool, list[int]] = (False, [])
    for period in range(1, min((len(words) + MOST_ADDED_WORDS) // REPEATS, LONGEST_STRETCH, len(words)) + 1):
        if found[1] and not spelled.endswith(spelled[-period:] * REPEATS):  # Only an exact loop would replace it.
            continue
        starts, is_exact = _repeats(spelled, period, change)
        if len(starts) < REPEATS:
            continue
        last, *earlier = (words[start - 1].start() for start in (len(words), *starts[:-1]))
        repeat, count = text[earlier[0] : last], len(words) - starts[-1]
        if _is_stuck(repeat, text[earlier[1] : earlier[0]], text[last:], len(starts), count, is_exact):
            ends = (min(start + len(text) - last, last) for start in reversed(earlier))
            found = is_exact, [words[starts[-1]].start(), *ends]
        if is_exact and (found[0] or count >= FEWEST_WORDS):  # A multiple of this period would say nothing new.
            break
    return found


def _stutter(text: str) -> list[int]:
    for period in range(1, LONGEST_STUTTER + 1):
        if len(text) >= STUCK_CHARACTERS + period and text[-STUCK_CHARACTERS:] == text[:-period][-STUCK_CHARACTERS:]:
            start = len(text) - period
            while text[max(start - period, 0) : start] == text[-period:]:
                start -= period
            return list(range(start, len(text), period))
    return []


def loop_in(text: str, has_ended: bool = False) -> Loop | None:
    """`has_ended` says that the model ended the reply itself, which a stuck one seldom does."""
    found = _loop(text, _MARKER, SMALL_CHANGE_IF_ENDED if has_ended else SMALL_CHANGE)
    if found or has_ended:
        return found
    counted = _loop(text, _ANY_NUMBER, 0)  # A counter anywhere, as in "item_7" or an id.
    return counted if counted and len(counted.starts) >= MANY_REPEATS else None


def _loop(text: str, numbering: re.Pattern[str], change: float) -> Loop | None:
    marks, parts, done = _numbering(text, numbering), [], 0
    for mark in marks:
        start, end = mark.span(mark.lastindex or 0)
        parts.append(text[done:start].replace(_NUMBERING, " "))
        done = end
    # Each number becomes one character, so that a repeat is as long at item 10 as at item 9.
    masked = _NUMBERING.join([*parts, text[done:].replace(_NUMBERING, " ")])
    words = list(WORD.finditer(masked))
    # A reply that was cut off may end in part of a word.
    _, starts = max(
        (_word_loop(masked, own, change) for own in (words, words[:-1])), key=lambda one: (one[0], len(one[1]))
    )
    starts = starts or ([] if _NUMBERING in masked[-STUCK_CHARACTERS:] else _stutter(masked))
    if not starts:
        return None
    numbers = [mark[mark.lastindex or 0] for mark in marks]
    following = count(int(numbers[-1]) + 1 if numbers else 0)
    next_repeat = re.sub(_NUMBERING, lambda _: str(next(following)), masked[starts[-1] :])
    places = [found.start() for found in re.finditer(_NUMBERING, masked)]
    widths = [0, *accumulate(len(number) - 1 for number in numbers)]
    return Loop([start + widths[bisect_left(places, start)] for start in starts], next_repeat)
