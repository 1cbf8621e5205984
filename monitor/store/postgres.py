"""The history in PostgreSQL, which the monitors of many hosts share."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    DateTime,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
    func,
    inspect,
    select,
)

from monitor.errors import InputError
from monitor.results import Call
from monitor.store import writing
from monitor.store.connection import connect
from monitor.store.schema import VERSION, calls, metadata

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise InputError("history_url needs PostgreSQL's driver: pip install 'callscope[postgres]'") from None

REFUSED_VALUES = (psycopg.DataError, psycopg.errors.ProgramLimitExceeded)
"""Errors that are the fault of a call's record, so that sending it again cannot help."""

# A peer that has vanished is noticed within about 30 s, at both ends.
_CONNECTION_DEFAULTS = {
    "application_name": "callscope",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
_WRITER_SETTINGS = {"tcp_keepalives_idle": "10", "tcp_keepalives_interval": "5", "tcp_keepalives_count": "4"}
# Compiling a search takes longer than running it, and the indexes are read from memory or an SSD.
_READER_SETTINGS = {"statement_timeout": "60s", "jit": "off", "work_mem": "64MB", "random_page_cost": "1.1"}
_RECONNECT_TIME, _MONITOR_MEMORY = timedelta(seconds=30), timedelta(days=7)
_PRUNED_AT_ONCE = 2000

_shared = MetaData()
# A newer callscope that only adds to the tables leaves `oldest_version` as it is, and older monitors go on.
history_format = Table(
    "history_format",
    _shared,
    Column("version", Integer, nullable=False),
    Column("oldest_version", Integer, nullable=False),
)
monitors = Table(
    "monitors",
    _shared,
    Column("run", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("history_days", Double, nullable=False),
    Column("seen_at", DateTime(timezone=True), nullable=False),
)

_log = logging.getLogger(__name__)


class SharedHistory:
    """One monitor's connection. While it lasts, a lock on its `run` shows that the monitor is alive."""

    def __init__(self, url: str, run: str, name: str, days: float) -> None:
        self._run, self._is_own = run, monitors.c.run == run
        with ExitStack() as stack:
            self._db = db = stack.enter_context(writable(url))
            with db.begin():
                db.execute(select(func.pg_advisory_lock(_key(run))))
                # A monitor's settings replace those of its earlier runs.
                for earlier in db.scalars(select(monitors.c.run).where(monitors.c.name == name)).all():
                    if _is_unlocked(db, earlier):
                        db.execute(monitors.delete().where(monitors.c.run == earlier))
                db.execute(
                    monitors.insert().values(run=run, name=name, history_days=days, seen_at=func.now())
                )
            self._stack = stack.pop_all()

    def write(self, finished: Sequence[Call], saves: Sequence[writing.Saved]) -> None:
        with self._db.begin():
            if ids := [id for own in saves for id in (own.id, *own.merged_ids)]:
                # While this monitor was out of reach, its calls may have been taken for cut off.
                self._db.execute(calls.delete().where(calls.c.id.in_(ids), calls.c.in_progress))
            writing.save(self._db, saves)
            writing.store(self._db, finished)

    def maintain(self) -> bool:
        """Recover dead monitors' calls and delete some old ones. Returns whether more are due to go."""
        db = self._db
        with db.begin():
            db.execute(monitors.update().where(self._is_own).values(seen_at=func.now()))
        _recover(db, self._run)
        with db.begin():
            # The first monitor to get this lock keeps it, and does all the deleting until it disconnects.
            if not db.scalar(select(func.pg_try_advisory_lock(_key("retention")))):
                return False
            db.execute(monitors.delete().where(monitors.c.seen_at < func.now() - _MONITOR_MEMORY))
            kept = timedelta(days=db.scalar(select(func.max(monitors.c.history_days))) or 36500)
            old = select(calls.c.id).where(calls.c.ended_at < func.now() - kept).order_by(calls.c.ended_at)
            if ids := db.scalars(old.limit(_PRUNED_AT_ONCE)).all():
                db.execute(calls.delete().where(calls.c.id.in_(ids)))
            return len(ids) == _PRUNED_AT_ONCE

    def close(self) -> None:
        with suppress(psycopg.Error):
            self._stack.close()


@contextmanager
def writable(url: str) -> Iterator[Connection]:
    """A connection to a history whose tables exist."""
    with _connected(url, _WRITER_SETTINGS) as db:
        with db.begin():
            db.execute(select(func.pg_advisory_xact_lock(_key("tables"))))
            if not _has_tables(db):
                _create_tables(db)
        yield db


@contextmanager
def reading(url: str) -> Iterator[Connection]:
    with explained(url, "read"), _connected(url, _READER_SETTINGS) as db:
        with db.begin():
            if not _has_tables(db):
                raise InputError(f"there is no call history in {describe(url)}; `callscope watch` keeps one")
        # For a reader that may not write, a monitor does it within seconds.
        with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
            _recover(db)
        with db.begin():
            yield db


@contextmanager
def explained(url: str, verb: str) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise InputError(f"cannot {verb} the call history in {describe(url)}: {reason(error)}") from None


def reason(error: BaseException) -> str:
    """Later lines may quote a row, which names callers."""
    return " ".join(str(error).partition("\n")[0].split()) or type(error).__name__


def describe(url: str) -> str:
    """The database and its host, without the password."""
    parts = _parameters(url)
    return f"PostgreSQL's {parts.get('dbname', 'default database')} on {parts.get('host', 'this host')}"


def _parameters(url: str) -> dict[str, Any]:
    try:
        return {**_CONNECTION_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "utf8"}
    except (psycopg.Error, UnicodeError):  # Its message would quote the URL.
        raise InputError(
            "history_url is no valid PostgreSQL URL: check its parameters, and write a % in it as %25"
        ) from None


@contextmanager
def _connected(url: str, settings: dict[str, str]) -> Iterator[Connection]:
    # Prepared statements would keep a plan that was made while the tables were empty.
    options: dict[str, Any] = _parameters(url) | {"prepare_threshold": None}
    with connect("postgresql+psycopg", lambda: psycopg.connect(**options)) as db:
        with db.begin():
            db.execute(select(*(func.set_config(name, value, False) for name, value in settings.items())))
        yield db


def _has_tables(db: Connection) -> bool:
    names = set(inspect(db).get_table_names())
    if history_format.name not in names:
        if taken := names & {*metadata.tables, *_shared.tables}:
            raise psycopg.DatabaseError(f"another program has a table named {min(taken)} there")
        return False
    version, oldest_version = db.execute(select(history_format)).one()
    if oldest_version > VERSION:
        raise psycopg.DatabaseError(f"it has format version {version}, and this callscope knows {VERSION}")
    return True


def _create_tables(db: Connection) -> None:
    if (encoding := db.scalar(select(func.current_setting("server_encoding")))) not in ("UTF8", "SQL_ASCII"):
        raise psycopg.DatabaseError(f"its encoding is {encoding}, and callers' names need UTF8")
    metadata.create_all(db)
    _shared.create_all(db)
    db.execute(history_format.insert().values(version=VERSION, oldest_version=VERSION))
    try:
        with db.begin_nested():
            db.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            for column in ("numbers", "words"):
                db.exec_driver_sql(
                    f"CREATE INDEX calls_by_{column} ON calls USING gin ({column} gin_trgm_ops)"
                )
    except psycopg.DatabaseError as error:
        _log.warning("searches by number or text will be slow without pg_trgm: %s", reason(error))


def _recover(db: Connection, own_run: str | None = None) -> None:
    started_at = func.pg_postmaster_start_time()
    # A restart of the server drops every lock, and monitors need a moment to take theirs again.
    awaited = select(monitors.c.run).where(
        monitors.c.seen_at < started_at, func.now() < started_at + _RECONNECT_TIME
    )
    with db.begin():
        runs = set(writing.runs(db)) - set(db.scalars(awaited)) - {own_run}
    for run in runs:
        with db.begin():
            if _is_unlocked(db, run):
                writing.recover(db, run)


def _is_unlocked(db: Connection, run: str) -> bool:
    """If so, it stays locked by this transaction."""
    return bool(db.scalar(select(func.pg_try_advisory_xact_lock(_key(run)))))


def _key(name: str) -> Any:
    return func.hashtextextended(f"callscope {name}", 0)
