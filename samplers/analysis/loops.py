"""Whether a text ends in a loop: three or more repeats of a stretch, ignoring numbering and small changes."""

import re
from itertools import count
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from samplers.analysis.words_in_text import WORD
from samplers.tasks.checks import is_json

REPEATS = 3
SMALL_CHANGE = 0.2  # The share of a stretch's words that may differ from one repeat to the next.
FEWEST_WORDS = 8  # Within one line, or "ha ha ha" would be a loop.
LONGEST_STRETCH = 600  # Words.
STUCK_CHARACTERS, LONGEST_STUTTER = 100, 20  # For loops with no words in them, such as a row of "!".
_NUMBERING = "\0"
_MARKER = re.compile(r"(?m)^\W{0,6}(?:[^\W\d]+ #?)?(\d{1,5})\b|(?<![\w.])(\d{1,5})(?=[.):][\s*])")


class Loop(NamedTuple):
    starts: list[int]  # Where each whole repeat begins, in characters. The last one runs to the text's end.
    next_repeat: str  # How the text would go on if it kept to the loop.


def _numbering(text: str) -> list[re.Match[str]]:
    """Numbers that label a line or an item, and count up."""
    marks = list(_MARKER.finditer(text))
    values = [int(mark[1] or mark[2]) for mark in marks]
    return [
        mark
        for at, mark in enumerate(marks)
        if values[at] - 1 in values[max(at - 6, 0) : at] or values[at] + 1 in values[at + 1 : at + 7]
    ]


def _repeats(spelled: str, period: int) -> tuple[int, bool]:
    """How many stretches at the end are each like the one after it, and whether the last three are all the same."""
    allowed, end, changes = int(SMALL_CHANGE * period), len(spelled), list[int]()
    while end >= 2 * period:
        earlier, later = spelled[end - 2 * period : end - period], spelled[end - period : end]
        if (distance := Levenshtein.distance(earlier, later, score_cutoff=allowed)) > allowed:
            break
        changes.append(distance)
        end -= period
    return len(changes) + 1, not any(changes[: REPEATS - 1])


def _word_loop(text: str, words: list[re.Match[str]], is_data: bool) -> list[int]:
    """Where the repeats begin. Each is measured back from the end, so the last may close in mid-word."""
    letters: dict[str, str] = {}
    spelled = "".join(letters.setdefault(word[0].casefold(), chr(len(letters) + 1)) for word in words)
    found: tuple[int, int] | None = None
    for period in range(1, min(len(words) // REPEATS, LONGEST_STRETCH) + 1):
        repeats, is_exact = _repeats(spelled, period)
        if repeats < REPEATS or (is_data and not is_exact):  # The records of a JSON list are meant to be alike.
            continue
        first, second, third = (words[-1 - back * period].start() for back in (2, 1, 0))
        is_same_line = "\n" in text[second:third] and text[first:second] == text[second:third]
        # Indented lines that close nested code, such as "end" or "</div>", have a word or two and differ in depth.
        if is_same_line or (repeats * period >= FEWEST_WORDS and (period > 2 or "\n" not in text[second:third])):
            found = (period, repeats) if is_exact or not found else found
            if is_exact:
                break
    if not found:
        return []
    period, repeats = found
    last = words[-1].start()
    earlier = [words[-1 - back * period].start() for back in range(repeats - 1, 0, -1)]
    return [words[-repeats * period].start(), *(min(start + len(text) - last, last) for start in earlier)]


def _stutter(text: str) -> list[int]:
    for period in range(1, LONGEST_STUTTER + 1):
        if len(text) >= STUCK_CHARACTERS + period and text[-STUCK_CHARACTERS:] == text[:-period][-STUCK_CHARACTERS:]:
            start = len(text) - period
            while text[max(start - period, 0) : start] == text[-period:]:
                start -= period
            return list(range(start, len(text), period))
    return []


def loop_in(text: str) -> Loop | None:
    marks, parts, done = _numbering(text), [], 0
    for mark in marks:
        start, end = mark.span(mark.lastindex or 0)
        parts.append(text[done:start].replace(_NUMBERING, " "))
        done = end
    # Each number becomes one character, so that a repeat is as long at item 10 as at item 9.
    masked = _NUMBERING.join([*parts, text[done:].replace(_NUMBERING, " ")])
    words, is_data = list(WORD.finditer(masked)), is_json(text.strip())
    # A reply that was cut off may end in part of a word.
    starts = _word_loop(masked, words, is_data) or _word_loop(masked, words[:-1], is_data) or _stutter(masked)
    if not starts:
        return None
    numbers = [mark[1] or mark[2] for mark in marks]
    following = count(int(numbers[-1]) + 1 if numbers else 0)
    next_repeat = re.sub(_NUMBERING, lambda _: str(next(following)), masked[starts[-1] :])
    widths = [0]
    for number in numbers:
        widths.append(widths[-1] + len(number) - 1)
    return Loop([start + widths[masked.count(_NUMBERING, 0, start)] for start in starts], next_repeat)
