"""What goes wrong around a monitor is survived or reported, and costs no other stream its results.

A full disk and a kill of the whole monitor are in real/test_history.py, a real link in
real/test_interface.py, stalled clients in export/test_server.py, a step of the clock in
engine/test_streams.py, and a read-only install in real/test_read_only.py.
"""

import json
import random
import sys
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest

from monitor.engine.engine import Engine
from monitor.export.records import RecordFile
from monitor.settings import Settings
from monitor.store.history import search
from monitor.store.query import Query
from monitor.store.sqlite import History
from monitor.wire.batch import PacketBatch
from tests.captures import ALICE, BOB, EPOCH, Dialog, finished, in_order, lose, voice
from tests.export import made

WRITER = """
import itertools, pathlib
from monitor.store.sqlite import History
from monitor.export.records import RecordFile
from tests.export.made import finished, past_call

outputs = History(pathlib.Path("history"), 1, 100), RecordFile(pathlib.Path("records"))
for first in itertools.count(0, 10):
    for output, make in zip(outputs, (past_call, finished)):
        output.write([make(number) for number in range(first, first + 10)])
    print("wrote", first + 10, flush=True)
"""


def test_a_kill_in_the_middle_of_writing_loses_nothing_that_was_written(spawn, tmp_path):
    writer = spawn(sys.executable, "-c", WRITER)
    writer.wait_for_output("wrote 50")
    writer.kill_group()
    written = {f"call-{number}" for number in range(int(writer.output.split()[-1]))} | {"call-9999"}

    with closing(History(tmp_path / "history", 1, 100)) as history:
        history.write([made.past_call(9999)])
    calls = search(tmp_path / "history", Query(), 10_000).calls
    assert {call.call_id for call in calls} >= written and len(calls) % 10 == 1

    RecordFile(tmp_path / "records").write([made.finished(9999)])
    for line in (tmp_path / "records").read_text().splitlines():
        with suppress(ValueError):  # Half a line.
            written.discard(json.loads(line)["call_id"])
    assert not written


@pytest.mark.parametrize("codec", ["opus", "G723", "G722"])
def test_a_second_that_cannot_be_decoded_spoils_only_itself(codec):
    chance, kind = random.Random(1), {"codec": codec, "payload_type": 96, "packet_seconds": 0.06}
    broken = [
        datagram._replace(payload=datagram.payload[:12] + b"\xfb" + chance.randbytes(chance.randrange(40)))
        if 6 <= datagram.time - EPOCH < 7
        else datagram
        for datagram in voice(20, **kind)
    ]
    hurt, other = finished(broken, voice(20, BOB, ALICE, **kind), payloads={96: codec})
    (alone,) = finished(voice(20, BOB, ALICE, **kind), payloads={96: codec})
    assert other.mos == pytest.approx(alone.mos, abs=1e-3)
    assert hurt.mos_min < alone.mos_min - 0.5
    assert hurt.timeline[2].mos == pytest.approx(alone.timeline[2].mos, abs=0.2)


def watch_links(links, seconds):
    """The streams on several interfaces, each with its traffic and the span in which it is down."""
    engine, streams = Engine(Settings(pair_legs=False)), []
    for step in range(1, 5 * seconds):
        now = step / 5
        for tap, (traffic, (down_at, up_at)) in links.items():
            is_down = down_at < now <= up_at
            due = [] if is_down else [each for each in traffic if now - 0.2 <= each.time - EPOCH < now]
            engine.feed(replace(PacketBatch.of(tap, due), interrupted=is_down))
        streams += engine.tick(EPOCH + now).finished
    return streams + engine.finish().finished


def test_an_interface_that_goes_down_and_up_is_no_fault_of_its_calls():
    call = in_order(Dialog().invite(0.1), voice(24, start=0.2), voice(24, BOB, ALICE, start=0.2))
    streams = watch_links({"eth1": (call, (8, 15))}, 24)
    assert [(s.lost, s.audio_fault, s.call_id) for s in streams] == [(0, None, "call-1")] * 2
    assert all(s.mos_min > 4.1 and s.network_mos > 4.3 and s.capture_lost > 300 for s in streams)


def test_an_interface_that_is_down_hides_no_loss_on_another():
    lossy = lose(voice(10), 0.15)
    (stream,) = watch_links({"eth1": ([], (0, 60)), "eth2": (lossy, (0, 0))}, 11)
    assert (stream.capture_lost, stream.lost > 50, stream.cause) == (0, True, "dropouts")


def test_one_link_of_a_tap_that_goes_down_makes_no_dead_air_and_no_one_way_audio():
    there, back = lose(voice(24, start=0.2), 1, start=8, end=16), voice(24, BOB, ALICE, start=0.2)
    traffic, engine = in_order(Dialog().invite(0.1), there, back), Engine(Settings(pair_legs=False))
    for step in range(1, 121):
        due = [each for each in traffic if step - 1 <= (each.time - EPOCH) * 5 < step]
        batch = PacketBatch.of("any", due)
        links = batch.packets["offset"], np.array([2 if each.src == ALICE else 3 for each in due])
        engine.feed(replace(batch, links=links, lost_links=frozenset([2] if step == 41 else [])))
        engine.tick(EPOCH + step / 5)
    streams = engine.finish().finished
    assert [(s.lost, s.audio_fault, s.mos_min > 4.1) for s in streams] == [(0, None, True)] * 2
    assert sum(stream.capture_lost for stream in streams) > 390
