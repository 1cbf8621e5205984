"""The worst groups, user agents, parties, codecs or days of a period.

Each statement groups by `name` alone, in the order of the key of `labels`, so that no database has to sort.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, Double, Select, cast, func, select

from monitor.readers import naming
from monitor.store.query import Query, one_of
from monitor.store.schema import calls, labels
from monitor.store.search import Condition, conditions, in_period
from monitor.store.writing import QUARTER_HOUR, QUARTER_HOUR_SECONDS

KEYS = ("group", "user_agent", "party", "codec", "day")
STEPS = 24
_FEW_NAMES = 100
_ASSUMED_GOOD_CALLS = 2  # When ranking, so that one bad call of one is not worse than 90 of 100.

_CALLS, _BAD, _FAILED = func.count(), func.sum(labels.c.bad), func.sum(labels.c.failed)
_TOTALS = _CALLS, _BAD, _FAILED, func.sum(labels.c.setup_seconds), func.count(labels.c.setup_seconds)


class Summary(NamedTuple):
    rows: list[dict[str, Any]]
    """The worst first."""
    since: datetime | None = None
    """The period that the trends divide. By day, each divides its own day."""
    until: datetime | None = None


@dataclass
class _Tally:
    calls: int = 0
    bad: int = 0
    failed: int = 0
    setup_seconds: float = 0.0
    setups: int = 0
    findings: Counter[str] = field(default_factory=Counter)
    calls_by_step: Counter[int] = field(default_factory=Counter)
    bad_by_step: Counter[int] = field(default_factory=Counter)

    def add(
        self, step: int, calls: int, bad: int, failed: int, setup_seconds: float | None, setups: int
    ) -> None:
        self.calls += calls
        self.bad += bad
        self.failed += failed
        self.setup_seconds += setup_seconds or 0.0
        self.setups += setups
        self.calls_by_step[step] += calls
        self.bad_by_step[step] += bad

    @property
    def rank(self) -> tuple[float, int]:
        return -(self.bad + self.failed) / (self.calls + _ASSUMED_GOOD_CALLS), -self.calls

    def row(self) -> dict[str, Any]:
        steps = ((self.bad_by_step[step], self.calls_by_step[step]) for step in range(STEPS))
        return {
            "calls": self.calls,
            "bad_ratio": self.bad / self.calls,
            "top_finding": max(sorted(self.findings), key=self.findings.__getitem__, default=None),
            "failed_ratio": self.failed / self.calls,
            "setup_seconds": self.setup_seconds / self.setups if self.setups else None,
            "trend": [bad / count if count else None for bad, count in steps],
        }


def read_key(text: str) -> str:
    with naming("by"):
        return one_of(KEYS)(text)


def summarise(db: Connection, query: Query, by: str, limit: int) -> Summary:
    source = _Source(db, query, QUARTER_HOUR if by == "day" else by)
    first, last = (db.scalar(select(end(calls.c.ended_at))) for end in (func.min, func.max))
    if first is None or last is None:
        return Summary([])
    since = query.since or first
    until = max(min(query.until, datetime.now(UTC)) if query.until else last, since + timedelta(seconds=1))
    tallies = _by_day(source) if by == "day" else _by_name(source, limit, since, until)
    ranked = sorted(tallies.items(), key=lambda item: (item[1].rank, item[0]))[:limit]
    return Summary([{by: name, **tally.row()} for name, tally in ranked], since, until)


class _Source:
    """The labels of one kind on the calls that a query finds."""

    def __init__(self, db: Connection, query: Query, label: str) -> None:
        self.db, self.zone, self._label = db, query.zone, label
        self._period = {table: list(in_period(db, table, query)) for table in (labels, calls)}
        self._conditions = list(conditions(query))
        self._labels = query.labels

    def grouped(
        self, *columns: Any, start: datetime | None = None, end: datetime | None = None
    ) -> Select[*tuple[Any, ...]]:
        """By name, of the calls that ended from `start` to before `end`."""
        where: dict[Any, list[Condition]] = {}
        for table, period in self._period.items():
            # Of two limits on one side, SQLite would search by the first alone.
            where[table] = [table.c.ended_at >= start] if start else []
            where[table] += [table.c.ended_at < end, *period] if end else period
        having = [
            select(labels.c.id).where(labels.c.label == label, labels.c.name == name, *where[labels])
            for label, name in self._labels
        ]
        if self._conditions:
            having.append(select(calls.c.id).where(*where[calls], *self._conditions))
        where[labels] += (labels.c.id.in_(ids.correlate(None)) for ids in having)
        chosen = select(labels.c.name, *columns).where(labels.c.label == self._label, *where[labels])
        return chosen.group_by(labels.c.name)

    def names(self, limit: int) -> list[str] | None:
        """All in the history, if they are no more than `limit`. Each takes one look-up, and no scan."""
        names: list[str] = []
        while len(names) <= limit:
            later = labels.c.label == self._label, labels.c.name > (names[-1] if names else "")
            if not (
                name := self.db.scalar(select(labels.c.name).where(*later).order_by(labels.c.name).limit(1))
            ):
                return names
            names.append(name)
        return None

    def findings(self) -> Select[*tuple[Any, ...]]:
        counted = self.grouped(labels.c.finding, _CALLS).where(labels.c.finding.is_not(None))
        return counted.group_by(labels.c.finding)


def _by_name(source: _Source, limit: int, since: datetime, until: datetime) -> dict[str, _Tally]:
    share = cast(func.sum(labels.c.bad + labels.c.failed), Double) / (_CALLS + _ASSUMED_GOOD_CALLS)
    worst = source.grouped().order_by(share.desc(), _CALLS.desc(), labels.c.name).limit(limit)
    is_listed = labels.c.name.in_(source.names(min(limit, _FEW_NAMES)) or list(source.db.scalars(worst)))
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    edges = [None, *(since + (until - since) * step / STEPS for step in range(1, STEPS)), None]
    for step, (start, end) in enumerate(pairwise(edges)):
        for name, *totals in source.db.execute(
            source.grouped(*_TOTALS, start=start, end=end).where(is_listed)
        ):
            tallies[name].add(step, *totals)
    for name, kind, count in source.db.execute(source.findings().where(is_listed)):
        tallies[name].findings[kind] += count
    return tallies


def _by_day(source: _Source) -> dict[str, _Tally]:
    def began(quarter_hour: str) -> datetime:
        return datetime.fromtimestamp(int(quarter_hour) * QUARTER_HOUR_SECONDS, source.zone)

    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for name, *totals in source.db.execute(source.grouped(*_TOTALS)):
        tallies[str(began(name).date())].add(began(name).hour, *totals)
    for name, kind, count in source.db.execute(source.findings()):
        tallies[str(began(name).date())].findings[kind] += count
    return tallies
