"""version1.sqlite.gz was written by release 0.1.0, and version1.json.gz is its `calls --json`."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from monitor.store import version1
from monitor.store.history import search
from monitor.store.query import Query
from monitor.store.sqlite import History
from tests.export.made import past_call

HERE = Path(__file__).parent
PRINTED = json.loads(gzip.decompress((HERE / "version1.json.gz").read_bytes()))


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "history").write_bytes(gzip.decompress((HERE / "version1.sqlite.gz").read_bytes()))
    return path


def test_the_command_alone_opens_it_whole(path, callscope):
    lines = callscope("calls", "--json", env={"CALLSCOPE_HISTORY_FILE": str(path)}).stdout.splitlines()
    calls = {call["call"]: call for call in map(json.loads, lines)}
    assert len(lines) == len(PRINTED) == 10
    for old in PRINTED:
        new = calls[old["call"]]
        assert {name: new[name] for name in old} | {"streams": None} == old | {"streams": None}
        for before, after in zip(old["streams"], new["streams"], strict=True):
            assert {name: after[name] for name in before} == before


def test_old_calls_get_a_verdict_and_findings(path):
    calls = {call.call_id: call for call in search(path, Query()).calls}
    assert {
        name: (call.verdict, *((own.kind, own.host) for own in call.findings)) for name, call in calls.items()
    } == {
        None: ("good",),
        "good": ("good",),
        "lossy": ("bad", ("dropouts", "192.0.2.1")),
        "cafe": ("poor", ("noise", "192.0.2.1")),
        "prompt": ("bad", ("noise", "192.0.2.1")),
        "one-way": ("bad", ("one_way", "192.0.2.2")),
        "hang-up": ("good", ("one_way", "192.0.2.2")),
        "missing": ("bad", ("missing", "192.0.2.1")),
        "reported": ("bad", ("dropouts", "192.0.2.2")),
        "unscored": ("unscored",),
    }
    assert [(own.start_seconds, own.end_seconds) for own in calls["lossy"].findings] == [(30, 40)]
    assert [party.user_agent for party in calls["good"].parties] == ["Phone 2", "Gateway 1"]
    assert search(path, Query(number="030 555123")).calls == [calls["good"]]


def test_a_monitor_starts_at_once_and_an_interrupted_upgrade_goes_on(path, monkeypatch):
    monkeypatch.setattr(version1, "_BATCH", 2)
    with closing(History(path, 36500, 100)) as history:
        history.write([past_call(1)])
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM version1_calls").fetchone() == (6,)
    assert sorted(call.call for call in search(path, Query()).calls) == sorted(
        ["call-1", *(old["call"] for old in PRINTED)]
    )
