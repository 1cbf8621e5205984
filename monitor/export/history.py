"""Finished calls, with their streams and timelines, in SQLite."""

import glob
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from monitor.errors import InputError
from monitor.export.calls import call_key, dialled, numbers, rank, words
from monitor.export.records import private, stream_from, to_json
from monitor.results import Stream
from monitor.settings import Settings

VERSION = 1
MAX_STREAMS_PER_CALL = 100
MAX_FOUND = 10_000
_APPLICATION_ID = int.from_bytes(b"CScp")
# A stream joins a stored call that has its key, if that ended at most this long before the stream began.
_SAME_CALL_ID_SECONDS, _SAME_ADDRESSES_SECONDS = 3600, 1
# A clock that leaps ahead may be wrong, so it ages no call until there has been time to put it right.
_LEAP_SECONDS, _DOUBT_SECONDS = 3600, 86400

# Searches by time, number and MOS read only `calls_by_time`, which is small.
_SCHEMA = f"""
PRAGMA page_size = 16384;  -- A stream's record would leave half of a 4 kB page empty.
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 8000000;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS calls (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, started REAL NOT NULL, ended REAL NOT NULL,
    worst REAL NOT NULL, numbers TEXT NOT NULL, words TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS calls_by_time ON calls (ended, started, worst, numbers);
CREATE INDEX IF NOT EXISTS calls_by_key ON calls (key, ended);
CREATE TABLE IF NOT EXISTS streams (
    call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    record BLOB NOT NULL  -- The stream's JSON, compressed with zlib.
);
CREATE INDEX IF NOT EXISTS streams_by_call ON streams (call);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


def history_path(settings: Settings) -> Path:
    return settings.history_file or platformdirs.user_state_path("callscope") / "history.sqlite"


class History:
    """The writing side. Each `write` is one transaction, so a kill loses no earlier one."""

    def __init__(self, path: Path, days: float, megabytes: float) -> None:
        self._seconds, self._bytes = days * 86400, megabytes * 1e6
        self._clock_offset, self._doubted_until = time.time() - time.monotonic(), 0.0
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                os.close(private(path, os.O_CREAT | os.O_RDWR))
            if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
                raise OSError("it is not a file that this user can read and write")
            with ExitStack() as on_failure:
                self._db = on_failure.enter_context(closing(_connect(path)))
                self._db.executescript(_SCHEMA)
                self.write([])
                on_failure.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot keep the call history in {path}: {error}") from error

    def write(self, streams: Sequence[Stream]) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for stream in streams:
                record = zlib.compress(to_json(stream).encode())
                self._db.execute("INSERT INTO streams VALUES (?, ?)", (self._call_of(stream), record))
            self._prune()

    def close(self) -> None:
        self._db.close()

    def _call_of(self, stream: Stream) -> int:
        """Add the stream to its call's row, which is made if need be, and return the row's id."""
        key, started, ended = call_key(stream), stream.started_at.timestamp(), stream.ended_at.timestamp()
        gap = _SAME_CALL_ID_SECONDS if stream.call_id else _SAME_ADDRESSES_SECONDS
        known = self._db.execute(
            "SELECT id, started, ended, worst, numbers, words FROM calls WHERE key = ? AND ended >= ?"
            " AND (SELECT count(*) FROM streams WHERE call = id) < ? ORDER BY ended DESC LIMIT 1",
            (key, started - gap, MAX_STREAMS_PER_CALL),
        ).fetchone()
        row, began, last, worst, parties, names = known or (None, started, ended, rank(stream), "", "")
        [(call,)] = self._db.execute(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
            " SET (started, ended, worst, numbers, words) ="
            " (excluded.started, excluded.ended, excluded.worst, excluded.numbers, excluded.words)"
            " RETURNING id",
            (
                row,
                key,
                min(started, began),
                max(ended, last),
                min(rank(stream), worst),
                _joined(parties, numbers(stream)),
                _joined(names, words(stream)),
            ),
        )
        return int(call)

    def _prune(self) -> None:
        now, steady = time.time(), time.monotonic()
        if now - steady > self._clock_offset + _LEAP_SECONDS:
            self._doubted_until = steady + _DOUBT_SECONDS
        self._clock_offset = now - steady
        if steady >= self._doubted_until:
            self._db.execute("DELETE FROM calls WHERE ended < ?", (now - self._seconds,))
        oldest = "DELETE FROM calls WHERE id IN (SELECT id FROM calls ORDER BY ended LIMIT 20)"
        while self._used_bytes() > self._bytes and self._db.execute(oldest).rowcount:
            pass

    def _used_bytes(self) -> int:
        pages = _pragma(self._db, "page_count") - _pragma(self._db, "freelist_count")
        return pages * _pragma(self._db, "page_size")


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    """A call must meet every condition that is given."""

    during: tuple[float, float] | None = None
    """In progress at some time in this span."""
    number: str | None = None
    text: str | None = None
    """Part of a number, name, address, Call-ID, group, codec or cause."""
    worse_than: float | None = None
    key: str | None = None
    limit: int = 50


def search(path: Path, query: Query) -> list[list[Stream]]:
    """The streams of each call that matches, with the latest call first."""
    conditions = {
        "ended >= ? AND started < ?": query.during,
        "numbers GLOB ?": query.number and _containing(dialled(query.number)),
        "(numbers GLOB ? OR words GLOB ?)": query.text
        and _containing(dialled(query.text), query.text.lower()),
        "worst < ?": None if query.worse_than is None else (query.worse_than,),
        "key = ?": query.key and (query.key,),
    }
    given = {condition: values for condition, values in conditions.items() if values}
    select = f"SELECT id FROM calls WHERE {' AND '.join(given) or 'true'} ORDER BY ended DESC LIMIT ?"
    arguments = [*(value for values in given.values() for value in values), min(query.limit, MAX_FOUND)]
    if not path.exists():
        raise InputError(f"there is no call history at {path}; `callscope watch` keeps one")
    try:
        with closing(_connect(path)) as db:
            db.execute("BEGIN")  # One view of both tables, while the writer prunes.
            return [_streams(db, call) for (call,) in db.execute(select, arguments).fetchall()]
    except (sqlite3.Error, zlib.error, UnicodeEncodeError) as error:
        raise InputError(f"cannot read the call history in {path}: {error}") from None


def _containing(*texts: str) -> tuple[str, ...]:
    """Patterns for GLOB, which scans twice as fast as `instr`."""
    return tuple(f"*{glob.escape(text)}*" for text in texts)


def _streams(db: sqlite3.Connection, call: int) -> list[Stream]:
    rows = db.execute("SELECT record FROM streams WHERE call = ?", (call,))
    return [stream_from(json.loads(zlib.decompress(record))) for (record,) in rows]


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        _check_format(db)
    except sqlite3.Error:
        db.close()
        raise
    return db


def _check_format(db: sqlite3.Connection) -> None:
    if _pragma(db, "schema_version"):  # Not empty.
        if _pragma(db, "application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := _pragma(db, "user_version")) != VERSION:
            raise sqlite3.DatabaseError(
                f"it has format version {version}, and this callscope knows {VERSION}"
            )


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _joined(lines: str, more: set[str]) -> str:
    return "\n".join(sorted({*lines.split("\n"), *more} - {""}))
