"""Captures with misdated packets, or with more than one clock."""

from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import monitor
from monitor.taps import capture
from monitor.taps.clocks import on_one_clock
from monitor.wire.batch import Datagram, PacketBatch
from tests.captures import ALICE, BOB, EPOCH, Dialog, frame, in_order, pcap, voice

YEAR = 365 * 86_400


@pytest.fixture(params=[3000, 1 << 21], ids=["small pieces", "one piece"])
def analyze(request, tmp_path, monkeypatch):
    def run(datagrams):
        (tmp_path / "capture").write_bytes(pcap(map(frame, datagrams)))
        return list(monitor.analyze(tmp_path / "capture", audio=False))

    monkeypatch.setattr(capture, "_PIECE_BYTES", request.param)
    return run


def call(name, seconds, caller=ALICE):
    dialog = Dialog(name, caller)
    return in_order(dialog.invite(), voice(seconds, caller), voice(seconds, BOB, caller), dialog.bye(seconds))


def later(datagrams, seconds):
    return [datagram._replace(time=datagram.time + seconds) for datagram in datagrams]


@pytest.mark.parametrize("date", [0, EPOCH + 9 * YEAR])
@pytest.mark.parametrize("places", [[0], [1], [300], [300, 301, 302], [100, 150, 500], [-1]], ids=str)
def test_misdated_packets_split_no_stream(date, places, analyze, caplog):
    packets = call("one", 6)
    for place in places:
        packets[place] = packets[place]._replace(time=date)
    streams = analyze(packets)
    assert [(s.call_id, s.packets, s.lost, s.late, s.audio_fault) for s in streams] == [
        ("one", 300, 0, 0, None)
    ] * 2
    assert all(abs(stream.ended_at.timestamp() - EPOCH - 6) < 0.1 for stream in streams)
    (warning,) = caplog.messages
    assert warning.startswith(f"{len(places)} packets are dated by another clock")


@pytest.mark.parametrize("apart", [5, 30, -30, 3600, YEAR])
@pytest.mark.parametrize("block", [1, 40])
def test_interleaved_captures_lose_nothing(apart, block, analyze, caplog):
    first, second = call("one", 12), later(call("two", 16, ALICE._replace(port=4000)), apart)
    blocks = (first[at : at + block] + second[at : at + block] for at in range(0, len(second), block))
    streams = sorted(analyze(chain.from_iterable(blocks)), key=lambda stream: stream.call_id)
    assert [(s.packets, s.lost, s.late, s.audio_fault) for s in streams] == [
        (packets, 0, 0, None) for packets in (600, 600, 800, 800)
    ]
    assert all(stream.jitter_max_seconds < 0.001 for stream in streams)
    (warning,) = caplog.messages
    assert "another clock" in warning


def test_a_misdated_packet_does_not_shorten_a_later_pause(analyze):
    packets = voice(15) + voice(3, start=45)
    packets[9] = packets[9]._replace(time=packets[9].time + 30)
    (stream,) = analyze(packets)
    assert stream.ended_at.timestamp() == pytest.approx(EPOCH + 47.98, abs=0.01)


def retimed(times, size):
    packets = [Datagram(time, ALICE, BOB, b"") for time in times]
    batches = (PacketBatch.of("test", packets[at : at + size]) for at in range(0, len(packets), size))
    return [time for batch in on_one_clock(batches) for time in batch.packets["time"].tolist()]


@settings(deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 10_000), max_size=40), st.integers(1, 9))
def test_times_that_only_go_forward_are_kept(times, size):
    assert retimed(sorted(times), size) == sorted(times)


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 1, 5, 30, 31, YEAR, EPOCH]), max_size=40), st.integers(1, 9))
def test_the_size_of_batches_changes_nothing(times, size):
    found = retimed(times, size)
    assert len(found) == len(times) and found == retimed(times, 99)
