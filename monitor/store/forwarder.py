"""Sends the calls in an outbox to PostgreSQL, on a thread of its own."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from monitor.settings import Settings
from monitor.store import postgres
from monitor.store.outbox import Outbox, Waiting
from monitor.store.writing import BATCH, Saved, readable

UseOutbox = Callable[[Callable[[Outbox], Any]], Any]
"""Calls a function with the outbox, which no other thread uses meanwhile."""

_POLL_SECONDS, _RETRY_SECONDS, _MAINTAIN_SECONDS = 0.5, 1.0, 10.0
_STALLED_SECONDS, _CLOSING_SECONDS = 30.0, 10.0

_log = logging.getLogger(__name__)


class Forwarder:
    """A call leaves the outbox only after its commit. If it is sent twice, it replaces itself."""

    def __init__(self, url: str, settings: Settings, run: str, use_outbox: UseOutbox) -> None:
        self._place, self._use_outbox = postgres.describe(url), use_outbox
        name = settings.name or socket.gethostname()
        self._connect = partial(postgres.SharedHistory, url, run, name, settings.history_days)
        self.dropped = 0
        """Records that the database would never take."""
        self._has_failed, self._worked_at = False, time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="shared history", daemon=True)
        self._thread.start()

    @property
    def failing(self) -> bool:
        return self._has_failed or time.monotonic() - self._worked_at > _STALLED_SECONDS

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSING_SECONDS)
        if self._has_failed or self._thread.is_alive():
            _log.warning("calls that have not reached %s wait on disk for the next start", self._place)

    def _run(self) -> None:
        while True:
            is_last_try = self._closing.is_set()
            try:
                with closing(self._connect()) as history:
                    self._forward(history)
                return
            except Exception as error:
                if not self._has_failed:
                    _log.warning(
                        "cannot write to %s, so calls wait on disk: %s", self._place, postgres.reason(error)
                    )
                self._has_failed = True
            if is_last_try:
                return
            self._closing.wait(_RETRY_SECONDS)

    def _forward(self, history: postgres.SharedHistory) -> None:
        maintain_at = 0.0
        while True:
            is_last = self._closing.is_set()
            if batch := self._use_outbox(Outbox.oldest):
                self._send(history, batch)
            if time.monotonic() >= maintain_at and not history.maintain():
                maintain_at = time.monotonic() + _MAINTAIN_SECONDS
            if self._has_failed:
                _log.warning("writing to %s works again", self._place)
            self._has_failed, self._worked_at = False, time.monotonic()
            if len(batch) < BATCH:
                if is_last:
                    return
                self._closing.wait(_POLL_SECONDS)

    def _send(self, history: postgres.SharedHistory, batch: Sequence[Waiting]) -> None:
        finished = list(readable(own.record for own in batch if not own.run))
        saves = [Saved(own.id, own.run, own.record, own.merged_ids.split()) for own in batch if own.run]
        try:
            history.write(finished, saves)
        except postgres.REFUSED_VALUES as error:
            if len(batch) > 1:
                for own in batch:
                    self._send(history, [own])
                return
            self.dropped += 1
            _log.warning("%s refuses a call, which is dropped: %s", self._place, type(error).__name__)
        self._use_outbox(lambda outbox: outbox.remove(batch))
