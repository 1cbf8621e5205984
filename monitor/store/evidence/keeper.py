"""Keeps a pcap of each bad call while the monitor runs: its SIP, and the media around each finding."""

import logging
import math
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.engine.snapshot import LiveStream, Progress, Snapshot
from monitor.results import Call, Finding, Stream
from monitor.settings import Settings
from monitor.store.evidence.buffer import MediaBuffer, Wanted
from monitor.store.evidence.folder import Folder, append
from monitor.store.evidence.packets import Packets, media_rows, paths_of
from monitor.store.evidence.signalling import SipBuffer, SipMessages, without_secrets
from monitor.verdict.spans import Span, union
from monitor.wire.batch import Datagram, PacketBatch
from monitor.wire.feed import Feed, Mirrored
from monitor.wire.omissions import omission_notes

# Media is kept from so long before a finding's start until so long after it, or after it was found.
LEAD_SECONDS, LENGTH_SECONDS, TAIL_SECONDS = 15.0, 30.0, 10.0
MAX_MEDIA_SECONDS = 300.0
"""Of one call."""
_WRITE_SECONDS, _SETTLING_SECONDS, _PRUNE_SECONDS = 3.0, 0.5, 30.0
_MAX_WAITING_WRITES = 20

_log = logging.getLogger("monitor")


@dataclass(slots=True, eq=False)
class _Case:
    """A bad call whose file is being written, from its start on."""

    record: Call
    spans: list[Span] = field(default_factory=list)
    """Whose media is still to be written."""
    pairs: set[tuple[str, str]] = field(default_factory=set)
    """The `src` and `dst` of its streams."""
    sip: list[Datagram] = field(default_factory=list)
    written_until: float = -math.inf
    media_seconds: float = 0.0


class _Write(NamedTuple):
    call_id: str
    merged_ids: tuple[str, ...]
    omitted: Span
    media: Wanted
    sip: list[Datagram]


