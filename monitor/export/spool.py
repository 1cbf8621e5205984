"""Writing on a thread of its own, so that a full disk or a stalled pipe never holds up scoring."""

import logging
import queue
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, Protocol, TypeVar

from monitor.errors import InputError

Item = TypeVar("Item")

MAX_WAITING = 50_000
_BATCH = 500
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_OUTPUT_ERRORS = (OSError, sqlite3.OperationalError, InputError, MemoryError)
"""These are no fault of the items that were being written."""

_log = logging.getLogger(__name__)


class Output(Protocol):
    """What the metrics report of a place that results go to."""

    @property
    def name(self) -> str: ...
    @property
    def failing(self) -> bool: ...
    @property
    def dropped(self) -> int: ...


class Spool(Generic[Item]):
    """Hands items to `write` in batches, and tries a failed batch again. `write` must do all or nothing.

    `error` is why the output could not be opened. Empty batches are then tried until one succeeds.
    """

    def __init__(
        self, name: str, write: Callable[[Sequence[Item]], None], error: Exception | None = None
    ) -> None:
        self.name = name
        self.failing = False
        self.dropped = 0
        """Items that found `MAX_WAITING` others ahead of them, or that `write` could not take."""
        self._is_unopened = error is not None
        if error:
            self._report(error)
        self._write = write
        self._queue: queue.Queue[Item] = queue.Queue(MAX_WAITING)
        self._unwritten: list[Item] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def is_backed_up(self) -> bool:
        waiting = self._waiting()
        return waiting > MAX_WAITING // 2 or (self.failing and waiting > _BATCH)

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            try:
                self._queue.put_nowait(item)
            except queue.Full:
                self.dropped += 1

    def close(self) -> None:
        """Write what is waiting, for as long as that makes progress."""
        self._closing.set()
        before = None
        while self._thread.is_alive() and before != self._waiting():
            before = self._waiting()
            self._thread.join(timeout=10)
        if lost := self.dropped + self._waiting():
            _log.warning("%d entries never reached the %s", lost, self.name)

    def _waiting(self) -> int:
        return len(self._unwritten) + self._queue.qsize()

    def _run(self) -> None:
        while not self._closing.wait(_RETRY_SECONDS if self.failing else _POLL_SECONDS):
            self._drain()
        self._drain()

    def _drain(self) -> None:
        while self._waiting() or self._is_unopened:
            while len(self._unwritten) < _BATCH and not self._queue.empty():
                self._unwritten.append(self._queue.get())
            error = self._attempt(self._unwritten)
            if error is None:
                if self.failing:
                    _log.warning("writing the %s works again", self.name)
                self._unwritten, self.failing, self._is_unopened = [], False, False
                continue
            self._report(error)
            if isinstance(error, _OUTPUT_ERRORS) or not self._write_singly():
                return

    def _write_singly(self) -> bool:
        """Drop the items that a working output cannot take, lest they block it. Returns whether it works."""
        refused = False
        while first := self._unwritten[:1]:
            if self._attempt(first):
                if self._attempt([]) or isinstance(error := self._attempt(first), _OUTPUT_ERRORS):
                    return False
                self.dropped += error is not None
                refused |= error is not None
            del self._unwritten[0]
        self.failing = refused or self._is_unopened  # Until the next batch is written.
        return not self._is_unopened

    def _attempt(self, items: Sequence[Item]) -> BaseException | None:
        try:
            self._write(items)
        except BaseException as error:  # Nothing may end this thread unnoticed.
            return error
        return None

    def _report(self, error: BaseException) -> None:
        if not self.failing:
            traceback = None if isinstance(error, _OUTPUT_ERRORS) else error
            _log.warning(
                "cannot write the %s, and will keep trying: %s", self.name, error, exc_info=traceback
            )
        self.failing = True
