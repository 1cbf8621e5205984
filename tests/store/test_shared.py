"""Monitors that share a real PostgreSQL."""

import gzip
import json
import sys
import zlib
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from monitor.config import load_settings
from monitor.errors import InputError
from monitor.export.outputs import open_outputs
from monitor.settings import Settings
from monitor.store.history import location_of, search
from monitor.store.outbox import Outbox
from monitor.store.postgres import SharedHistory
from monitor.store.query import Query
from monitor.store.records import encode
from monitor.store.writing import Saved
from tests.export.made import past_call
from tests.harness import CALLSCOPE, fetch, fetch_json, free_port, wait_for
from tests.postgres import PASSWORD

MONITOR = """
import sys
from monitor.config import load_settings
from monitor.export.outputs import open_outputs
from tests.export.made import past_call

with open_outputs(load_settings()) as outputs:
    for line in sys.stdin:
        first, last, saved = map(int, line.split())
        outputs.history.write([past_call(n, record={"in_progress": bool(saved)}) for n in range(first, last)])
        print("on disk", last, flush=True)
"""


def found(url):
    """Whether each call was cut off, by its number."""
    calls = search(url, Query(), 10_000).calls
    assert len({call.id for call in calls}) == len(calls)
    return {int(call.id.removeprefix("id-")): call.in_progress for call in calls}


def test_each_call_arrives_once_through_an_outage_and_a_kill(postgres, url, spawn, tmp_path):
    def start(name):
        env = {
            "CALLSCOPE_HISTORY_URL": url,
            "CALLSCOPE_HISTORY_FILE": str(tmp_path / name),
            "CALLSCOPE_NAME": name,
        }
        return spawn(sys.executable, "-c", MONITOR, env=env, stdin=-1, bufsize=0)

    def give(monitor, first, last, saved=False):
        monitor.stdin.write(f"{first} {last} {saved:d}\n".encode())
        monitor.wait_for_output(f"on disk {last}\n")

    def saves():
        return postgres.sql("SELECT count(*) FROM calls_in_progress", url)[0][0]

    SharedHistory(url, "first", "first", 14).close()
    one, two = start("one"), start("two")
    give(one, 0, 100)
    give(one, 900, 901, saved=True)
    give(two, 901, 902, saved=True)
    wait_for(lambda: saves() == 2)
    assert found(url) == dict.fromkeys(range(100), False)

    postgres.stop()
    try:
        give(one, 100, 150)
        give(two, 150, 750)
        two.wait_for_output("wait on disk")
        two.kill_group()
        again = start("two")
        give(again, 750, 800)
    finally:
        postgres.start()
    wait_for(lambda: found(url) == dict.fromkeys(range(800), False) | {901: True}, 60)

    one.kill_group()
    wait_for(lambda: found(url).get(900))
    assert not saves() and PASSWORD not in one.output + two.output + again.output


def test_a_call_that_was_taken_for_cut_off_goes_on(url):
    saved = Saved("id-1", "a", encode(past_call(1, record={"in_progress": True})), ())
    with closing(SharedHistory(url, "a", "a", 14)) as history:
        history.write([], [saved])
        history.maintain()
        assert found(url) == {}
    wait_for(lambda: found(url) == {1: True})
    with closing(SharedHistory(url, "a", "a", 14)) as history:
        history.write([], [saved])
        assert found(url) == {}
        history.write([past_call(1)], [])
        history.write([], [saved])  # Late, from a monitor that shares the outbox.
    assert found(url) == {1: False}


def test_one_monitor_deletes_old_calls_and_keeps_them_as_long_as_any_asks(url):
    with closing(SharedHistory(url, "a", "a", 1)) as short, closing(SharedHistory(url, "b", "b", 10)) as long:
        short.maintain()
        short.write([past_call(days, ago=timedelta(days=days)) for days in (0, 5, 20)], [])
        long.maintain()
        assert set(found(url)) == {0, 5, 20}
        short.maintain()
        assert set(found(url)) == {0, 5}


