"""Streams without SIP, from their first packet to their end."""

import numpy as np
import pytest

from monitor.audio.prompt import builtin_prompt
from monitor.engine import inbox, overload, timeline
from monitor.engine.engine import Engine
from monitor.quality.matching.library import Library
from monitor.quality.scorer import Scorer
from monitor.settings import Settings
from monitor.synth.damage import add_noise
from monitor.synth.encode import encode
from monitor.taps.replay import replay
from monitor.wire.batch import Datagram, PacketBatch, SampleBatch
from tests.captures import ALICE, BOB, EPOCH, Dialog, Watch, finished, in_order, lose, rtp, streams_of, voice


def scores(watch):
    return [live.score.mos for live in watch.windows if live.score.mos is not None]


def test_gauges_fall_with_loss_and_recover():
    watch = Watch(lose(voice(30), 0.1, start=10, end=20))
    clean, lossy, recovered = (watch.until(seconds).streams[0] for seconds in (10, 15, 27))
    assert clean.score.mos > 4.1 and clean.network_mos == pytest.approx(4.41, abs=0.01)
    assert lossy.score.mos < clean.score.mos - 0.1 and lossy.network_mos < 3.9 and lossy.loss_ratio > 0.05
    assert recovered.score.mos > 4.1 and (recovered.network_mos, recovered.loss_ratio) == (
        clean.network_mos,
        0,
    )


def test_a_hang_up_is_not_dead_air_and_leaves_no_stale_gauge():
    watch = Watch(voice(7))
    (stream,) = watch.until(10.4).streams
    assert (stream.score.state, stream.score.mos, stream.network_mos) == ("silent", None, None)
    assert watch.until(18).streams == ()
    assert min(scores(watch)) > 4.1 and watch.finished[0].mos_min > 4.1


@pytest.mark.parametrize("seconds", [2, 8])
def test_an_outage_that_ends_is_scored_low(seconds):
    watch = Watch(lose(voice(28), 1, start=8, end=8 + seconds))
    assert watch.until(27).streams[0].score.mos > 4.1
    assert min(scores(watch)) < 3


def test_silence_suppression_is_a_pause():
    is_speech = np.abs(builtin_prompt(8000).samples[: 160 * 1000]).reshape(1000, 160).max(axis=1) > 0
    talk = [datagram for datagram, speaks in zip(voice(20), is_speech, strict=True) if speaks]
    renumbered = [
        d._replace(payload=d.payload[:2] + n.to_bytes(2) + d.payload[4:]) for n, d in enumerate(talk)
    ]
    (stream,) = finished(renumbered)
    assert len(talk) < 950 and stream.lost == 0 and stream.mos_min > 4.1


@pytest.mark.parametrize("packet_seconds", [0.01, 0.03, 0.04, 0.06])
def test_packet_time_does_not_change_the_score(packet_seconds):
    changing = voice(6) + voice(
        6, start=6, packet_seconds=packet_seconds, sequence=1300 - round(6 / packet_seconds)
    )
    (stream,), (plain,) = finished(changing), finished(voice(12))
    assert stream.lost == 0 and stream.mos == pytest.approx(plain.mos, abs=0.01)


def test_a_jump_in_timestamps_is_not_filled():
    (stream,) = finished(voice(6), voice(6, start=6, sequence=40000, timestamp=10**9))
    assert stream.mos_min > 4.1 and stream.timeline[-1].end_seconds == 15


def test_rtp_gives_the_windows_of_the_same_audio_from_a_file():
    pieces = []
    traffic = [PacketBatch.of("test", lose(voice(12), 0.05))]
    engine = Engine(Settings(), on_audio=lambda _id, _label, samples, *_: pieces.append(samples.copy()))
    (by_seconds,) = streams_of(replay(engine, traffic, 1.0))
    watch = Watch(lose(voice(12), 0.05))
    watch.until(25)
    scorer = Scorer(Library({"prompt": builtin_prompt()}, pair_legs=False), 8000)
    windows = scorer.push(np.concatenate(pieces)) + scorer.finish()
    assert scores(watch) == pytest.approx([window.mos for window in windows if window.mos], abs=0.02)
    assert by_seconds.mos == pytest.approx(watch.finished[0].mos, abs=1e-3)


def test_our_own_drops_are_not_the_networks_and_lower_no_score():
    watch = Watch(lose(voice(24), 0.6, start=10.01, end=11))
    watch.until(10)
    for tick in range(1, 6):
        watch.until(10 + tick / 5, dropped=6)
    snapshot = watch.until(36)
    (stream,) = watch.finished
    assert (stream.lost, snapshot.taps["test"].dropped, snapshot.packets["192.0.2.0/24", "PCMU"].lost) == (
        0,
        30,
        0,
    )
    assert stream.capture_lost > 20 and stream.network_mos > 4.4
    assert len(scores(watch)) > 12 and min(scores(watch)) > 4.1


