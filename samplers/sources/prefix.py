"""A reply up to some point: the place of one row."""

import hashlib
from array import array
from collections.abc import Iterable
from typing import NamedTuple

from samplers.data import Tokens


class Context(NamedTuple):
    """What comes before a reply: its tokens and, in a dump, the row at which the reply starts."""

    tokens: Tokens
    start: int = 0


class Prefix:
    """Never changes. Naming it and adding a token take the same time however long it is.

    `key` is a digest of the context and the reply, and `root` is the key of the empty reply.
    """

    __slots__ = ("_digest", "_root_digest", "_tokens", "context", "key", "length", "parent_key", "root")

    def __init__(self, context: Context, reply: Iterable[int] = ()) -> None:
        self.context = context
        self._root_digest = hashlib.blake2b(array("q", (len(context.tokens), context.start)), digest_size=16)
        self._root_digest.update(array("i", context.tokens))
        self.root = self._root_digest.digest()
        self._hold(array("i", reply))

    def _hold(self, tokens: "array[int]") -> None:
        self._tokens, self.length, self.parent_key = tokens, len(tokens), b""
        self._digest = self._root_digest.copy()
        self._digest.update(tokens)
        self.key = self._digest.digest()

    def _sibling(self) -> "Prefix":
        twin = Prefix.__new__(Prefix)
        twin.context, twin.root, twin._root_digest = self.context, self.root, self._root_digest
        return twin

    def with_reply(self, reply: Iterable[int]) -> "Prefix":
        other = self._sibling()
        other._hold(array("i", reply))
        return other

    def then(self, token: int) -> "Prefix":
        """The first prefix to go on from this one takes over its array, so only one thread may extend it."""
        longer = self._sibling()
        tokens = longer._tokens = self._tokens if len(self._tokens) == self.length else self._tokens[: self.length]
        tokens.append(token)
        digest = longer._digest = self._digest.copy()
        digest.update(tokens[-1:])
        longer.length, longer.key, longer.parent_key = len(tokens), digest.digest(), self.key
        return longer

    def span(self, start: int = 0, end: int | None = None) -> "array[int]":
        return self._tokens[start : self.length if end is None else min(end, self.length)]

    def cut(self, length: int) -> "Prefix":
        return self if length == self.length else self.with_reply(self.span(0, length))

    @property
    def last(self) -> int:
        return self._tokens[self.length - 1]

    @property
    def reply(self) -> Tokens:
        return tuple(self.span())


class Demand(NamedTuple):
    """Asks for the rows after the first `since` tokens of a prefix, and after each later token of it."""

    prefix: Prefix
    since: int
    whole: bool  # Otherwise each row's head will do.
