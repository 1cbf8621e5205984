"""Streams with SIP: ties, hold, dead air, and one-way and missing audio."""

import pytest

from monitor.verdict.capture import WARNINGS
from monitor.wire.batch import CallEnded, Datagram, Endpoint, ExpectedMedia
from monitor.wire.formats import PayloadFormat
from tests.captures import ALICE, BOB, EPOCH, Dialog, Watch, finished, rtp, sdp, voice

OPUS = {"media": "audio {port} RTP/AVP 96"}


def both_ways(seconds, **options):
    return voice(seconds, **options) + voice(seconds, BOB, ALICE, **options)


def hold(call, start, end):
    return call.invite(start, sdp(ALICE, "sendonly"), sdp(BOB, "recvonly")) + call.invite(end)


def test_a_call_names_its_streams_and_ends_them():
    call = Dialog()
    watch = Watch(call.invite(), both_ways(6), call.bye(6))
    assert watch.until(5).calls_by_quality() == {("192.0.2.0/24", "good"): 1, ("198.51.100.0/24", "good"): 1}
    assert watch.until(7).streams == ()
    assert {stream.src: stream.user_agent for stream in watch.finished} == {
        str(ALICE): "Alice's phone",
        str(BOB): "Bob's phone",
    }
    for stream in watch.finished:
        assert (stream.caller, stream.callee) == ("Alice <sip:100@example.org>", "sip:200@example.org")
        assert (stream.call_id, stream.end_reason, stream.audio_fault) == ("call-1", "bye", None)
        assert stream.mos_min > 4.1


@pytest.mark.parametrize("ssrc", [1, 2])
def test_scoring_goes_on_after_a_new_codec(ssrc):
    call = Dialog()
    offers = (sdp(at, "rtpmap:96 opus/48000/2", **OPUS) for at in (ALICE, BOB))
    later = both_ways(14, start=8, codec="opus", payload_type=96, ssrc=ssrc)
    streams = finished(call.invite(), both_ways(8), call.invite(7.9, *offers), later, call.bye(22))
    assert [stream.codec for stream in streams] == ["PCMU"] * 2 * (ssrc - 1) + ["opus"] * 2
    assert all(s.call_id == "call-1" and s.mos_min > 4 and not s.lost and not s.audio_fault for s in streams)


def test_sdp_that_comes_after_the_media_still_applies():
    late = Dialog().invite(2, *(sdp(at, "rtpmap:96 opus/48000/2", **OPUS) for at in (ALICE, BOB)))
    stream, _ = finished(both_ways(9, codec="opus", payload_type=96), late)
    assert (stream.call_id, stream.codec, stream.state) == ("call-1", "opus", "scored")


def test_behind_nat():
    private = [sdp(Endpoint.of(f"10.0.0.{n}", at.port)) for n, at in enumerate((ALICE, BOB), 1)]
    streams = finished(Dialog().invite(0, *private), both_ways(6), audio=False)
    assert [(stream.call_id, stream.audio_fault) for stream in streams] == [("call-1", None)] * 2


def test_calls_that_share_a_port_are_told_apart_by_the_other_end():
    callers = [ALICE._replace(port=10000 + 2 * n) for n in range(100)]
    invites = [Dialog(str(at), at).invite() for at in callers]
    streams = finished(*invites, *(voice(1, at) + voice(1, BOB, at) for at in callers), audio=False)
    assert len(streams) == 200 and all(stream.call_id in (stream.src, stream.dst) for stream in streams)


def test_a_hold_is_no_fault_and_no_loss():
    call = Dialog()
    resumed = both_ways(8, start=26, sequence=300)
    watch = Watch(call.invite(), both_ways(6), hold(call, 6, 25.9), resumed, call.bye(34))
    assert watch.until(20).streams_by_state() == {"on_hold": 2}
    watch.until(36)
    assert [(s.lost, s.audio_fault, s.mos_min > 4.1) for s in watch.finished] == [(0, None, True)] * 2
    assert [moment.start_seconds for moment in watch.finished[0].timeline if moment.mos] == [0, 25, 30]


def test_a_refused_hold_is_no_hold():
    call = Dialog()
    refused = call.invite() + call.invite(2, sdp(ALICE, "sendonly"), "", code=488)
    assert Watch(refused, both_ways(8)).until(7).streams_by_state() == {"scored": 2}


def test_an_announcement_is_scored():
    (stream,) = finished(Dialog().invite(-0.1, sdp(ALICE, "sendonly"), sdp(BOB, "recvonly")), voice(10))
    assert (stream.state, stream.audio_fault) == ("scored", None)


def test_one_way_audio():
    call = Dialog()
    watch = Watch(call.invite(), voice(8), call.bye(8), audio=False)
    assert watch.until(6).audio_faults == {("198.51.100.0/24", "one_way"): 1}
    assert watch.until(10).audio_faults == {}
    assert [stream.audio_fault for stream in watch.finished] == ["one_way"]


def test_one_way_audio_after_a_hold():
    call = Dialog()
    streams = finished(call.invite(), voice(20), voice(4, BOB, ALICE), hold(call, 4, 10), call.bye(20))
    assert [(stream.audio_fault, stream.cause) for stream in streams] == [("one_way", None), (None, None)]


def test_a_side_that_suppresses_silence_is_neither_one_way_nor_dead():
    call = Dialog()
    noise = Datagram(EPOCH + 5, BOB, ALICE, rtp(1250, 40000, b"\x46", payload_type=13))
    watch = Watch(call.invite(), voice(25), voice(5, BOB, ALICE), [noise], call.bye(25))
    assert watch.until(20).audio_faults == {} and watch.finished == []
    watch.until(27)
    assert [(stream.audio_fault, stream.mos_min > 4.1) for stream in watch.finished] == [(None, True)] * 2