def test_a_full_inbox_counts_as_our_drops(monkeypatch):
    monkeypatch.setattr(inbox, "MAX_BYTES", 1)
    engine, packets = Engine(Settings(audio=False)), voice(3)
    engine.feed(PacketBatch.of("test", packets[:50]))
    engine.feed(PacketBatch.of("test", packets[50:100]))
    engine.tick(EPOCH + 2)
    engine.feed(PacketBatch.of("test", packets[100:]))
    (stream,) = engine.finish().finished
    assert (stream.lost, stream.capture_lost, engine.snapshot.taps["test"].dropped) == (0, 50, 50)


def test_past_capacity_streams_take_turns_and_then_recover(monkeypatch):
    monkeypatch.setattr(overload, "LEAST_STREAMS", 2)
    monkeypatch.setattr(overload, "TURN_SECONDS", 8)
    watch = Watch(*(voice(65, ALICE._replace(port=n + 1)) for n in range(6)), realtime=True)
    monkeypatch.setattr("monitor.engine.engine.time", watch)
    watch.load = 3.0
    assert watch.until(20).streams_by_state()["overloaded"] == 4
    snapshot = watch.until(30)
    assert len({live.id for live in watch.windows if live.score.mos}) == 6
    assert snapshot.skipped_windows > 80 and all(live.network_mos > 4.4 for live in snapshot.streams)
    watch.load = 0.1
    assert watch.until(64).streams_by_state() == {"scored": 6}
    assert min(scores(watch)) > 4.1


def test_a_burst_of_work_is_made_up_and_a_lasting_excess_is_not(monkeypatch):
    monkeypatch.setattr(overload, "LEAST_STREAMS", 1)
    watch = Watch(*(voice(30, ALICE._replace(port=n + 1)) for n in range(3)), realtime=True)
    monkeypatch.setattr("monitor.engine.engine.time", watch)
    watch.load = 1.1
    assert watch.until(10).skipped_windows == 0
    assert watch.until(20).skipped_windows > 0


def test_a_turn_that_starts_in_mid_word_lowers_no_score(monkeypatch):
    monkeypatch.setattr(overload, "LEAST_STREAMS", 4)
    monkeypatch.setattr(overload, "TURN_SECONDS", 5)
    calls = (voice(40, ALICE._replace(port=n + 1), codec="opus", payload_type=96) for n in range(9))
    watch = Watch(*calls, realtime=True, payloads={96: "opus"})
    monkeypatch.setattr("monitor.engine.engine.time", watch)
    watch.load = 3.0
    assert watch.until(39).streams_by_state()["overloaded"] == 5
    assert len(scores(watch)) > 20 and min(scores(watch)) > 4.15


@pytest.mark.parametrize("step_seconds", [-3600, -3, 3, 3600])
def test_a_step_of_the_clock_lowers_no_score(step_seconds, monkeypatch, caplog):
    watch = Watch(voice(20), realtime=True)
    monkeypatch.setattr("monitor.engine.engine.time", watch)
    watch.until(8)
    watch.clock_error = step_seconds
    assert watch.until(32).streams == () and "clock was set" in caplog.text
    assert [(s.lost, s.late, s.mos_min > 4.1) for s in watch.finished] == [(0, 0, True)] * 2


def test_a_call_outlasts_a_step_of_the_clock(monkeypatch):
    watch = Watch(Dialog().invite(0.1), voice(10, start=0.2), realtime=True)
    monkeypatch.setattr("monitor.engine.engine.time", watch)
    watch.until(3)
    watch.clock_error = -86400
    assert [live.call_id for live in watch.until(9).streams] == ["call-1"]


def test_a_sound_device_is_a_stream():
    engine, (samples, rate) = Engine(Settings()), builtin_prompt()
    for second in (0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11):
        piece = samples[second * rate : (second + 1) * rate]
        engine.feed(
            SampleBatch("device:mic", EPOCH + second, piece, rate, dropped_seconds=float(second == 7))
        )
        engine.tick(EPOCH + second + 1)
    (stream,) = engine.tick(EPOCH + 30).finished
    assert (stream.src, stream.ssrc, stream.network_mos) == (
        "device:mic",
        None,
        None,
    ) and stream.mos_min > 4.3


def test_a_long_streams_timeline_grows_coarser_and_not_longer(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_MOMENTS", 4)
    (stream,) = finished(lose(voice(60), 0.2, start=42), audio=False)
    assert [(m.start_seconds, m.loss_ratio > 0.1) for m in stream.timeline] == [
        (0, False),
        (20, False),
        (40, True),
    ]


def test_a_relay_that_changes_nothing_does_not_hide_damage_from_upstream():
    samples, rate = builtin_prompt(8000)
    noisy = encode(add_noise(samples[: 12 * rate], rate, 5), rate, "PCMU").payloads
    sent = [
        Datagram(EPOCH + n / 50, ALICE, BOB, rtp(n, 160 * n, row.tobytes())) for n, row in enumerate(noisy)
    ]
    relayed = [
        Datagram(d.time + 0.002, BOB._replace(port=2), ALICE._replace(port=2), d.payload) for d in sent
    ]
    engine = Engine(Settings(), references={})
    streams = streams_of(replay(engine, [PacketBatch.of("test", in_order(sent, relayed))], 1.0))
    first, second = sorted(streams, key=lambda stream: stream.started_at)
    assert first.mos < 3.3 and second.mos < 3.3
    assert second.hop_mos is None or second.hop_mos > 4.1
