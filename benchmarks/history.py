"""What the history costs to write, to search and to sum up, in both databases."""

import sqlite3
import time
import uuid
import zlib
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import psycopg
from sqlalchemy import select

from benchmarks.common import Table, median_seconds
from monitor.store import schema
from monitor.store.history import prepare, reading, search
from monitor.store.query import Query
from monitor.store.records import encode
from monitor.store.search import conditions, in_period
from monitor.store.sqlite import History
from monitor.store.summary import KEYS, summarise
from tests.captures import ALICE, BOB, Dialog, judged, voice
from tests.export.made import NOW, past_call
from tests.postgres import Postgres

DAYS = 12
# Of call n: a caller of its own, one of 500 callees, 10 trunks, 20 phones and 4 codecs. 3% are bad, 1% fail.
CALLER, CALLEE = "(4930000000000 + n * 7919 % 1000000007)", "(8005550000 + n % 500)"
BAD, FAILED = "CAST(n % 101 < 3 AS integer)", "CAST(n % 101 = 3 AS integer)"
LABELS = [
    ("group", "'office'"),
    ("group", "'trunk-' || n % 10"),
    ("user_agent", "'Asterisk PBX 20.5'"),
    ("user_agent", "'Yealink T' || n % 20"),
    ("party", f"'+' || {CALLER}"),
    ("party", f"'' || {CALLEE}"),
    ("codec", "'codec-' || n % 4"),
    ("quarter_hour", "'' || CAST(floor((ended - seconds) / 900) AS bigint)"),
]


def history(plan):
    calls, path = plan.pick(10**4, 10**6), plan.folder / "history.sqlite"
    with closing(Postgres()) as server:
        places = fill(path, calls), fill(server.new_database(), calls)
        sqlite, postgres = (dict([*searches(place, calls), *summaries(place)]) for place in places)
    rows = [(job, 1000 * sqlite[job], 1000 * postgres[job]) for job in sqlite]
    yield Table(f"A history of {calls:,} calls", ["Job", "SQLite, ms", "PostgreSQL, ms"], rows)
    yield Table(
        "A call of 3 minutes and two streams, in SQLite",
        ["Job", "ms of CPU"],
        list(_writes(path.with_name("writes"))),
    )


def _writes(path):
    """One call a transaction, which is the worst case."""
    [call] = judged(Dialog().invite(), voice(180), voice(180, BOB, ALICE, ssrc=2))
    with closing(History(path, 36500, 1000)) as kept:
        for job, in_progress in [("Saving it in progress", True), ("Storing it at its end", False)]:
            copies = [replace(call, id=uuid.uuid4().hex, in_progress=in_progress) for _ in range(1000)]
            began = time.process_time()
            for copy in copies:
                kept.write([copy])
            yield job, 1000 * (time.process_time() - began) / len(copies)


def large_history(plan):
    with closing(Postgres()) as server:
        url = fill(server.new_database(), 10**7, labels=())
        rows = [(job, 1000 * seconds) for job, seconds in searches(url, 10**7)]
    yield Table("Ten million calls in PostgreSQL", ["Job", "ms"], rows)


def fill(location, calls, labels=LABELS):
    """Rows made by SQL, with the indexes built afterwards. That for text takes too long, and is left out."""
    is_postgres = isinstance(location, str)
    if is_postgres:
        prepare(location)
        db, series, as_time = (
            psycopg.connect(location, autocommit=True),
            f"generate_series(1::int8, {calls}) n",
            "to_timestamp",
        )
        db.execute("SET maintenance_work_mem = '1GB'; DROP INDEX calls_by_words")
        db.execute("ALTER TABLE labels DROP CONSTRAINT labels_ended_at_id_fkey")
        indexes = "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'"
        indexes += " AND indexname NOT IN (SELECT conname FROM pg_constraint)"
    else:
        History(location, 36500, 1).close()
        db, as_time = sqlite3.connect(location, isolation_level=None), ""
        db.execute("PRAGMA cache_size = -1000000")
        series = (
            f"(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT {calls}) SELECT n FROM s)"
        )
        indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
    id = "lpad(to_hex(n), 32, '0')" if is_postgres else "printf('%032x', n)"
    ended = f"{NOW.timestamp()} - ({calls} - n) * CAST({DAYS * 86400 / calls} AS double precision)"
    made = f"(SELECT n, {id} AS id, {ended} AS ended, 10 + n % 600 AS seconds FROM {series}) made"
    started_at, ended_at = f"{as_time}(ended - seconds)", f"{as_time}(ended)"
    with closing(db):
        dropped = db.execute(indexes).fetchall()
        for name, _ in dropped:
            db.execute(f"DROP INDEX {name}")
        db.execute(
            f"INSERT INTO calls SELECT id, {started_at}, {ended_at}, seconds, false,"
            f" CASE 1 WHEN {BAD} THEN 'bad' WHEN {FAILED} THEN 'failed' ELSE 'good' END, 200, 1, 4, 4, 4,"
            f" 'media-1', id, '+' || {CALLER}, {CALLEE}, ' ' || {CALLER} || ' ' || {CALLEE} || ' ',"
            f" id || '{'x' * 200}' FROM {made}"
        )
        if labels:
            kinds = " UNION ALL ".join(
                f"SELECT {k} AS k, '{own}' AS label" for k, (own, _) in enumerate(labels)
            )
            names = " ".join(f"WHEN {k} THEN {name}" for k, (_, name) in enumerate(labels))
            db.execute(
                f"INSERT INTO labels SELECT label, CASE k {names} END, {ended_at}, id, {started_at}, {BAD},"
                f" {FAILED}, 1, CASE {BAD} WHEN 1 THEN 'dropouts' END FROM {made} CROSS JOIN ({kinds}) kinds"
            )
        for _, definition in dropped:
            db.execute(definition)
        if is_postgres:
            db.execute("VACUUM ANALYZE")  # As autovacuum does.
    return location


def searches(location, calls):
    then = NOW - timedelta(days=0.9 * DAYS)
    for name, query in {
        "time": Query(since=then, until=then + timedelta(minutes=5)),
        "an old call's number": Query(number=f"+{4930000000000 + 7919 * 123}"),
        "a common number": Query(number="800 555 0123"),
        "a number that none has": Query(number="555-1987654"),
        "four digits": Query(number="0014"),
        "verdict": Query(verdicts=("bad",)),
        "verdicts that none has": Query(verdicts=("poor", "unscored")),
    }.items():
        _give_records(location, query)
        yield f"A search by {name}", median_seconds(lambda query=query: search(location, query), runs=3)


def summaries(location):
    def summary(by):
        with reading(location) as db:
            assert summarise(db, Query(), by, 50).rows

    for by in KEYS:
        yield f"A summary by {by}", median_seconds(lambda by=by: summary(by), runs=3)


def _give_records(location, query):
    """Only the calls that a search finds need their records."""
    with reading(location) as db:
        found = select(schema.calls.c.id).where(*in_period(db, schema.calls, query), *conditions(query))
        ids = db.scalars(found.order_by(schema.calls.c.ended_at.desc()).limit(50)).all()
        db.execute(schema.records.delete())
        for id in ids:
            db.execute(schema.records.insert().values(id=id, record=zlib.compress(encode(past_call()))))
