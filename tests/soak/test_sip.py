import select
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.cli.soak.account import parse_uri
from monitor.sip.digest import Credentials
from monitor.sip.failure import Failure
from monitor.sip.offer import Negotiation
from monitor.sip.uri import Uri, uris_in
from monitor.wire.sdp import parse_sdp
from monitor.wire.sip import media_sections
from tests.soak.commands import answer, calling, reasons, verdict
from tests.soak.peer import Peer, is_quiet

KEY = "inline:" + "A" * 40


@pytest.fixture
def peer():
    with Peer() as peer:
        yield peer


def test_a_call_survives_lost_messages_hold_and_a_new_codec_and_ends_on_ctrl_c(spawn, peer):
    run = calling(spawn, peer.uri, seconds=0)
    invite = peer.expect("INVITE")
    assert bytes(peer.expect("INVITE")) == bytes(invite)
    for _ in range(2):  # As if the first ACK were lost.
        peer.respond(invite, "200 OK", peer.sdp())
        peer.expect("ACK")
    first = peer.rtp.recv(2000)
    assert first[1] & 127 == 0

    peer.to = invite.headers["From"]
    assert peer.request("UPDATE", peer.sdp(), invite.call_id).code == 200
    assert {peer.rtp.recv(2000)[8:12] for _ in range(25)} == {first[8:12]}  # A refresh changes nothing.

    held = peer.request("INVITE", peer.sdp("0", "a=sendonly"), invite.call_id)
    assert media_sections(held)[0].direction == "recvonly"
    assert bytes(peer.receive(lambda message: not hasattr(message, "method"))) == bytes(held)
    peer.send("ACK", call_id=invite.call_id)
    assert is_quiet(peer.rtp)

    assert peer.request("INVITE", peer.sdp("18"), invite.call_id).code == 488
    assert peer.request("INVITE", peer.sdp("96", "a=rtpmap:96 OPUS/48000/2"), invite.call_id).code == 200
    peer.send("ACK", call_id=invite.call_id)
    assert peer.rtp.recv(2000)[1] & 127 == 96

    run.send_signal(signal.SIGINT)
    peer.respond(peer.expect("BYE"), "200 OK")
    result = verdict(run)
    assert (result["calls"]["dropped"], result["codecs"]) == (0, ["PCMU", "opus"])


def test_an_answer_that_crosses_the_cancel_is_hung_up(spawn, peer):
    calling(spawn, peer.uri, "--answer-timeout", 1, seconds=2)
    invite = peer.expect("INVITE")
    peer.respond(invite, "180 Ringing")
    cancel = peer.expect("CANCEL")
    assert cancel.headers["Via"] == invite.headers["Via"]
    peer.respond(cancel, "200 OK")
    peer.respond(invite, "200 OK", peer.sdp())
    assert peer.expect("BYE").headers["To"].endswith("tag=peer")


def test_a_far_end_that_hangs_up_has_dropped_the_call(spawn, peer):
    run = calling(spawn, peer.uri, seconds=4)
    invite = peer.expect("INVITE")
    peer.respond(invite, "200 OK", peer.sdp())
    peer.to = peer.expect("ACK").headers["From"]
    assert peer.request("BYE", call_id=invite.call_id).code == 200
    assert reasons(verdict(run)) == {"dropped"}


