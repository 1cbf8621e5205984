"""The API over the history."""

from collections.abc import Mapping
from typing import Any

from monitor.errors import InputError
from monitor.export.records import plain
from monitor.readers import as_number, naming
from monitor.store.history import Location, pages, reading, search
from monitor.store.query import read_query
from monitor.store.spreadsheet import CALL_COLUMNS, call_cells, csv_lines
from monitor.store.summary import read_key, summarise

MAX_CALLS, MAX_CSV_CALLS = 500, 10_000


def calls(history: Location | None, parameters: Mapping[str, str]) -> dict[str, Any]:
    limit = _limit(parameters, 50, MAX_CALLS)
    page = search(_kept(history), read_query(parameters), limit, parameters.get("after"))
    return {"calls": plain(page.calls), "next": page.next}


def calls_csv(history: Location | None, parameters: Mapping[str, str]) -> bytes:
    """With a byte order mark, without which Excel misreads names."""
    query, limit = read_query(parameters), _limit(parameters, MAX_CSV_CALLS, MAX_CSV_CALLS)
    found = pages(_kept(history), query, limit, parameters.get("after"))
    rows = [call_cells(call, query.zone) for page in found for call in page.calls]
    return csv_lines([CALL_COLUMNS, *rows]).encode("utf-8-sig")


def summary(history: Location | None, parameters: Mapping[str, str]) -> dict[str, Any]:
    query, by = read_query(parameters), read_key(parameters.get("by") or "group")
    limit = _limit(parameters, 50, MAX_CALLS)
    with reading(_kept(history)) as db:
        return dict(plain(summarise(db, query, by, limit)._asdict()))


def _kept(history: Location | None) -> Location:
    if history is None:
        raise InputError("this monitor keeps no call history")
    return history


def _limit(parameters: Mapping[str, str], default: int, most: int) -> int:
    with naming("limit"):
        return int(as_number(int, 1, most)(parameters.get("limit", "").strip() or default))
