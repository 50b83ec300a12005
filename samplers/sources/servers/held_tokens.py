"""llama-server holds back each token that leaves its text in mid-character, and sends only the bytes, later."""

import re
from collections.abc import Sequence

from samplers.data import Tokens

_CUT_SHORT = re.compile(rb"(?:[\xc0-\xdf]|[\xe0-\xef].?|[\xf0-\xf7].{0,2})\Z", re.DOTALL)
MOST_SPELLINGS = 8  # A long run of split characters can have very many.


def ends_in_mid_character(text: bytes) -> bool:
    """As llama-server judges it, which is by the leading bytes alone."""
    return _CUT_SHORT.search(text[-3:]) is not None


class Speller:
    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.pieces = pieces
        self._longest = max(map(len, pieces))
        self._tokens: dict[bytes, list[int]] = {}
        for token, piece in enumerate(pieces):
            self._tokens.setdefault(piece, []).append(token)

    def spellings(self, held: bytes, count: int) -> list[Tokens]:
        """The ways in which `count` tokens could be held back as these bytes, likeliest first.

        Shorter ways count too, since control tokens print as nothing. Low ids are the merges that a tokenizer prefers.
        """
        ways: dict[int, list[Tokens]] = {0: [()]}
        for end in range(1, len(held) + 1):
            if ends_in_mid_character(held[:end]):
                longer = [
                    (*way, token)
                    for start in range(max(end - self._longest, 0), end)
                    for token in self._tokens.get(held[start:end], ())
                    for way in ways.get(start, ())
                    if len(way) < count
                ]
                ways[end] = sorted(longer, key=lambda way: (len(way), max(way)))[:MOST_SPELLINGS]
        return sorted(ways.get(len(held), ()), key=len, reverse=True)
