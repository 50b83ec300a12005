"""Words and phrases, as the measures of texts count them."""

import re

# Scripts written without spaces count a character as a word.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+(?:['’][^\W_]+)*")
Words = tuple[str, ...]


def words_of(text: str) -> Words:
    return tuple(WORD.findall(text.casefold().replace("’", "'")))


def phrases(words: Words, length: int) -> set[Words]:
    return set(zip(*(words[start:] for start in range(length)), strict=False))
