"""Which packets make a stream, and whose it is."""

import ipaddress
import struct

import numpy as np
import pytest

from monitor.calls import probation
from monitor.settings import Group
from monitor.wire.batch import Datagram, Endpoint
from tests.captures import ALICE, BOB, EPOCH, Dialog, Watch, finished, rtp, sdp, voice


def sent(payloads, src=ALICE, dst=BOB, interval=0.02, start=0.0):
    return [Datagram(EPOCH + start + interval * n, src, dst, payload) for n, payload in enumerate(payloads)]


def test_streams_that_share_an_ssrc_stay_apart():
    streams = finished(voice(1), voice(1, BOB, ALICE), voice(1, ALICE._replace(port=10002)), audio=False)
    assert [(stream.ssrc, stream.packets) for stream in streams] == [("0x00000001", 50)] * 3


def test_other_protocols_on_the_media_port_are_told_apart():
    stun, dtls = b"\0\1\0\0\x21\x12\xa4\x42" + bytes(12), b"\x16\xfe\xfd" + bytes(20)
    rtcp = struct.pack("!BBH6I", 0x80, 200, 6, 1, 1, 0, 0, 0, 0)
    watch = Watch(voice(1), sent([stun, dtls, rtcp, b"", b"\x8f" + bytes(14)] * 10), audio=False)
    assert watch.until(2).taps["test"] == (100, 0, 20)
    assert [stream.packets for stream in watch.engine.finish().finished] == [50]


def test_csrcs_extensions_and_padding_are_not_audio():
    extras = bytes(8) + b"\xbe\xde\0\1" + bytes(4)
    dressed = [
        d._replace(payload=b"\xb2" + d.payload[1:12] + extras + d.payload[12:] + b"\0\0\0\4")
        for d in voice(6)
    ]
    assert finished(dressed)[0].mos == finished(voice(6))[0].mos > 4.1


def test_rtp_through_a_turn_channel():
    relayed = [d._replace(payload=b"\x40\0" + len(d.payload).to_bytes(2) + d.payload) for d in voice(1)]
    assert [stream.packets for stream in finished(relayed, audio=False)] == [50]


def test_dns_and_noise_that_resemble_rtp_are_no_stream():
    random = np.random.default_rng(0)
    answers = [struct.pack("!6H", 0x8000, 0x8180 + n % 4, 1, 0, 0, 0) + bytes(30) for n in range(200)]
    noise = [b"\x80\0" + random.bytes(6) + b"same" + random.bytes(100) for _ in range(200)]
    assert finished(sent(answers, BOB._replace(port=53)), sent(noise), audio=False) == []


def test_video_gets_no_voice_score_and_no_gauge():
    frames = sent([rtp(n, n // 3 * 3000, bytes(1000), payload_type=96) for n in range(300)], interval=0.011)
    watch = Watch(frames)
    assert watch.until(3).streams == ()
    (stream,) = watch.engine.finish().finished
    assert (stream.state, stream.mos, stream.network_mos) == ("unsupported_codec", None, None)


def test_a_dynamic_type_is_counted_unnamed_and_scored_once_named():
    opus = voice(6, codec="opus", payload_type=111)
    (unnamed,), (named,) = finished(opus), finished(opus, payloads={111: "opus"})
    assert (unnamed.codec, unnamed.state, unnamed.mos) == (None, "unsupported_codec", None)
    assert unnamed.network_mos > 4.3 and unnamed.jitter_max_seconds < 1e-4
    assert named.codec == "opus" and named.mos > 4.1


def test_a_flood_of_ssrcs_evicts_nothing(monkeypatch):
    monkeypatch.setattr(probation, "MAX_PACKETS", 1000)
    singles = sent([rtp(n, n, ssrc=100 + n) for n in range(20_000)], BOB, ALICE, 0.0003)
    pairs = sent([rtp(n, 160 * n, ssrc=10**6 + n // 2) for n in range(400)], BOB, ALICE, 0.001)
    streams = finished(voice(8), voice(3, start=5, ssrc=2), singles, pairs, audio=False, max_streams=20)
    assert len(streams) <= 12
    assert [stream.packets for stream in streams if stream.src == str(ALICE)] == [400, 150]


def test_a_flood_of_invites_evicts_no_answered_call():
    call = Dialog()
    flood = [Dialog(f"flood-{n}").invite(n / 1000, sdp(ALICE._replace(port=n + 1)))[0] for n in range(500)]
    (stream,) = finished(call.invite(), flood, voice(2, start=1), call.bye(3), audio=False, max_dialogs=10)
    assert (stream.call_id, stream.end_reason) == ("call-1", "bye")


@pytest.mark.parametrize(
    ("host", "port", "group"),
    [
        ("203.0.113.9", 4000, "trunk"),
        ("203.0.113.9", 6000, "other"),
        ("192.0.2.200", 4000, "192.0.2.0/24"),
        ("2001:db8::1", 4000, "other"),
    ],
)
def test_groups(host, port, group):
    trunk = Group("trunk", (ipaddress.ip_network("203.0.113.0/24"),), (range(4000, 5000),))
    parts = voice(1), voice(1, Endpoint.of(host, port), start=1)
    streams = finished(*parts, audio=False, groups=(trunk,), max_groups=1)
    assert [stream.group for stream in streams] == ["192.0.2.0/24", group]
