"""RTCP."""

import struct

import pytest

from monitor.wire.batch import Datagram
from tests.captures import ALICE, BOB, EPOCH, Watch, finished, lose, receiver_report, voice


def reports(lost_by, seconds=20):
    """Every five seconds, of the packets up to 100 ms before."""
    return [receiver_report(t, lost_by(t - 0.09), 1000 + 50 * t - 5) for t in range(5, seconds, 5)]


def test_loss_that_the_receiver_contradicts_is_the_captures():
    arrived = lose(voice(20), 0.05)
    (stream,) = finished(arrived, reports(lambda _: 0))
    assert stream.lost <= 1 and stream.lost + stream.capture_lost == 1000 - len(arrived)
    assert stream.network_mos > 4.35
    assert all(mos is None or mos > 4.1 for mos in (stream.mos, *(moment.mos for moment in stream.timeline)))


def test_loss_that_the_receiver_confirms_stays():
    arrived = lose(voice(20), 0.05)
    (stream,) = finished(
        arrived, reports(lambda t: round(50 * t + 0.5) - sum(d.time - EPOCH < t for d in arrived))
    )
    assert (stream.lost, stream.capture_lost) == (1000 - len(arrived), 0)
    assert stream.network_mos < 4.1


def test_loss_after_the_tap_is_kept_apart_and_reaches_the_group():
    downstream = [receiver_report(t, 10 * t, 995 + 50 * t, ratio=0.2) for t in (5, 10)]
    snapshot = Watch(voice(12), downstream, audio=False).until(12)
    (stream,) = snapshot.streams
    assert (stream.lost, stream.reported.lost, stream.reported.jitter_seconds) == (0, 100, 0.01)
    assert snapshot.packets["192.0.2.0/24", "PCMU"][1:] == (0, 0, 100, 0)
    assert snapshot.calls_by_quality() == {("192.0.2.0/24", "good"): 1, ("other", "bad"): 1}


def test_round_trip_time_lowers_network_mos():
    sender_report = Datagram(
        EPOCH + 1, ALICE, BOB, struct.pack("!BBH6I", 0x80, 200, 6, 1, 5, 6 << 16, 0, 0, 0)
    )
    answer = receiver_report(2.6, 0, 1100, stamp=5 << 16 | 6, held=1.0)
    (stream,) = finished(voice(4), [sender_report, answer], audio=False)
    assert stream.round_trip_seconds == pytest.approx(0.6, abs=1e-3)
    assert stream.network_mos < 4.0


def test_an_extended_report_brings_the_endpoints_own_mos():
    # RFC 3611, 4.7: loss, discard, burst and gap; delays; levels and Gmin; R factors and MOS; the buffer.
    metrics = struct.pack(
        "!BxHI4B2H2H4B4B8x", 7, 8, 1, 0, 0, 0, 0, 0, 0, 120, 40, 0, 0, 0, 16, 80, 127, 38, 37
    )
    report = Datagram(EPOCH + 1, BOB, ALICE, struct.pack("!BBHI", 0x80, 207, 10, 2) + metrics)
    (stream,) = finished(voice(2), [report], audio=False)
    assert (stream.reported.mos, stream.round_trip_seconds) == (3.8, 0.12)


def test_bye_ends_a_stream_at_once():
    watch = Watch(
        voice(2), [Datagram(EPOCH + 2, ALICE, BOB, struct.pack("!BBHI", 0x81, 203, 1, 1))], audio=False
    )
    assert watch.until(3).streams == () and len(watch.finished) == 1


def test_scores_from_before_the_capture_began_to_lose_packets_are_kept():
    (stream,) = finished(lose(voice(22), 0.1, start=16), reports(lambda _: 0, 22))
    assert stream.mos_min > 4.1 and [moment.mos > 4.1 for moment in stream.timeline[:3]] == [True] * 3
