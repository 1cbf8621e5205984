"""The JSON about calls in progress: `/api/live` by call, and `/api/streams` by stream."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from monitor.engine.snapshot import LiveStream, Snapshot
from monitor.export.calls import call_key, rank
from monitor.export.records import plain
from monitor.readers import as_number, naming
from monitor.results import Call, Finding
from monitor.store.query import read_query
from monitor.verdict.live import Quality
from monitor.verdict.record import utc

_RECENT_MOMENTS = 24  # Two minutes, for a sparkline.
_WORST_FIRST: tuple[Quality, ...] = ("bad", "poor", "good", "unscored")
_LISTED_CALLS, _MAX_LIMIT = 100, 1_000_000


class Entry(NamedTuple):
    """A call in progress with its streams, the worst first."""

    record: Call
    quality: Quality
    open_findings: tuple[Finding, ...]
    streams: list[LiveStream]


def live_calls(snapshot: Snapshot, parameters: Mapping[str, str]) -> dict[str, Any]:
    """The worst calls, and any named in `also`, which a page wants because it is showing them."""
    entries = [entry for entry in _entries(snapshot) if entry.record.id]
    found = _search(entries, parameters)
    worst = found[: _limit(parameters) or _LISTED_CALLS]
    also = set(parameters.get("also", "").split(",")) - {entry.record.id for entry in worst}
    return {
        **_totals(snapshot, entries, found),
        "worst": [_row(entry, snapshot.time) for entry in worst],
        "also": [_row(entry, snapshot.time) for entry in entries if entry.record.id in also],
    }


def live_streams(snapshot: Snapshot, parameters: Mapping[str, str]) -> dict[str, Any]:
    """Streams call by call, the worst call first. Only a request for one call gets whole timelines."""
    entries = _entries(snapshot)
    found = _search(entries, parameters)
    shown = chain.from_iterable(entry.streams for entry in found[: _limit(parameters)])
    return {
        **_totals(snapshot, entries, found),
        "streams": [_flat(stream, whole=bool(parameters.get("call"))) for stream in shown],
    }


def find_id(snapshot: Snapshot, name: str) -> str | None:
    """The `id` of the call in progress that has, or has had, this `id`, Call-ID or `call`."""
    records = (call.record for call in snapshot.calls)
    return next((c.id for c in records if name in (c.id, c.call, *c.merged_ids, *c.call_ids)), None)


def _entries(snapshot: Snapshot) -> list[Entry]:
    """Every call, the worst first."""
    streams: dict[str, list[LiveStream]] = {}
    for stream in sorted(snapshot.streams, key=rank):
        streams.setdefault(call_key(stream), []).append(stream)
    entries = [
        Entry(
            call.record,
            min(call.groups.values(), key=_WORST_FIRST.index, default="unscored"),
            call.open_findings,
            streams.pop(call.record.call, []),
        )
        for call in snapshot.calls
    ]
    entries += (_not_yet_judged(key, own) for key, own in streams.items())
    entries.sort(
        key=lambda own: (_WORST_FIRST.index(own.quality), rank(own.streams[0]) if own.streams else 0)
    )
    return entries


def _not_yet_judged(key: str, streams: list[LiveStream]) -> Entry:
    """A call whose first packets have just come has no record, and so no `id`."""
    time = streams[0].started_at
    return Entry(
        Call(id="", call=key, started_at=time, ended_at=time, verdict="unscored"), "unscored", (), streams
    )


def _search(entries: list[Entry], parameters: Mapping[str, str]) -> list[Entry]:
    query = read_query(parameters)
    return [entry for entry in entries if query.matches(entry.record, entry.streams)]


def _totals(snapshot: Snapshot, entries: list[Entry], found: list[Entry]) -> dict[str, Any]:
    return {
        "time": snapshot.time,
        "calls": len(entries),
        "bad_calls": sum(entry.quality == "bad" for entry in entries),
        "poor_calls": sum(entry.quality == "poor" for entry in entries),
        "matching_calls": len(found),
        "states": snapshot.streams_by_state(),
        "warnings": snapshot.warnings,
    }


def _row(entry: Entry, now: float) -> dict[str, Any]:
    """The call's record, with how it sounds now in place of its streams' whole course."""
    record, quality, open_findings, streams = entry
    return {
        **plain(replace(record, ended_at=utc(now))),
        "quality": quality,
        "open_findings": plain(open_findings),
        "mos": plain(min((own.score.mos for own in streams if own.score.mos), default=None)),
        "network_mos": plain(min((own.network_mos for own in streams if own.network_mos), default=None)),
        "streams": [_flat(stream, whole=False) for stream in streams[:1]],
    }


def _flat(stream: LiveStream, whole: bool) -> dict[str, Any]:
    """A live stream with the field names of a finished one."""
    record = plain(stream if whole else replace(stream, timeline=stream.timeline[-_RECENT_MOMENTS:]))
    score = record.pop("score")
    return {**record, **score, "call": call_key(stream), "quality": stream.quality}


def _limit(parameters: Mapping[str, str]) -> int | None:
    if not (text := parameters.get("limit", "").strip()):
        return None
    with naming("limit"):
        return int(as_number(int, 1, _MAX_LIMIT)(text))
