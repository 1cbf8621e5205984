"""The history in a file, which the monitors of one host may share."""

import glob
import os
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection, select

from monitor.errors import InputError
from monitor.results import Call
from monitor.store import version1, writing
from monitor.store.connection import connect
from monitor.store.records import encode
from monitor.store.schema import VERSION, calls, metadata

_APPLICATION_ID = int.from_bytes(b"CScp")
_BUSY_SECONDS = 10
# A clock that leaps ahead may be wrong, so it ages no call until there has been time to put it right.
_LEAP_SECONDS, _DOUBT_SECONDS = 3600, 86400
_FILE_SETTINGS = (
    "page_size = 16384",  # A record would leave much of a 4 kB page empty.
    "auto_vacuum = FULL",
    "journal_mode = WAL",
)
_CONNECTION_SETTINGS = ("journal_size_limit = 8000000", "synchronous = NORMAL", "foreign_keys = ON")


class History:
    """The writing side. Each `write` is one transaction, so a kill loses no earlier one."""

    def __init__(self, path: Path, days: float, megabytes: float) -> None:
        self._path, self._seconds, self._bytes = path, days * 86400, megabytes * 1e6
        self._clock_offset, self._doubted_until = time.time() - time.monotonic(), 0.0
        self._run, self._is_locked = uuid.uuid4().hex, False
        with creating(path), ExitStack() as stack:
            self._db = stack.enter_context(_opened(path))
            self._is_upgrading = True
            locks = path.resolve().parent.glob(f"{glob.escape(path.resolve().name)}-run-*")
            _recover(self._db, path, [lock.name.rpartition("-")[2] for lock in locks])
            self.write([])
            self._stack = stack.pop_all()

    def write(self, batch: Sequence[Call]) -> None:
        """Store finished calls, and save those in progress, which stay unlisted while it is open."""
        batch = writing.latest(batch)
        finished = [call for call in batch if not call.in_progress]
        saves = [writing.Saved(c.id, self._run, encode(c), c.merged_ids) for c in batch if c.in_progress]
        if saves and not self._is_locked:
            self._stack.enter_context(_run_lock(self._path, self._run))
            self._is_locked = True
        with transaction(self._db):
            writing.store(self._db, finished)
            writing.save(self._db, saves)
            is_upgrading = self._is_upgrading and version1.convert_some(self._db)
            if (finished or not batch) and not is_upgrading:
                self._prune()
        self._is_upgrading = is_upgrading

    def close(self) -> None:
        self._stack.close()

    def _prune(self) -> None:
        now, steady = time.time(), time.monotonic()
        if now - steady > self._clock_offset + _LEAP_SECONDS:
            self._doubted_until = steady + _DOUBT_SECONDS
        self._clock_offset = now - steady
        if steady >= self._doubted_until:
            too_old = calls.c.ended_at < datetime.fromtimestamp(now - self._seconds, UTC)
            self._db.execute(calls.delete().where(too_old))
        while used_bytes(self._db) > self._bytes:
            oldest = select(calls.c.id).order_by(calls.c.ended_at).limit(20)
            if not self._db.execute(calls.delete().where(calls.c.id.in_(oldest))).rowcount:
                break


@contextmanager
def reading(path: Path) -> Iterator[Connection]:
    """One view of the history, with the calls of an earlier version and of dead monitors in it."""
    if not path.exists():
        raise InputError(f"there is no call history at {path}; `callscope watch` keeps one")
    try:
        with _opened(path) as db:
            version1.convert_all(db, transaction)
            with suppress(sqlite3.OperationalError):  # A full disk must not hide the other calls.
                _recover(db, path)
            with transaction(db, "DEFERRED"):
                yield db
    except sqlite3.Error as error:
        raise InputError(f"cannot read the call history in {path}: {error}") from None


@contextmanager
def creating(path: Path) -> Iterator[None]:
    """Make a file that only its owner can read. Any failure to open it becomes an `InputError`."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
            raise OSError("it is not a file that this user can read and write")
        yield
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"cannot keep the call history in {path}: {error}") from error


@contextmanager
def connected(path: Path, application_id: int, version: int) -> Iterator[Connection]:
    """A file that is empty, or ours and of no later version."""
    options = {"timeout": _BUSY_SECONDS, "isolation_level": None, "check_same_thread": False}
    with connect("sqlite", lambda: sqlite3.connect(path, **options)) as db:  # type: ignore[call-overload]
        with transaction(db, "DEFERRED"):
            found = pragma(db, "user_version")
            has_tables = db.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar()
            if has_tables and pragma(db, "application_id") != application_id:
                raise sqlite3.DatabaseError("it is another program's database")
        if found > version:
            raise sqlite3.DatabaseError(f"it has format version {found}, and this callscope knows {version}")
        with db.begin():
            for setting in _FILE_SETTINGS * (not has_tables) + _CONNECTION_SETTINGS:
                db.exec_driver_sql(f"PRAGMA {setting}").close()
        yield db


@contextmanager
def transaction(db: Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    with db.begin():
        db.exec_driver_sql(f"BEGIN {kind}")
        yield


def pragma(db: Connection, name: str) -> int:
    return int(db.exec_driver_sql(f"PRAGMA {name}").scalar_one())


def used_bytes(db: Connection) -> int:
    return (pragma(db, "page_count") - pragma(db, "freelist_count")) * pragma(db, "page_size")


@contextmanager
def _opened(path: Path) -> Iterator[Connection]:
    with connected(path, _APPLICATION_ID, VERSION) as db:
        with db.begin():
            is_current = pragma(db, "user_version") == VERSION
        if not is_current:
            if not os.access(path, os.W_OK):
                raise sqlite3.DatabaseError(
                    "it must be upgraded, and is read-only: open a copy of it instead"
                )
            with transaction(db):
                if pragma(db, "user_version") == 1:  # Another process may have been first.
                    version1.set_aside(db)
                metadata.create_all(db)
                db.exec_driver_sql(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.exec_driver_sql(f"PRAGMA user_version = {VERSION}")
        yield db


@contextmanager
def _run_lock(path: Path, run: str) -> Iterator[None]:
    """Held by a monitor while it lives. The system lets go of it however the process ends.

    It is SQLite's lock on an empty file, which works on every system and between containers.
    """
    file = Path(f"{path.resolve()}-run-{run}")
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)) as lock:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        yield
    with suppress(OSError):
        file.unlink()


def _recover(db: Connection, path: Path, other_runs: Sequence[str] = ()) -> None:
    """Keep the calls that dead monitors had in progress, and remove their locks' files."""
    with db.begin():
        runs = {*writing.runs(db), *other_runs}
    for run in filter(str.isalnum, runs):
        with ExitStack() as stack:
            try:
                stack.enter_context(_run_lock(path, run))
            except sqlite3.OperationalError:  # Its monitor is running.
                continue
            with transaction(db):
                writing.recover(db, run)
