import base64

import pytest

from monitor.export.records import to_json
from monitor.wire.batch import Datagram
from monitor.wire.srtp import SUITES, SrtpKey
from tests.captures import ALICE, BOB, EPOCH, Dialog, Watch, finished, lose, receiver_report, rtp, sdp, voice
from tests.libsrtp import Sender


def key_for(suite="AES_CM_128_HMAC_SHA1_80", first=0):
    key = SrtpKey(suite, bytes(range(first, first + SUITES[suite][1])))
    return key, base64.b64encode(key.material).decode()


def sealed(datagrams, key):
    session = key.session(outbound=True)
    return [datagram._replace(payload=session.protect(datagram.payload)) for datagram in datagrams]


def offer(at, key, text):
    return sdp(at, f"crypto:1 {key.suite} inline:{text}", media="audio {port} RTP/SAVP 0")


@pytest.mark.parametrize("suite", SUITES)
def test_a_key_from_the_user(suite):
    key, text = key_for(suite)
    (stream,) = finished(Sender(key).seal(voice(6)), srtp_keys=(key_for(first=1)[1], text))
    assert stream.mos == finished(voice(6))[0].mos
    assert text not in to_json(stream)


@pytest.mark.parametrize(
    ("codec", "payload_type"), [("PCMU", 0), ("G722", 9), ("G723", 4), ("opus", 111), ("opus", 96)]
)
@pytest.mark.parametrize("srtp_keys", [(), (key_for(first=1)[1],)])
def test_without_its_key_a_stream_is_encrypted_and_never_noise(codec, payload_type, srtp_keys):
    packets = voice(6, codec=codec, payload_type=payload_type, packet_seconds=0.06)
    (stream,) = finished(
        lose(sealed(packets, key_for()[0]), 0.1), payloads={111: "opus"}, srtp_keys=srtp_keys
    )
    assert (stream.state, stream.mos) == ("encrypted", None) and 1 < stream.network_mos < 4.3


def test_each_ssrc_has_its_own_rollover_counter():
    key, text = key_for()
    packets = sealed(voice(6, sequence=65500) + voice(6, start=6, sequence=40000, ssrc=2), key)
    streams = finished(
        Dialog().invite(offer=offer(ALICE, key, text), answer=offer(BOB, *key_for(first=1))), packets
    )
    assert [stream.mos_min > 4.1 for stream in streams] == [True, True]


def test_a_new_key_at_a_reinvite():
    call, old, new, theirs = Dialog(), key_for(), key_for(first=1), offer(BOB, *key_for(first=2))
    signalling = call.invite(-0.1, offer(ALICE, *old), theirs) + call.invite(5.9, offer(ALICE, *new), theirs)
    (stream,) = finished(signalling, sealed(voice(6), old[0]), sealed(voice(6, start=6), new[0]))
    assert stream.mos_min > 4.1


def test_a_stream_that_begins_with_comfort_noise_is_found_to_be_encrypted():
    noise = [
        Datagram(EPOCH + n, ALICE, BOB, rtp(1196 + n, 8000 * n, b"\x46", payload_type=13)) for n in range(4)
    ]
    (stream,) = finished(sealed(noise + voice(6, start=4), key_for()[0]))
    assert (stream.codec, stream.state, stream.packets) == ("PCMU", "encrypted", 304)


def secure_call(call, time, ours, theirs):
    return call.invite(time, offer(ALICE, *ours), offer(BOB, *theirs))


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize("mki", [b"", b"\0\0\0\2"])
def test_rtp_and_rtcp_of_every_suite_with_keys_from_sdp(suite, mki):
    (key, text), (their_key, their_text) = key_for(suite), key_for(suite, 1)
    if mki:  # The second of two keys is in use.
        text, their_text = f"{key_for(suite, 2)[1]}|2^20|1:4;inline:{text}|2^20|2:4", f"{their_text}|2:4"
    bob = Sender(their_key, mki)
    ours, theirs = Sender(key, mki).seal(voice(4)), bob.seal(voice(4, BOB, ALICE, ssrc=2))
    report = bob.seal([receiver_report(3, 7, 1100)], rtcp=True)
    streams = finished(
        secure_call(Dialog(), -0.1, (key, text), (their_key, their_text)), ours, theirs, report
    )
    assert [stream.mos > 4 for stream in streams] == [True, True]
    assert streams[0].reported.lost == 7


def test_an_offer_of_many_suites_in_older_spellings():
    key, text = key_for("AES_256_CM_HMAC_SHA1_32")
    others = [f"crypto:{n} {suite} inline:{key_for(suite, n)[1]}" for n, suite in enumerate(SUITES, 1)]
    many = sdp(
        ALICE, *others, f"crypto:11 AES_CM_256_HMAC_SHA1_32 inline:{text}", media="audio {port} RTP/SAVP 0"
    )
    (stream,) = finished(Dialog().invite(offer=many), Sender(key).seal(voice(4)))
    assert stream.mos > 4


def test_an_unknown_suite_is_named_once(caplog):
    key, text = key_for()
    described = offer(ALICE, key, text).replace(key.suite, "F8_128_HMAC_SHA1_80")
    finished(Dialog().invite(offer=described), Dialog("2").invite(offer=described), audio=False)
    (warning,) = caplog.messages
    assert "F8_128_HMAC_SHA1_80" in warning


@pytest.mark.parametrize("rollovers", [0, 1], ids=["counter reset", "counter kept"])
def test_a_new_key_after_the_sequence_has_wrapped(rollovers):
    call, old, new, theirs = Dialog(), key_for(), key_for(first=1), key_for(first=2)
    before = Sender(old[0]).seal(voice(5, sequence=65500))
    after = Sender(new[0], rollovers=rollovers).seal(voice(10, start=5, sequence=65500))
    (stream,) = finished(
        secure_call(call, -0.1, old, theirs), secure_call(call, 4.9, new, theirs), before, after
    )
    assert [moment.mos > 4 for moment in stream.timeline] == [True] * 3


def test_a_stream_that_wrapped_before_the_capture_began():
    key, text = key_for()
    (stream,) = finished(Sender(key, rollovers=5).seal(voice(6)), srtp_keys=(text,))
    assert stream.mos_min > 4


def test_a_stream_is_encrypted_from_a_missed_key_until_that_is_repeated(caplog):
    call, old, new, theirs = Dialog(), key_for(), key_for(first=1), key_for(first=2)
    ours = sealed(voice(6), old[0]) + sealed(voice(22, start=6), new[0])
    signalling = secure_call(call, -0.1, old, theirs) + secure_call(call, 20, new, theirs) + call.bye(28)
    watch = Watch(signalling, ours, sealed(voice(28, BOB, ALICE), theirs[0]))
    for seconds in (7, 19):
        snapshot = watch.until(seconds)
        assert snapshot.streams_by_state() == {"encrypted": 1, "scored": 1} and not snapshot.audio_faults
    assert watch.until(27).streams_by_state() == {"scored": 2}
    watch.until(30)
    assert [(stream.mos_min > 4, stream.audio_fault) for stream in watch.finished] == [(True, None)] * 2
    (warning,) = caplog.messages
    assert "0x00000001 took an SRTP key that the capture missed" in warning
