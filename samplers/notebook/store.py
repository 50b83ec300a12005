"""The notebook's SQLite file: entries, named presets and prompt sets, and each tab's working state."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from samplers.errors import LabError, blaming
from samplers.experiments.spec import as_data
from samplers.notebook.entry import Entry
from samplers.notebook.migration import workspace_from_format_1
from samplers.notebook.workspace import Workspace
from samplers.paths import data_path
from samplers.preset import Preset
from samplers.runners.stored import StoredReply
from samplers.sources.prompt import Prompt
from samplers.tasks.task import Task

APPLICATION_ID = 0x534C6162  # "SLab"
WAIT_SECONDS = 60
KEPT_WORKSPACES = 50
# Entry n brings a file from schema version n to n + 1. Released entries never change.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        # What lists and searches read is kept apart from the large bodies, so that they scan little.
        """CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, kind TEXT NOT NULL,
           created TEXT NOT NULL, source TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0, words TEXT NOT NULL)""",
        "CREATE TABLE bodies (id INTEGER PRIMARY KEY REFERENCES entries, body BLOB NOT NULL)",
        "CREATE TABLE named (kind TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, name))",
        "CREATE TABLE workspaces (id TEXT PRIMARY KEY, updated REAL NOT NULL, body TEXT NOT NULL)",
    ),
    (
        # A workspace without `undo` is in format 1.
        "ALTER TABLE workspaces ADD undo TEXT",
        "ALTER TABLE workspaces ADD replies BLOB",
    ),
]


class Listing(NamedTuple):
    id: int
    name: str
    kind: str
    created: str
    source: str


def _pasted(fields: dict[str, Any]) -> list[str]:
    """The person's texts in these fields, apart from the prompts."""
    tasks = msgspec.convert(fields.get("tasks", ()), tuple[Task, ...])
    texts = [
        *(task.asked_in(Prompt()).last_text for task in tasks),
        *(fields.get(name) for name in ("pasted", "spared")),
    ]
    return [text for text in texts if text]


class SavedTab(NamedTuple):
    id: str
    workspace: Workspace
    undo: list[dict[str, Any]]  # For each step, the fields that it changed, as they were.
    replies: dict[str, dict[str, StoredReply]]  # The finished replies of each experiment on show.

    def without(self, entry: Entry) -> "SavedTab":
        """With the entry's prompts and texts gone from what Undo remembers. What the tab shows now stays."""
        prompts = {prompt.last_text for spec in entry.specs for prompt in spec.prompts} - {""}
        texts = {text.tokens for part in entry.parts for text in part.view.texts}
        prompts |= {text for spec in entry.specs for text in _pasted(as_data(spec))}
        if prompts <= {*(prompt.last_text for prompt in self.workspace.prompts), *_pasted(as_data(self.workspace))}:
            return self

        def holds_one(step: dict[str, Any]) -> bool:
            earlier = [msgspec.convert(step["prompt"], Prompt).last_text] if "prompt" in step else []
            return not prompts.isdisjoint([*earlier, *step.get("more_prompts", ()), *_pasted(step)])

        replies = {
            slot: {key: reply for key, reply in own.items() if reply.spelling.tokens not in texts}
            for slot, own in self.replies.items()
        }
        return self._replace(undo=[step for step in self.undo if not holds_one(step)], replies=replies)


def _words(entry: Entry) -> str:
    presets = (f"{preset.name} {preset.engine}" for preset in entry.lettered.values())
    prompt = entry.parts[0].spec.prompts[0].last_text[-500:]
    parts = (entry.name, entry.note, entry.kind, str(entry.source.get("name", "")), prompt, *presets)
    return " ".join(parts).casefold().replace("\0", " ")


