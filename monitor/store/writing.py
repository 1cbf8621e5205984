"""Putting calls into the tables. Each function is part of its caller's transaction, and can be repeated."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, select

from monitor.results import Call, Finding
from monitor.store import terms
from monitor.store.records import decode, encode
from monitor.store.schema import calls, calls_in_progress, findings, labels, records

QUARTER_HOUR, QUARTER_HOUR_SECONDS = "quarter_hour", 900
"""A label for when a call began. Days in every time zone are made of these."""
BATCH = 500

_DELETE = {
    table: table.delete().where(table.c.id.in_(bindparam("ids", expanding=True)))
    for table in (calls, calls_in_progress)
}
_INSERT = {table: table.insert() for table in (calls, records, findings, labels, calls_in_progress)}

_log = logging.getLogger(__name__)


class Saved(NamedTuple):
    """The record of a call in progress."""

    id: str
    run: str
    """Names one run of one monitor."""
    record: bytes
    merged_ids: Sequence[str]


def latest(batch: Iterable[Call]) -> list[Call]:
    """Without the records that a later one replaces."""
    kept: dict[str, Call] = {}
    for call in batch:
        for id in (call.id, *call.merged_ids):
            kept.pop(id, None)
        kept[call.id] = call
    return list(kept.values())


def save(db: Connection, saves: Sequence[Saved]) -> None:
    _delete(db, calls_in_progress, [id for own in saves for id in (own.id, *own.merged_ids)])
    if saves:
        rows = [{"id": own.id, "run": own.run, "record": own.record} for own in saves]
        db.execute(_INSERT[calls_in_progress], rows)


def store(db: Connection, past: Sequence[Call]) -> None:
    """Make these past calls. The record of one that was cut off never replaces a finished one."""
    replaced = [id for call in past for id in (call.id, *call.merged_ids)]
    _delete(db, calls_in_progress, replaced)
    if cut_off := [call.id for call in past if call.in_progress]:
        finished = set(db.scalars(select(calls.c.id).where(calls.c.id.in_(cut_off), ~calls.c.in_progress)))
        past = [call for call in past if not (call.in_progress and call.id in finished)]
        replaced = [id for call in past for id in (call.id, *call.merged_ids)]
    _delete(db, calls, replaced)
    tables: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    for call in past:
        for table, row in _rows(call):
            tables[table].append(row)
    for table, rows in tables.items():
        db.execute(_INSERT[table], rows)


def runs(db: Connection) -> list[str]:
    """Those that have calls in progress."""
    return list(db.scalars(select(calls_in_progress.c.run).distinct()))


def recover(db: Connection, run: str) -> None:
    """Make past calls of those that a dead monitor had in progress."""
    left = select(calls_in_progress.c.id, calls_in_progress.c.record).where(calls_in_progress.c.run == run)
    while rows := db.execute(left.limit(BATCH)).all():
        store(db, list(readable(record for _, record in rows)))
        _delete(db, calls_in_progress, [id for id, _ in rows])


def readable(stored: Iterable[bytes], compressed: bool = False) -> Iterator[Call]:
    """One damaged record must not hide the others."""
    for record in stored:
        try:
            yield decode(zlib.decompress(record) if compressed else record)
        except (ValueError, KeyError, TypeError, zlib.error) as error:
            _log.warning("a call's record is damaged, and is left out (%s)", type(error).__name__)


def _delete(db: Connection, table: Table, ids: Collection[str]) -> None:
    if ids:
        db.execute(_DELETE[table], {"ids": ids})


def _rows(call: Call) -> Iterator[tuple[Table, dict[str, Any]]]:
    shared = {
        "id": call.id,
        "started_at": call.started_at,
        "ended_at": call.ended_at,
        "setup_seconds": call.setup_seconds,
    }
    caller, callee = terms.party_names(call)
    names = {"monitor": call.monitor, "caller": caller, "callee": callee, "call": call.call}
    columns = {
        "seconds": (call.ended_at - call.started_at).total_seconds(),
        "in_progress": call.in_progress,
        "verdict": call.verdict,
        "status": call.status,
        "mos": call.mos,
        "network_mos": call.network_mos,
        "worst_mos": terms.worst_mos(call, call.streams),
        "numbers": terms.numbers_of(call, call.streams),
        "words": terms.words_of(call, call.streams),
    }
    yield calls, shared | columns | {column: name and _name(name) for column, name in names.items()}
    yield records, {"id": call.id, "record": zlib.compress(encode(call), 3)}
    for position, finding in enumerate(call.findings):
        yield findings, {"id": call.id, "position": position, **_finding_columns(finding)}
    quarter_hour = QUARTER_HOUR, str(int(call.started_at.timestamp() // QUARTER_HOUR_SECONDS))
    for label, name in (*terms.labels_of(call, call.streams), quarter_hour):
        outcome = _outcome(call, name if label == "group" else None)
        yield labels, {"label": label, "name": name, **shared, **outcome}


def _finding_columns(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "host": _name(finding.host),
        "group_name": _name(finding.group),
        "side": finding.side,
        "start_seconds": finding.start_seconds,
        "end_seconds": finding.end_seconds,
        "summary": terms.clean(finding.summary),
    }


def _outcome(call: Call, group: str | None) -> dict[str, Any]:
    """As in the metrics, a call is bad only in a group at fault, and fails only in the one it went to."""
    own = [f for f in call.findings if f.severity != "note" and group in (None, _name(f.group))]
    is_called = group is None or any(party.group == group for party in call.parties[1:])
    return {
        "bad": int(call.verdict == "bad" and (group is None or any(f.severity == "bad" for f in own))),
        "failed": int(call.verdict == "failed" and is_called),
        "finding": own[0].kind if own else None,
    }


def _name(text: str) -> str:
    return terms.clean(text)[: terms.MAX_NAME_LENGTH]
