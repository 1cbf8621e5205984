"""Calls on their way to a shared history. Each is on disk first, so no outage or kill loses it."""

import errno
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from monitor.results import Call
from monitor.store import writing
from monitor.store.records import encode
from monitor.store.sqlite import connected, creating, transaction, used_bytes

_APPLICATION_ID, _VERSION = int.from_bytes(b"CSob"), 1
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS waiting (
        position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL,
        run TEXT,  -- Of a call in progress.
        merged_ids TEXT NOT NULL, record BLOB NOT NULL
    )""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)


class Waiting(NamedTuple):
    position: int
    id: str
    run: str | None
    merged_ids: str
    record: bytes


class Outbox:
    """A queue in SQLite that holds only the latest record of each call."""

    def __init__(self, path: Path, megabytes: float, run: str) -> None:
        self._bytes, self._run = megabytes * 1e6, run
        with creating(path), ExitStack() as stack:
            self._db = stack.enter_context(connected(path, _APPLICATION_ID, _VERSION))
            with transaction(self._db):
                for statement in _SCHEMA:
                    self._db.exec_driver_sql(statement)
            self._stack = stack.pop_all()

    def write(self, batch: Sequence[Call]) -> None:
        if not (batch := writing.latest(batch)):
            return
        rows = [
            (c.id, self._run if c.in_progress else None, " ".join(c.merged_ids), encode(c)) for c in batch
        ]
        with transaction(self._db):
            if used_bytes(self._db) > self._bytes:
                raise OSError(errno.ENOSPC, "the calls that wait for the database fill history_megabytes")
            if merged := [(id,) for call in batch for id in call.merged_ids]:
                self._db.exec_driver_sql("DELETE FROM waiting WHERE id = ?", merged)
            self._db.exec_driver_sql("INSERT OR REPLACE INTO waiting VALUES (NULL, ?, ?, ?, ?)", rows)

    def oldest(self) -> list[Waiting]:
        with self._db.begin():
            rows = self._db.exec_driver_sql(f"SELECT * FROM waiting ORDER BY position LIMIT {writing.BATCH}")
            return [Waiting(*row) for row in rows]

    def remove(self, sent: Sequence[Waiting]) -> None:
        """A record that has replaced one of them meanwhile has a later position, and stays."""
        with transaction(self._db):
            self._db.exec_driver_sql(
                "DELETE FROM waiting WHERE position = ?", [(own.position,) for own in sent]
            )

    def close(self) -> None:
        self._stack.close()
