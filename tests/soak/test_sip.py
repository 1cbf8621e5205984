import select
import signal

import pytest

from monitor.wire.sip import media_sections
from tests.real.secure import certificate
from tests.soak.commands import answer, calling, reasons, soak, verdict
from tests.soak.peer import Peer, is_quiet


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
    assert media_sections(offer)[0].payload_types == (0, 8, 9, 111, 101, 110)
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


def test_the_answerer_takes_tls_and_websocket_calls_with_any_keying(spawn, tmp_path):
    certificate(tmp_path, "own", "127.0.0.1")
    tls, wss = (
        answer(spawn, "--cert-file", "own.pem", sip=f":0;transport={kind}") for kind in ("tls", "wss")
    )
    runs = [
        soak(spawn, f"sips:127.0.0.1:{tls.port}", "--ca-file", "own.crt", "--srtp", seconds=5),
        soak(spawn, f"sip:127.0.0.1:{wss.port};transport=wss", "--ca-file", "own.crt", "--dtls", seconds=5),
    ]
    assert [verdict(run)["reasons"] for run in runs] == [[], []]
