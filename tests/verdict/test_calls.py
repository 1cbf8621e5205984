"""Which legs are one call, and what its record says."""

import gc
import logging
import weakref
from itertools import pairwise

import pytest

from monitor.verdict import tracker
from tests.captures import ALICE, BOB, Dialog, Watch, judged, sdp
from tests.verdict.scenes import (
    CAROL,
    RELAY_INSIDE,
    RELAY_OUTSIDE,
    direct,
    host,
    only_call,
    relayed,
    sent,
    silence,
    with_header,
)

SESSION = "Session-ID: ab30317f1a784dc48ff824d0d3715d86;remote=" + "0" * 32


@pytest.mark.parametrize(
    ("outer_header", "inner_header", "calls"),
    [
        (SESSION, SESSION.upper(), 1),
        ("Subject: none", "x-cid: outer", 1),
        ("X-Leg: 17", "X-Leg: 17", 1),
        ("X-Leg: 17", "X-Leg: 18", 2),
        ("Session-ID: " + "0" * 32, "Session-ID: " + "0" * 32, 2),
        ("Subject: none", "Replaces: outer;to-tag=b;from-tag=a", 1),
    ],
)
def test_headers_that_link_legs(outer_header, inner_header, calls):
    outer, inner = Dialog("outer", ALICE, RELAY_OUTSIDE), Dialog("inner", RELAY_INSIDE, BOB)
    parts = with_header(outer.invite(), outer_header), with_header(inner.invite(0), inner_header)
    found = judged(*parts, outer.bye(2), inner.bye(2), link_headers=("X-Leg",), audio=False)
    assert len(found) == calls and found[0].call_ids == ("outer", "inner")[: 3 - calls]


@pytest.mark.parametrize("has_sip", [True, False])
def test_legs_are_joined_by_the_same_speech_in_both_directions(voices, has_sip):
    traffic = relayed(*voices.conversation(20), link=None, number="300")
    call = only_call([own for own in traffic if has_sip or own.src.port != 5060])
    assert call.call_ids == ("outer", "inner") * has_sip
    assert [party.host for party in call.parties] == [host(ALICE), host(BOB)]
    assert {(stream.src, stream.side, stream.leg and stream.leg.split()[0]) for stream in call.streams} == {
        (str(ALICE), "caller", None),
        (str(RELAY_INSIDE), "caller", str(ALICE)),
        (str(BOB), "callee", None),
        (str(RELAY_OUTSIDE), "callee", str(BOB)),
    }


def test_direct_media_joins_the_dialogs_that_share_its_addresses():
    outer, inner = Dialog("outer", ALICE, RELAY_OUTSIDE), Dialog("inner", RELAY_INSIDE, BOB)
    moved = outer.invite(0.05, answer=sdp(BOB)) + inner.invite(0.05, offer=sdp(ALICE))
    media = sent(silence(10), start=0.2) + sent(silence(10), BOB, ALICE, 0.2)
    first = Dialog("outer", ALICE, RELAY_OUTSIDE).invite() + Dialog("inner", RELAY_INSIDE, BOB).invite()
    call = only_call(first, moved, media, outer.bye(10.2), inner.bye(10.2), audio=False)
    assert (sorted(call.call_ids), call.verdict) == (["inner", "outer"], "good")


def test_calls_of_a_load_generator_share_ports_and_are_not_joined():
    calls = [Dialog(str(n)) for n in range(3)]
    assert len(judged(*(call.invite() + call.bye(1) for call in calls), audio=False)) == 3


def test_a_blind_transfer_stays_in_the_call():
    first, second = Dialog("first", BOB, ALICE), Dialog("second", ALICE, CAROL)
    opening = first.invite()
    refer = with_header([first.message(1, "REFER")], "Refer-To: <sip:200@example.org>")
    call = only_call(opening, refer, first.bye(1.1), second.invite(4), second.bye(6), audio=False)
    assert call.call_ids == ("first", "second")


@pytest.mark.parametrize(
    ("rings", "code", "verdict"),
    [
        (False, 503, "failed"),
        (False, 404, "failed"),
        (False, 408, "failed"),
        (True, 408, "unscored"),
        (True, 486, "unscored"),
        (True, 487, "unscored"),
    ],
)
def test_a_call_that_never_connects(rings, code, verdict):
    dialog = Dialog()
    ringing = [dialog.message(0.5, "INVITE", 180)] * rings
    call = only_call(dialog.invite(0, answer="", code=code, answered_after=2), ringing, audio=False)
    assert (call.verdict, call.status, call.streams) == (verdict, code, ())
    assert call.setup_seconds == pytest.approx(0.5 if rings else 2, abs=1e-3)
    assert [party.host for party in call.parties] == [host(ALICE), host(BOB)]
    assert [event.status for event in call.sip] == [None, *[180] * rings, code]