def test_the_answerer_talks_only_to_the_networks_that_it_is_given(spawn, peer):
    run = answer(spawn, "--allow", "127.0.0.1", "--play", "--calls", 1)
    with Peer("127.0.0.2") as stranger:
        peer.other = stranger.other = ("127.0.0.1", run.port)
        stranger.send("INVITE", stranger.sdp())
        assert peer.request("INVITE", stranger.sdp()).code == 488
        assert select.select([stranger.sip, stranger.rtp], [], [], 0.5)[0] == []

    offer = peer.request("INVITE")  # With no SDP, the offer is the answerer's to make.
    assert media_sections(offer)[0].payload_types == (0, 8, 9, 111, 101)
    fresh, peer.to = peer.to, offer.headers["To"]
    peer.send("ACK", peer.sdp("8"))
    assert peer.rtp.recv(2000)[1] & 127 == 8
    peer.to = fresh
    assert peer.request("INVITE", peer.sdp(), "second").code == 486
    assert [peer.request(method, call_id="other").code for method in ("OPTIONS", "BYE", "PUBLISH")] == [
        200,
        481,
        405,
    ]
    for garbage in (b"", b"\xff" * 999, b"INVITE sip:a SIP/2.0\r\nVia: x\r\n\r\n", b"SIP/2.0 200 OK\r\n\r\n"):
        peer.sip.sendto(garbage, peer.other)

    run.terminate()
    peer.respond(peer.expect("BYE"), "200 OK")
    assert verdict(run)["calls"]["answered"] == 1


@pytest.mark.parametrize(
    ("algorithm", "response"),
    [
        ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
        ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
    ],
)
def test_digest_matches_the_example_of_rfc_7616(algorithm, response):
    challenge = {
        "realm": "http-auth@example.org",
        "qop": "auth, auth-int",
        "algorithm": algorithm,
        "nonce": "7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v",
    }
    cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
    header = Credentials("Mufasa", "Circle of Life").authorization(
        "GET", "/dir/index.html", challenge, cnonce
    )
    assert f'response="{response}"' in header


@pytest.mark.parametrize(
    "text", ["sip:600@pbx1", "sip:*43@sip_server:5070;transport=TCP", "sip:[::1];self;line=sr-N6*a:b;lr"]
)
def test_a_uri_is_written_as_it_was_read(text):
    uri = parse_uri(text)
    assert str(uri) == text
    assert uris_in([f'"a, b" <{text}>;expires=1, <{text}?X=1>', "sip:b@c;q=1"]) == [
        uri,
        uri,
        Uri("c", user="b"),
    ]


def negotiation(needs_srtp=False):
    return Negotiation("127.0.0.1", 4000, ["PCMU", "G722"], needs_srtp, lambda host: True)


def test_an_answer_mirrors_the_offer():
    offer = (
        "c=IN IP4 127.0.0.1\nm=video 6000 RTP/AVP 96\nm=audio 5000 RTP/SAVP 18 9 0 97\n"
        f"a=rtpmap:97 telephone-event/8000\n"
        f"a=crypto:1 F8_128 {KEY}\na=crypto:2 AES_CM_128_HMAC_SHA1_32 {KEY}\n"
    )
    terms, sdp = negotiation().take_offer(parse_sdp(offer))
    video, audio = parse_sdp(sdp.decode())
    assert (video.kind, video.port, audio.protocol, audio.payload_types) == ("video", 0, "RTP/SAVP", (9, 97))
    assert audio.keys == {2: terms.our_key}
    assert terms.our_key.suite == terms.their_key.suite and terms.our_key != terms.their_key


def test_a_plain_answer_to_an_encrypted_offer_fails():
    failure = negotiation(needs_srtp=True).take_answer(
        parse_sdp("c=IN IP4 127.0.0.1\nm=audio 5000 RTP/AVP 0\n")
    )
    assert failure.reason == "not_encrypted"


@given(
    st.lists(
        st.sampled_from(
            [
                *(f"c=IN IP4 {host}" for host in ("127.0.0.1", "0.0.0.0", "::1", "pbx", "", "224.0.0.1")),
                *(f"m=audio {rest}" for rest in ("5000 RTP/AVP 0", "0 RTP/AVP 0", "9 RTP/SAVP 96", "9 x")),
                *("m=image 7 udptl t38", "a=inactive", "a=rtpmap:96 G722/8000", "a=rtpmap:0 PCMU/16000"),
                f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 {KEY}",
            ]
        )
    )
)
def test_any_offer_is_refused_or_answered_line_for_line(lines):
    offer = parse_sdp("\n".join(lines))
    taken = negotiation().take_offer(offer)
    assert isinstance(taken, Failure) or len(parse_sdp(taken[1].decode())) == len(offer)
