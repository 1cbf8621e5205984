"""Finding past calls. `Query.matches` applies the same conditions to a call in memory."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Table,
    and_,
    false,
    func,
    literal,
    or_,
    select,
    tuple_,
)

from monitor.errors import InputError
from monitor.results import Call
from monitor.store.query import Query
from monitor.store.schema import Time, calls, findings, labels, records
from monitor.store.terms import MAX_NAME_LENGTH, Term, folded
from monitor.store.writing import readable

Condition = ColumnElement[bool]

_COMMON_CALLS, _RECENT_CALLS = 20_000, 100_000
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class Page(NamedTuple):
    calls: list[Call]
    """The last to end comes first."""
    next: str | None
    """As `after`, it gives the calls that follow. Calls that are stored meanwhile shift nothing."""


def find(db: Connection, query: Query, limit: int, after: str | None = None) -> Page:
    latest = select(calls.c.ended_at, calls.c.id).where(*in_period(db, calls, query))
    if after:
        ended_at, id = _read_cursor(after)
        cursor = tuple_(literal(ended_at, Time), literal(id))
        latest = latest.where(tuple_(calls.c.ended_at, calls.c.id) < cursor)
    latest = latest.order_by(calls.c.ended_at.desc(), calls.c.id.desc())
    wanted = [*conditions(query), *(_is_labelled(db, *label) for label in query.labels)]
    rows: Sequence[Any] = ()
    if db.dialect.name == "postgresql" and 0 < len(query.terms) == len(wanted):
        # Its index for text would fetch every call of a common number, where the latest calls fill a page.
        recent = latest.add_columns(calls.c.numbers, calls.c.words).limit(_RECENT_CALLS).subquery()
        first = select(recent.c.ended_at, recent.c.id).where(*(_meets(term, recent) for term in query.terms))
        rows = db.execute(first.order_by(recent.c.ended_at.desc(), recent.c.id.desc()).limit(limit + 1)).all()
    if len(rows) <= limit:
        rows = db.execute(latest.where(*wanted).limit(limit + 1)).all()
    ids = [row.id for row in rows[:limit]]
    stored = {row.id: row.record for row in db.execute(select(records).where(records.c.id.in_(ids)))}
    found = list(readable((stored[id] for id in ids if id in stored), compressed=True))
    if len(rows) <= limit:
        return Page(found, None)
    return Page(found, f"{(rows[limit - 1].ended_at - _EPOCH) // _MICROSECOND}_{ids[-1]}")


def in_period(db: Connection, table: Table, query: Query) -> Iterator[Condition]:
    if query.since:
        yield table.c.ended_at >= query.since
    if query.until:
        yield table.c.started_at < query.until
        # This follows from the line above, but lets the index of end times do the work.
        longest = db.scalar(select(func.max(calls.c.seconds))) or 0
        yield table.c.ended_at < query.until + timedelta(seconds=longest + 1)


def conditions(query: Query) -> Iterator[Condition]:
    """On a row of `calls`. They are all of the query but its period and its labels."""
    yield from map(_meets, query.terms)
    if query.verdicts:
        yield calls.c.verdict.in_(query.verdicts)
    if query.findings:
        yield calls.c.id.in_(select(findings.c.id).where(findings.c.kind.in_(query.findings)))
    if query.user_agent:
        yield _holds(calls.c.words, folded(query.user_agent))  # It rules out most calls sooner.
        yield _has_label("user_agent", labels.c.name.icontains(query.user_agent, autoescape=True))
    if query.worse_than:
        yield calls.c.worst_mos < query.worse_than
    if query.id:
        yield _is_known_as(calls.c.id, "merged_id", query.id)
    if query.call:
        yield _is_known_as(calls.c.call, "call_id", query.call[:MAX_NAME_LENGTH])


def _meets(term: Term, table: FromClause = calls) -> Condition:
    in_numbers = or_(false(), *(_holds(table.c.numbers, number) for number in term.numbers))
    if len(term.numbers) > 1:  # All spellings end in the shortest, so one look-up rules out most calls.
        in_numbers = and_(_holds(table.c.numbers, term.numbers[-1].strip()), in_numbers)
    return in_numbers if term.word is None else or_(in_numbers, _holds(table.c.words, term.word))


def _holds(column: ColumnElement[Any], text: str) -> Condition:
    escaped = text.replace("/", "//").replace("%", "/%").replace("_", "/_")
    return column.like(f"%{escaped}%", escape="/")


def _is_labelled(db: Connection, label: str, name: str) -> Condition:
    """A page of a common name's calls is soon found among the latest. No planner knows which are common."""
    named = select(labels.c.id).where(labels.c.label == label, labels.c.name == name)
    is_common = db.scalar(named.offset(_COMMON_CALLS).limit(1))
    return _has_label(label, labels.c.name == name) if is_common else calls.c.id.in_(named)


def _has_label(label: str, name: Condition) -> Condition:
    is_own = labels.c.ended_at == calls.c.ended_at, labels.c.id == calls.c.id
    own = select(labels.c.id).where(*is_own, labels.c.label == label, name).correlate(calls)
    return own.limit(1).scalar_subquery().is_not(None)  # PostgreSQL would make EXISTS a join of both tables.


def _is_known_as(column: ColumnElement[Any], label: str, name: str) -> Condition:
    """Whether the call has this name in the column, or another of its legs has it as a label."""
    legs = select(labels.c.id).where(labels.c.label == label, labels.c.name == name)
    return calls.c.id.in_(legs.union(select(calls.c.id).where(column == name).correlate(None)))


def _read_cursor(text: str) -> tuple[datetime, str]:
    microseconds, _, id = text.partition("_")
    try:
        if id.isprintable():
            return _EPOCH + int(microseconds) * _MICROSECOND, id
    except (ValueError, OverflowError):
        pass
    raise InputError("after: must be the `next` of an earlier answer")
