"""What all servers share: they write whole replies, and list the likeliest tokens at any position."""

from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from samplers.data import Row, Tokens
from samplers.paths import public_model_name
from samplers.sources.base import LiveSource
from samplers.sources.dumps.listings import GrowingVocabulary, ListedRow
from samplers.sources.dumps.responses import new_steps
from samplers.sources.prefix import Context, Demand, Prefix
from samplers.sources.prompt import MAX_REPLY_TOKENS
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.endings import Ending
from samplers.sources.servers.errands import POLL_SECONDS, Errand
from samplers.sources.servers.model_watch import ModelWatch
from samplers.sources.spec import MAX_WIDTH, SourceSpec
from samplers.sources.turns import Turns

Body = dict[str, Any]
NO_ALTERNATIVES = "lists no alternatives for its tokens, so there is no distribution to tune"
NO_ODDS = "returned no log-probabilities here, so it can only write texts, with a preset for its own engine"


class StreamedToken(NamedTuple):
    position: int
    token: int
    row: Row | None  # None where the stream leaves it out.
    guessed: int = 0  # How many tokens just before this one are only the likeliest spelling of their text.
    is_token: bool = True  # False for a piece of bare text, for which no row can be had.


ReplyStream = Generator[StreamedToken | Ending, None, None]  # Its tokens, and then why it ended.


class FetchingTurns(Turns):
    """Holds the requests for rows that the holder of the turn is waiting for. They are dropped when it leaves."""

    def __init__(self) -> None:
        super().__init__()
        self.fetches: dict[bytes, Errand[Row]] = {}
        self.awaited: dict[bytes, bytes] = {}  # For each demand's key, that of the row that it needs first.

    def __exit__(self, *_: object) -> None:
        while self.fetches:
            self.fetches.popitem()[1].drop()
        super().__exit__()


class Server(LiveSource):
    kind: str
    listed = 20  # How many tokens a row lists at first.
    deeper_lists: tuple[int, ...] = ()  # How many it is asked for when that is not enough, in turn.
    vocabulary: GrowingVocabulary
    turns: FetchingTurns

    def __init__(self, connection: Connection, spec: SourceSpec, name: str, slots: int) -> None:
        super().__init__()
        self.connection, self.spec, self.name = connection, spec, public_model_name(name)
        self.width = spec.width or min(slots, MAX_WIDTH)
        self.vocabulary = GrowingVocabulary(awaits_texts=True)
        self.turns = FetchingTurns()
        self.watch = ModelWatch(connection, self.name, self.model_facts)

    def model_facts(self) -> Body:
        """Ask for whatever tells this model from another, and outlasts a restart."""
        raise NotImplementedError

    def request(
        self, context: Context, reply: Tokens, settings: Body, max_tokens: int, listed: int
    ) -> tuple[str, Body]:
        """The path and body that continue a reply."""
        raise NotImplementedError

    def list_row(self, context: Context, reply: Tokens, listed: int) -> Row:
        """Ask for the likeliest `listed` tokens after a reply."""
        raise NotImplementedError

    def prepare(self, context: Context, replies: int) -> None:
        """Get ready to write this many replies at once."""

    def write(self, context: Context, settings: Body, max_tokens: int) -> ReplyStream:
        """The server's own reply."""
        raise NotImplementedError

    def check_unchanged(self) -> None:
        self.watch.check()

    def ask(self, path: str, body: Body) -> Body:
        with self.watch.explaining_failures():
            answer = self.connection.ask(path, body)
        self.watch.vouch_for(answer.get("model"))
        return answer

    def stream(self, path: str, body: Body) -> Generator[Body, None, None]:
        """One process writes a whole stream, so it is vouched for at the start and when it first names its model."""
        with self.watch.explaining_failures(), closing(self.connection.stream(path, body)) as chunks:
            named = None
            for index, chunk in enumerate(chunks):
                if not index or (chunk.get("model") and not named):
                    self.watch.vouch_for(named := chunk.get("model"))
                yield chunk

    def steps(self, document: Body, seen: int = 0) -> list[ListedRow]:
        with self.connection.reading():
            return [step for part in document.get("choices", [document]) for step in new_steps(part, seen)]

    def room(self, context: Context) -> int:
        return MAX_REPLY_TOKENS

    def fetch_row(self, context: Context, reply: Tokens, listed: int) -> Row:
        return self.rows.put(Prefix(context, reply).key, self.list_row(context, reply, listed))

    def listed_row(self, context: Context, reply: Tokens) -> Row:
        """Like `row`, but without waiting for a turn: for a reply that the server is writing."""
        return self.cached(context, reply) or self.fetch_row(context, reply, self.listed)

    def deeper(self, context: Context, reply: Tokens, row: Row) -> Row | None:
        if (known := self.cached(context, reply)) and known.depth > row.depth:
            return known
        # Twice, because tokens that share a text leave a list somewhat shorter than was asked for.
        listed = next((count for count in self.deeper_lists if count > 2 * row.depth), None)
        longer = self.fetch_row(context, reply, listed) if listed else row
        return longer if longer.depth > row.depth else None

    @property
    def at_once(self) -> int:  # type: ignore[override]
        return self.width

    def begin(self, demands: Sequence[Demand]) -> None:
        fetches, awaited = self.turns.fetches, {prefix.key: prefix.cut(since) for prefix, since, _ in demands}
        for first in awaited.values():
            if first.key not in fetches:
                fetches[first.key] = Errand(partial(self.listed_row, first.context, first.reply))
        self.turns.awaited = {key: first.key for key, first in awaited.items()}

    def finish(self) -> list[bytes]:
        """Returns within a moment even if the server hangs, perhaps with nothing. The requests stay in flight."""
        fetches, awaited = self.turns.fetches, self.turns.awaited
        outcomes = {key: fetches[key].outcome for key in awaited.values()}
        done, _ = wait(outcomes.values(), POLL_SECONDS, FIRST_COMPLETED)
        for key in (key for key, outcome in outcomes.items() if outcome in done):
            fetches.pop(key).outcome.result()
        return [key for key, first in awaited.items() if outcomes[first] in done]

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "fingerprint": self.watch.fingerprint, "server": self.kind, "width": self.width}

    def describe(self) -> str:
        repeats = "seeds may not repeat, as it batches requests" if self.width > 1 else "one request at a time"
        return f"{self.kind} at {self.connection.address}, top {self.listed} tokens, {repeats}"
