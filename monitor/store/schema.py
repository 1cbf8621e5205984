"""The history's tables, for both databases. docs/history-tables.md describes them to users."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.types import TypeEngine

VERSION = 2


class Time(TypeDecorator[datetime]):
    """`timestamptz` in PostgreSQL, and seconds since 1970 in SQLite, which has no type for it."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return Double() if dialect.name == "sqlite" else DateTime(timezone=True)

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> Any:
        return value.timestamp() if value and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if isinstance(value, datetime) else datetime.fromtimestamp(value, UTC)


# Byte order is the quickest to compare, and makes both databases sort alike.
Name = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

calls = Table(
    "calls",
    metadata,
    Column("id", Name, primary_key=True),
    Column("started_at", Time, nullable=False),
    Column("ended_at", Time, nullable=False),
    Column("seconds", Double, nullable=False, index=True),
    Column("in_progress", Boolean, nullable=False),
    Column("verdict", Name, nullable=False),
    Column("status", Integer),
    Column("setup_seconds", Double),
    Column("mos", Double),
    Column("network_mos", Double),
    Column("worst_mos", Double),
    Column("monitor", Text),
    Column("call", Name, nullable=False, index=True),
    Column("caller", Text),
    Column("callee", Text),
    Column("numbers", Name, nullable=False),
    Column("words", Name, nullable=False),
    UniqueConstraint("ended_at", "id", name="calls_by_time"),
    Index("calls_by_verdict", "verdict", "ended_at", "id"),
    # SQLite scans this for a number or a MOS, and leaves the table's wide rows unread.
    Index("calls_by_number", "ended_at", "id", "started_at", "worst_mos", "numbers").ddl_if(dialect="sqlite"),
)

records = Table(
    "records",
    metadata,
    Column("id", Name, ForeignKey(calls.c.id, ondelete="CASCADE"), primary_key=True),
    Column("record", LargeBinary, nullable=False),
)

findings = Table(
    "findings",
    metadata,
    Column("id", Name, ForeignKey(calls.c.id, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("kind", Name, nullable=False),
    Column("severity", Name, nullable=False),
    Column("host", Text, nullable=False),
    Column("group_name", Text, nullable=False),
    Column("side", Text),
    Column("start_seconds", Double, nullable=False),
    Column("end_seconds", Double, nullable=False),
    Column("summary", Text, nullable=False),
    Index("findings_by_kind", "kind", "id"),
)

# A row for each group, user agent, party and codec of a call. A summary reads only these, in key order.
labels = Table(
    "labels",
    metadata,
    Column("label", Name),
    Column("name", Name),
    Column("ended_at", Time),
    Column("id", Name),
    Column("started_at", Time, nullable=False),
    Column("bad", Integer, nullable=False),
    Column("failed", Integer, nullable=False),
    Column("setup_seconds", Double),
    Column("finding", Name),
    PrimaryKeyConstraint(
        "label",
        "name",
        "ended_at",
        "id",
        postgresql_include=["started_at", "bad", "failed", "setup_seconds", "finding"],
    ),
    ForeignKeyConstraint(["ended_at", "id"], [calls.c.ended_at, calls.c.id], ondelete="CASCADE"),
    Index("labels_by_call", "ended_at", "id"),
    sqlite_with_rowid=False,
)
Index(
    "labels_with_findings",
    *labels.c["label", "name", "finding", "ended_at", "started_at", "id"],
    sqlite_where=labels.c.finding.is_not(None),
    postgresql_where=labels.c.finding.is_not(None),
)

# Saving a call in progress costs one row. If its monitor dies, the row is moved to the tables above.
calls_in_progress = Table(
    "calls_in_progress",
    metadata,
    Column("id", Name, primary_key=True),
    Column("run", Name, nullable=False, index=True),
    Column("record", LargeBinary, nullable=False),
)