def test_packets_that_stop_while_the_call_is_up_are_dead_air():
    (stream,) = Watch(Dialog().invite(), voice(6)).until(16).streams
    assert (stream.score.mos, stream.score.cause, stream.network_mos) == (1.0, "dead_air", None)


def test_missing_audio():
    call = Dialog()
    watch = Watch(call.invite(), call.bye(8), audio=False)
    assert watch.until(6).audio_faults == {("192.0.2.0/24", "missing"): 1}
    assert watch.until(10).audio_faults == {}
    (stream,) = watch.finished
    assert (stream.audio_fault, stream.packets, stream.dst, stream.end_reason) == (
        "missing",
        0,
        str(BOB),
        "bye",
    )


def test_direct_media_fax_and_unanswered_calls_miss_no_audio():
    direct, fax, ringing = Dialog("direct"), Dialog("fax"), Dialog("ringing")
    images = (sdp(at, media="image {port} udptl t38") for at in (ALICE, BOB))
    elsewhere = sdp(Endpoint.of("203.0.113.5", 4000))
    parts = direct.invite(answer=elsewhere), fax.invite(), fax.invite(1, *images), ringing.invite(code=183)
    assert finished(*parts, direct.bye(20), fax.bye(20), audio=False) == []


def test_early_media_is_not_one_way():
    call = Dialog()
    parts = call.invite(code=183), voice(10, BOB, ALICE), [call.message(10, "INVITE", 486)]
    assert [(s.audio_fault, s.end_reason) for s in finished(*parts, audio=False)] == [(None, "rejected_486")]


@pytest.mark.parametrize("answers_seen", [True, False])
def test_a_mirror_of_one_direction_is_one_warning(answers_seen, caplog):
    callers = [ALICE._replace(port=10000 + 2 * n) for n in range(5)]
    invites = [Dialog(str(at), at).invite()[: 1 + answers_seen] for at in callers]
    watch = Watch(*invites, *(voice(10, at) for at in callers), audio=False)
    snapshot = watch.until(9)
    assert (snapshot.audio_faults, snapshot.warnings) == ({}, (WARNINGS["one_direction"],))
    assert [stream.audio_fault for stream in watch.engine.finish().finished] == [None] * 5
    assert caplog.messages == [WARNINGS["one_direction"]]


def test_a_capture_of_sip_alone_is_one_warning(caplog):
    calls = [Dialog(str(n)) for n in range(5)]
    assert finished(*(call.invite() + call.bye(10) for call in calls), audio=False) == []
    assert caplog.messages == [WARNINGS["no_media"]]


def test_a_tap_that_is_a_party_describes_its_own_call():
    watch = Watch(voice(6, codec="opus", payload_type=111))
    watch.engine.feed(
        ExpectedMedia(time=EPOCH, call_id="web", dst=BOB, formats={111: PayloadFormat("opus", 48000)})
    )
    watch.until(6)
    watch.engine.feed(CallEnded(EPOCH + 6, "web", "closed"))
    watch.until(7)
    assert [(s.call_id, s.state, s.end_reason, s.audio_fault) for s in watch.finished] == [
        ("web", "scored", "closed", None)
    ]


def test_music_on_hold_is_not_scored():
    call = Dialog()
    music = [d._replace(payload=d.payload[:12] + bytes(range(160))) for d in voice(6.5, start=6)]
    parts = call.invite(), voice(6), hold(call, 5.9, 12.5), music, voice(8, start=12.5)
    assert finished(*parts)[0].mos_min > 4.1


def test_the_next_call_on_the_same_ports_keeps_its_own_stream():
    first, second = Dialog("first"), Dialog("second")
    parts = first.invite(), both_ways(5), first.bye(5), second.invite(5.1), both_ways(5, start=5.2, ssrc=2)
    streams = finished(*parts, second.bye(10.2), audio=False)
    assert [(s.call_id, s.audio_fault) for s in streams] == [("first", None)] * 2 + [("second", None)] * 2


def test_media_that_goes_direct_after_a_reinvite_is_not_dead_air():
    call, elsewhere = Dialog(), (sdp(Endpoint.of(f"203.0.113.{n}", 4000)) for n in (1, 2))
    streams = finished(call.invite(), both_ways(6.3), call.invite(6, *elsewhere), call.bye(40))
    assert [(stream.audio_fault, stream.mos_min > 4.1) for stream in streams] == [(None, True)] * 2


def muted(datagrams, silence=b"\xff"):
    return [datagram._replace(payload=datagram.payload[:12] + silence * 160) for datagram in datagrams]


@pytest.mark.parametrize(("payload_type", "silence"), [(0, b"\xff"), (8, b"\xd5")])
def test_digital_silence_both_ways_is_dead_air(payload_type, silence):
    call = Dialog()
    watch = Watch(call.invite(), muted(both_ways(20, payload_type=payload_type), silence), call.bye(20))
    assert watch.until(14).streams_by_state() == {"silent": 2}
    watch.until(22)
    assert [(stream.mos, stream.cause) for stream in watch.finished] == [(None, "dead_air")] * 2
    assert [(call.verdict, call.findings[0].kind) for call in watch.calls] == [("bad", "dead_air")]


def test_one_muted_side_is_not_dead_air():
    streams = finished(Dialog().invite(), muted(voice(20)), voice(20, BOB, ALICE))
    assert [(stream.state, stream.cause) for stream in streams] == [("silent", None), ("scored", None)]
