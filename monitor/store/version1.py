"""Upgrades a history of format version 1, which held streams and no verdicts.

Its tables are renamed, and their calls are moved a batch at a time. A kill or a full disk therefore loses
nothing, a monitor starts at once, and the file needs no room for a second copy.
"""

import json
import logging
import uuid
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from statistics import fmean

from sqlalchemy import Connection

from monitor.results import Call, Finding, FindingKind, Moment, Party, Severity, Stream
from monitor.store.records import stream_from
from monitor.store.writing import store
from monitor.verdict import policy
from monitor.verdict.record import stream_rank
from monitor.verdict.spans import difference, union

_BATCH = 100
_MAX_FINDINGS = 64
_UNKNOWN_GROUP = "other"

_log = logging.getLogger(__name__)


def set_aside(db: Connection) -> None:
    for statement in (
        "DROP INDEX IF EXISTS calls_by_time",
        "DROP INDEX IF EXISTS calls_by_key",
        "ALTER TABLE calls RENAME TO version1_calls",
        "ALTER TABLE streams RENAME TO version1_streams",
    ):
        db.exec_driver_sql(statement)


def convert_all(db: Connection, transaction: Callable[[Connection], AbstractContextManager[None]]) -> None:
    with db.begin():
        remains = _remains(db)
        count = remains and db.exec_driver_sql("SELECT count(*) FROM version1_calls").scalar_one()
    if count > 20 * _BATCH:
        _log.warning("upgrading %d calls in the history, this once", count)
    while remains:
        with transaction(db):
            remains = convert_some(db)


def convert_some(db: Connection) -> bool:
    """Move the oldest calls that remain, and return whether there are more."""
    if not _remains(db):
        return False
    keys = db.exec_driver_sql(f"SELECT id, key FROM version1_calls ORDER BY id LIMIT {_BATCH}").all()
    last = (keys[-1].id if keys else 0,)
    streams = defaultdict(list)
    for row, record in db.exec_driver_sql("SELECT call, record FROM version1_streams WHERE call <= ?", last):
        try:
            streams[row].append(stream_from(json.loads(zlib.decompress(record))))
        except (ValueError, KeyError, TypeError, zlib.error):
            _log.warning("a stream in the history is damaged, and is left out")
    store(db, [call_of(key, streams[row], row) for row, key in keys if streams[row]])
    db.exec_driver_sql("DELETE FROM version1_calls WHERE id <= ?", last)
    if len(keys) < _BATCH:
        db.exec_driver_sql("DROP TABLE version1_streams")
        db.exec_driver_sql("DROP TABLE version1_calls")
    return len(keys) == _BATCH