class Notebook:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_path("notebook.sqlite")
        self._checked = False

    def _refuse_if_foreign(self, database: sqlite3.Connection) -> int:
        version, owner, tables = database.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, "
            "pragma_application_id"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise LabError(f"{self.path} is not a Sampler Lab notebook. It was left untouched.")
        if version > len(MIGRATIONS):
            raise LabError(f"{self.path} was written by a newer Sampler Lab. Update to open it; it was left untouched.")
        return version

    def _migrate(self, database: sqlite3.Connection) -> None:
        database.execute("BEGIN IMMEDIATE")
        for statements in MIGRATIONS[self._refuse_if_foreign(database) :]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute("COMMIT")

    @contextmanager
    def _open(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. SQLite's default journal and syncing make it whole or absent after any failure."""
        try:
            with blaming(f"Cannot make the folder {self.path.parent}", OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=WAIT_SECONDS, isolation_level=None)) as database:
                version = self._refuse_if_foreign(database)
                database.execute("PRAGMA secure_delete = ON")
                if writing and not self._checked:
                    if (problem := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                        raise sqlite3.DatabaseError(problem)
                    self._checked = True
                if version < len(MIGRATIONS):
                    self._migrate(database)
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield database
                database.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise LabError(f"Cannot use the notebook {self.path}: {error}. What was saved before is safe.") from error
        except (sqlite3.DatabaseError, zlib.error) as error:
            raise LabError(
                f"The notebook {self.path} is damaged ({str(error)[:80]}). It was left untouched."
            ) from error

    def add(self, *entries: Entry, once: bool = False) -> int:
        """Returns the last entry's id. With `once`, an entry that is here already is not added again."""
        rows = [
            ((e.name, e.kind, e.created, str(e.source.get("name", "")), _words(e)), zlib.compress(e.to_json()))
            for e in entries
        ]
        twin = (
            "SELECT id FROM entries JOIN bodies USING (id) WHERE name = ? AND created = ? AND NOT deleted AND body = ?"
        )
        with self._open(writing=True) as database:
            for listing, body in rows:
                if once and (found := database.execute(twin, (listing[0], listing[2], body)).fetchone()):
                    number = found[0]
                    continue
                number = database.execute(
                    "INSERT INTO entries (name, kind, created, source, words) VALUES (?, ?, ?, ?, ?)", listing
                ).lastrowid
                database.execute("INSERT INTO bodies VALUES (?, ?)", (number, body))
        return number or 0

    def entries(self, search: str = "", limit: int = -1, deleted: bool = False) -> list[Listing]:
        """Newest first. Every word of `search` must be in the name, note, model, prompt or preset names."""
        words = search.casefold().split()[:20]
        query = "SELECT id, name, kind, created, source FROM entries WHERE deleted = ?" + " AND instr(words, ?)" * len(
            words
        )
        with self._open() as database:
            return [
                Listing(*row) for row in database.execute(f"{query} ORDER BY id DESC LIMIT ?", (deleted, *words, limit))
            ]

    def entry(self, number: int) -> Entry:
        with self._open() as database:
            found = database.execute("SELECT body FROM bodies WHERE id = ?", (min(abs(number), 2**62),)).fetchone()
            if not found:
                raise LabError(f"The notebook has no entry {number}.")
            return Entry.from_json(zlib.decompress(found[0]))

    def set_deleted(self, number: int, deleted: bool) -> None:
        """A deleted entry is only hidden, so that it can be brought back until it is erased."""
        with self._open(writing=True) as database:
            database.execute("UPDATE entries SET deleted = ? WHERE id = ?", (deleted, number))

    def erase(self, number: int) -> Entry:
        """For good: SQLite overwrites what the entry held, and the copies that saved tabs have of it."""
        entry = self.entry(number)
        with self._open(writing=True) as database:
            database.execute("DELETE FROM entries WHERE id = ?", (number,))
            database.execute("DELETE FROM bodies WHERE id = ?", (number,))
            tabs = database.execute("SELECT id FROM workspaces WHERE undo IS NOT NULL").fetchall()
        for (key,) in tabs:
            if tab := self.saved_tab(key):
                self.keep_tab(tab.without(entry), 0)
        return entry

    def named_presets(self) -> dict[str, Preset]:
        """Format 1 held the preset file; format 2 holds the file that it came from as well."""
        return {
            name: Preset.from_dict(data) if "sampler_lab" in data else msgspec.convert(data, Preset)
            for name, data in self.named("preset").items()
        }

    def named(self, kind: str) -> dict[str, Any]:
        with self._open() as database:
            return {
                name: json.loads(body)
                for name, body in database.execute("SELECT name, body FROM named WHERE kind = ? ORDER BY name", (kind,))
            }

    def keep_named(self, kind: str, name: str, value: Any) -> str:
        """Keeps it under `name`, or "name (2)" if that holds something else. Returns the name used."""
        if not name.strip():
            raise LabError("Give it a name first.")
        body, free, copies = json.dumps(as_data(value)), name.strip(), 1
        with self._open(writing=True) as database:
            while database.execute(
                "SELECT 1 FROM named WHERE kind = ? AND name = ? AND body != ?", (kind, free, body)
            ).fetchone():
                copies += 1
                free = f"{name.strip()} ({copies})"
            database.execute("REPLACE INTO named VALUES (?, ?, ?)", (kind, free, body))
        return free

    def drop_named(self, kind: str, name: str) -> None:
        with self._open(writing=True) as database:
            database.execute("DELETE FROM named WHERE kind = ? AND name = ?", (kind, name))

    def saved_tab(self, key: str) -> SavedTab | None:
        """That tab's working state, or else the one most recently changed."""
        with self._open() as database:
            found = database.execute(
                "SELECT id, body, undo, replies FROM workspaces ORDER BY id = ? DESC, updated DESC LIMIT 1", (key,)
            ).fetchone()
        if not found:
            return None
        key, body, undo, replies = found
        with blaming("These saved settings cannot be read", ValueError, LookupError, TypeError):
            if undo is None:
                return SavedTab(key, workspace_from_format_1(json.loads(body)), [], {})
            stored = msgspec.msgpack.decode(replies, type=dict[str, dict[str, StoredReply]])
            return SavedTab(key, Workspace.from_data(json.loads(body)), json.loads(undo), stored)

    def keep_tab(self, tab: SavedTab, changed: float) -> None:
        """`changed` is when the person last changed it, which decides what a new tab starts from."""
        row = (json.dumps(as_data(tab.workspace)), json.dumps(tab.undo), msgspec.msgpack.encode(tab.replies))
        with self._open(writing=True) as database:
            (before,) = database.execute("SELECT max(updated) FROM workspaces WHERE id = ?", (tab.id,)).fetchone()
            database.execute(
                "REPLACE INTO workspaces VALUES (?, ?, ?, ?, ?)", (tab.id, max(changed, before or 0), *row)
            )
            database.execute(
                "DELETE FROM workspaces WHERE id != ? "
                "AND id NOT IN (SELECT id FROM workspaces ORDER BY updated DESC LIMIT ?)",
                (tab.id, KEPT_WORKSPACES),
            )