class Keeper:
    """One thread calls `add` and `take`. Packets are chosen and written on a thread of its own."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self._folder, self._settings = folder, settings
        self._media = MediaBuffer(settings.evidence_buffer_megabytes * 1e6)
        self._messages, self._sip = SipMessages(), SipBuffer()
        self._cases: dict[str, _Case] = {}
        self._now = self._written_at = 0.0
        self._due: list[_Write] = []
        self._writes: queue.Queue[list[_Write] | None] = queue.Queue(_MAX_WAITING_WRITES)
        self._thread = threading.Thread(target=self._keep_writing, name="evidence", daemon=True)
        self._has_warned = False

    def start(self) -> None:
        """Compiles the kernels first, so that no packet waits for them."""
        self.add(PacketBatch.of("evidence", []))
        next(self._media.select([Wanted(paths_of([("127.0.0.1:1", "127.0.0.1:3")]), 0.0, 0.0)]))
        self._thread.start()

    def wait(self) -> None:
        """Until the thread has written what it was given."""
        self._writes.join()

    def close(self) -> None:
        self._writes.put(self._due)
        self._writes.put(None)
        self._thread.join()

    def add(self, batch: Feed) -> None:
        """Call it before the engine gets the batch, so that SRTP is kept encrypted."""
        if isinstance(batch, PacketBatch):
            self._media.add(Packets.of(media_rows(batch.packets, batch.data), batch.data))
        if isinstance(batch, PacketBatch | Mirrored):
            for call_id, message in self._messages.read(batch):
                self._sip.add(call_id, message)

    def take(self, progress: Progress, snapshot: Snapshot) -> None:
        """Call it after each tick."""
        self._now = snapshot.time or self._now
        for record, finding in progress.opened:
            if finding.severity == "bad":
                self._open(record, finding)
        for record in progress.calls:
            self._close(record)
        if abs(self._now - self._written_at) < _WRITE_SECONDS:
            return
        self._written_at = self._now
        if self._cases:
            self._follow(snapshot)
        for case in self._cases.values():
            self._advance(case, self._now - _SETTLING_SECONDS)
        due, self._due = self._due, []
        try:
            self._writes.put_nowait(due)
        except queue.Full:
            self._warn("the disk is too slow")

    def _case_of(self, record: Call) -> _Case | None:
        """Of two legs that each had one before they were known to be one call, the first goes on."""
        cases = [case for name in (record.id, *record.merged_ids) if (case := self._cases.pop(name, None))]
        if not cases:
            return None
        self._cases[record.id] = cases[0]
        cases[0].record = record
        return cases[0]

    def _open(self, record: Call, finding: Finding) -> None:
        case = self._case_of(record) or self._cases.setdefault(record.id, _Case(record))
        start = record.started_at.timestamp() + finding.start_seconds
        span = start - LEAD_SECONDS, max(start + LENGTH_SECONDS, self._now + TAIL_SECONDS)
        case.spans = union(case.spans, [span])

    def _close(self, record: Call) -> None:
        if not (case := self._case_of(record)):
            self._sip.take(record.call_ids)
            return
        del self._cases[record.id]
        case.pairs |= _pairs(record.streams)
        self._advance(case, self._now)
        end = max([record.ended_at.timestamp(), *(message.time for message in case.sip)])
        if end > case.written_until:
            self._write(case, end, end)

    def _follow(self, snapshot: Snapshot) -> None:
        """Learn the legs and streams that the bad calls have by now."""
        streams: defaultdict[str, list[LiveStream]] = defaultdict(list)
        for stream in snapshot.streams:
            streams[stream.call].append(stream)
        for call in snapshot.calls:
            if (call.record.id in self._cases or call.record.merged_ids) and (
                case := self._case_of(call.record)
            ):
                case.pairs |= _pairs(streams[call.record.call])

    def _advance(self, case: _Case, now: float) -> None:
        if case.spans or not case.record.in_progress:
            case.sip += self._sip.take(case.record.call_ids)
        for start, end in case.spans:
            start = max(start, case.written_until, self._media.complete_since)
            if start < (end := min(end, now, start + MAX_MEDIA_SECONDS - case.media_seconds)):
                case.media_seconds += end - start
                self._write(case, start, end)
        case.spans = [span for span in case.spans if span[1] > now]

    def _write(self, case: _Case, start: float, end: float) -> None:
        """The call up to `end`, with its media from `start` on."""
        sip = [message for message in case.sip if message.time <= end]
        case.sip = [message for message in case.sip if message.time > end]
        omitted = max(case.written_until, case.record.started_at.timestamp()), start
        media = Wanted(paths_of(case.pairs), start, end)
        self._due.append(_Write(case.record.id, case.record.merged_ids, omitted, media, sip))
        case.written_until = end

    def _keep_writing(self) -> None:
        pruned_at, written_bytes, max_bytes = -math.inf, 0, self._settings.evidence_megabytes * 1e6
        while (writes := self._writes.get()) is not None:
            try:
                if time.monotonic() - pruned_at > _PRUNE_SECONDS or written_bytes > max_bytes / 20:
                    pruned_at, written_bytes = time.monotonic(), 0
                    self._folder.prune(self._settings.evidence_days, max_bytes)
                written_bytes += self._store(writes) if writes else 0
            except Exception as error:  # Evidence is lost, and the monitor goes on.
                self._warn(getattr(error, "strerror", None) or repr(error))
            self._writes.task_done()

    def _store(self, writes: list[_Write]) -> int:
        """Returns the number of bytes."""
        total = 0
        for write, media in zip(writes, self._media.select([write.media for write in writes]), strict=True):
            file = self._folder.file(write.call_id)
            for earlier in write.merged_ids:
                with suppress(FileNotFoundError):
                    if not file.exists():
                        self._folder.file(earlier).rename(file)
            others = [*map(without_secrets, write.sip), *omission_notes(*write.omitted)]
            append(file, packets := media.merge(others))
            total += len(packets.data)
        return total

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning("some evidence was not kept in %s: %s", self._folder.path, reason)


@contextmanager
def keeping(settings: Settings) -> Iterator[Keeper | None]:
    """A running keeper, if the settings ask for one."""
    if not settings.keep_evidence:
        yield None
        return
    (folder := Folder(settings.keep_evidence)).prepare()
    (keeper := Keeper(folder, settings)).start()
    try:
        yield keeper
    finally:
        keeper.close()


def _pairs(streams: Iterable[Stream | LiveStream]) -> set[tuple[str, str]]:
    return {(stream.src, stream.dst) for stream in streams}
