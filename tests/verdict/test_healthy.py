"""Everyday calls that look like faults one stream at a time."""

import numpy as np
import pytest

from monitor.synth.damage import add_noise, amplify, limit_band
from monitor.wire.batch import Datagram
from tests.captures import ALICE, BOB, EPOCH, Dialog, Watch, judged, lose, receiver_report, rtp, sdp
from tests.verdict.scenes import CAROL, RATE, blamed, direct, echo_of, only_call, relayed, sent, silence, tone


def assert_healthy(traffic, verdict="good"):
    """Neither at its end nor at any moment before, when it would count towards a page."""
    call, watch = only_call(traffic), Watch(traffic, pair_legs=True)
    watch.until(max(datagram.time for datagram in traffic) - EPOCH + 5)
    assert (call.verdict, call.audio_fault) == (verdict, None)
    assert [finding for _, finding in watch.opened if finding.severity == "bad"] == []
    assert [own.verdict for own in watch.calls] == [verdict]
    assert not any(stream.audio_fault for stream in (*call.streams, *watch.finished))
    return call


@pytest.mark.parametrize("run_on", [0.1, 0.4, 1.5])
def test_a_hang_up_with_the_far_side_running_on(voices, run_on):
    alice, bob = voices.conversation(12)
    assert assert_healthy(direct(alice[: 10 * RATE], bob[: int((10 + run_on) * RATE)], 10.02)).findings == ()


@pytest.mark.parametrize("keep_alives", [1, 4])
@pytest.mark.parametrize(("payload_type", "payload"), [(13, b"\x46"), (0, b"\xff" * 160)])
def test_a_silent_listener_with_sparse_keep_alives(voices, keep_alives, payload_type, payload):
    packets = (rtp(n, 40000 * n, payload, payload_type=payload_type, marker=True) for n in range(keep_alives))
    sparse = [Datagram(EPOCH + 5 * n, ALICE, BOB, packet) for n, packet in enumerate(packets)]
    assert_healthy(direct(sparse, voices.monologue(18)))


@pytest.mark.parametrize("recording", [0, 20])
def test_voicemail_that_sends_nothing_or_zeros_while_a_number_is_dictated(voices, recording):
    greeting = np.r_[voices.monologue(5), tone(0.4, 1000), silence(recording)]
    assert_healthy(
        direct(np.r_[voices.hiss(5.4), voices.calling_out(20)][: None if recording else 12 * RATE], greeting)
    )


def test_a_recorder_that_sends_nothing_is_a_note(voices):
    call = assert_healthy(direct(np.r_[voices.hiss(5), voices.monologue(18)], voices.monologue(5)))
    assert [(finding.kind, finding.severity) for finding in call.findings] == [("one_way", "note")]


def test_both_muted_for_a_while(voices):
    alice, bob = voices.conversation(9)
    call = assert_healthy(direct(np.r_[alice, silence(18)], np.r_[bob, silence(18)]))
    assert {(finding.kind, finding.severity) for finding in call.findings} == {("no_speech", "note")}


def test_a_fax(voices):
    page = amplify(limit_band(voices.hiss(12), RATE, 400, 3200), 50)
    calling = np.r_[tone(0.5, 1100), silence(5.5), page]
    assert_healthy(direct(calling, np.r_[silence(2), tone(3, 2100), silence(13)]))


@pytest.mark.parametrize("in_band", [True, False])
def test_digits_keyed_after_short_prompts(voices, in_band):
    digits = np.tile(np.r_[silence(2), tone(0.2, 770, 1336), silence(0.8)], 6)
    alice = sent(digits * in_band)
    if not in_band:
        for n in range(100, 900, 150):
            alice[n] = alice[n]._replace(payload=rtp(1000 + n, 160 * n, b"\x05\x0a\0\xa0", payload_type=101))
    assert_healthy(direct(alice, voices.calling_out(18)))


