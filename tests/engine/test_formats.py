"""Payloads that are not quite what SDP or RFC 3551 says, and redundant ones."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.audio.redundancy import primary_block
from monitor.wire.batch import Datagram
from monitor.wire.formats import payload_format
from tests.audio.encoders import amr, pack_amr
from tests.audio.streams import Packet, play, speech
from tests.captures import ALICE, BOB, EPOCH, Dialog, finished, rtp, sdp, voice
from tests.engine.test_srtp import key_for, sealed


def with_redundancy(datagrams, distances):
    """As payload type 63, each with copies of the packets so far before it."""
    wrapped = []
    for index, datagram in enumerate(datagrams):
        packet = datagram.payload
        earlier = [datagrams[index - distance].payload for distance in distances if distance <= index]
        headers = b"".join(
            struct.pack("!I", (0x80 | old[1]) << 24 | ticks << 10 | len(old) - 12)
            for old in earlier
            for ticks in [int.from_bytes(packet[4:8]) - int.from_bytes(old[4:8])]
        )
        blocks = b"".join(old[12:] for old in (*earlier, packet))
        wrapped.append(datagram._replace(payload=b"\x80\x3f" + packet[2:12] + headers + packet[1:2] + blocks))
    return wrapped


def red_call(rtpmap, number):
    lines = (
        f"rtpmap:{number} {rtpmap}",
        f"rtpmap:63 RED/{rtpmap.partition('/')[2]}",
        f"fmtp:63 {number}/{number}",
    )
    return Dialog().invite(-0.1, *(sdp(at, *lines) for at in (ALICE, BOB)))


@pytest.mark.parametrize(("rtpmap", "number"), [("opus/48000/2", 111), ("PCMU/8000", 0), ("G722/8000", 9)])
@pytest.mark.parametrize(("distances", "lost"), [((1,), {5}), ((2,), {5}), ((2, 1), {5, 6})])
def test_redundancy_repairs_loss(rtpmap, number, distances, lost):
    codec = rtpmap.partition("/")[0]
    plain = voice(5, codec=codec, payload_type=number)
    lossy = [d for n, d in enumerate(with_redundancy(plain, distances)) if n % 10 not in lost]
    (clean,), (stream,) = (finished(red_call(rtpmap, number), packets) for packets in (plain, lossy))
    assert (stream.codec, stream.lost, stream.late) == (codec, 25 * len(lost), 0)
    assert (stream.mos, stream.network_mos) == pytest.approx((clean.mos, clean.network_mos), abs=0.01)
    assert finished(red_call(rtpmap, number), lossy, audio=False)[0].network_mos == stream.network_mos


def test_loss_beyond_the_redundancy_is_heard():
    lossy = [d for n, d in enumerate(with_redundancy(voice(5), (1,))) if n % 10 not in (3, 4, 5, 6)]
    (stream,) = finished(red_call("PCMU/8000", 0), lossy)
    assert stream.mos < 3 and stream.network_mos < 3


def test_encrypted_redundancy_that_the_user_names():
    key, text = key_for()
    packets = sealed(with_redundancy(voice(5, codec="opus", payload_type=111), (1,)), key)
    payloads = {63: "red;111/111", 111: "opus"}
    assert finished(packets, payloads=payloads)[0].state == "encrypted"
    assert finished(packets, payloads=payloads, srtp_keys=(text,))[0].mos > 4


@given(st.binary(max_size=40))
def test_the_blocks_of_any_red_payload_lie_inside_it(payload):
    copies, _, start = primary_block(np.frombuffer(bytearray(payload), np.uint8))
    assert (copies, start) == (0, 0) or 4 * copies < start <= len(payload)


def heard(payloads, ticks, rtpmap, parameters):
    payload = payload_format(rtpmap, parameters)
    packets = [Packet(1 + n * ticks / payload.clock_rate, n, n * ticks, p) for n, p in enumerate(payloads)]
    return play(packets, {96: payload}).samples


@pytest.mark.parametrize(("size", "ticks"), [(38, 160), (50, 240), (76, 320), (100, 480)])
def test_ilbc_is_heard_in_the_mode_that_is_sent(size, ticks):
    payloads = [bytes((n + at) % 128 * 2 for at in range(size)) for n in range(40)]
    first, second = (heard(payloads, ticks, "iLBC", mode) for mode in ("mode=20", "mode=30"))
    assert len(first) == 40 * ticks and first.any() and np.array_equal(first, second)


@pytest.mark.parametrize(("rtpmap", "rate"), [("AMR", 8000), ("AMR-WB", 16000)])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("lowest_mode", [False, True])
def test_amr_is_heard_in_the_packing_that_is_sent(rtpmap, rate, aligned, lowest_mode):
    frames = amr(speech(rate, 2), rate)
    if lowest_mode:
        frames = [b"\4" + frame[1 : 12 if rate == 8000 else 17] + b"\0" for frame in frames]
    payloads = [pack_amr([frame], rate, aligned) for frame in frames]
    first, second = (heard(payloads, rate // 50, rtpmap, packing) for packing in ("", "octet-align=1"))
    assert len(first) == 2 * rate and first.any() and np.array_equal(first, second)


@pytest.mark.parametrize("clock_rate", [8000, 16000, 48000])
@pytest.mark.parametrize("sparse_seconds", [0.16, 0.4, 0.42])
def test_the_clock_rate_of_a_stream_that_begins_in_silence(clock_rate, sparse_seconds):
    times = np.cumsum([sparse_seconds] * 20 + [0.02] * 200)
    noise = np.random.default_rng(0).bytes
    packets = [
        Datagram(EPOCH + time, ALICE, BOB, rtp(n, round(time * clock_rate), noise(43), payload_type=96))
        for n, time in enumerate(times)
    ]
    (stream,) = finished(packets, audio=False)
    assert stream.late == 0 and stream.jitter_max_seconds < 0.002


@pytest.mark.parametrize("number", [10, 11])
@pytest.mark.parametrize("rtpmap", [None, "L16/8000"])
def test_asterisks_linear_audio(number, rtpmap):
    lines = [f"rtpmap:{number} {rtpmap}"] if rtpmap else []
    call = Dialog().invite(-0.1, *(sdp(at, *lines) for at in (ALICE, BOB)))
    (stream,) = finished(call, voice(5, codec="L16/8000", payload_type=number))
    assert (stream.codec, stream.scale, stream.late) == ("L16", "narrowband", 0)
    assert stream.mos > 4.1 and stream.jitter_max_seconds < 0.001


@pytest.mark.parametrize(("number", "codec"), [(10, "L16/44100/2"), (11, "L16/44100")])
def test_linear_audio_as_rfc_3551_has_it(number, codec):
    (stream,) = finished(voice(4, codec=codec, payload_type=number, packet_seconds=320 / 44100))
    assert stream.mos > 4 and stream.jitter_max_seconds < 0.001
