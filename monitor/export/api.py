"""The JSON about finished calls: `/api/calls`."""

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.export.calls import summary
from monitor.export.history import Query, search
from monitor.export.when import span_of
from monitor.readers import as_number, naming

_MOST_CALLS = 500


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


def _number(parameters: Mapping[str, str], name: str, kind: type[int | float], low: int, high: int) -> Any:
    if not (text := parameters.get(name, "").strip()):
        return None
    with naming(name):
        return as_number(kind, low, high)(text)