def test_a_challenge_is_part_of_the_set_up_and_no_answer_is_a_failure():
    challenged, ignored = Dialog("challenged"), Dialog("ignored")
    parts = challenged.invite(0, answer="", code=407), Dialog("challenged").invite(1, answered_after=0.5)
    watch = Watch(*parts, challenged.bye(3), ignored.invite(2)[:1], audio=False)
    snapshot = watch.until(36)
    assert [(call.status, call.verdict) for call in watch.calls] == [(200, "unscored"), (None, "failed")]
    assert watch.calls[0].setup_seconds == pytest.approx(1.5, abs=1e-3)
    assert snapshot.attempts == {("198.51.100.0/24", "200"): 1, ("198.51.100.0/24", "none"): 1}


@pytest.mark.parametrize("wait_seconds", [0.3, 2.0, 5.0])
def test_response_time(voices, wait_seconds):
    call = only_call(direct(*voices.conversation(4 * (3.4 + wait_seconds), wait_seconds)))
    assert [party.response_seconds for party in call.parties] == pytest.approx([wait_seconds] * 2, abs=0.2)
    assert [party.speech_seconds for party in call.parties] == pytest.approx([6.8, 6.8], abs=0.5)


def test_cutting_in_is_an_interruption_and_a_word_of_assent_is_not(voices):
    call = only_call(direct(voices.saying(16, (0.3, 6), (10, 15)), voices.saying(16, (2, 2.4), (4.5, 9))))
    assert [party.interruptions for party in call.parties] == [0, 1]


def test_a_long_call_is_settled_in_parts_with_the_same_result(voices, monkeypatch):
    traffic = direct(*voices.conversation(40))
    whole = only_call(traffic)
    monkeypatch.setattr(tracker, "_SETTLE_SECONDS", 8)
    monkeypatch.setattr(tracker, "_CONTEXT_SECONDS", 8)
    settled = only_call(traffic)
    assert (settled.parties, settled.findings) == (whole.parties, whole.findings)


def test_a_call_in_progress_gets_a_record_at_least_every_30_seconds():
    watch = Watch(direct(silence(70), silence(70)), saves=True, audio=False)
    watch.until(72)
    times = [0, *((own.ended_at - own.started_at).total_seconds() for own in watch.saved), 70]
    assert max(later - earlier for earlier, later in pairwise(times)) < 28
    assert {(own.id, own.in_progress, len(own.streams)) for own in watch.saved} == {
        (watch.calls[0].id, True, 2)
    }


def test_an_exception_in_one_calls_rules_costs_no_stream_and_no_other_call(monkeypatch, caplog):
    def trace(call, real=tracker.trace):
        return 1 / 0 if call.legs[0].key == "call-1" else real(call)

    monkeypatch.setattr(tracker, "trace", trace)
    other = Dialog("other", CAROL, BOB._replace(port=2))
    watch = Watch(direct(silence(6), silence(6)), other.invite(), other.bye(1), audio=False)
    with caplog.at_level(logging.ERROR):
        snapshot = watch.until(12)
    assert (snapshot.failed_calls, len(watch.finished), [call.call for call in watch.calls]) == (
        1,
        2,
        ["other"],
    )
    assert len(caplog.records) == 1


@pytest.mark.parametrize("is_taken_back", [True, False])
def test_a_few_packets_at_the_hang_up_make_no_second_call(is_taken_back):
    dialog, moved = Dialog(), BOB._replace(port=2 if is_taken_back else BOB.port)
    signalling = dialog.invite() + dialog.invite(7.9, answer=sdp(moved)) * is_taken_back + dialog.bye(8.05)
    last = sent(silence(0.1), moved, ALICE, 7.95, ssrc=9)
    watch = Watch(signalling, sent(silence(8)), sent(silence(7.9), BOB, ALICE), last, audio=False)
    watch.until(20)
    assert [(call.verdict, len(call.streams)) for call in watch.calls] == [("good", 2 + is_taken_back)]
    assert len(watch.finished) == 3


def test_streams_beyond_the_bounds_of_a_call_are_still_recorded():
    dialog = Dialog()
    streams = [sent(silence(1), ALICE._replace(port=n + 1), BOB, n) for n in range(40)]
    watch = Watch(dialog.invite(), *streams, dialog.bye(40), audio=False)
    watch.until(45)
    assert (len(watch.finished), len(watch.calls)) == (40, 1)


def test_a_finished_call_frees_its_streams_and_evidence_without_the_collector(voices):
    watch = Watch(relayed(*voices.conversation(12)), pair_legs=True)
    watch.until(1)
    gc.collect()
    gc.disable()
    try:
        held = [weakref.ref(stream) for stream in watch.engine._registry.streams.values()]
        held += [weakref.ref(own().flow.envelope) for own in held]
        watch.until(20)
        assert len(watch.calls) == 1 and [own() for own in held] == [None] * 8
    finally:
        gc.enable()
