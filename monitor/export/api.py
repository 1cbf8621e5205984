"""The JSON behind the live page: `/api/streams` for calls in progress, `/api/calls` for finished ones."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from itertools import chain, islice
from pathlib import Path
from typing import Any

from monitor.engine.snapshot import LiveStream, Snapshot
from monitor.errors import InputError
from monitor.export.calls import call_key, matching, summary, worst_calls
from monitor.export.history import Query, search
from monitor.export.records import plain
from monitor.export.when import span_of
from monitor.readers import as_number, naming

_RECENT_MOMENTS = 24  # Two minutes, for a sparkline.
_MOST_CALLS = 500


def live_streams(snapshot: Snapshot, parameters: Mapping[str, str]) -> dict[str, Any]:
    """Streams call by call, the worst call first. Only a request for one call gets whole timelines."""
    found = calls = worst_calls(snapshot.streams)
    if key := parameters.get("call"):
        found = [call for call in found if call_key(call[0]) == key]
    if text := parameters.get("q", "").strip():
        found = matching(found, text)
    shown = chain.from_iterable(islice(found, _number(parameters, "limit", int, 1, 1_000_000)))
    return {
        "time": snapshot.time,
        "calls": len(calls),
        "bad_calls": sum("bad" in call.groups.values() for call in snapshot.calls),
        "matching_calls": len(found),
        "states": snapshot.streams_by_state(),
        "warnings": snapshot.warnings,
        "streams": [_flat(stream, whole=bool(key)) for stream in shown],
    }


def past_calls(history: Path | None, parameters: Mapping[str, str]) -> dict[str, Any]:
    if history is None:
        raise InputError("this monitor keeps no call history")
    at = parameters.get("at", "").strip()
    query = Query(
        during=span_of(at, _askers_clock(parameters)) if at else None,
        number=parameters.get("number"),
        text=parameters.get("q", "").strip(),
        worse_than=_number(parameters, "worse_than", float, 1, 5),
        key=parameters.get("call"),
        limit=_number(parameters, "limit", int, 1, _MOST_CALLS) or 50,
    )
    return {"calls": [summary(call) for call in search(history, query)]}


def _askers_clock(parameters: Mapping[str, str]) -> datetime | None:
    """The page shows times in the browser's zone, so a time typed there is meant in it."""
    minutes = _number(parameters, "utc_offset", int, -1439, 1439)
    return None if minutes is None else datetime.now(timezone(timedelta(minutes=minutes)))


def _flat(stream: LiveStream, whole: bool) -> dict[str, Any]:
    """A live stream with the field names of a finished one."""
    record = plain(stream if whole else replace(stream, timeline=stream.timeline[-_RECENT_MOMENTS:]))
    score = record.pop("score")
    return {"call": call_key(stream), **record, **score, "quality": stream.quality}


def _number(parameters: Mapping[str, str], name: str, kind: type[int | float], low: int, high: int) -> Any:
    if not (text := parameters.get(name, "").strip()):
        return None
    with naming(name):
        return as_number(kind, low, high)(text)
