"""The rows that a stream left out. They are asked for after it, since a request would wait for the stream's slot."""

from collections.abc import Iterator, Sequence

import numpy as np

from samplers.data import Row, Tokens
from samplers.sources.prefix import Context
from samplers.sources.servers.held_tokens import ends_in_mid_character
from samplers.sources.servers.server import Server, StreamedToken

BATCH_NOISE = 0.4  # Reading the same tokens in other batches moves a typical log-probability by less than this.


def _lists(row: Row | None, token: int) -> bool:
    return row is not None and token in row.ids


def _agree(first: Row, second: Row) -> bool:
    _, here, there = np.intersect1d(first.ids, second.ids, return_indices=True)
    return 2 * len(here) > len(first.ids) and np.median(np.abs(first.logits[here] - second.logits[there])) < BATCH_NOISE


def _certain_tokens(server: Server, context: Context, reply: Sequence[StreamedToken]) -> Tokens:
    """As far as each guessed spelling leads to the odds that the stream showed after it."""
    tokens = tuple(streamed.token for streamed in reply)
    for position, _, row, guessed, _ in reply:
        if guessed and not (row and _agree(row, server.list_row(context, tokens[:position], server.listed))):
            return tokens[: position - guessed]
    return tokens


def missing_rows(server: Server, context: Context, reply: Sequence[StreamedToken]) -> Iterator[StreamedToken]:
    """Gives tokens again, with a row or a longer one. In order, so that the server reads the reply only once."""

    def has_no_text(tokens: Tokens) -> bool:
        """A server that speaks in texts can neither list a part of a character nor go on from one."""
        return server.vocabulary.invented and ends_in_mid_character(b"".join(map(server.vocabulary.piece, tokens)))

    if not all(streamed.is_token for streamed in reply):
        return
    tokens = _certain_tokens(server, context, reply)
    for position, token, row, *_ in reply[: len(tokens)]:
        if _lists(row, token) or has_no_text(tokens[max(position - 3, 0) : position]):
            continue
        row = row or server.listed_row(context, tokens[:position])
        while row:
            yield StreamedToken(position, token, row)
            if _lists(row, token) or has_no_text((token,)):
                break
            row = server.deeper(context, tokens[:position], row)
