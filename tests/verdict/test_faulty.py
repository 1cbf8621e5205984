"""Broken calls: what is found, when, and on whose side."""

import struct
from itertools import permutations

import numpy as np
import pytest

from monitor.audio.files import read_audio, resample
from monitor.synth.damage import amplify, clip
from monitor.synth.encode import encode
from monitor.synth.offline import transmit
from monitor.wire.batch import Datagram
from tests.captures import ALICE, BOB, EPOCH, Dialog, Watch, judged, lose, receiver_report
from tests.verdict.scenes import (
    CAROL,
    RATE,
    RELAY_INSIDE,
    RELAY_OUTSIDE,
    blamed,
    direct,
    echo_of,
    host,
    only_call,
    relayed,
    sent,
    silence,
    tone,
)


def chopped(samples):
    return (
        samples
        * np.repeat(np.random.default_rng(0).random(len(samples) // 480 + 1) > 0.15, 480)[: len(samples)]
    )


@pytest.mark.parametrize("reply", ["zeros", "hiss", "hum"])
def test_no_speech_while_the_other_calls_out(voices, reply):
    back = {
        "zeros": silence(16),
        "hiss": amplify(voices.hiss(16), 20),
        "hum": tone(16, 50, 150, 250, level_db=-30),
    }
    call = only_call(direct(voices.calling_out(16), back[reply]))
    assert (call.verdict, blamed(call), call.findings[0].side) == (
        "bad",
        [("no_speech", host(BOB))],
        "callee",
    )
    assert (
        call.findings[0].summary == f"100 kept calling out for 16 s, and {host(BOB)} sent no speech in reply"
    )


def test_static_from_a_wrong_key(voices):
    random = np.random.default_rng(0)
    back = [
        own._replace(payload=own.payload[:12] + random.bytes(160)) for own in sent(silence(14), BOB, ALICE)
    ]
    assert blamed(only_call(direct(voices.calling_out(14), back))) == [("garbled", host(BOB))]


def test_packets_that_stop_in_mid_conversation(voices):
    alice, bob = voices.conversation(28)
    call = only_call(direct(alice, bob[: 16 * RATE]))
    assert (blamed(call), call.audio_fault) == ([("one_way", host(BOB))], "one_way")
    assert (call.findings[0].start_seconds, call.findings[0].end_seconds) == pytest.approx((16, 28), abs=0.1)


def test_both_streams_stop_long_before_the_bye(voices):
    traffic = direct(*voices.conversation(10), seconds=50)
    call = only_call(traffic)
    assert [
        (own.kind, own.severity, round(own.start_seconds), round(own.end_seconds)) for own in call.findings
    ] == [("missing", "bad", 10, 50)]
    other = sent(silence(60), ALICE._replace(port=2), BOB._replace(port=2))
    assert judged(traffic[:-2], other)[0].verdict == "good"  # With no BYE, the capture may have missed it.


@pytest.mark.parametrize("delay_seconds", [0.05, 0.313, 0.8])
@pytest.mark.parametrize("level_db", [-6, -20, -35])
def test_an_echos_delay_and_level(voices, delay_seconds, level_db):
    alice, bob = voices.conversation(16)
    call = only_call(direct(alice, bob + echo_of(alice, delay_seconds, level_db)))
    (echo,) = (finding for finding in call.findings if finding.kind == "talker_echo")
    assert echo.measures["echo_delay_seconds"] == pytest.approx(delay_seconds, abs=0.02)
    assert echo.measures["echo_level_db"] == pytest.approx(level_db, abs=3)
    assert (echo.host, echo.side) == (host(BOB), "caller")
    assert echo.severity == ("note" if (delay_seconds, level_db) == (0.05, -35) else "bad")
    assert call.parties[1].speech_seconds == pytest.approx(6.8, abs=1)


def test_an_echo_through_clipping_and_a_codec_under_double_talk(voices):
    alice, bob = voices.saying(20, (0, 5), (7, 12), (14, 19)), voices.monologue(20)
    returned = transmit(alice + echo_of(clip(bob, 12), 0.25, -12), RATE, "G723").samples
    assert blamed(only_call(direct(returned, bob))) == [("talker_echo", host(ALICE))]


@pytest.mark.parametrize("room", [1, 2, 3])
def test_the_echo_of_a_real_room(data, room):
    played, heard = (
        resample(*read_audio(data / f"echo/room{room}_{way}.flac"), RATE) for way in ("sent", "returned")
    )
    assert blamed(only_call(direct(played, np.r_[silence(0.15), heard]))) == [("talker_echo", host(BOB))]


def test_an_echo_behind_a_relay_is_laid_once(voices):
    alice, bob = voices.conversation(16)
    assert blamed(only_call(relayed(alice, bob + echo_of(alice, 0.3, -15)))) == [("talker_echo", host(BOB))]


def test_ten_bad_seconds_in_a_long_call_are_found_and_then_stop_counting():
    traffic = direct(lose(sent(silence(700)), 0.3, 100, 110), silence(700))
    watch = Watch(traffic, audio=False)
    assert watch.until(112).calls_by_quality() == {("192.0.2.0/24", "bad"): 1, ("198.51.100.0/24", "good"): 1}
    assert watch.until(130).open_findings() == {}
    assert watch.until(705).findings == {("192.0.2.0/24", "dropouts", "bad"): 1}
    for call in (*watch.calls, only_call(traffic, audio=False)):
        (finding,) = call.findings
        assert (finding.start_seconds, finding.end_seconds) == pytest.approx((100, 110), abs=1.1)
        assert finding.measures["loss_ratio"] == pytest.approx(0.3, abs=0.06)


def test_loss_that_only_the_receiver_reports_is_the_receivers():
    reports = [receiver_report(time, 10 * time, 995 + 50 * time, ratio=0.2) for time in (5, 10)]
    call = only_call(direct(silence(12), silence(12)), reports, audio=False)
    assert blamed(call) == [("dropouts", host(BOB))]
    assert call.findings[0].measures == {"reported_loss_ratio": pytest.approx(0.2, abs=0.01)}


def test_a_receiver_that_always_reports_zero_erases_no_loss():
    reports = [receiver_report(time, 0, 995 + 50 * time) for time in (5, 10, 15)]
    call = only_call(direct(lose(sent(silence(16)), 0.15), silence(16)), reports, audio=False)
    assert blamed(call) == [("dropouts", host(ALICE))] and call.streams[0].capture_lost == 0


def test_delay_is_laid_on_the_side_with_the_long_path():
    def exchange(time):
        sender_report = struct.pack("!BBH6I", 0x80, 200, 6, 1, time, 0, 0, 0, 0)
        answer = receiver_report(time + 2, 0, 1095 + 50 * time, stamp=time << 16, held=1.0)
        return Datagram(EPOCH + time, ALICE, BOB, sender_report), answer

    call = only_call(direct(silence(10), silence(10)), exchange(1), exchange(6), audio=False)
    assert blamed(call) == [("delay", host(BOB))]
    assert call.findings[0].measures == {"delay_seconds": pytest.approx(0.5, abs=0.01)}


@pytest.mark.parametrize(
    ("damage", "kind"),
    [(np.zeros_like, "no_speech"), (chopped, "dropouts"), (lambda talk: amplify(talk, -30), "too_quiet")],
)
def test_what_a_relay_does_is_laid_on_the_relay(voices, damage, kind):
    alice, bob = voices.saying(24, (0.3, 9), (14, 23)), voices.saying(24, (9.5, 13.5))
    assert blamed(only_call(relayed(alice, bob, damage(alice)))) == [(kind, host(RELAY_INSIDE))]


def test_loss_that_a_relay_passes_on_is_laid_upstream(voices):
    alice, bob = voices.conversation(20)
    arrived = lose(sent(alice, ALICE, RELAY_OUTSIDE), 0.15)
    kept = np.isin(np.arange(1000), [round((datagram.time - EPOCH) * 50) for datagram in arrived])
    call = only_call(relayed(arrived, bob, alice * np.repeat(kept, 160)))
    assert blamed(call) == [("dropouts", host(ALICE))]


def test_silence_that_a_relay_passes_on_is_laid_upstream(voices):
    assert blamed(only_call(relayed(voices.calling_out(16), silence(16)))) == [("no_speech", host(BOB))]


def test_a_restart_in_a_total_one_way_outage_hides_no_caller_who_calls_out(voices):
    calls = [
        Dialog(str(n), ALICE._replace(port=10000 + 2 * n), BOB._replace(port=20000 + 2 * n)) for n in range(4)
    ]
    watch = Watch(*(call.invite() + sent(voices.calling_out(18), call.caller, call.callee) for call in calls))
    snapshot = watch.until(18)
    assert (snapshot.doubts, snapshot.audio_faults) == (
        ("one_direction",),
        {("198.51.100.0/24", "one_way"): 4},
    )


def test_a_call_with_no_audio_is_laid_on_the_group_that_has_no_working_call():
    dead = Dialog("dead", ALICE._replace(port=2), BOB._replace(port=2))
    working = sent(silence(20), ALICE, RELAY_OUTSIDE)
    (call,) = (own for own in judged(dead.invite(), dead.bye(10), working, audio=False) if own.call_id)
    assert blamed(call) == [("missing", host(BOB))]


def test_an_outage_of_the_callees_trunk_is_laid_there_while_its_other_calls_wait():
    calls = [Dialog(str(n), ALICE._replace(port=2 + 2 * n), BOB._replace(port=2 + 2 * n)) for n in range(2)]
    media = [sent(silence(6), *ends) for call in calls for ends in permutations((call.caller, call.callee))]
    signalling = [call.invite() + call.bye(20 + 5 * n) for n, call in enumerate(calls)]
    found = judged(*media, *signalling, sent(silence(30), ALICE, RELAY_OUTSIDE), audio=False)
    assert [blamed(call) for call in found if call.call_id] == [[("missing", host(BOB))]] * 2


def test_a_trunk_that_drops_every_calls_media_after_a_while_is_the_suspect():
    def call(name, number, callee, start, seconds):
        dialog = Dialog(name, ALICE._replace(port=2 + 2 * number), callee._replace(port=2 + 2 * number))
        media = [sent(silence(6), *ends, start) for ends in permutations((dialog.caller, dialog.callee))]
        return [*dialog.invite(start - 0.1), *media[0], *media[1], *dialog.bye(start + seconds)]

    dropped = [call(f"dropped-{n}", n, BOB, 8 + 3 * n, 14) for n in range(3)]
    found = judged(call("good", 9, CAROL, 0, 6), *dropped, call("late", 8, CAROL, 20, 6), audio=False)
    assert [blamed(own) for own in found[1:4]] == [[("missing", host(BOB))]] * 3


def test_stalls_that_make_packets_late():
    def stalled(datagram):
        second, offset = divmod(datagram.time - EPOCH, 1)
        return datagram._replace(time=datagram.time + second % 2 * 0.7 * (1 - offset))

    call = only_call(direct(list(map(stalled, sent(silence(16)))), silence(16)), audio=False)
    assert blamed(call) == [("dropouts", host(ALICE))]


def test_speech_that_is_mostly_gaps_before_it_is_packetised(voices):
    gaps = np.repeat(np.random.default_rng(0).random(700) > 0.75, 160)
    assert blamed(only_call(direct(voices.monologue(14) * gaps, voices.hiss(14)))) == [
        ("dropouts", host(ALICE))
    ]


def test_a_law_in_packets_that_say_mu_law_is_garbled(voices):
    alice, bob = voices.conversation(20)
    rows = encode(bob, RATE, "PCMA").payloads
    back = [
        own._replace(payload=own.payload[:12] + row.tobytes())
        for own, row in zip(sent(bob, BOB, ALICE), rows, strict=True)
    ]
    assert blamed(only_call(direct(alice, back))) == [("garbled", host(BOB))]