def test_a_caller_who_says_each_digit_while_keying_it(voices):
    alice = sent(np.tile(np.r_[voices.monologue(1), voices.hiss(2)], 6))
    for n in range(55, 900, 150):
        alice[n] = alice[n]._replace(payload=rtp(1000 + n, 160 * n, b"\x05\x0a\0\xa0", payload_type=101))
    assert_healthy(direct(alice, silence(18)))


def test_light_loss_and_one_short_gap(voices):
    alice, bob = voices.conversation(24)
    assert_healthy(direct(lose(sent(alice), 0.015), lose(sent(bob, BOB, ALICE, ssrc=2), 1, 13, 14.5)))


def test_a_mirror_port_that_drops_packets_both_ways(voices):
    alice, bob = voices.conversation(21)
    reports = [receiver_report(time, 0, 995 + 50 * time) for time in (3, 8, 13, 18)]
    about_bob = [
        own._replace(
            src=own.dst, dst=own.src, payload=own.payload[:4] + b"\0\0\0\1\0\0\0\2" + own.payload[12:]
        )
        for own in reports
    ]
    traffic = direct(lose(sent(alice), 0.12), lose(sent(bob, BOB, ALICE, ssrc=2), 0.12, seed=1))
    assert_healthy(traffic + reports + about_bob)


def test_a_noisy_room_is_poor_and_never_bad(voices):
    alice, bob = voices.monologue(14), voices.hiss(14)
    call = assert_healthy(direct(add_noise(alice, RATE, 8), bob), "poor")
    assert [(finding.kind, finding.side) for finding in call.findings] == [("noise", "caller")]


@pytest.mark.parametrize(("delay_seconds", "level_db"), [(0.06, -50), (0.008, -28)])
def test_an_echo_that_nobody_minds(voices, delay_seconds, level_db):
    alice, bob = voices.conversation(20)
    call = assert_healthy(direct(alice, bob + echo_of(alice, delay_seconds, level_db)))
    assert [stream.reference for stream in call.streams] == [None, None]


def test_an_echo_service_is_a_note_and_a_leg(voices):
    alice = voices.monologue(12)
    call = assert_healthy(direct(alice, np.r_[silence(0.12), alice]))
    assert [(finding.kind, finding.severity) for finding in call.findings] == [("talker_echo", "note")]
    assert {stream.side: stream.leg for stream in call.streams} == {
        "caller": None,
        "callee": f"{ALICE} {BOB} 0x00000001",
    }


def test_a_conference_with_a_member_that_the_tap_does_not_see(voices):
    alice, bob = voices.saying(26, (0.3, 4), (13, 17)), voices.saying(26, (4.5, 8), (22, 25))
    carol = voices.saying(26, (8.5, 12.5), (17.5, 21.5))
    assert_healthy(relayed(alice, bob, alice + carol, bob + carol))


def test_callers_who_hear_one_greeting_are_not_legs_of_each_other(voices):
    greeting, other = voices.monologue(16), Dialog("other", CAROL, BOB._replace(port=20002))
    first = [
        *other.invite(),
        *sent(voices.hiss(16), CAROL, other.callee),
        *sent(greeting, other.callee, CAROL),
    ]
    later = sent(
        np.r_[greeting[: 7 * RATE], tone(2, 440, 480), silence(4), tone(2, 440, 480)], BOB, ALICE, 0.6
    )
    calls = judged(first, other.bye(16), direct(voices.hiss(16), later))
    assert [(len(call.call_ids), blamed(call)) for call in calls] == [(1, [])] * 2
    assert not any(stream.reference for call in calls for stream in call.streams)


def test_direct_media_that_the_tap_does_not_see(voices):
    call = Dialog()
    traffic = [*call.invite(), *call.invite(0.05, answer=sdp(CAROL)), *call.invite(20), *call.bye(20.1)]
    assert_healthy(traffic, "unscored")


def test_a_greeting_that_starts_late_counts_as_no_finding(voices):
    assert_healthy(direct(voices.hiss(14), sent(voices.monologue(6), BOB, ALICE, 8)))