def test_a_newer_monitors_tables_and_rows_are_tolerated(postgres, url, callscope):
    with closing(SharedHistory(url, "a", "a", 14)) as history:
        history.write([past_call(1, 1.0)], [])
    record = json.loads(encode(past_call(1, 1.0))) | {"verdict": "dire", "mood": 1}
    record["findings"][0] |= {"kind": "hiccups", "certainty": 1}
    postgres.sql(
        "ALTER TABLE calls ADD COLUMN mood integer; UPDATE history_format SET version = 3;"
        f"UPDATE records SET record = decode('{zlib.compress(json.dumps(record).encode()).hex()}', 'hex')",
        url,
    )
    with closing(SharedHistory(url, "a", "a", 14)) as history:
        history.write([past_call(2)], [])
    table = callscope("calls", env={"CALLSCOPE_HISTORY_URL": url}).stdout
    assert "dire" in table and "good" in table
    postgres.sql("UPDATE history_format SET oldest_version = 3", url)
    with pytest.raises(InputError, match="format version 3"):
        found(url)


def test_a_record_that_the_database_refuses_blocks_no_other(url, tmp_path):
    with open_outputs(Settings(history_url=url, history_file=tmp_path / "history")) as outputs:
        outputs.calls.add([past_call(1), past_call(2, record={"status": 2**40}), past_call(3)])
    assert set(found(url)) == {1, 3} and outputs.shared.dropped == 1


def test_another_programs_tables_are_left_alone(postgres, url, tmp_path, caplog):
    postgres.sql("CREATE TABLE calls (theirs integer)", url)
    with open_outputs(Settings(history_url=url, history_file=tmp_path / "history")) as outputs:
        [output] = outputs.in_use
        wait_for(lambda: output.failing)
        outputs.calls.add([past_call(1)])
        assert "another program" in caplog.text and output.name == "history"
        postgres.sql("DROP TABLE calls", url)
        wait_for(lambda: not output.failing)
    assert found(url) == {1: False}


def test_the_outbox_is_bounded_and_holds_the_latest_record_of_each_call(tmp_path):
    with closing(Outbox(tmp_path / "outbox", 0.3, "run")) as outbox:
        outbox.write([past_call(n, record={"in_progress": True}) for n in (1, 2)])
        sent = outbox.oldest()
        outbox.write([past_call(1, record={"merged_ids": ("id-2",)})])
        outbox.remove(sent[:1])
        assert [(own.id, own.run) for own in outbox.oldest()] == [("id-1", None)]
        outbox.write([past_call(n) for n in range(100)])
        with pytest.raises(OSError, match="history_megabytes"):
            outbox.write([past_call(100)])


@pytest.mark.parametrize(
    "form",
    [
        "mysql://me:hidden@/db?host={}",
        "postgresql://me:a@hidden@/db?host={}",
        "postgresql://me:hidden/a@/db?host={}",
        "postgresql://me:hidden%zz@/db?host={}",
        "postgresql://me:hidden@/db?host={}&what=1",
        "postgresql://callscope:hidden@/db?host={}",
        "postgresql:///db?host={}&user=callscope&password=a@hidden",
    ],
)
def test_no_error_shows_the_password(postgres, form):
    with pytest.raises(InputError) as caught:
        settings = load_settings(history_url=form.format(postgres.folder))
        assert "hidden" not in repr(settings)
        search(location_of(settings), Query())
    assert "hidden" not in str(caught.value)


def test_an_old_file_is_copied_once_and_served_to_a_reader(postgres, url, callscope, spawn, tmp_path):
    old = gzip.decompress(Path(__file__).with_name("version1.sqlite.gz").read_bytes())
    for name in ("history", "its backup"):
        (path := tmp_path / name).write_bytes(old)
        assert "copied: 10" in callscope("copy", path, env={"CALLSCOPE_HISTORY_URL": url}).stderr
    assert search(url, Query()).calls == search(path, Query()).calls

    postgres.sql(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    postgres.sql("INSERT INTO calls_in_progress VALUES ('id', 'dead', '')", url)
    env = {"CALLSCOPE_HISTORY_URL": url.replace("//callscope", "//reader")}
    server = spawn(*CALLSCOPE, "serve", "--listen", address := f"127.0.0.1:{free_port()}", env=env)
    server.wait_for_output("Past calls:")
    assert len(fetch_json(f"http://{address}/api/calls?verdict=bad")["calls"]) == 5
    assert fetch_json(f"http://{address}/api/summary?by=codec")["rows"][0]["codec"] == "PCMU"
    assert PASSWORD not in fetch(f"http://{address}/") + fetch(f"http://{address}/metrics") + server.output
    assert server.stop() == 0