def _remains(db: Connection) -> bool:
    return bool(db.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = 'version1_calls'").scalar())


def call_of(key: str, streams: Sequence[Stream], row: int = 0) -> Call:
    """The streams are kept as they are. Every copy of a history gives a call the same `id`."""
    first = min(streams, key=lambda stream: stream.started_at)
    ranked = sorted(streams, key=lambda own: stream_rank(own.mos, own.network_mos, own.audio_fault))
    found = [finding for stream in ranked for finding in _Evidence(stream, streams).findings()]
    found.sort(key=lambda own: (-policy.rank(own.severity), own.start_seconds - own.end_seconds))
    return Call(
        id=uuid.uuid5(uuid.NAMESPACE_OID, ascii((row, key, first.src, first.started_at.timestamp()))).hex,
        call=key,
        call_id=first.call_id,
        call_ids=(first.call_id,) if first.call_id else (),
        caller=first.caller,
        callee=first.callee,
        started_at=first.started_at,
        ended_at=max(stream.ended_at for stream in streams),
        verdict=policy.verdict(found, False, any(stream.mos or stream.network_mos for stream in streams)),
        findings=tuple(found[:_MAX_FINDINGS]),
        parties=_parties(first, streams),
        mos=min((stream.mos for stream in streams if stream.mos), default=None),
        network_mos=min((stream.network_mos for stream in streams if stream.network_mos), default=None),
        cause=next((stream.cause for stream in ranked if stream.cause), None),
        audio_fault=ranked[0].audio_fault,
        streams=tuple(ranked),
    )


def _parties(first: Stream, streams: Sequence[Stream]) -> tuple[Party, ...]:
    """Version 1 did not note who called. It is the first sender, unless From or To names a host."""
    ends = [first.src, first.dst]
    if f"@{_host(first.dst)}" in (first.caller or "") or f"@{_host(first.src)}" in (first.callee or ""):
        ends.reverse()
    senders = [next((stream for stream in streams if stream.src == end), None) for end in ends]
    return tuple(
        Party(
            host=_host(end) or None,
            group=own.group if own else None,
            user_agent=own.user_agent if own else None,
        )
        for end, own in zip(ends, senders, strict=True)
    )


def _host(address: str) -> str:
    host, _, port = address.rpartition(":")
    return host.strip("[]") if port.isdecimal() else address


class _Evidence:
    """One stream, held against the policy's limits. Times count from its first packet."""

    def __init__(self, stream: Stream, streams: Sequence[Stream]) -> None:
        self._stream, self._streams = stream, streams
        self._seconds = (stream.ended_at - stream.started_at).total_seconds()
        self._sender, self._receiver = _host(stream.src), _host(stream.dst)
        self._loss_ratio = (stream.lost + stream.late) / max(
            stream.packets - stream.duplicates + stream.lost, 1
        )
        whole = Moment(
            start_seconds=0,
            end_seconds=self._seconds,
            mos=stream.mos,
            cause=stream.cause,
            loss_ratio=self._loss_ratio,
        )
        self._timeline = stream.timeline or (whole,)

    def findings(self) -> Iterator[Finding]:
        yield from self._absent_audio()
        yield from (losses := list(self._lost_packets()))
        for low in self._low_scores():
            overlapping = (
                loss.start_seconds < low.end_seconds and low.start_seconds < loss.end_seconds
                for loss in losses
            )
            if not (low.kind == "dropouts" and any(overlapping)):
                yield low
        yield from self._reported()

    def _absent_audio(self) -> Iterator[Finding]:
        if self._stream.audio_fault == "missing":
            summary = f"No audio passed between {self._sender} and {self._receiver}"
            yield self._finding("missing", "bad", self._sender, (0, self._seconds), summary)
        elif self._stream.audio_fault == "one_way":
            # Version 1 marked the stream that went on, also when it only outlasted the other at a hang-up.
            gaps = difference([(0, self._seconds)], union(self._replies())) or [(0, 0)]
            start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
            is_bad = end - start >= min(policy.NO_PACKETS_SECONDS, self._seconds)
            summary = f"{self._receiver} sent no audio to {self._sender}"
            yield self._finding("one_way", "bad" if is_bad else "note", self._receiver, (start, end), summary)

    def _replies(self) -> Iterator[tuple[float, float]]:
        for other in self._streams:
            if other is not self._stream and (_host(other.src), _host(other.dst)) == (
                self._receiver,
                self._sender,
            ):
                if self._sender == self._receiver and other.src != self._stream.dst:
                    continue
                start = (other.started_at - self._stream.started_at).total_seconds()
                end = (other.ended_at - self._stream.started_at).total_seconds()
                steps = [(start + own.start_seconds, start + own.end_seconds) for own in other.timeline]
                yield from (
                    (since, min(until, end)) for since, until in steps or [(start, end)] if since < end
                )

    def _lost_packets(self) -> Iterator[Finding]:
        for span, spell in self._spells(lambda own: (own.loss_ratio or 0) >= policy.BAD_LOSS_RATIO):
            ratio = fmean(own.loss_ratio or 0 for own in spell)
            is_repaired = all((own.mos or 0) >= policy.HIDDEN_LOSS_MOS for own in spell)
            summary = f"{ratio:.0%} of the packets from {self._sender} were lost"
            severity: Severity = "note" if is_repaired else "bad"
            yield self._finding("dropouts", severity, self._sender, span, summary, loss_ratio=ratio)

    def _low_scores(self) -> Iterator[Finding]:
        for span, spell in self._spells(lambda own: (own.mos or policy.BAD_MOS) < policy.BAD_MOS):
            mos = fmean(own.mos or 0 for own in spell)
            causes = Counter(own.cause for own in spell if own.cause)
            cause = causes.most_common(1)[0][0] if causes else self._stream.cause or "distortion"
            is_ruined = cause not in policy.OWN_CAUSES and any(
                (own.mos or 0) < policy.RUINED_MOS for own in spell
            )
            is_bad = self._stream.method == "reference" or cause in ("dropouts", "dead_air") or is_ruined
            summary = f"The audio from {self._sender} scored {mos:.1f}: {cause.replace('_', ' ')}"
            yield self._finding(cause, "bad" if is_bad else "poor", self._sender, span, summary, mos=mos)

    def _reported(self) -> Iterator[Finding]:
        stream, whole = self._stream, (0, self._seconds)
        if self._seconds < policy.FAULT_SECONDS:
            return
        ratio = (stream.reported and stream.reported.loss_ratio) or 0
        if ratio - self._loss_ratio >= policy.BAD_LOSS_RATIO:
            summary = f"{self._receiver} reported {ratio:.0%} of the packets from {self._sender} as lost"
            yield self._finding("dropouts", "bad", self._receiver, whole, summary, reported_loss_ratio=ratio)
        if (delay := (stream.round_trip_seconds or 0) / 2) > policy.BAD_DELAY_SECONDS:
            summary = f"Audio took {1000 * delay:.0f} ms to reach {self._receiver}"
            yield self._finding("delay", "bad", self._receiver, whole, summary, delay_seconds=delay)

    def _spells(
        self, is_faulty: Callable[[Moment], bool]
    ) -> Iterator[tuple[tuple[float, float], list[Moment]]]:
        for faulty, run in groupby(self._timeline, is_faulty):
            spell = list(run)
            start, end = spell[0].start_seconds, min(spell[-1].end_seconds, self._seconds)
            if faulty and end - start >= policy.FAULT_SECONDS:
                yield (start, end), spell

    def _finding(
        self,
        kind: FindingKind,
        severity: Severity,
        host: str,
        span: tuple[float, float],
        summary: str,
        **measures: float,
    ) -> Finding:
        offset = (self._stream.started_at - min(own.started_at for own in self._streams)).total_seconds()
        groups = (own.group for own in (self._stream, *self._streams) if _host(own.src) == host)
        return Finding(
            kind=kind,
            severity=severity,
            host=host,
            group=next(groups, _UNKNOWN_GROUP),
            start_seconds=offset + span[0],
            end_seconds=offset + span[1],
            summary=summary,
            measures=measures,
        )
