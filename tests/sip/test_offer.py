import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.sip.failure import Failure
from monitor.sip.offer import Negotiation
from monitor.wire.sdp import parse_sdp

KEY = "inline:" + "A" * 40
HERE = "c=IN IP4 127.0.0.1\n"
WEBRTC = f"a=fingerprint:sha-256 AB:CD\na=setup:actpass\na=ice-ufrag:abcd\na=ice-pwd:{'p' * 22}\n"


def negotiation(required=None):
    return Negotiation("127.0.0.1", 4000, ["PCMU", "G722"], required, lambda host: True)


def test_an_answer_mirrors_the_offer_and_takes_the_first_key_that_can_be_sent_with():
    offer = (
        f"{HERE}m=video 6000 RTP/AVP 96\nm=audio 5000 RTP/SAVP 18 9 0 97\na=rtpmap:97 telephone-event/8000\n"
        f"a=crypto:1 F8_128 {KEY}\na=crypto:2 AES_256_CM_HMAC_SHA1_80 inline:{'A' * 62}==\n"
        f"a=crypto:3 AES_CM_128_HMAC_SHA1_80 {KEY}|2^20|1:4\n"
        f"a=crypto:4 AES_CM_128_HMAC_SHA1_80 {KEY} UNENCRYPTED_SRTP\n"
        f"a=crypto:5 AES_CM_128_HMAC_SHA1_32 {KEY}|2^31 WSH=64\n"
    )
    terms, sdp = negotiation().take_offer(parse_sdp(offer))
    video, audio = parse_sdp(sdp.decode())
    assert (video.kind, video.port, audio.protocol, audio.payload_types) == ("video", 0, "RTP/SAVP", (9, 97))
    assert audio.keys == {5: terms.our_key}
    assert terms.our_key.suite == terms.their_key.suite and terms.our_key != terms.their_key


@pytest.mark.parametrize(
    ("first", "second", "ports"),
    [
        ("RTP/AVP 0", f"RTP/SAVP 0\na=crypto:1 AES_CM_128_HMAC_SHA1_80 {KEY}", [0, 4000]),
        (f"RTP/SAVP 0\na=crypto:1 F8_128 {KEY}", "RTP/AVP 0", [0, 4000]),
        ("RTP/AVP 18", "RTP/AVP 0", [0, 4000]),
        ("RTP/AVP 9", "RTP/AVP 0", [4000, 0]),
    ],
)
def test_the_best_of_several_audio_lines_is_taken(first, second, ports):
    _, sdp = negotiation().take_offer(parse_sdp(f"{HERE}m=audio 5000 {first}\nm=audio 5002 {second}\n"))
    assert [section.port for section in parse_sdp(sdp.decode())] == ports


def test_t38_is_declined_in_its_own_words_and_alone_changes_nothing():
    ours, fax = negotiation(), "m=image 6000 udptl t38\n"
    _, sdp = ours.take_offer(parse_sdp(f"{HERE}m=audio 5000 RTP/AVP 0\n{fax}"))
    assert sdp.endswith(b"\r\nm=image 0 udptl t38\r\n")
    assert isinstance(ours.take_offer(parse_sdp(f"{HERE}m=audio 0 RTP/AVP 0\n{fax}")), Failure)
    assert ours.offer() == sdp


@pytest.mark.parametrize(
    ("required", "lines", "reason"),
    [
        ("sdes", "", "not_encrypted"),
        ("sdes", WEBRTC, "not_encrypted"),
        ("dtls", f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 {KEY}", "not_encrypted"),
        ("sdes", "a=zrtp-hash:1.10 00", "zrtp"),
    ],
)
def test_an_answer_without_the_required_encryption_fails(required, lines, reason):
    answer = parse_sdp(f"{HERE}m=audio 5000 RTP/AVP 0\n{lines}")
    assert negotiation(required).take_answer(answer).reason == reason


def test_a_browsers_offer_is_not_a_hold_and_keeps_its_dtls_role():
    offer = (
        f"a=group:BUNDLE a\nm=audio 9 UDP/TLS/RTP/SAVPF 0\nc=IN IP4 0.0.0.0\na=mid:a\na=rtcp-mux\n{WEBRTC}"
    )
    ours = negotiation()
    terms, sdp = ours.take_offer(parse_sdp(offer))
    (audio,) = parse_sdp(sdp.decode())
    assert not (terms.on_hold or terms.rtcp_peer or terms.ice.is_controlling)
    assert [audio.value(name) for name in ("group", "mid", "setup")] == ["BUNDLE a", "a", "active"]
    assert ours.take_offer(parse_sdp(offer + "a=fingerprint:SHA-256 AB:CD")) == (
        terms,
        sdp,
    )  # As baresip repeats it.


@given(
    st.lists(
        st.sampled_from(
            [
                *(f"c=IN IP4 {host}" for host in ("127.0.0.1", "0.0.0.0", "::1", "pbx", "", "224.0.0.1")),
                *(f"m=audio {rest}" for rest in ("5000 RTP/AVP 0", "0 RTP/AVP 0", "9 RTP/SAVP 96", "9 x")),
                *("m=image 7 udptl t38", "a=inactive", "a=rtpmap:96 G722/8000", "a=rtpmap:0 PCMU/16000"),
                *(WEBRTC, "a=candidate:1 x", "a=rtcp:²", f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 {KEY}"),
            ]
        )
    )
)
def test_any_offer_is_refused_or_answered_line_for_line(lines):
    offer = parse_sdp("\n".join(lines))
    taken = negotiation().take_offer(offer)
    assert isinstance(taken, Failure) or len(parse_sdp(taken[1].decode())) == len(offer)
