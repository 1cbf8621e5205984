"""The history in a file. Searches are in test_search.py."""

import base64
import json
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest

from monitor.errors import InputError
from monitor.export.records import plain
from monitor.results import Moment
from monitor.store.history import search
from monitor.store.query import Query
from monitor.store.records import decode, encode
from monitor.store.sqlite import History
from tests.captures import Dialog, judged, lose, voice
from tests.export.made import past_call

SAVED = {"in_progress": True}


def keep(path, calls, days=14, megabytes=100):
    with closing(History(path, days, megabytes)) as history:
        for call in calls:
            history.write([call])


def found(path, limit=1000):
    return [call.call_id for call in search(path, Query(), limit).calls]


def test_a_judged_call_comes_back_whole(tmp_path):
    [call] = judged(Dialog().invite(), lose(voice(12), 0.2))
    keep(path := tmp_path / "history", [call], days=36500)
    assert call.findings and call.sip and call.streams[0].timeline
    assert plain(search(path, Query()).calls) == plain([call])
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


def test_stored_timelines_keep_their_meaning():
    """If this fails, the engine's layout has changed, and stored records need a migration."""
    sums = struct.pack("<23f", 1, 4, 8, 2, 7, 2, 6, 2, 5, 2, 4, 2, 3, 2, 0, 0, 0, 0, 0, 0, 0, 0, 1)
    record = json.loads(encode(past_call()))
    record["streams"][0]["timeline"] = {"step_seconds": 5, "sums": base64.b64encode(sums).decode()}
    ratings = {"mos": 3.5, "noisiness": 3, "discontinuity": 2.5, "coloration": 2, "loudness": 1.5}
    assert list(decode(json.dumps(record).encode()).streams[0].timeline) == [
        Moment(start_seconds=0, end_seconds=5, cause="dead_air", loss_ratio=0.25, network_mos=4, **ratings)
    ]


def test_old_calls_go_by_age_and_by_size(tmp_path):
    keep(path := tmp_path / "history", [past_call(1, ago=timedelta(days=1)), past_call(2)])
    keep(path, [], days=0.5)
    assert found(path) == ["call-2"]
    keep(path, (past_call(10 + n, ago=timedelta(seconds=n - 400)) for n in range(400, 0, -1)), megabytes=0.7)
    assert found(path, limit=1) == ["call-11"]
    assert 50 < len(found(path)) < 300
    assert path.stat().st_size <= 700_000


@pytest.mark.parametrize(
    ("statement", "complaint"), [("user_version = 3", "version 3"), ("application_id = 7", "another program")]
)
def test_a_database_that_is_not_ours_is_left_alone(tmp_path, statement, complaint):
    keep(path := tmp_path / "history", [past_call()])
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA {statement}")
    before = path.read_bytes()
    for use in (lambda: keep(path, []), lambda: found(path)):
        with pytest.raises(InputError, match=complaint):
            use()
    assert path.read_bytes() == before


WRITER = """
import pathlib, time
from monitor.store.sqlite import History
from tests.export.made import past_call

history = History(pathlib.Path("history"), 1, 100)
history.write([past_call(1), past_call(2, record={"in_progress": True})])
print("saved", flush=True)
time.sleep(600)
"""


def test_a_call_in_progress_is_listed_only_once_its_monitor_is_dead(spawn, tmp_path):
    writer = spawn(sys.executable, "-c", WRITER)
    writer.wait_for_output("saved")
    keep(path := tmp_path / "history", [])
    assert found(path) == ["call-1"]
    writer.kill_group()
    calls = search(path, Query()).calls
    assert [(call.call_id, call.in_progress) for call in calls] == [("call-2", True), ("call-1", False)]
    (tmp_path / "history-run-0a").touch()  # Of a monitor that was killed while it had no call.
    keep(path, [])
    assert not list(tmp_path.glob("history-run-*"))


def test_a_later_record_replaces_its_earlier_ones_and_those_of_its_legs(tmp_path):
    saves = [past_call(n, record=SAVED) for n in (1, 2, 3, 4)]
    merges = [
        past_call(1, 2.0, record={"merged_ids": ("id-2",)}),
        past_call(3, record=SAVED | {"merged_ids": ("id-4",)}),
    ]
    keep(path := tmp_path / "history", [*saves, *merges, merges[0]])
    assert search(path, Query()).calls == merges[::-1]


def test_a_clock_that_leaps_ahead_costs_no_call_for_a_day(tmp_path, monkeypatch):
    path, now, steady = tmp_path / "history", time.time(), time.monotonic()
    with closing(History(path, 14, 100)) as history:
        history.write([past_call()])
        for hours, kept in [(0, 1), (23, 1), (25, 0)]:
            clock = SimpleNamespace(
                time=partial(float, now + 3e7 + 3600 * hours), monotonic=partial(float, steady + 3600 * hours)
            )
            monkeypatch.setattr("monitor.store.sqlite.time", clock)
            history.write([])
            assert len(found(path)) == kept


def test_help_and_analyze_load_no_database_toolkit():
    script = "import sys, monitor.cli, monitor.cli._analysis; monitor.cli.build_app(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "monitor.cli.calls" in modules and "sqlalchemy" not in modules
