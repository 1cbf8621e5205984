"""Opens the records and the history for a monitor, which must outlast a full disk or a damaged file."""

import errno
import logging
import os
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from monitor.engine.snapshot import Progress
from monitor.errors import InputError
from monitor.export.homer import send_to_homer
from monitor.export.records import RecordFile
from monitor.export.spool import Item, Output, Spool
from monitor.results import Call, Stream
from monitor.settings import Settings
from monitor.store.history import Location, history_path, location_of
from monitor.store.outbox import Outbox
from monitor.store.sqlite import History

if TYPE_CHECKING:
    from monitor.store.forwarder import Forwarder

Result = TypeVar("Result")

_DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
# Faults of the disk, or another monitor's lock. Unlike a wrong path, they may pass by themselves.
_PASSING_CODES = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_CANTOPEN,  # No inode for the log. `History` has already checked the path and its rights.
    *_DAMAGE_CODES,
}
_PASSING_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO}
_CLOSING_SECONDS = 2

_log = logging.getLogger(__name__)


class RecoveringHistory:
    """A `History` that is opened when it can be, and started again if its file is damaged or removed.

    With a shared history, the file is an `Outbox` instead.
    """

    def __init__(self, settings: Settings) -> None:
        self.path, self.run = history_path(settings), uuid.uuid4().hex
        if settings.history_url:
            self.path = self.path.with_name(f"{self.path.name}.outbox")
        self.damaged_files = 0
        self._settings, self._lock = settings, threading.RLock()
        self._history: History | Outbox | None = None
        self._inode: int | None = None
        self._has_written_since_damage = True  # A disk that spoils every file must not fill up with them.

    def write(self, calls: Sequence[Call]) -> None:
        self.use(lambda history: history.write(calls))
        self._has_written_since_damage = True

    def use(self, action: Callable[[Any], Result]) -> Result:
        with self._lock:
            try:
                return action(self._opened())
            except (InputError, sqlite3.DatabaseError) as error:
                cause = error.__cause__ or error
                if _sqlite_code(cause) not in _DAMAGE_CODES or not self._has_written_since_damage:
                    raise
                self._set_aside(cause)
                return action(self._opened())

    def close(self) -> None:
        if self._lock.acquire(timeout=_CLOSING_SECONDS):  # A write may hang on a dead disk.
            try:
                history, self._history = self._history, None
                if history:
                    history.close()
            finally:
                self._lock.release()

    def _opened(self) -> History | Outbox:
        if self._history is None or self._was_replaced():
            self.close()
            self._inode, settings = self._inode_now(), self._settings
            if settings.history_url:
                self._history = Outbox(self.path, settings.history_megabytes, self.run)
            else:
                self._history = History(self.path, settings.history_days, settings.history_megabytes)
            self._inode = self._inode_now()
        return self._history

    def _set_aside(self, cause: BaseException) -> None:
        self.close()
        if self._was_replaced():  # Another monitor that shares the file was first.
            return
        path = self.path.resolve()
        aside = f"{path}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        for suffix in ("-wal", "-shm", ""):  # The write-ahead log may hold the latest calls.
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(aside + suffix)
        self.damaged_files += 1
        self._has_written_since_damage = False
        _log.warning("the call history is damaged (%s); it is kept as %s, and a new one begins", cause, aside)

    def _was_replaced(self) -> bool:
        return self._inode_now() != self._inode

    def _inode_now(self) -> int | None:
        with suppress(OSError):
            return os.stat(self.path).st_ino
        return None


class _Shared(NamedTuple):
    """Both steps of a call's way to a shared history, as one output."""

    spool: Spool[Call]
    forwarder: "Forwarder"
    name: str = "history"

    @property
    def failing(self) -> bool:
        return self.spool.failing or self.forwarder.failing

    @property
    def dropped(self) -> int:
        return self.spool.dropped + self.forwarder.dropped


class Outputs(NamedTuple):
    streams: Spool[Stream] | None = None
    """To the records."""
    calls: Spool[Call] | None = None
    """To the history."""
    history: RecoveringHistory | None = None
    location: Location | None = None
    shared: _Shared | None = None
    homer: Spool[Call] | None = None

    @property
    def in_use(self) -> list[Output]:
        outputs: list[Output | None] = [self.streams, self.shared or self.calls, self.homer]
        return [output for output in outputs if output]

    def add(self, progress: Progress) -> None:
        if self.streams:
            self.streams.add(progress.finished)
        if self.homer:
            self.homer.add(progress.calls)
        if self.calls:
            if not self.calls.is_backed_up:  # They would crowd out finished calls, and are soon outdated.
                self.calls.add(progress.saved)
            self.calls.add(progress.calls)


@contextmanager
def open_outputs(settings: Settings) -> Iterator[Outputs]:
    """Raises `InputError` only for a file that the user named and that will not work by waiting."""
    with ExitStack() as stack:
        streams: Spool[Stream] | None = None
        if records := settings.records:
            streams = _start("records", lambda batch: RecordFile(records).write(batch), is_named=True)
            stack.callback(streams.close)
        homer: Spool[Call] | None = None
        if settings.hep_out:
            homer = Spool("hep_out", partial(send_to_homer, settings.hep_out, settings.hep_out_key))
            stack.callback(homer.close)
        if not settings.history:
            yield Outputs(streams, homer=homer)
            return
        location, shared = location_of(settings), None
        history = stack.enter_context(closing(RecoveringHistory(settings)))
        calls = _start("history", history.write, is_named=bool(settings.history_file))
        if settings.history_url:
            from monitor.store.forwarder import Forwarder  # Its driver is optional.

            shared = _Shared(calls, Forwarder(settings.history_url, settings, history.run, history.use))
            stack.callback(shared.forwarder.close)
        stack.callback(calls.close)
        yield Outputs(streams, calls, history, location, shared, homer)


def _start(name: str, write: Callable[[Sequence[Item]], None], is_named: bool) -> Spool[Item]:
    try:
        write([])
    except (InputError, OSError, sqlite3.Error) as error:
        if is_named and isinstance(error, InputError) and not _may_pass(error.__cause__):
            raise
        return Spool(name, write, error)
    return Spool(name, write)


def _may_pass(error: BaseException | None) -> bool:
    return (
        error.errno in _PASSING_ERRNOS
        if isinstance(error, OSError)
        else _sqlite_code(error) in _PASSING_CODES
    )


def _sqlite_code(error: BaseException | None) -> int:
    """The primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
