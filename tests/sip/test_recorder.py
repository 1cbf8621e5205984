"""SIPREC, overheard and served."""

import asyncio
import base64
import socket

import pytest
from pylibsrtp import Policy, Session

from monitor.sip.agent import Agent
from monitor.sip.dialog import Account, Dialog
from monitor.sip.locate import Hop
from monitor.sip.tls import client_context
from monitor.sip.uri import Uri
from monitor.wire.sip import media_sections
from monitor.wire.siprec import Metadata
from tests import captures
from tests.captures import ALICE, BOB, judged, voice
from tests.real.secure import certificate
from tests.taps.senders import multipart, recording_metadata, recording_sdp
from tests.taps.test_sockets import ANY_PORT, until, watch
from tests.verdict.conftest import voices  # noqa: F401
from tests.verdict.scenes import echo_of, sent

# ruff: noqa: F811

CLIENT = [ALICE._replace(port=port) for port in (10000, 10002)]
SERVER = [BOB._replace(port=port) for port in (20000, 20002)]


def exchange(dialog, time, metadata, is_paused=False):
    offer = recording_sdp(ALICE.address, (10000, 10002), "inactive" if is_paused else "sendonly")
    answer = recording_sdp(BOB.address, (20000, 20002), "inactive" if is_paused else "recvonly")
    return dialog.invite(time, multipart(offer, metadata), answer)


def test_an_overheard_session_is_a_call_between_its_participants(voices):
    (caller, callee), dialog = voices.conversation(24), captures.Dialog()
    (call,) = judged(
        exchange(dialog, -0.1, recording_metadata(caller_label=2, callee_label=1)),
        sent(caller, CLIENT[1], SERVER[1]),
        sent(callee + echo_of(caller, 0.3, -15), CLIENT[0], SERVER[0], ssrc=2),
        dialog.bye(24.1),
    )
    assert (call.caller, call.callee) == ("Front desk <sip:100@example.org>", "sip:200@example.org")
    assert {stream.dst: stream.side for stream in call.streams} == {
        str(SERVER[1]): "caller",
        str(SERVER[0]): "callee",
    }
    assert [(own.kind, own.host) for own in call.findings if own.severity == "bad"] == [
        ("talker_echo", "callee")
    ]


def test_a_pause_is_no_outage_and_an_update_renames_a_party(voices):
    dialog, parts = captures.Dialog(), []
    for start, callee in ((0, "sip:200@example.org"), (40, "sip:300@example.org")):
        parts.append(exchange(dialog, start - 0.1, recording_metadata(callee=callee)))
        parts += map(sent, voices.conversation(12), CLIENT, SERVER, (start, start), (1, 2))
        parts.append(dialog.bye(52.1) if start else exchange(dialog, 12, "", is_paused=True))
    (call,) = judged(*parts)
    assert (call.verdict, call.findings, call.callee) == ("good", (), "sip:300@example.org")


def test_one_mixed_stream_is_not_one_way():
    dialog = captures.Dialog()
    offer = multipart(recording_sdp(ALICE.address, [10000]), recording_metadata(callee_label=1))
    (call,) = judged(
        dialog.invite(-0.1, offer, recording_sdp(BOB.address, [20000], "recvonly")), voice(20), dialog.bye(20)
    )
    assert (call.verdict, call.findings, call.callee) == ("good", (), "sip:200@example.org")


def test_the_drafts_form_is_read_and_no_entity_is_expanded():
    body = '<recording><participant id="p"><nameID aor="100@h"><name>NAME</name></nameID>'
    body += '<send>s</send></participant><stream id="s"><label>7</label></stream></recording>'
    metadata = Metadata()
    metadata.update(('<!DOCTYPE recording [<!ENTITY e "x">]>' + body.replace("NAME", "&e;")).encode())
    assert not metadata.names
    metadata.update(body.replace("NAME", "R &amp; D").encode())
    assert metadata.names[metadata.sender_of("7")] == "R & D <sip:100@h>"


@pytest.mark.parametrize("transport", ["udp", "tcp", "tls"])
def test_a_session_is_answered_and_its_srtp_is_heard(transport, tmp_path):
    key, trusted = bytes(range(30)), certificate(tmp_path, "server", "127.0.0.1")
    crypto = f"a=crypto:3 AES_CM_128_HMAC_SHA1_80 inline:{base64.b64encode(key).decode()}"

    async def act(monitor):
        (recorder,), agent = monitor.taps, Agent(trust=client_context(trusted))
        await agent.transport.open(ANY_PORT)
        hop = Hop("127.0.0.1", recorder.agents[transport == "tls"].transport.port, transport)
        plain, dialog = (Dialog(agent, Account(), Uri(*hop[:2]), hop) for _ in range(2))
        assert (await plain.request("INVITE", recording_sdp("127.0.0.1", [9]).encode())).code == 403

        async def offer(direction):
            sdp = recording_sdp("127.0.0.1", (9, 9, 9), direction, "RTP/SAVP", [crypto])
            headers = {"Require": "siprec", "Content-Type": "multipart/mixed;boundary=part"}
            response = await dialog.request("INVITE", multipart(sdp, recording_metadata()).encode(), headers)
            assert response.code == 200 and "+sip.srs" in response.headers["Contact"]
            return media_sections(response)

        paused, (*sections, third) = await offer("inactive"), await offer("sendonly")
        assert [(own.direction, own.port) for own in paused[:2]] == [
            ("inactive", own.port) for own in sections
        ]
        assert [(own.direction, own.value("label"), *own.keys) for own in sections] == [
            ("recvonly", "1", 3),
            ("recvonly", "2", 3),
        ]
        assert third.port == 0
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            session = Session(Policy(key, Policy.SSRC_ANY_OUTBOUND))
            for pair in zip(voice(1), voice(1, start=5, ssrc=2), strict=True):
                for datagram, section in zip(pair, sections, strict=True):
                    sock.sendto(session.protect(datagram.payload), (section.host, section.port))
                await asyncio.sleep(0.02)
        await until(lambda: len(monitor.snapshot.streams) == 2)
        assert (await dialog.request("BYE")).code == 200 and not recorder.sessions
        agent.transport.close()

    (call,), _ = watch(
        act, 1, waits=False, siprec=ANY_PORT, siprec_tls=ANY_PORT, cert_file=tmp_path / "server.pem"
    )
    assert call.caller == "Front desk <sip:100@example.org>"
    assert sorted((stream.side, stream.packets) for stream in call.streams) == [
        ("callee", 50),
        ("caller", 50),
    ]
    assert all(stream.state != "encrypted" for stream in call.streams)
