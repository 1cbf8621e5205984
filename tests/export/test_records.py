import json
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from monitor.errors import InputError
from monitor.export import spool
from monitor.export.records import RecordFile, plain, to_json
from monitor.export.spool import Spool
from monitor.results import EndpointReport
from monitor.store.records import stream_from
from tests.export.made import finished
from tests.harness import wait_for


def call_ids(path):
    return [json.loads(line)["call_id"] for line in path.read_text().splitlines()]


def test_json_has_only_plain_finite_values():
    record = {"a": np.float32(0.5), "b": float("nan"), "c": np.int64(3), "d": Path("x")}
    assert to_json(record) == '{"a": 0.5, "b": null, "c": 3, "d": "x"}'


def test_a_stream_comes_back_from_json():
    stream = finished(reported=EndpointReport(lost=1), measures={"level_dbov": -26.0})
    assert stream_from(plain(stream)) == stream


def test_records_are_versioned_private_and_follow_rotation(tmp_path):
    records = RecordFile(path := tmp_path / "calls.jsonl")
    records.write([finished(1), finished(2)])
    rotated = path.rename(tmp_path / "calls.1")
    records.write([finished(3)])
    assert (call_ids(rotated), call_ids(path)) == (["call-1", "call-2"], ["call-3"])
    assert json.loads(path.read_text())["version"] == 1
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


def test_half_a_line_from_a_killed_writer_spoils_no_other(tmp_path):
    (path := tmp_path / "calls.jsonl").write_text('{"version": 1, "sta')
    RecordFile(path).write([finished(1)])
    assert json.loads(path.read_text().splitlines()[1])["call_id"] == "call-1"


def test_an_unwritable_file_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        RecordFile(tmp_path / "absent" / "calls.jsonl")


def test_a_stalled_writer_blocks_nobody_and_its_queue_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(spool, "MAX_WAITING", 10)
    written, entered, released = [], threading.Event(), threading.Event()

    def write(items):
        entered.set()
        released.wait()
        written.extend(items)

    lines = Spool("lines", write)
    lines.add([0])
    wait_for(entered.is_set)
    lines.add(range(1, 31))
    released.set()
    lines.close()
    assert (written, lines.dropped) == (list(range(11)), 20)
    assert "20 entries never reached the lines" in caplog.text


@pytest.mark.parametrize("error", [RuntimeError, MemoryError, SystemExit])
def test_any_error_of_a_writer_shows_and_loses_nothing(error, monkeypatch):
    monkeypatch.setattr(spool, "_RETRY_SECONDS", 0.01)
    written, mended = [], threading.Event()

    def write(items):
        if not mended.is_set():
            raise error
        written.extend(items)

    lines = Spool("lines", write)
    lines.add(range(3))
    wait_for(lambda: lines.failing, 10)
    mended.set()
    wait_for(lambda: len(written) == 3)
    lines.add([3])
    lines.close()
    assert (written, lines.dropped, lines.failing) == ([0, 1, 2, 3], 0, False)


def test_an_item_that_cannot_be_written_is_counted_and_blocks_no_other(caplog):
    written = []
    lines = Spool("lines", lambda items: written.extend([6 // item for item in items]))
    lines.add([1, 0, 2])
    wait_for(lambda: lines.failing and len(written) == 2, 10)
    lines.add([3])
    lines.close()
    assert (written, lines.dropped, lines.failing) == ([6, 3, 2], 1, False)
    assert "ZeroDivisionError" in caplog.text
